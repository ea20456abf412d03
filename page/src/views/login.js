import { html } from "../vendor/lit-html/lit-html.js";

/** @import { App } from "../app.js" */

/** @param {App} app */
export function login(app) {
  /** @param {SubmitEvent} event */
  const submit = (event) => {
    event.preventDefault();
    app.gateway.open(String(new FormData(/** @type {HTMLFormElement} */ (event.target)).get("token")).trim());
  };
  const why = app.refusal.includes("token mismatch")
    ? "That token or link is not valid, or no longer is."
    : app.refusal;
  return html`
    <main class="login">
      <h1 class="brand"><img src="icon.svg" alt="" />Drover</h1>
      ${app.refusal.includes("token missing") ? "" : html`<p class="bad" role="alert">${why}</p>`}
      <p>On the gateway's machine, run <code>drover dashboard</code> for a link that logs you in.</p>
      <form @submit=${submit}>
        <label>Or paste what <code>drover gateway token</code> prints<input name="token" type="password" required autocomplete="off" /></label>
        <button class="primary">Log in</button>
      </form>
    </main>
  `;
}
