import { prose } from "../escape.js";
import { repeat } from "../vendor/lit-html/directives/repeat.js";
import { html } from "../vendor/lit-html/lit-html.js";
import { sessionLink } from "../words.js";

/** @import { App } from "../app.js" */
/** @import { Task } from "../../protocol.js" */

/** @param {App} app */
export function tasks(app) {
  const all = app.tasks ?? [];
  if (app.tasks?.length === 0) {
    return html`<p class="empty">No tasks. When an agent hands work to another, it shows here with its children.</p>`;
  }
  /** Keyed, so that a button that has the focus stays with its task. @param {Task[]} some @returns {unknown} */
  const branches = (some) => repeat(some, (it) => it.taskId, branch);
  /** @param {Task} task @returns {unknown} */
  const branch = (task) => {
    const children = all.filter((it) => it.requesterSessionKey === task.childSessionKey && it !== task);
    const cancel = () => app.act(task.taskId, () => app.gateway.call("tasks.cancel", { taskId: task.taskId }));
    return html`<li>
      <div class="row">
        <div>
          <a href=${sessionLink(task.childSessionKey)}><bdi>${prose(task.label || task.task)}</bdi></a>
          <small>${task.agentId}, for <a href=${sessionLink(task.requesterSessionKey)}><bdi>${app.nameOf(task.requesterSessionKey)}</bdi></a></small>
          ${task.result ? html`<details><summary>Result</summary><pre>${prose(task.result)}</pre></details>` : ""}
        </div>
        <span class="state" data-state=${task.status}>${task.status.replace("_", " ")}</span>
        ${["queued", "running"].includes(task.status) ? html`<button class="danger" @click=${cancel}>Cancel</button>` : ""}
      </div>
      <ul>${branches(children)}</ul>
    </li>`;
  };
  const children = new Set(all.map((it) => it.childSessionKey));
  return html`<ul class="tasks">${branches(all.filter((it) => !children.has(it.requesterSessionKey)))}</ul>`;
}
