// What waits for a person, and the form for a new session.

import { html } from "../vendor/lit-html/lit-html.js";
import { sessionLink } from "../words.js";
import { cards } from "./cards.js";

/** @import { App } from "../app.js" */

/** @param {App} app */
export function start(app) {
  /** @param {SubmitEvent} event */
  const submit = (event) => {
    event.preventDefault();
    const params = Object.fromEntries(new FormData(/** @type {HTMLFormElement} */ (event.target)));
    app.act("start", async () => {
      location.hash = sessionLink((await app.link.call("sessions.create", params)).key);
    });
  };
  const folders = [...new Set(app.sessions?.map((it) => it.cwd))];
  const agents = app.agents?.toSorted((a, b) => Number(a === "demo") - Number(b === "demo")) ?? [];
  const choice = (/** @type {string} */ id, /** @type {number} */ index) =>
    html`<label><input type="radio" name="agentId" value=${id} ?checked=${index === 0} required />${id}</label>`;
  return html`
    ${app.countWaiting() > 0 ? html`<section><h2>Waiting for you</h2>${cards(app)}</section>` : ""}
    <section>
      <h2>New session</h2>
      <form class="start" @submit=${submit}>
        <fieldset class="choices"><legend>Agent</legend>${agents.map(choice)}</fieldset>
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
    </section>
  `;
}
