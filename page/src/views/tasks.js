// Delegated work, as a tree.

import { prose } from "../escape.js";
import { coalesced } from "../frame.js";
import { html, repeat } from "../vendor/lit.js";
import { ago, sessionLink } from "../words.js";
import { row, sheet } from "./parts.js";

/** @import { App } from "../app.js" */
/** @import { Screen } from "../routes.js" */
/** @import { Task } from "../../protocol.js" */

/** @param {App} app @returns {Screen} */
export function open(app) {
  /** @type {Task[] | undefined} */
  let tasks;
  const read = async () => ({ tasks } = await app.gateway.call("tasks.list", { limit: 500 }));
  const refresh = coalesced(() => app.actions.quietly(read()), 200);
  return {
    read,
    hear: ({ event }) => ["task", "sessions.changed", "stale"].includes(event) && refresh(),
    view: () => sheet(app, "Tasks", tasks ? tree(app, tasks) : ""),
  };
}

/** @param {App} app @param {Task[]} tasks The newest first. */
function tree(app, tasks) {
  if (tasks.length === 0)
    return html`<p class="empty">No tasks. When an agent hands work to another, it shows here with its children.</p>`;
  // A session may have been given several tasks. Its children belong to the last that came before them.
  const children = Map.groupBy(tasks, (task, index) =>
    tasks.find((it, place) => place > index && it.childSessionKey === task.requesterSessionKey),
  );
  /** Keyed, so that a button that has the focus stays with its task. @param {Task} [parent] @returns {unknown} */
  const branches = (parent) =>
    children.has(parent)
      ? html`<ul class="tasks">${repeat(
          children.get(parent) ?? [],
          (it) => it.taskId,
          (it) => html`<li>${line(app, it)}${branches(it)}</li>`,
        )}</ul>`
      : "";
  return branches();
}

/** @param {App} app @param {Task} task */
function line({ actions, gateway, login, requests, sessions }, task) {
  const { taskId, childSessionKey, requesterSessionKey, createdAt, endedAt, result } = task;
  const isOpen = ["queued", "running"].includes(task.status);
  const cancel = () => actions.run(taskId, () => gateway.call("tasks.cancel", { taskId }));
  return row(
    html`<a class="title" href=${sessionLink(childSessionKey)}><bdi>${prose(task.label || task.task)}</bdi></a>`,
    html`${task.agentId}, for <a href=${sessionLink(requesterSessionKey)}><bdi>${sessions.nameOf(requesterSessionKey)}</bdi></a>.
      Began ${ago(createdAt)}${endedAt ? `, ended ${ago(endedAt)}` : ""}.
      ${result ? html`<details><summary>Result</summary><pre dir="auto">${prose(result)}</pre></details>` : ""}`,
    {
      status: isOpen && requests.count(childSessionKey) > 0 ? "waiting" : task.status.replace("_", " "),
      actions: isOpen && login.may("admin") && html`<button class="danger" @click=${cancel}>Cancel</button>`,
    },
  );
}
