// Connects and asks for the list while the page's other modules still load, which saves a phone three round trips.

import { Connection } from "./connection.js";

export const DEVICE_KEY = "deviceKey";
/** As many as fill a screen. */
const FIRST_SESSIONS = 15;

/** @typedef {import("../protocol.js").SessionsListResponse} SessionsListResponse */

export const gateway = new Connection();

/** It never settles if the page logs in first. @type {Promise<SessionsListResponse>} */
export const firstSessions = new Promise((resolve) => {
  const up = () =>
    gateway.call("sessions.list", { includeActivity: true, limit: FIRST_SESSIONS }).then(resolve, () => {});
  gateway.listen({ up, down() {}, refused() {}, event() {} });
});

/** A link has its secret in the fragment, which a browser sends nowhere. @param {string} fragment */
export function secretIn(fragment) {
  const given = new URLSearchParams(fragment);
  return given.get("ticket") ?? given.get("token");
}

if (secretIn(location.hash.slice(1)) === null) gateway.open(localStorage.getItem(DEVICE_KEY) ?? undefined);
