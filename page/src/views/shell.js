// The frame around every view. At phone width it shows the list or the view, and not both.

import { prose } from "../escape.js";
import { redraw } from "../frame.js";
import { keyed } from "../vendor/lit-html/directives/keyed.js";
import { html } from "../vendor/lit-html/lit-html.js";
import { openSession } from "./open-session.js";
import { login } from "./login.js";
import { sessions } from "./sessions.js";
import { start } from "./start.js";
import { system } from "./system.js";
import { tasks } from "./tasks.js";

/** @import { App } from "../app.js" */

/** @param {App} app */
export function shell(app) {
  if (app.connection === "refused") return login(app);
  const tab = (/** @type {string} */ route, /** @type {string} */ name) =>
    html`<a href="#/${route}" aria-current=${app.route === route ? "page" : "false"}>${name}</a>`;
  const dismiss = () => {
    app.problem = "";
    redraw();
  };
  return html`
    ${
      app.connection === "down"
        ? html`<p class="banner" role="status">
          The gateway cannot be reached. Trying again; if it has stopped, run <code>drover gateway</code>.
        </p>`
        : ""
    }
    ${
      app.problem
        ? html`<p class="banner problem" role="alert"><span>${prose(app.problem)}</span><button @click=${dismiss}>Dismiss</button></p>`
        : ""
    }
    <div class="shell" data-home=${app.route === ""}>
      <nav aria-label="Sessions">
        <header>
          <a class="brand" href="#/"><img src="icon.svg" alt="" />Drover</a>
          <a class="button primary" href="#/start">New session</a>
        </header>
        ${sessions(app)}
        <footer>${tab("tasks", "Tasks")}${tab("system", "System")}</footer>
      </nav>
      <main>${keyed(app.route, view(app))}</main>
    </div>
  `;
}

/** @param {App} app */
function view(app) {
  if (app.openSession) return openSession(app, app.openSession);
  const [title, content] =
    app.route === "tasks" ? ["Tasks", tasks] : app.route === "system" ? ["System", system] : ["Start", start];
  return html`
    <header><a class="back" href="#/" aria-label="Back to the sessions">‹</a><h1>${title}</h1></header>
    <div class="sheet" tabindex="0"><div class="column">${content(app)}</div></div>
  `;
}
