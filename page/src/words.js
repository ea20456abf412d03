// Small pieces of text that several views need.

import { name, prose } from "./escape.js";

/** @import { SessionInfo } from "../protocol.js" */

const COMPACT = new Intl.NumberFormat("en", { notation: "compact" });

/** @param {number} count */
export const tokens = (count) => (count ? `${COMPACT.format(count)} tokens` : "");

/** Fit to be shown. @param {string} path */
export const lastPart = (path) => name(path.split("/").findLast(Boolean) ?? path);

/** Fit to be shown. @param {SessionInfo} session */
export const titleOf = (session) =>
  prose(session.label || session.derivedTitle || "") || `${session.agentId} in ${lastPart(session.cwd)}`;

/** @param {string} key */
export const sessionLink = (key) => `#/session/${encodeURIComponent(key)}`;

/** @param {number} time In milliseconds since the epoch. */
export function ago(time) {
  const minutes = Math.floor((Date.now() - time) / 60_000);
  if (minutes < 1) return "now";
  if (minutes < 60) return `${minutes} min`;
  return minutes < 24 * 60 ? `${Math.floor(minutes / 60)} h` : `${Math.floor(minutes / (24 * 60))} d`;
}
