// Approvals and questions. A card goes when the gateway says that it is settled, by whomever.

import { guard } from "../vendor/lit-html/directives/guard.js";
import { repeat } from "../vendor/lit-html/directives/repeat.js";
import { html } from "../vendor/lit-html/lit-html.js";
import { plain, sessionLink } from "../words.js";
import { details } from "./tool.js";

/** @import { App } from "../app.js" */
/** @import { Approval, Questions } from "../types.js" */

/** Those of one session, or of all. @param {App} app @param {string} [key] */
export function cards(app, key) {
  const { approvals, questions } = app.waiting(key);
  const origin = (/** @type {string | null} */ from) =>
    key || !from ? "" : html`<a href=${sessionLink(from)}>${app.nameOf(from)}</a>`;
  return [
    repeat(
      approvals,
      (it) => it.id,
      (it) => approval(app, it, origin(it.request.sessionKey)),
    ),
    repeat(
      questions,
      (it) => it.id,
      (it) => question(app, it, origin(it.sessionKey)),
    ),
  ];
}

/** @param {App} app @param {Approval} row @param {unknown} origin */
function approval(app, { id, request }, origin) {
  /** @type {Record<string, [string, string]>} */
  const buttons = {
    "allow-once": ["Allow once", "primary"],
    deny: ["Deny", "danger"],
    "allow-always": [`Always allow ${request.always}`, ""],
  };
  /** @param {[string, [string, string]]} entry */
  const button = ([decision, [label, style]]) => {
    // The second half of a double click would land on the next card, unread.
    const click = (/** @type {MouseEvent} */ event) => {
      if (event.detail > 1) return;
      app.act(id, () => app.link.call("plugin.approval.resolve", { id, decision }));
      const isByKey = event.detail === 0;
      if (isByKey) document.getElementById("message")?.focus();
    };
    return request.allowedDecisions.includes(decision)
      ? html`<button class=${style} @click=${click}>${plain(label)}</button>`
      : "";
  };
  return html`<article class="card" aria-label="Permission needed">
    <h3>Permission needed ${origin}</h3>
    <p>${plain(request.description)}</p>
    ${request.outside.map((path) => html`<p class="bad">Outside the session's folder: ${plain(path)}</p>`)}
    ${guard([request], () => details(request.tool))}
    <div class="actions">${Object.entries(buttons).map(button)}</div>
  </article>`;
}

/** @param {App} app @param {Questions} row @param {unknown} origin */
function question(app, { id, questions }, origin) {
  /** @param {SubmitEvent} event */
  const submit = (event) => {
    event.preventDefault();
    const form = new FormData(/** @type {HTMLFormElement} */ (event.target));
    const given = questions.map((it, index) => [
      it.questionId,
      [String(form.get(`own-${index}`)).trim() || form.get(`choice-${index}`)],
    ]);
    app.act(id, async () => {
      if (given.some(([, [answer]]) => !answer)) throw new Error("Choose or write an answer to each question.");
      await app.link.call("question.resolve", { id, answers: { answers: Object.fromEntries(given) } });
    });
  };
  return html`<form class="card" aria-label="Question" @submit=${submit}>
    <h3>The agent asks ${origin}</h3>
    ${questions.map(
      (it, index) =>
        html`<fieldset class="choices">
          <legend>${it.question}</legend>
          ${it.options.map(
            ({ label, description }) =>
              html`<label><input type="radio" name="choice-${index}" value=${label} />${label} <small>${description}</small></label>`,
          )}
          <input name="own-${index}" aria-label="Your own answer" placeholder=${it.options.length > 0 ? "Or your own answer" : "Your answer"} autocomplete="off" />
        </fieldset>`,
    )}
    <div class="actions"><button class="primary">Answer</button></div>
  </form>`;
}
