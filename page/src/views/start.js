// The form for a new session, and what waits for a person. That comes second, so that it never moves the form.

import { name } from "../escape.js";
import { live } from "../vendor/lit-html/directives/live.js";
import { repeat } from "../vendor/lit-html/directives/repeat.js";
import { html } from "../vendor/lit-html/lit-html.js";
import { sessionLink } from "../words.js";
import { cards } from "./cards.js";

/** @import { App } from "../app.js" */

/** @param {App} app */
export function start(app) {
  /** @param {SubmitEvent} event */
  const submit = (event) => {
    event.preventDefault();
    const form = /** @type {HTMLFormElement} */ (event.target);
    const fields = new FormData(form);
    const params = { agentId: String(fields.get("agentId")), cwd: String(fields.get("cwd")) };
    app.act("start", async () => {
      const wait = watchForOtherWork(form);
      const { key } = await app.gateway.call("sessions.create", params).finally(() => wait.end());
      if (wait.wasLeft) app.started = key;
      else location.hash = sessionLink(key);
    });
  };
  // A suggestion is shown as it is, so one that could be misread is left out.
  const folders = [...new Set(app.sessions?.map((it) => it.cwd))].filter((it) => name(it) === it);
  const agents = app.agents ?? [];
  const choice = (/** @type {string} */ id) =>
    html`<label><input type="radio" name="agentId" value=${id} .checked=${live(id === app.chosenAgent)} @change=${() => (app.chosenAgent = id)} required />${id}</label>`;
  return html`
    <section>
      <h2>New session</h2>
      <form class="start" @submit=${submit}>
        <fieldset class="choices"><legend>Agent</legend>${repeat(agents, (id) => id, choice)}</fieldset>
        ${
          app.agents?.every((id) => id === "demo")
            ? html`<p class="hint">
              No coding agent is installed on the gateway's machine. The demo needs no account, and
              <code>drover onboard</code> helps with the rest.
            </p>`
            : ""
        }
        <label>
          Folder
          <input name="cwd" list="folders" value=${sessionStorage.getItem("folder") ?? ""} placeholder="~/projects/app" autocapitalize="off" spellcheck="false" />
        </label>
        <datalist id="folders">${folders.map((folder) => html`<option value=${folder}></option>`)}</datalist>
        <p class="hint">On the gateway's machine. Leave it empty for the agent's own.</p>
        <button class="primary" ?disabled=${app.busy.has("start") || agents.length === 0}>
          ${app.busy.has("start") ? "Starting the agent…" : "Start"}
        </button>
      </form>
      ${app.started ? html`<p role="status">The session has started. <a href=${sessionLink(app.started)}>Open it</a></p>` : ""}
    </section>
    ${app.countWaiting() > 0 ? html`<section><h2>Waiting for you</h2>${cards(app)}</section>` : ""}
  `;
}

/** Notes whether the person turns to something else while the agent starts. @param {HTMLFormElement} form */
function watchForOtherWork(form) {
  const watching = new AbortController();
  const wait = { wasLeft: false, end: () => watching.abort() };
  const leave = () => (wait.wasLeft = true);
  /** @param {Event} event */
  const touch = ({ target }) =>
    target instanceof Element && !form.contains(target) && target.closest("a, button, input, .card") && leave();
  const listeners = { hashchange: leave, input: leave, focusin: touch, pointerdown: touch };
  for (const [type, listener] of Object.entries(listeners))
    addEventListener(type, listener, { signal: watching.signal });
  return wait;
}
