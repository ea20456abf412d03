// Approvals and questions. A card goes when the gateway says that it is settled, by whomever.

import { code, name, prose } from "../escape.js";
import { Answers } from "../stores/answers.js";
import { sessionOf } from "../stores/requests.js";
import { guard, html, live, repeat } from "../vendor/lit.js";
import { PROFILES, sessionLink } from "../words.js";
import { markdown } from "./markdown.js";
import { details, withoutGaps } from "./tool.js";

/** @import { App } from "../app.js" */
/** @import { ApprovalDetails, ApprovalRow, Decision, Extent, QuestionRow } from "../../protocol.js" */

/** The cards of one session, or of all. @param {App} app @param {string} [key] */
export function cards(app, key) {
  const origin = (/** @type {string | null} */ from) =>
    key || !from ? "" : html`<a href=${sessionLink(from)}><bdi>${app.sessions.nameOf(from)}</bdi></a>`;
  // In order of arrival, so that a new one pushes none aside.
  return repeat(
    app.requests.of(key),
    (it) => it.id,
    (it) => ("request" in it ? approval(app, it, origin(sessionOf(it))) : question(app, it, origin(sessionOf(it)))),
  );
}

/** Of what Drover itself asks before a turn. @type {Record<string, string | undefined>} */
const PRIOR_HEADINGS = { trust: "Trust needed", budget: "Budget reached" };

/** @param {App} app @param {ApprovalRow} row @param {unknown} origin */
function approval(app, { id, request }, origin) {
  const prior = PRIOR_HEADINGS[request.tool.kind];
  const plan = planOf(request.tool);
  const heading = prior ?? (plan ? "The agent's plan" : "Permission needed");
  /** @param {Choice} choice */
  const button = ([decision, label, style, extent]) => {
    const click = (/** @type {MouseEvent} */ event) => {
      const card = /** @type {HTMLElement} */ (event.target).closest(".card");
      const reason = decision === "deny" ? card?.querySelector("input")?.value.trim() || undefined : undefined;
      app.actions.run(id, () => app.gateway.call("plugin.approval.resolve", { id, decision, extent, reason }));
      const isByKey = event.detail === 0;
      if (isByKey) focusAfterCard();
    };
    return request.allowedDecisions.includes(decision) && (!extent || request.extendable)
      ? html`<button class=${style} @click=${click}>${name(label)}</button>`
      : "";
  };
  const guest = request.requestedBy === "owner" ? null : request.requestedBy;
  const why = plan ? "What to change in the plan" : "Why not, if you deny it";
  return html`<article class="card" data-id=${id} tabindex="-1" aria-label=${heading}>
    <h2>${heading} ${origin}</h2>
    ${guest ? html`<small>For a message from <bdi>${name(guest)}</bdi></small>` : ""}
    ${prior ? html`<strong>${name(request.tool.title)}</strong>` : ""}
    ${plan || request.description === request.tool.command ? "" : html`<p>${describe(request)}</p>`}
    ${request.outside.map((path) => html`<p class="bad">Outside the session's folder: ${name(path)}</p>`)}
    ${request.tool.kind === "host" ? "" : guard([request], () => (plan ? markdown({ text: plan }, noImages) : details(request.tool)))}
    <div class="actions">${choices(request).map(button)}</div>
    ${request.offersSandbox ? html`<small>To be asked less, choose the permissions “${PROFILES["approve-sandboxed"].title}”.</small>` : ""}
    ${prior || !request.runId ? "" : html`<input type="text" dir="auto" aria-label=${why} placeholder=${why} />`}
  </article>`;
}

/** @typedef {[decision: Decision, label: string, style: string, extent?: Extent]} Choice */

/** @param {ApprovalDetails} request @returns {Choice[]} */
function choices({ tool, always }) {
  if (tool.kind === "trust")
    return [
      ["allow-always", "Trust this folder", ""],
      ["deny", "Do not trust", ""],
    ];
  if (tool.kind === "budget")
    return [
      ["allow-once", "Go on", "primary"],
      ["deny", "End it here", "danger"],
    ];
  if (tool.kind === "host")
    return [
      ["allow-once", "Allow once", "primary"],
      ["allow-always", "For this project", ""],
      ["deny", "Deny", "danger"],
    ];
  if (planOf(tool))
    return [
      ["allow-always", "Go, allow edits", "primary"],
      ["allow-once", "Go, ask for edits", ""],
      ["deny", "Keep planning", ""],
    ];
  return [
    ["allow-once", "Allow once", "primary"],
    ["deny", "Deny", "danger"],
    ["allow-always", `Always allow ${always}`, ""],
    ["allow-always", "Always, in this project", "", "project"],
    ["allow-once", "Rest of this turn", "", "turn"],
  ];
}

const noImages = () => Promise.reject(new Error("A plan shows no picture."));

/** @param {ApprovalDetails["tool"]} tool */
function planOf({ kind, input, command, diffs }) {
  const plan = /** @type {{ plan?: unknown } | null | undefined} */ (input)?.plan;
  return kind === "switch_mode" && typeof plan === "string" && !command && !diffs?.length ? plan : "";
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
function question(app, row, origin) {
  const answers = app.use(Answers);
  const { given, isSent } = answers.to(row);
  /** @param {SubmitEvent} event */
  const submit = (event) => {
    event.preventDefault();
    answers.submit(row);
  };
  /** @param {QuestionRow["questions"][number]} it @param {number} index */
  const fields = ({ question, options }, index) => {
    /** @param {string} choice */
    const radio = (choice) =>
      html`<input type="radio" name="choice-${index}" .checked=${live(given[index].choice === choice)} @change=${() => answers.edit(row, index, { choice })} />`;
    const type = (/** @type {{ target: HTMLInputElement }} */ { target }) =>
      answers.edit(row, index, { words: target.value });
    return html`<fieldset class="choices">
      <legend>${prose(question)}</legend>
      ${options.map(({ label, description }) => html`<label>${radio(String(label))}<bdi>${prose(String(label))}</bdi> <small>${prose(String(description ?? ""))}</small></label>`)}
      ${options.length > 0 ? html`<label>${radio("")}None of these</label>` : ""}
      <input dir="auto" aria-label="Your own answer" placeholder=${options.length > 0 ? "More words, or your own answer" : "Your answer"} autocomplete="off" .value=${live(given[index].words)} @input=${type} />
    </fieldset>`;
  };
  return html`<form class="card" data-id=${row.id} tabindex="-1" aria-label="Question" @submit=${submit}>
    <h2>The agent asks ${origin}</h2>
    ${row.questions.map(fields)}
    <div class="actions"><button class="primary">${isSent && !app.gateway.isUp ? "Sent when the gateway is back" : "Answer"}</button></div>
  </form>`;
}
