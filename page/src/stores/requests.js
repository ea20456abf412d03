// The approvals and questions that wait for a person.

/** @import { Connection, GatewayEvent } from "../connection.js" */
/** @import { Login } from "./login.js" */
/** @import { ApprovalRow, QuestionRow } from "../../protocol.js" */

/** @typedef {ApprovalRow | QuestionRow} Request */

/** @param {Request} request */
export const sessionOf = (request) => ("request" in request ? request.request : request).sessionKey;

export class Requests {
  /** @type {Map<string, Request>} */
  #open = new Map();
  #gateway;
  #login;

  /** @param {Connection} gateway @param {Login} login */
  constructor(gateway, login) {
    this.#gateway = gateway;
    this.#login = login;
  }

  /** Those of one session, or all, in order of arrival. @param {string} [key] */
  of(key) {
    const all = [...this.#open.values()].filter((it) => !key || sessionOf(it) === key);
    return all.sort((a, b) => a.createdAtMs - b.createdAtMs);
  }

  /** @param {string} [key] */
  count(key) {
    return key ? this.of(key).length : this.#open.size;
  }

  /** @param {string} id */
  has(id) {
    return this.#open.has(id);
  }

  read() {
    /** Each list takes effect as it comes, so that no event falls between. @param {boolean} areApprovals @param {Request[]} rows */
    const replace = (areApprovals, rows) => {
      const others = this.of().filter((it) => "request" in it !== areApprovals);
      this.#open = new Map([...others, ...rows].map((it) => [it.id, it]));
    };
    return Promise.all([
      this.#login.may("approvals") && this.#gateway.call("plugin.approval.list", {}).then((it) => replace(true, it)),
      this.#login.may("questions") &&
        this.#gateway.call("question.list", {}).then((it) => replace(false, it.questions)),
    ]);
  }

  /** @param {GatewayEvent} event */
  hear({ event, payload }) {
    if (event === "plugin.approval.requested" || event === "question.requested") this.#open.set(payload.id, payload);
    if (event === "plugin.approval.resolved" || event === "question.resolved") this.#open.delete(payload.id);
  }
}
