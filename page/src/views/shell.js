// The frame around every screen. At phone width it shows the list or the screen, and not both.

import { prose } from "../escape.js";
import { html, ref } from "../vendor/lit.js";
import { home } from "./home.js";
import { icon, keyed } from "./parts.js";

/** @import { App } from "../app.js" */
/** @import { Actions } from "../stores/actions.js" */

/** @param {App} app */
export function shell(app) {
  if (app.login.state === "out") return login(app);
  return html`
    ${app.login.state === "down" ? html`<p class="banner" role="status">${prose(app.login.problem) || outage}</p>` : ""}
    ${message(app.actions)}
    <div class="shell" data-home=${app.route.name === ""}>
      ${home(app)}
      <main>${keyed(app.screen, app.screen?.view())}</main>
    </div>
    ${keyed(app.actions.question, dialog(app.actions.question))}
  `;
}

const outage = html`<span>The gateway cannot be reached. What you send waits here until it is back.</span>`;

/** @param {Actions} actions */
function message(actions) {
  if (!actions.message) return "";
  const { text, isProblem } = actions.message;
  return html`<div class="banner ${isProblem ? "problem" : "news"}" role=${isProblem ? "alert" : "status"}>
    <span>${prose(text)}</span>
    <button class="round" aria-label="Dismiss" @click=${() => actions.dismiss()}>${icon("close")}</button>
  </div>`;
}

/** @param {Element} [element] */
const showModal = (element) => queueMicrotask(() => /** @type {HTMLDialogElement} */ (element)?.showModal());

/** @param {Actions["question"]} question */
function dialog(question) {
  if (!question) return "";
  const { title, text, verb, field, settle } = question;
  /** @param {{ target: HTMLDialogElement }} event */
  const close = ({ target }) =>
    settle(
      target.returnValue
        ? (/** @type {HTMLInputElement | null} */ (target.querySelector("input, textarea"))?.value ?? "")
        : undefined,
    );
  /** @param {{ target: HTMLElement }} event */
  const cancel = ({ target }) => target.closest("dialog")?.close();
  return html`<dialog aria-labelledby="question" ${ref(showModal)} @close=${close}>
    <form method="dialog">
      <h2 id="question">${title}</h2>
      ${text ? html`<p>${text}</p>` : ""}
      ${field ? html`<label>${field.label}${field.isLong ? html`<textarea dir="auto" rows="8" .value=${field.value} required></textarea>` : html`<input dir="auto" .value=${field.value} maxlength="64" required />`}</label>` : ""}
      <div class="actions end">
        <button type="button" @click=${cancel}>Cancel</button><button class="primary" value="yes">${verb}</button>
      </div>
    </form>
  </dialog>`;
}

/** @param {App} app */
function login({ login }) {
  /** @param {SubmitEvent} event */
  const submit = (event) => {
    event.preventDefault();
    login.submit(String(new FormData(/** @type {HTMLFormElement} */ (event.target)).get("secret")).trim());
  };
  return html`<main class="login">
    <h1 class="brand"><img src="icons/icon.svg" alt="" />Drover</h1>
    ${login.problem ? html`<p class="bad" role="alert">${prose(login.problem)}</p>` : ""}
    <p>
      On the gateway's machine, <code>drover dashboard</code> prints a link that logs you in. With
      <code>--phone</code>, it shows a code to scan.
    </p>
    <form @submit=${submit}>
      <label>Or paste a link or a token<input name="secret" type="password" required autocomplete="off" /></label>
      <button class="primary">Log in</button>
    </form>
  </main>`;
}
