import { name, prose } from "../escape.js";
import { redraw } from "../frame.js";
import { messageOf } from "../outbox.js";
import { guard } from "../vendor/lit-html/directives/guard.js";
import { repeat } from "../vendor/lit-html/directives/repeat.js";
import { html } from "../vendor/lit-html/lit-html.js";
import { titleOf, tokens } from "../words.js";
import { answer, answerActions } from "./answer.js";
import { cards } from "./cards.js";
import { changes } from "./changes.js";
import { composer, leftOver } from "./composer.js";
import { facts } from "./facts.js";
import { markdown } from "./markdown.js";
import { picker } from "./picker.js";
import { tool } from "./tool.js";

/** @import { App } from "../app.js" */
/** @import { OpenSession, Row, Step } from "../open-session.js" */
/** @import { SessionsDiffResponse } from "../../protocol.js" */

/** @param {App} app @param {OpenSession} shown */
export function openSession(app, shown) {
  const { key } = shown;
  // The session has another key, if this key is bound to it.
  const ownKey = shown.session?.key ?? key;
  const session = app.sessions?.find((it) => it.key === ownKey) ?? shown.session;
  const [past, present] = [shown.past(), shown.present()];
  const unsent = app.outbox.unsent.filter((it) => it.sessionKey === key && !shown.has(it.id));
  const image = (/** @type {string} */ path) => app.gateway.call("sessions.image", { sessionKey: key, path });
  const diff = (/** @type {string | null} */ runId) => app.gateway.call("sessions.diff", { sessionKey: key, runId });
  const rows = (/** @type {Row[]} */ all) =>
    repeat(
      all,
      (it) => it.key,
      ({ step }) => guard([step, "text" in step && step.text.length], () => row(step, image, diff)),
    );
  const send = (/** @type {string} */ text) => app.send(shown, { text, files: [] });
  // An earlier answer's actions may no longer mean what they did.
  const last = (present.at(-1) ?? past.at(-1))?.step;
  const actions = last?.type === "answer" && !shown.isGone && unsent.length === 0 ? (last.answer.actions ?? []) : [];
  const wasCutShort = session && !shown.isGone && !shown.isBusy && !["ok", "new", "running"].includes(session.status);
  return html`
    <header>
      <a class="back" href="#/" aria-label="Back to the sessions">‹</a>
      <div class="heading">
        <h1>${session ? titleOf(session) : name(key)}</h1>
        <small>${session && facts([session.agentId, name(session.cwd), tokens(session.totalTokens)])}</small>
      </div>
      ${picker(app, ownKey, "Model", session?.model, session?.availableModels)}
      ${picker(app, ownKey, "Mode", session?.mode, session?.availableModes)}
    </header>
    <div class="transcript" tabindex="0" role="log" aria-label="Conversation" aria-busy=${shown.isBusy}>
      <div class="column">
        ${
          shown.hasEarlier
            ? html`<button class="more" @click=${() => app.act("earlier", () => shown.readEarlier().then(redraw))}>Show earlier</button>`
            : ""
        }
        ${
          shown.isLoaded && session && past.length + present.length + unsent.length === 0
            ? html`<p class="empty">Say what you want done. Type / for commands.</p>`
            : ""
        }
        ${guard([past], () => rows(past))} ${rows(present)}
        ${unsent.map((it) => html`<div class="user unsent">${prose(messageOf(it))}</div>`)}
        ${shown.isBusy && app.countWaiting(ownKey) === 0 ? html`<p class="working">Working…</p>` : ""} ${cards(app, ownKey)}
        ${actions.length > 0 ? answerActions(actions, send) : ""}
        ${wasCutShort && actions.length === 0 ? html`<button class="more" @click=${() => send("/continue")}>Continue</button>` : ""}
      </div>
    </div>
    ${
      shown.isGone
        ? html`<p class="empty">${session ? "This session is closed." : "There is no such session."} <a href="#/start">Start a new one</a></p>
          ${leftOver(app, shown)}`
        : composer(app, shown)
    }
  `;
}

/**
 * @param {Step} step @param {import("./markdown.js").ImageSource} image
 * @param {(runId: string | null) => Promise<SessionsDiffResponse>} diff
 */
function row(step, image, diff) {
  switch (step.type) {
    case "user":
      return html`${step.senderLabel ? html`<small class="sender"><bdi>${name(step.senderLabel)}</bdi></small>` : ""}<div class="user">${prose(step.text)}</div>`;
    case "text":
      return html`<div class="reply">${markdown(step, image)}</div>`;
    case "answer":
      return answer(step.answer, image);
    case "thought":
      return html`<details class="thought"><summary>Thinking</summary><p>${prose(step.text)}</p></details>`;
    case "tool":
      return tool(step);
    case "changes":
      return changes(prose(step.text), () => diff(step.runId));
    case "plan":
      return html`<ol class="plan" dir="auto" aria-label="Plan">${step.steps.map((it) => html`<li data-status=${it.status}>${prose(it.text)}</li>`)}</ol>`;
    case "notice":
      return html`<p class="notice" data-severity=${step.severity}>${prose(step.text)}</p>`;
  }
}
