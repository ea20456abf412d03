// The form for a new session, and what waits for a person. That comes second, so that it never moves the form.

import { name, prose } from "../escape.js";
import { Start } from "../stores/start.js";
import { html, live, repeat } from "../vendor/lit.js";
import { PROFILES, sessionLink } from "../words.js";
import { cards } from "./cards.js";
import { row, sheet } from "./parts.js";

/** @import { App } from "../app.js" */
/** @import { Screen } from "../routes.js" */
/** @import { PermissionProfile } from "../../protocol.js" */

/** @param {App} app @returns {Screen} */
export function open(app) {
  const start = app.use(Start);
  const view = () => {
    const mayStart = app.login.may("admin");
    const waiting = app.requests.count() > 0;
    return sheet(app, mayStart ? "New session" : "Drover", [
      mayStart ? form(app, start) : "",
      waiting ? html`<section><h2>Waiting for you</h2>${cards(app)}</section>` : "",
      mayStart || waiting || !app.login.auth ? "" : html`<p class="empty">Choose a session from the list.</p>`,
    ]);
  };
  return { read: () => start.readChoices(), view };
}

/** @param {App} app @param {Start} start */
function form(app, start) {
  const { prompt, folder, agent, profile, worktree, label } = start.form;
  const isStarting = start.pending.length > 0 && app.gateway.isUp;
  /** @param {Start["pending"][number]} it */
  const pending = (it) =>
    row(
      html`<bdi>${prose(it.message ?? `A session of ${it.agentId}`)}</bdi>`,
      app.gateway.isUp ? "You need not wait for it." : "It starts when the gateway is back.",
    );
  /** @param {SubmitEvent} event */
  const submit = (event) => {
    event.preventDefault();
    const wait = watchForOtherWork(/** @type {HTMLFormElement} */ (event.target));
    app.actions.run("start", async () => {
      const made = await start.submit().finally(() => wait.end());
      if (!made) return;
      const { key, warnings } = made;
      start.started = wait.wasLeft ? key : "";
      if (wait.wasLeft) return;
      location.hash = sessionLink(key);
      await app.go(location.hash);
      if (warnings.length > 0) app.actions.fail(warnings.join("\n"));
    });
  };
  /** @param {KeyboardEvent & { target: HTMLTextAreaElement }} event */
  const press = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || matchMedia("(pointer: coarse)").matches) return;
    event.preventDefault();
    if (start.agents && !isStarting) event.target.form?.requestSubmit();
  };
  /** @param {"prompt" | "folder" | "label" | "profile"} field */
  const typing =
    (field) =>
    (/** @type {{ target: HTMLInputElement }} */ { target }) =>
      start.edit({ [field]: target.value });
  const usual = start.usualProfiles[agent];
  const agentChoice = (/** @type {string} */ id) =>
    html`<label><input type="radio" name="agent" .checked=${live(id === agent)} @change=${() => start.edit({ agent: id })} />${id}</label>`;
  const profileChoice = (/** @type {PermissionProfile} */ id) =>
    html`<option value=${id === usual ? "" : id} .selected=${id === (profile || usual)}>${PROFILES[id].title}</option>`;
  return html`<form class="start" @submit=${submit}>
    <textarea dir="auto" rows="3" aria-label="Prompt" placeholder="What should the agent do?" .value=${live(prompt)} @input=${typing("prompt")} @keydown=${press}></textarea>
    <div>
      <label>Project<input placeholder="The agent's own folder" autocapitalize="off" autocomplete="off" spellcheck="false" .value=${live(folder)} @input=${typing("folder")} /></label>
      <div class="chips" role="group" aria-label="Projects and folders">
        ${repeat(
          start.suggestions,
          (it) => it.path,
          (it) =>
            html`<button type="button" title=${name(it.path)} aria-pressed=${it.path === folder} @click=${() => start.choose(it)}>${name(it.name)}</button>`,
        )}
      </div>
    </div>
    <fieldset class="choices"><legend>Agent</legend>${repeat(start.agents ?? [], (id) => id, agentChoice)}</fieldset>
    ${
      start.agents?.every((id) => id === "demo")
        ? html`<p class="hint">No coding agent is installed on the gateway's machine. The demo needs no account, and <code>drover onboard</code> helps with the rest.</p>`
        : ""
    }
    <div class="pair">
      <label>Permissions<select @change=${typing("profile")}>${/** @type {PermissionProfile[]} */ (Object.keys(PROFILES)).map(profileChoice)}</select></label>
      <label>Name<input dir="auto" maxlength="64" placeholder="Optional" .value=${live(label)} @input=${typing("label")} /></label>
    </div>
    <label class="check">
      <input type="checkbox" .checked=${live(worktree)} @change=${() => start.edit({ worktree: !worktree })} />
      <span>In a worktree<small>The agent works on a branch of its own, which you merge later.</small></span>
    </label>
    <button class="primary" ?disabled=${isStarting || !start.agents}>${isStarting ? "Starting the agent…" : "Start"}</button>
        ${start.pending.map(pending)}
    ${start.started ? html`<p role="status">The session has started. <a href=${sessionLink(start.started)} @click=${() => (start.started = "")}>Open it</a></p>` : ""}
  </form>`;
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
