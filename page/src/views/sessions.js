// The list of sessions, with those that wait for a person first.

import { name } from "../escape.js";
import { repeat } from "../vendor/lit-html/directives/repeat.js";
import { html } from "../vendor/lit-html/lit-html.js";
import { ago, lastPart, sessionLink, titleOf, tokens } from "../words.js";
import { facts } from "./facts.js";

/** @import { App } from "../app.js" */
/** @import { SessionInfo } from "../../protocol.js" */

const GROUPS = { waiting: "Needs you", working: "Working", idle: "Recent" };
/** @type {Record<string, string>} */
const STATUS_LABELS = {
  ok: "idle",
  new: "new",
  running: "working",
  aborted: "stopped",
  error: "failed",
  timeout: "timed out",
};

/** @param {App} app */
export function sessions(app) {
  const all = app.sessions ?? [];
  const groupOf = (/** @type {SessionInfo} */ it) =>
    app.countWaiting(it.key) > 0 ? "waiting" : it.activeRuns || it.status === "running" ? "working" : "idle";
  const elsewhere = app.countWaiting() - all.reduce((sum, it) => sum + app.countWaiting(it.key), 0);
  /** @param {InputEvent} event */
  const search = (event) => {
    app.search = /** @type {HTMLInputElement} */ (event.target).value.trim();
    app.refresh();
  };
  const group = (/** @type {[string, string]} */ [id, heading]) => {
    const members = all.filter((it) => groupOf(it) === id);
    return members.length === 0
      ? ""
      : html`<h2>${heading}</h2>
          <ul>${repeat(
            members,
            (it) => it.key,
            (it) => row(it, id, it.key === app.openSession?.key),
          )}</ul>`;
  };
  return html`
    <input type="search" placeholder="Filter by agent, folder or label" aria-label="Filter sessions" @input=${search} />
    <div class="sessions">
      ${elsewhere > 0 ? html`<a class="elsewhere" href="#/start">${elsewhere} more waiting for you</a>` : ""}
      ${Object.entries(GROUPS).map(group)}
      ${
        app.sessions?.length === 0
          ? html`<p class="empty">${app.search ? "No session matches." : "No sessions yet. Those from chats and the terminal show here too."}</p>`
          : ""
      }
      ${
        all.length < app.sessionCount
          ? html`<button class="more" @click=${() => app.showMoreSessions()}>Show more of ${app.sessionCount}</button>`
          : ""
      }
    </div>
  `;
}

/** @param {SessionInfo} session @param {string} group @param {boolean} isOpen */
function row(session, group, isOpen) {
  const state = group === "idle" ? (STATUS_LABELS[session.status] ?? session.status) : group;
  const about = [session.agentId, lastPart(session.cwd), name(session.chat ?? ""), tokens(session.totalTokens)];
  return html`<li>
    <a href=${sessionLink(session.key)} aria-current=${isOpen ? "page" : "false"} title=${name(session.cwd)}>
      <strong>${titleOf(session)}</strong><time>${ago(session.updatedAt)}</time>
      <small>${facts(about)}</small><span class="state" data-state=${state}>${state}</span>
    </a>
  </li>`;
}
