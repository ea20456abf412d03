// The changes of a turn or of a session, file by file.

import { name } from "../escape.js";
import { coalesced, redraw } from "../frame.js";
import { isSameLine, Review } from "../stores/review.js";
import { guard, html, repeat } from "../vendor/lit.js";
import { count, linkTo, titleOf } from "../words.js";
import { comment, DiffFile } from "./diff-file.js";
import { header, keyed } from "./parts.js";

/** @import { App } from "../app.js" */
/** @import { Route, Screen } from "../routes.js" */
/** @import { Comment, File } from "../stores/review.js" */
/** @import { WorkspaceDiff } from "../../protocol.js" */

const FILES_AT_ONCE = 50;
const WIDE = matchMedia("(width >= 75rem)");
WIDE.addEventListener("change", redraw);

/** @param {App} app @param {Route} route @returns {Screen} */
export function open(app, { key, query }) {
  const [id, turn] = [query.get("id"), query.get("turn")];
  const review = new Review(app, { sessionKey: key, sessionId: id, runId: turn });
  /** @type {WeakMap<File, DiffFile>} */
  const views = new WeakMap();
  const back = linkTo("session", key, { id });
  let limit = FILES_AT_ONCE;
  const isSplit = () => WIDE.matches && localStorage.getItem("diff") !== "unified";

  /** @param {File} file @param {Comment[]} comments */
  function file(file, comments) {
    const view = views.get(file) ?? new DiffFile(app, review, file);
    views.set(file, view);
    return guard([file, file.version, view.version, review.session?.overview?.isClosed, isSplit(), ...comments], () =>
      view.view(comments, isSplit()),
    );
  }

  /** @param {WorkspaceDiff} diff */
  function files(diff) {
    const byPath = Map.groupBy(review.comments, (it) => it.path);
    const shown = review.files.slice(0, limit);
    const more = () => {
      limit += FILES_AT_ONCE;
      redraw();
    };
    return [
      repeat(
        shown,
        (it) => it,
        (it) => file(it, byPath.get(it.path) ?? []),
      ),
      limit < review.files.length
        ? keyed(limit, html`<when-near .action=${more}><p class="notice">Loading…</p></when-near>`)
        : "",
      leftOut("Too large, unreadable or always changing, and so not recorded", diff.unrecorded),
      leftOut("Changed before the checkpoint was ready, and so not recorded", diff.early),
      leftOut("Perhaps not the agent's work, and so not shown", diff.doubtful),
    ];
  }

  /** They are sent too, so they must be seen. */
  function otherComments() {
    const isHere = (/** @type {Comment} */ { path, line }) =>
      review.files.find((it) => it.path === path)?.lines.some((it) => isSameLine(line, it));
    const others = review.comments.filter((it) => !isHere(it));
    if (others.length === 0) return "";
    return html`<section><h2>Your comments on other lines</h2>${repeat(
      others,
      (it) => it.id,
      (it) => comment(review, it, true),
    )}</section>`;
  }

  function view() {
    const { diff, session } = review;
    const written = review.comments.filter((it) => it.text.trim()).length;
    const total =
      diff && "files" in diff.changes
        ? `${count(review.files.length, "file")}, +${diff.changes.insertions} -${diff.changes.deletions}`
        : "";
    const toggleSplit = () => {
      localStorage.setItem("diff", isSplit() ? "unified" : "split");
      redraw();
    };
    const send = () => {
      review.sendComments();
      location.hash = back;
    };
    const controls = [
      turn ? html`<a class="button" href=${linkTo("review", key, { id })}>All turns</a>` : "",
      WIDE.matches ? html`<button aria-pressed=${isSplit()} @click=${toggleSplit}>Side by side</button>` : "",
    ];
    const subtitle = [total, session && titleOf(session)].filter(Boolean).join(" · ");
    const maySend = session?.overview?.isClosed === false && (review.files.length > 0 || written > 0);
    return html`
      ${header(app, turn ? "This turn's changes" : "The session's changes", { subtitle, back: [back, "Back to the conversation"], controls })}
      <div class="sheet review" tabindex="0">
        ${diff ? files(diff) : ""}
        ${diff === null ? html`<p class="empty">No turn has changed a file, or all that did have been undone.</p>` : ""}
        ${diff === undefined ? "" : otherComments()}
      </div>
      ${
        maySend
          ? html`<div class="sending">
            <small>Choose a line to comment on it.</small>
            <button class="primary" ?disabled=${written === 0} @click=${send}>Send ${written > 0 ? count(written, "comment") : "comments"}</button>
          </div>`
          : ""
      }
    `;
  }
  const refresh = coalesced(() => app.actions.quietly(review.read()), 500);
  /** @param {import("../connection.js").GatewayEvent} event */
  function hear({ event, payload }) {
    if (event === "stale" || (event === "sessions.changed" && payload.sessionKey === review.session?.key)) refresh();
  }
  return { read: () => review.read(), view, hear };
}

/** @param {string} why @param {string[]} files */
const leftOut = (why, files) => (files.length > 0 ? html`<p class="notice">${why}: ${name(files.join(", "))}</p>` : "");
