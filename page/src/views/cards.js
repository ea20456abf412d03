// Approvals and questions. A card goes when the gateway says that it is settled, by whomever.

import { code, name, prose } from "../escape.js";
import { guard } from "../vendor/lit-html/directives/guard.js";
import { repeat } from "../vendor/lit-html/directives/repeat.js";
import { html } from "../vendor/lit-html/lit-html.js";
import { sessionLink } from "../words.js";
import { details, withoutGaps } from "./tool.js";

/** @import { App } from "../app.js" */
/** @import { ApprovalDetails, ApprovalRow, Decision, QuestionRow } from "../../protocol.js" */

/** The cards of one session, or of all. @param {App} app @param {string} [key] */
export function cards(app, key) {
  const { approvals, questions } = app.waiting(key);
  const origin = (/** @type {string | null} */ from) =>
    key || !from ? "" : html`<a href=${sessionLink(from)}><bdi>${app.nameOf(from)}</bdi></a>`;
  // In order of arrival, so that a new one pushes none aside.
  return repeat(
    [...approvals, ...questions].sort((a, b) => a.createdAtMs - b.createdAtMs),
    (it) => it.id,
    (it) =>
      "request" in it ? approval(app, it, origin(it.request.sessionKey)) : question(app, it, origin(it.sessionKey)),
  );
}

/** @param {App} app @param {ApprovalRow} row @param {unknown} origin */
function approval(app, { id, request }, origin) {
  const isTrust = request.tool.kind === "trust";
  const heading = isTrust ? "Trust needed" : "Permission needed";
  /** Each decision with its label and style. @type {[Decision, string, string][]} */
  const buttons = isTrust
    ? [
        ["allow-always", "Trust this folder", ""],
        ["deny", "Do not trust", ""],
      ]
    : [
        ["allow-once", "Allow once", "primary"],
        ["deny", "Deny", "danger"],
        ["allow-always", `Always allow ${request.always}`, ""],
      ];
  /** @param {[Decision, string, string]} entry */
  const button = ([decision, label, style]) => {
    const click = (/** @type {MouseEvent} */ event) => {
      app.act(id, () => app.gateway.call("plugin.approval.resolve", { id, decision }));
      const isByKey = event.detail === 0;
      if (isByKey) focusAfterCard();
    };
    return request.allowedDecisions.includes(decision)
      ? html`<button class=${style} @click=${click}>${name(label)}</button>`
      : "";
  };
  return html`<article class="card" aria-label=${heading}>
    <h3>${heading} ${origin}</h3>
    ${request.requestedBy ? html`<small>For a message from <bdi>${name(request.requestedBy)}</bdi></small>` : ""}
    ${isTrust ? html`<strong>${name(request.tool.title)}</strong>` : ""}
    <p>${describe(request)}</p>
    ${request.outside.map((path) => html`<p class="bad">Outside the session's folder: ${name(path)}</p>`)}
    ${guard([request], () => details(request.tool))}
    <div class="actions">${buttons.map(button)}</div>
  </article>`;
}

/** A second Enter must not send a draft. */
function focusAfterCard() {
  const box = /** @type {HTMLTextAreaElement | null} */ (document.getElementById("message"));
  /** @type {HTMLElement | null} */ (box?.value === "" ? box : document.querySelector(".transcript, .sheet"))?.focus();
}

/** A description may have several lines, but a path in it may not. @param {ApprovalDetails} request */
function describe({ description, tool, outside }) {
  const paths = [...(tool.diffs ?? []).map((it) => it.path), ...(tool.paths ?? []), ...outside];
  return withoutGaps(
    code(
      paths.reduce(
        (text, path) => text.replaceAll(path, () => name(path)).replaceAll(code(path), () => name(path)),
        description,
      ),
    ),
  );
}

/** @param {App} app @param {QuestionRow} row @param {unknown} origin */
function question(app, { id, questions }, origin) {
  /** @param {SubmitEvent} event */
  const submit = (event) => {
    event.preventDefault();
    const form = new FormData(/** @type {HTMLFormElement} */ (event.target));
    const given = questions.map((it, index) => [
      it.questionId,
      [form.get(`choice-${index}`), String(form.get(`own-${index}`)).trim()].filter(Boolean),
    ]);
    app.act(id, async () => {
      if (given.some(([, [answer]]) => !answer)) throw new Error("Choose or write an answer to each question.");
      await app.gateway.call("question.resolve", { id, answers: { answers: Object.fromEntries(given) } });
    });
  };
  return html`<form class="card" aria-label="Question" @submit=${submit}>
    <h3>The agent asks ${origin}</h3>
    ${questions.map(
      (it, index) =>
        html`<fieldset class="choices">
          <legend>${prose(it.question)}</legend>
          ${it.options.map(
            ({ label, description }) =>
              html`<label><input type="radio" name="choice-${index}" value=${label} /><bdi>${prose(String(label))}</bdi> <small>${prose(String(description ?? ""))}</small></label>`,
          )}
          ${it.options.length > 0 ? html`<label><input type="radio" name="choice-${index}" value="" />None of these</label>` : ""}
          <input name="own-${index}" aria-label="Your own answer" placeholder=${it.options.length > 0 ? "More words, or your own answer" : "Your answer"} autocomplete="off" />
        </fieldset>`,
    )}
    <div class="actions"><button class="primary">Answer</button></div>
  </form>`;
}
