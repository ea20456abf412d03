// The list of sessions: the open ones, and what a search or the list of closed ones adds.

import { name } from "../escape.js";
import { coalesced, redraw } from "../frame.js";
import { titleOf } from "../words.js";

/** @import { Connection, GatewayEvent } from "../connection.js" */
/** @import { Actions } from "./actions.js" */
/** @import { FoundSession, SessionInfo } from "../../protocol.js" */

/** @typedef {{ sessions: SessionInfo[] | undefined, total: number, limit: number }} List */

const PAGE = 50;

export class Sessions {
  /** A search leaves it as it is, since titles come from it. @type {List} */
  open = { sessions: undefined, total: 0, limit: PAGE };
  /** Only while it is shown. @type {List | undefined} */
  closed;
  words = "";
  /** @type {FoundSession[] | undefined} */
  found;
  #hasBeenRead = () => {};
  firstRead = new Promise((resolve) => (this.#hasBeenRead = () => resolve(undefined)));
  #gateway;

  /** @param {Connection} gateway @param {Actions} actions */
  constructor(gateway, actions) {
    this.#gateway = gateway;
    this.refresh = coalesced(() => actions.quietly(this.read()), 200);
    this.refreshSearch = coalesced(() => actions.quietly(this.#search()), 50);
  }

  /** @param {import("../../protocol.js").SessionsListResponse} page */
  beginWith({ sessions, totalCount }) {
    if (!this.open.sessions) [this.open.sessions, this.open.total] = [sessions, totalCount];
    redraw();
  }

  async read() {
    // A token may have the scope for approvals alone.
    const unlessForbidden = (/** @type {Error} */ error) => {
      if (error.cause !== "MISSING_SCOPE") throw error;
    };
    const reads = [this.#readList(this.open), this.closed && this.#readList(this.closed), this.#search()];
    await Promise.all(reads).catch(unlessForbidden).finally(this.#hasBeenRead);
  }

  /** @param {GatewayEvent} event */
  hear({ event, payload }) {
    if (event === "sessions.changed" || (event === "stale" && payload.subject === "sessions")) this.refresh();
  }

  /** @param {string} key */
  get(key) {
    return this.open.sessions?.find((it) => it.key === key);
  }

  /** @param {string} key */
  nameOf(key) {
    const session = this.get(key);
    return session ? titleOf(session) : `a session of ${name(key.split(":")[1] ?? key)}`;
  }

  /** @param {string} words */
  search(words) {
    this.words = words;
    if (!words.trim()) this.found = undefined;
    this.refreshSearch();
    redraw();
  }

  toggleClosed() {
    this.closed = this.closed ? undefined : { sessions: undefined, total: 0, limit: PAGE };
    this.refresh();
  }

  /** @param {List} list */
  showMore(list) {
    list.limit += PAGE * 2;
    this.refresh();
  }

  async #search() {
    const { words } = this;
    if (!words.trim()) return;
    const { found } = await this.#gateway.call("sessions.search", { words });
    if (words === this.words) this.found = found;
  }

  /** @param {List} list */
  async #readList(list) {
    const query = { includeActivity: true, closed: list !== this.open };
    /** @type {Map<string, SessionInfo>} */
    const found = new Map();
    for (let offset = 0; offset < list.limit;) {
      const page = await this.#gateway.call("sessions.list", { ...query, offset, limit: list.limit - offset });
      for (const session of page.sessions) found.set(`${session.key} ${session.sessionId}`, session);
      [offset, list.total] = [page.nextOffset ?? Infinity, page.totalCount];
    }
    list.sessions = [...found.values()];
  }
}
