// The worktrees of sessions, and what in each is not merged yet.

import { name, prose } from "../escape.js";
import { coalesced } from "../frame.js";
import { html, repeat } from "../vendor/lit.js";
import { lastPart, linkTo, sessionLink } from "../words.js";
import { facts, row, sheet } from "./parts.js";

/** @import { App } from "../app.js" */
/** @import { Screen } from "../routes.js" */
/** @import { WorktreeRow } from "../../protocol.js" */

/** @param {App} app @returns {Screen} */
export function open(app) {
  const { actions, gateway, sessions } = app;
  /** @type {WorktreeRow[] | undefined} */
  let worktrees;
  const read = async () => ({ worktrees } = await gateway.call("worktrees.list", {}));
  // Each reading runs git in every worktree.
  const refresh = coalesced(() => actions.quietly(read()), 1000);

  /** @param {WorktreeRow} worktree */
  async function merge({ name: id, branch, base, project }) {
    const text = `Its work goes into ${name(base ?? "HEAD")} in ${name(project)}. What is uncommitted gets a commit first.`;
    if (!(await actions.confirm({ title: `Merge ${name(branch)}?`, text, verb: "Merge" }))) return;
    await actions.run(id, async () => actions.tell((await gateway.call("worktrees.merge", { name: id })).message));
    refresh();
  }
  /** @param {WorktreeRow} it */
  const line = (it) =>
    row(
      html`<a class="title" href=${sessionLink(it.sessionKey)}><bdi>${sessions.get(it.sessionKey) ? sessions.nameOf(it.sessionKey) : name(it.name)}</bdi></a>`,
      facts([lastPart(it.project), name(it.branch), prose(it.state)]),
      {
        status: it.hasUnmerged ? "unmerged" : undefined,
        actions:
          it.hasUnmerged &&
          html`<a class="button" href=${linkTo("review", it.sessionKey)}>Review</a>
            <button ?disabled=${actions.isBusy(it.name)} @click=${() => merge(it)}>Merge</button>`,
      },
    );
  const empty = html`<p class="empty">No worktrees. Start a session in one, and its work stays apart until you merge it.</p>`;
  return {
    read,
    hear: ({ event }) => ["sessions.changed", "stale"].includes(event) && refresh(),
    view: () =>
      sheet(app, "Worktrees", worktrees?.length === 0 ? empty : repeat(worktrees ?? [], (it) => it.name, line)),
  };
}
