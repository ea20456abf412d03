// The list of sessions: those that need the person, those at work, those that have ended unseen, and the rest.

import { name, prose } from "../escape.js";
import { redraw } from "../frame.js";
import { html, live, repeat } from "../vendor/lit.js";
import { age, lastPart, linkTo, projectOf, titleOf } from "../words.js";
import { badge, facts, icon, state } from "./parts.js";

/** @import { App } from "../app.js" */
/** @import { List } from "../stores/sessions.js" */
/** @import { SessionInfo } from "../../protocol.js" */

const GROUPS = { waiting: "Needs you", working: "Working", unread: "Finished", read: "Recent" };
/** @type {Record<string, string>} */
const ENDINGS = { ok: "done", aborted: "stopped", error: "failed", timeout: "timed out" };

/** Then the list is all that is shown. */
const NARROW = matchMedia("(width < 46rem)");
NARROW.addEventListener("change", redraw);

/** @param {App} app */
export function home(app) {
  const { sessions, login, requests } = app;
  /** @param {"jobs" | "tasks" | "worktrees" | "usage" | "system"} screen @param {string} label @param {unknown} [more] */
  const tab = (screen, label, more) =>
    html`<a href="#/${screen}" aria-current=${app.route.name === screen ? "page" : "false"}>${icon(screen)}${label}${more}</a>`;
  const search = (/** @type {{ target: HTMLInputElement }} */ { target }) => sessions.search(target.value);
  const listed = (sessions.open.sessions ?? []).reduce((sum, it) => sum + requests.count(it.key), 0);
  const elsewhere = sessions.open.sessions || !login.may("read") ? requests.count() - listed : 0;
  // The tabs come before the list, so that the keyboard reaches them first.
  return html`<div class="home" role=${NARROW.matches ? "main" : "navigation"} aria-label="Sessions">
    <header role="none">
      <h1><a class="brand" href="#/"><img src="icons/icon.svg" alt="" />Drover</a></h1>
      ${login.may("admin") ? html`<a class="button primary" href="#/start">${icon("plus")}New session</a>` : ""}
    </header>
    <div class="tabs">
      ${login.may("admin") ? tab("jobs", "Jobs") : ""}
      ${login.may("read") ? tab("tasks", "Tasks") : ""} ${login.may("admin") ? tab("worktrees", "Worktrees") : ""}
      ${login.may("admin") ? tab("usage", "Usage") : ""}
      ${tab("system", "System", badge(app.system.troubles, "to look at"))}
    </div>
    ${login.may("read") ? html`<input type="search" placeholder="Search" aria-label="Search sessions" .value=${live(sessions.words)} @input=${search} />` : ""}
    <div class="sessions" @keydown=${moveFocus}>
      ${elsewhere > 0 ? html`<a class="button elsewhere" href="#/start">${elsewhere} more waiting for you</a>` : ""}
      ${sessions.found ? found(app, sessions.found) : groups(app)}
    </div>
    ${app.notifications?.isOffered && sessions.open.total > 0 ? offer(app, app.notifications) : ""}
  </div>`;
}

/** @param {App} app @param {SessionInfo} session */
function groupOf({ requests }, { key, activeRuns, status, overview }) {
  if (overview?.isClosed) return "read";
  if (requests.count(key) > 0) return "waiting";
  if (activeRuns || status === "running") return "working";
  return overview?.isUnread ? "unread" : "read";
}

/** @param {App} app */
function groups(app) {
  const { open, closed } = app.sessions;
  if (!open.sessions) return "";
  const byGroup = Map.groupBy(open.sessions, (it) => groupOf(app, it));
  const draw = rowsFor(app, [...open.sessions, ...(closed?.sessions ?? [])]);
  const markRead = () => app.actions.run("read", () => app.gateway.call("sessions.markRead", {}));
  const group = (/** @type {keyof typeof GROUPS} */ id) => {
    const members = byGroup.get(id);
    if (!members) return "";
    const control =
      id === "unread" && app.login.may("admin")
        ? html`<button class="quiet" @click=${markRead}>Mark as read</button>`
        : "";
    return html`<div class="group" data-group=${id}><h2>${GROUPS[id]}</h2>${control}</div>
      ${id === "read" ? draw.list(members) : draw.byProject(members)}`;
  };
  /** @param {List} list */
  const more = (list) =>
    (list.sessions?.length ?? Infinity) < list.total
      ? html`<button class="more" @click=${() => app.sessions.showMore(list)}>Show more of ${list.total}</button>`
      : "";
  return html`
    ${/** @type {(keyof typeof GROUPS)[]} */ (Object.keys(GROUPS)).map(group)}
    ${open.total === 0 ? html`<p class="empty">No sessions yet. Those from chats and the terminal show here too.</p>` : ""}
    ${more(open)}
    <button class="more quiet" aria-expanded=${Boolean(closed)} @click=${() => app.sessions.toggleClosed()}>Closed sessions</button>
    ${closed?.sessions ? [draw.list(closed.sessions), more(closed)] : ""}
    ${closed?.sessions?.length === 0 ? html`<p class="empty">None has been closed.</p>` : ""}
  `;
}

