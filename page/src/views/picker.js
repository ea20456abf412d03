// The choice of a session's model or mode. It is no select element, since an arrow key would apply each value
// that it passes, and a mode may allow everything.

import { name } from "../escape.js";
import { repeat } from "../vendor/lit-html/directives/repeat.js";
import { html } from "../vendor/lit-html/lit-html.js";

/** @import { App } from "../app.js" */

/**
 * @param {App} app @param {string} sessionKey @param {"Model" | "Mode"} title
 * @param {string | null | undefined} current @param {string[]} [offered]
 */
export function picker(app, sessionKey, title, current, offered = []) {
  if (!current) return "";
  const action = (/** @type {string} */ value) => JSON.stringify([sessionKey, title, value]);
  /** @param {string} value */
  const choose = (value) =>
    app.act(action(value), async () => {
      const option = title === "Model" ? "model" : "mode";
      const { notices } = await app.gateway.call("sessions.setOption", { sessionKey, option, value });
      const warnings = notices.filter((it) => it.severity === "warning");
      if (warnings.length > 0) app.problem = warnings.map((it) => it.text).join("\n");
    });
  const short = (/** @type {string} */ value) => name(value.split(/[#/]/).at(-1) ?? "");
  // The agent may take it only when its turn has ended.
  const wanted = offered.find((it) => app.busy.has(action(it)));
  const option = (/** @type {string} */ value) =>
    html`<button popovertarget="picker-${title}" aria-current=${value === current} @click=${() => choose(value)}>
      ${name(value.split("#").at(-1) ?? "")}${value === wanted ? html` <small>not yet applied</small>` : ""}
    </button>`;
  return html`<button class="picker" popovertarget="picker-${title}" aria-label="${title}: ${name(current)}" aria-busy=${Boolean(wanted)} ?disabled=${offered.length === 0}>
      ${short(current)}${wanted ? ` → ${short(wanted)}` : ""}
    </button>
    <div id="picker-${title}" popover role="group" aria-label=${title}><h2>${title}</h2>${repeat(new Set(offered), (it) => it, option)}</div>`;
}
