import { redraw } from "../frame.js";
import { guard } from "../vendor/lit-html/directives/guard.js";
import { repeat } from "../vendor/lit-html/directives/repeat.js";
import { html } from "../vendor/lit-html/lit-html.js";
import { titleOf, tokens } from "../words.js";
import { cards } from "./cards.js";
import { composer } from "./composer.js";
import { markdown } from "./markdown.js";
import { tool } from "./tool.js";

/** @import { App } from "../app.js" */
/** @import { Conversation, Row } from "../conversation.js" */
/** @import { Step } from "../types.js" */

/** @param {App} app @param {Conversation} shown */
export function conversation(app, shown) {
  const { key } = shown;
  const session = app.sessions?.find((it) => it.key === key) ?? shown.session;
  const [past, present] = [shown.past(), shown.present()];
  const unsent = app.unsent.filter((it) => it.sessionKey === key && !shown.has(it.idempotencyKey));
  const command = (/** @type {string} */ message) => app.send({ sessionKey: key, message, attachments: [] });
  const image = (/** @type {string} */ path) => app.link.call("sessions.image", { sessionKey: key, path });
  const rows = (/** @type {Row[]} */ all) =>
    repeat(
      all,
      (it) => it.key,
      ({ step }) => guard([step, "text" in step && step.text.length], () => row(step, image)),
    );
  const wasCutShort = session && !shown.isBusy && !["ok", "new", "running"].includes(session.status);
  return html`
    <header>
      <a class="back" href="#/" aria-label="Back to the sessions">‹</a>
      <div class="heading">
        <h1>${session ? titleOf(session) : key}</h1>
        <small>${session && [session.agentId, session.cwd, tokens(session.totalTokens)].filter(Boolean).join(" · ")}</small>
      </div>
      ${picker("Model", session?.model, session?.availableModels, (it) => command(`/acp model ${it}`))}
      ${picker("Mode", session?.mode, session?.availableModes, (it) => command(`/acp set-mode ${it}`))}
    </header>
    <div class="transcript" tabindex="0" role="log" aria-label="Conversation" aria-busy=${shown.isBusy}>
      <div class="column">
        ${
          shown.hasEarlier
            ? html`<button class="more" @click=${() => app.act("earlier", () => shown.readEarlier().then(redraw))}>Show earlier</button>`
            : ""
        }
        ${
          shown.isLoaded && past.length + present.length + unsent.length === 0
            ? html`<p class="empty">${session ? "Say what you want done. Type / for commands." : "There is no such session yet. A message starts it."}</p>`
            : ""
        }
        ${guard([past], () => rows(past))} ${rows(present)}
        ${unsent.map((it) => html`<div class="user unsent">${it.message}</div>`)}
        ${shown.isBusy && app.countWaiting(key) === 0 ? html`<p class="working">Working…</p>` : ""} ${cards(app, key)}
        ${wasCutShort ? html`<button class="more" @click=${() => command("/continue")}>Continue</button>` : ""}
      </div>
    </div>
    ${composer(app, shown)}
  `;
}

/** @param {Step} step @param {import("./markdown.js").ImageSource} image */
function row(step, image) {
  switch (step.type) {
    case "user":
      return html`<div class="user">${step.text}</div>`;
    case "text":
      return html`<div class="reply">${markdown(step, image)}</div>`;
    case "thought":
      return html`<details class="thought"><summary>Thinking</summary><p>${step.text}</p></details>`;
    case "tool":
      return tool(step);
    case "plan":
      return html`<ol class="plan" aria-label="Plan">${step.steps.map((it) => html`<li data-status=${it.status}>${it.text}</li>`)}</ol>`;
    case "notice":
      return html`<p class="notice" data-severity=${step.severity}>${step.text}</p>`;
  }
}

/**
 * It shows what the session has, and changes only once the agent has agreed.
 * @param {string} name @param {string | null | undefined} current @param {string[] | undefined} offered
 * @param {(value: string) => void} choose
 */
function picker(name, current, offered, choose) {
  if (!current) return "";
  /** @param {Event} event */
  const change = (event) => {
    const select = /** @type {HTMLSelectElement} */ (event.target);
    choose(select.value);
    select.selectedIndex = 0;
  };
  const values = [...new Set([current, ...(offered ?? [])])];
  return html`<select aria-label=${name} title=${name} @change=${change} ?disabled=${values.length < 2}>
    ${values.map((value) => html`<option value=${value} title=${value}>${value.split(/[#/]/).at(-1)}</option>`)}
  </select>`;
}