/** @param {App} app @param {import("../../protocol.js").FoundSession[]} all */
function found(app, all) {
  if (all.length === 0) return html`<p class="empty" role="status">No session has those words.</p>`;
  const sessions = all.map((it) => it.session);
  return rowsFor(app, sessions).list(sessions, new Map(all.map((it) => [it.session, it.quote])));
}

/** @param {App} app @param {SessionInfo[]} all */
function rowsFor(app, all) {
  const namesakes = Map.groupBy(new Set(all.map(projectOf)), lastPart);
  /** Its last part, unless another project has the same. @param {string} path */
  const short = (path) => (namesakes.get(lastPart(path))?.length === 1 ? lastPart(path) : name(path));
  const shown = app.screen?.session;
  const isShown = (/** @type {SessionInfo} */ it) => it.key === shown?.ownKey && it.sessionId === shown.info?.sessionId;
  // The list is one stop for the Tab key, and the arrows move within it.
  let stop = all.find(isShown);

  /** @param {SessionInfo} session @param {boolean} namesProject @param {string | null} [quote] */
  function row(session, namesProject, quote) {
    const { key, sessionId, overview, status, harness, agentId, chat, updatedAt } = session;
    const group = groupOf(app, session);
    const word = overview?.isClosed
      ? "closed"
      : group === "waiting" || group === "working"
        ? group
        : (ENDINGS[status] ?? status);
    const about = [
      overview?.isCodingAgent ? harness : agentId,
      namesProject && short(projectOf(session)),
      overview?.branch && "worktree",
      chat && name(chat.split(":")[0]),
    ];
    stop ??= session;
    return html`<li>
      <a href=${linkTo("session", key, { id: overview?.isClosed ? sessionId : null })} tabindex=${stop === session ? 0 : -1} aria-current=${isShown(session) ? "page" : "false"} data-group=${group}>
        <strong>${titleOf(session)}</strong><time>${age(updatedAt)}</time>
        <small>${facts(about)}</small>${group === "read" && word === "done" ? "" : state(word)}
        ${quote ? html`<q dir="auto">${prose(quote)}</q>` : ""}
      </a>
    </li>`;
  }
  /** @param {SessionInfo[]} some @param {Map<SessionInfo, string | null>} [quotes] */
  const list = (some, quotes, namesProject = true) =>
    html`<ul>${repeat(
      some,
      (it) => `${it.key} ${it.sessionId}`,
      (it) => row(it, namesProject, quotes?.get(it)),
    )}</ul>`;
  /** @param {SessionInfo[]} some */
  const byProject = (some) =>
    repeat(
      Map.groupBy(some, projectOf),
      ([path]) => path,
      ([path, own]) => html`<h3><bdi>${short(path)}</bdi></h3>${list(own, undefined, false)}`,
    );
  return { list, byProject };
}

/** @param {KeyboardEvent} event */
function moveFocus(event) {
  const rows = [.../** @type {Element} */ (event.currentTarget).querySelectorAll("li a")];
  const place = rows.indexOf(/** @type {Element} */ (event.target));
  const next = { ArrowDown: place + 1, ArrowUp: place - 1, Home: 0, End: rows.length - 1 }[event.key];
  if (place < 0 || next === undefined) return;
  event.preventDefault();
  /** @type {HTMLElement | undefined} */ (rows[next])?.focus();
}

/** @param {App} app @param {NonNullable<App["notifications"]>} notifications */
const offer = ({ actions }, notifications) =>
  html`<div class="offer">
    <span>Hear when an agent needs you.</span>
    <button @click=${() => actions.run("notifications", () => notifications.turnOn())}>Notify me</button>
    <button class="round" aria-label="No notifications" @click=${() => actions.run("notifications", () => notifications.turnOff())}>${icon("close")}</button>
  </div>`;
