// Small pieces of text that several views need.

import { name, prose } from "./escape.js";

/** @import { PermissionProfile, SessionInfo } from "../protocol.js" */

/** @type {Record<PermissionProfile, { title: string, meaning: string }>} */
export const PROFILES = {
  "approve-reads": { title: "Ask for changes", meaning: "Reads in its folder, and asks for the rest" },
  strict: { title: "Ask for all", meaning: "Asks for everything" },
  "approve-sandboxed": { title: "Sandboxed", meaning: "Works in a sandbox, and asks only to leave it" },
  "approve-all": { title: "Allow all", meaning: "Edits files and runs commands without asking" },
  "deny-all": { title: "Deny all", meaning: "Is denied whatever it asks for" },
};

/** @param {number} number @param {string} noun */
export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

/** @param {number} amount */
export const dollars = (amount) => `$${amount.toFixed(amount > 0 && amount < 0.01 ? 4 : 2)}`;

/** Fit to be shown. @param {string} path */
export const lastPart = (path) => name(path.split("/").findLast(Boolean) ?? path);

/** @param {SessionInfo} session */
export const projectOf = (session) => session.overview?.project ?? session.cwd;

/** Fit to be shown. @param {SessionInfo} session */
export const titleOf = (session) =>
  prose(session.overview?.title ?? "") || `${session.agentId} in ${lastPart(projectOf(session))}`;

/** @param {string} screen @param {string} key @param {Record<string, string | null | undefined>} query */
export function linkTo(screen, key, query = {}) {
  const given = new URLSearchParams(Object.entries(query).flatMap(([name, value]) => (value ? [[name, value]] : [])));
  return `#/${screen}/${encodeURIComponent(key)}${given.size > 0 ? `?${given}` : ""}`;
}

/** @param {string} key */
export const sessionLink = (key) => linkTo("session", key);

/**
 * Follows a command that has gone to a worktree's session, unless its sender has moved on.
 * @param {string} from @param {{ sessionKey?: string | null }} sent
 */
export function followCommand(from, { sessionKey }) {
  const isStillThere = [sessionLink(from), `#/session/${from}`].includes(location.hash);
  if (sessionKey && sessionKey !== from && isStillThere) location.hash = sessionLink(sessionKey);
}

/** @param {number | string} time In milliseconds since the epoch, or in RFC 3339. */
export function age(time) {
  const minutes = Math.floor((Date.now() - new Date(time).getTime()) / 60_000);
  if (minutes < 1) return "now";
  if (minutes < 60) return `${minutes} min`;
  return minutes < 24 * 60 ? `${Math.floor(minutes / 60)} h` : `${Math.floor(minutes / (24 * 60))} d`;
}

/** @param {number | string} time */
export const ago = (time) => (age(time) === "now" ? "just now" : `${age(time)} ago`);

export const newId = () => `web-${crypto.getRandomValues(new BigUint64Array(2)).join("-")}`;
