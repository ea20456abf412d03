// The worktrees of sessions, and what in each is not merged yet.

import { name, prose } from "../escape.js";
import { coalesced } from "../frame.js";
import { html, repeat } from "../vendor/lit.js";
import { lastPart, linkTo, sessionLink } from "../words.js";
import { facts, row, sheet } from "./parts.js";

/** @import { App } from "../app.js" */
/** @import { Screen } from "../routes.js" */
/** @import { DiscardedRow, WorktreeRow } from "../../protocol.js" */

/** @param {App} app @returns {Screen} */
export function open(app) {
  const { actions, gateway, sessions } = app;
  /** @type {WorktreeRow[] | undefined} */
  let worktrees;
  /** @type {DiscardedRow[]} */
  let discarded = [];
  const read = async () => ({ worktrees, discarded } = await gateway.call("worktrees.list", {}));
  // Each reading runs git in every worktree.
  const refresh = coalesced(() => actions.quietly(read()), 1000);

  /** @param {"merge" | "discard" | "restore"} verb @param {string} id @param {import("../stores/actions.js").Question} [question] */
  async function act(verb, id, question) {
    if (question && !(await actions.confirm(question))) return;
    await actions.run(id, async () => actions.tell((await gateway.call(`worktrees.${verb}`, { name: id })).message));
    refresh();
  }
  /** @param {WorktreeRow} worktree */
  function merge({ name: id, branch, base, project, pullUrl }) {
    const text = pullUrl
      ? `Its pull request is merged into ${name(base ?? "HEAD")}, and the worktree is removed.`
      : `Its work goes into ${name(base ?? "HEAD")} in ${name(project)}. What is uncommitted gets a commit first.`;
    return act("merge", id, { title: `Merge ${name(branch)}?`, text, verb: "Merge" });
  }
  /** @param {WorktreeRow} worktree */
  function discard({ name: id, branch }) {
    const text = "This closes its session. You can restore its work for 14 days.";
    return act("discard", id, { title: `Discard ${name(branch)}?`, text, verb: "Discard" });
  }
  /** @param {WorktreeRow} it */
  const line = (it) =>
    row(
      html`<a class="title" href=${sessionLink(it.sessionKey)}><bdi>${sessions.get(it.sessionKey) ? sessions.nameOf(it.sessionKey) : name(it.name)}</bdi></a>`,
      facts([
        lastPart(it.project),
        name(it.branch),
        prose(it.state),
        typeof it.hasPassed === "boolean" && (it.hasPassed ? "check passed" : "check failed"),
        it.pullUrl?.startsWith("http") &&
          html`<a href=${it.pullUrl} target="_blank" rel="noopener noreferrer">pull request</a>`,
      ]),
      {
        status: it.hasUnmerged ? "unmerged" : undefined,
        actions:
          it.hasUnmerged &&
          html`<a class="button" href=${linkTo("review", it.sessionKey)}>Review</a>
            <button ?disabled=${actions.isBusy(it.name)} @click=${() => merge(it)}>Merge</button>
            <button ?disabled=${actions.isBusy(it.name)} @click=${() => discard(it)}>Discard</button>`,
      },
    );
  /** @param {DiscardedRow} it */
  const discardedLine = (it) =>
    row(html`<span class="title">${name(it.name)}</span>`, facts([`discarded, and kept until ${it.until}`]), {
      actions: html`<button ?disabled=${actions.isBusy(it.name)} @click=${() => act("restore", it.name)}>Restore</button>`,
    });
  const empty = html`<p class="empty">No worktrees. Start a session in one, and its work stays apart until you merge it.</p>`;
  return {
    read,
    hear: ({ event }) => ["sessions.changed", "stale"].includes(event) && refresh(),
    view: () =>
      sheet(app, "Worktrees", [
        worktrees?.length === 0 ? empty : repeat(worktrees ?? [], (it) => it.name, line),
        discarded.map(discardedLine),
      ]),
  };
}
