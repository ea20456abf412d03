// The line that counts a turn's changes to files, and under it their diff.

import { rearrange } from "../clicks.js";
import { code, name, prose } from "../escape.js";
import { html, render } from "../vendor/lit-html/lit-html.js";

/** @import { FilePatch, LineBlock, SessionsDiffResponse, WorkspaceDiff } from "../../protocol.js" */

const MARKS = { context: " ", added: "+", removed: "-", remark: "\\" };

/** The diff is fetched when its fold is opened. @param {string} count @param {() => Promise<SessionsDiffResponse>} fetch */
export function changes(count, fetch) {
  const body = document.createElement("div");
  const fill = async () => {
    if (!body.closest("details")?.open || body.querySelector(".diff")) return;
    render(note("Loading…"), body);
    const drawn = await fetch().then(
      ({ diff }) => (diff ? whole(diff) : note("No file differs.")),
      (error) => html`<p class="notice" data-severity="problem">${prose(error.message)}</p>`,
    );
    rearrange(() => render(drawn, body));
  };
  return html`<details class="changes" @toggle=${fill}><summary>${count}</summary>${body}</details>`;
}

/** @param {string} text */
const note = (text) => html`<p class="notice">${text}</p>`;

/** @param {WorkspaceDiff} diff */
function whole({ filePatches, isCut, unrecorded, early, doubtful }) {
  const named = (/** @type {string} */ why, /** @type {string[]} */ files) =>
    files.length > 0 ? note(`${why}: ${name(files.join(", "))}`) : "";
  return [
    filePatches.map(file),
    named("Too large, unreadable or always changing, and so not recorded", unrecorded),
    named("Changed before the checkpoint was ready, and so not recorded", early),
    named("Perhaps not the agent's work, and so not shown", doubtful),
    isCut ? note("The rest is too long for this page. `drover sessions diff` prints more.") : "",
  ];
}

/** @param {FilePatch} patch */
function file(patch) {
  const hunks = patch.hunks.map(({ header, blocks }) => [html`<i>${code(`${header}\n`)}</i>`, blocks.map(block)]);
  return html`<figure class="diff"><figcaption>${code(caption(patch))}</figcaption><pre>${hunks}</pre></figure>`;
}

/** @param {LineBlock} block */
function block({ kind, lines }) {
  const text = code(lines.map((line) => `${MARKS[kind]}${line}\n`).join(""));
  if (kind === "added") return html`<ins>${text}</ins>`;
  if (kind === "removed") return html`<del>${text}</del>`;
  return kind === "context" ? html`<span>${text}</span>` : html`<i>${text}</i>`;
}

/** @param {FilePatch} patch */
function caption({ path, renamedFrom, isNew, isDeleted, isBinary, newMode }) {
  const traits = [isNew && "new", isDeleted && "deleted", isBinary && "binary", newMode && `mode ${newMode}`].filter(
    Boolean,
  );
  return `${renamedFrom === null ? "" : `${renamedFrom} → `}${path}${traits.length > 0 ? ` (${traits.join(", ")})` : ""}`;
}
