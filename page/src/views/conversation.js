import { redraw } from "../frame.js";
import { messageOf } from "../outbox.js";
import { guard } from "../vendor/lit-html/directives/guard.js";
import { repeat } from "../vendor/lit-html/directives/repeat.js";
import { html } from "../vendor/lit-html/lit-html.js";
import { titleOf, tokens } from "../words.js";
import { cards } from "./cards.js";
import { changes } from "./changes.js";
import { composer } from "./composer.js";
import { markdown } from "./markdown.js";
import { tool } from "./tool.js";

/** @import { App } from "../app.js" */
/** @import { Conversation, Row } from "../conversation.js" */
/** @import { Step, TurnDiff } from "../types.js" */

/** @param {App} app @param {Conversation} shown */
export function conversation(app, shown) {
  const { key } = shown;
  // It is another, if this conversation is bound to one.
  const ownKey = shown.session?.key ?? key;
  const session = app.sessions?.find((it) => it.key === ownKey) ?? shown.session;
  const [past, present] = [shown.past(), shown.present()];
  const unsent = app.outbox.unsent.filter((it) => it.sessionKey === key && !shown.has(it.id));
  const command = (/** @type {string} */ text) => app.outbox.send(key, { text, files: [] });
  const image = (/** @type {string} */ path) => app.link.call("sessions.image", { sessionKey: key, path });
  const diff = (/** @type {string | null} */ runId) => app.link.call("sessions.diff", { sessionKey: key, runId });
  const rows = (/** @type {Row[]} */ all) =>
    repeat(
      all,
      (it) => it.key,
      ({ step }) => guard([step, "text" in step && step.text.length], () => row(step, image, diff)),
    );
  const wasCutShort = session && !shown.isGone && !shown.isBusy && !["ok", "new", "running"].includes(session.status);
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
          shown.isLoaded && session && past.length + present.length + unsent.length === 0
            ? html`<p class="empty">Say what you want done. Type / for commands.</p>`
            : ""
        }
        ${guard([past], () => rows(past))} ${rows(present)}
        ${unsent.map((it) => html`<div class="user unsent">${messageOf(it)}</div>`)}
        ${shown.isBusy && app.countWaiting(ownKey) === 0 ? html`<p class="working">Working…</p>` : ""} ${cards(app, ownKey)}
        ${wasCutShort ? html`<button class="more" @click=${() => command("/continue")}>Continue</button>` : ""}
      </div>
    </div>
    ${
      shown.isGone
        ? html`<p class="empty">${session ? "This session is closed." : "There is no such session."} <a href="#/start">Start a new one</a></p>`
        : composer(app, shown)
    }
  `;
}

/**
 * @param {Step} step @param {import("./markdown.js").ImageSource} image
 * @param {(runId: string | null) => Promise<{ diff: TurnDiff | null }>} diff
 */
function row(step, image, diff) {
  switch (step.type) {
    case "user":
      return html`<div class="user">${step.text}</div>`;
    case "text":
      return html`<div class="reply">${markdown(step, image)}</div>`;
    case "thought":
      return html`<details class="thought"><summary>Thinking</summary><p>${step.text}</p></details>`;
    case "tool":
      return tool(step);
    case "changes":
      return changes(step.text, () => diff(step.runId));
    case "plan":
      return html`<ol class="plan" aria-label="Plan">${step.steps.map((it) => html`<li data-status=${it.status}>${it.text}</li>`)}</ol>`;
    case "notice":
      return html`<p class="notice" data-severity=${step.severity}>${step.text}</p>`;
  }
}

/**
 * No select element, since an arrow key would apply each value that it passes, and a mode may allow everything.
 * @param {string} name @param {string | null | undefined} current @param {string[] | undefined} offered
 * @param {(value: string) => void} choose
 */
function picker(name, current, offered, choose) {
  if (!current) return "";
  const short = (/** @type {string} */ value) => value.split(/[#/]/).at(-1);
  const option = (/** @type {string} */ value) =>
    html`<button popovertarget="picker-${name}" aria-current=${value === current} @click=${() => choose(value)}>${value.split("#").at(-1)}</button>`;
  return html`<button class="picker" popovertarget="picker-${name}" aria-label="${name}: ${current}" ?disabled=${!offered?.length}>${short(current)}</button>
    <div id="picker-${name}" popover role="group" aria-label=${name}><h2>${name}</h2>${offered?.map(option)}</div>`;
}
