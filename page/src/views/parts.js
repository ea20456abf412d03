// The small parts that several views are made of.

import { html, repeat, svg } from "../vendor/lit.js";

/** @import { App } from "../app.js" */

const ICONS = {
  back: "M15 5l-7 7 7 7",
  down: "M12 5v14M6 13l6 6 6-6",
  plus: "M12 5v14M5 12h14",
  close: "M6 6l12 12M18 6L6 18",
  more: "M5 12h.1M12 12h.1M19 12h.1",
  sessions: "M4 5h16v11H10l-4 4v-4H4z",
  tasks: "M4 7l2 2 3-4M4 17l2 2 3-4M13 7h7M13 17h7",
  jobs: "M12 4a8 8 0 100 16 8 8 0 000-16zM12 8v4l3 2",
  usage: "M5 20v-7M12 20V4M19 20V9",
  worktrees: "M7 4v16M17 5v3c0 4-10 3-10 8M5 4h4M5 20h4M15 4h4",
  system: "M4 7h9M17 7h3M4 17h3M11 17h9M15 4v6M9 14v6",
  changes: "M12 4v8M8 8h8M8 18h8",
  warning: "M12 4l9 16H3zM12 10v4M12 17v.3",
  attach: "M19 11l-7 7a4.2 4.2 0 01-6-6l7-7a2.8 2.8 0 014 4l-7 7a1.4 1.4 0 01-2-2l6-6",
  microphone: "M9 7a3 3 0 016 0v4a3 3 0 01-6 0zM6 11a6 6 0 0012 0M12 17v3",
  square: "M7 7h10v10H7z",
};

/** @param {keyof typeof ICONS} name */
export const icon = (name) =>
  html`<svg class="icon" data-name=${name} viewBox="0 0 24 24" aria-hidden="true">${svg`<path d=${ICONS[name]} />`}</svg>`;

/** Short facts on one line. Each is isolated, so that a right-to-left one cannot reorder its neighbours. @param {unknown[]} all */
export const facts = (all) =>
  all.filter(Boolean).map((it, index) => html`${index > 0 ? " · " : ""}<bdi dir="ltr">${it}</bdi>`);

/** @param {number} number @param {string} meaning For those who do not see where it stands. */
export const badge = (number, meaning) =>
  number > 0 ? html`<span class="badge">${number}<span class="unseen"> ${meaning}</span></span>` : "";

/** @param {string} word */
export const state = (word) => html`<span class="state" data-state=${word}>${word}</span>`;

/**
 * The top of a screen. On a phone, where the list is out of sight, it also shows what needs the person elsewhere.
 * @param {App} app @param {unknown} title
 * @param {{ subtitle?: unknown, back?: [link: string, label: string], controls?: unknown }} [parts]
 */
export function header(app, title, { subtitle, back, controls } = {}) {
  const key = app.screen?.session?.ownKey;
  const elsewhere = app.requests.count() - (key ? app.requests.count(key) : 0);
  const hasTrouble = app.system.troubles > 0 && app.route.name !== "system";
  const [link, label] = back ?? ["#/", "Back to the sessions"];
  return html`<header>
    <a class="round back ${back ? "" : "narrow-only"}" href=${link}>
      ${icon("back")}<span class="unseen">${label}</span>${badge(elsewhere, "waiting")}
    </a>
    <div class="heading"><h1>${title}</h1>${subtitle ? html`<small>${subtitle}</small>` : ""}</div>
    ${hasTrouble ? html`<a class="round narrow-only warn" href="#/system" aria-label="Something needs looking at">${icon("warning")}</a>` : ""}
    ${controls}
  </header>`;
}

/** A screen that is one column. @param {App} app @param {string} title @param {unknown} content */
export const sheet = (app, title, content) =>
  html`${header(app, title)}<div class="sheet" tabindex="0"><div class="column">${content}</div></div>`;

/** @param {unknown} title @param {unknown} detail @param {{ status?: string, actions?: unknown }} [more] */
export const row = (title, detail, { status, actions } = {}) =>
  html`<div class="row">
    <div>${title}<small>${detail}</small></div>
    ${status ? state(status) : ""} ${actions ? html`<div class="actions">${actions}</div>` : ""}
  </div>`;

/**
 * Gives the content new elements whenever the key changes. Lit's own `keyed` never lets go of earlier content that
 * has a `ref`, and so would keep every screen that was ever open.
 * @param {unknown} key @param {unknown} content
 */
export const keyed = (key, content) =>
  repeat(
    [content],
    () => key,
    (it) => it,
  );
