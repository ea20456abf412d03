// One file of a review. Only the pieces that are near are drawn, so its size does not matter.

import { name, prose } from "../escape.js";
import { redraw } from "../frame.js";
import { piecesOf } from "../stores/diff-layout.js";
import { isSameLine } from "../stores/review.js";
import { guard, html, live, repeat } from "../vendor/lit.js";
import { count } from "../words.js";
import { colour, lines } from "./diff-lines.js";
import { NearParts } from "./near-parts.js";
import { icon, keyed } from "./parts.js";

/** @import { App } from "../app.js" */
/** @import { Gap, Lines, Pair, Piece } from "../stores/diff-layout.js" */
/** @import { Comment, File, Line, Review } from "../stores/review.js" */

const REVEALED_LINES = 20;
/** A file of more pieces is drawn in stretches of this many, since even an empty piece costs each frame a little. */
const STRETCH_PIECES = 40;
/** Colours make most of a line's elements, so a piece that flies by in less time gets none. */
const GLANCE_MS = 150;

export class DiffFile {
  #isOpen = true;
  #isUndone = false;
  /** @type {Piece[]} */
  #pieces = [];
  #piecesVersion = -1;
  #parts = new NearParts(() => this.#change(() => {}));
  /** Counts the changes to the above. */
  version = 0;
  #app;
  #review;
  #file;

  /** @param {App} app @param {Review} review @param {File} file */
  constructor(app, review, file) {
    this.#app = app;
    this.#review = review;
    this.#file = file;
  }

  /** @param {Comment[]} comments Those on this file. @param {boolean} isSplit */
  view(comments, isSplit) {
    const { path, patch, lines: all, isCut, version } = this.#file;
    const blocks = patch?.hunks.flatMap((it) => it.blocks) ?? [];
    if (this.#piecesVersion !== version) [this.#pieces, this.#piecesVersion] = [piecesOf(this.#file), version];
    const traits = [
      patch?.isNew && "new",
      patch?.isDeleted && "deleted",
      patch?.isBinary && "binary",
      patch?.newMode && `mode ${patch.newMode}`,
      this.#isUndone && "undone",
    ];
    const [added, removed] = ["added", "removed"].map((kind) =>
      blocks.reduce((sum, it) => sum + (it.kind === kind ? it.lines.length : 0), 0),
    );
    const toggle = () => this.#change(() => (this.#isOpen = !this.#isOpen));
    const read = () => this.#app.actions.quietly(this.#review.readWhole(this.#file));
    const body = () => [
      patch ? "" : html`<when-near .action=${read}><p class="notice">Loading…</p></when-near>`,
      this.#stretches(comments, isSplit),
      isCut ? html`<p class="notice">The rest is too long for the page. <code>drover diff</code> prints more.</p>` : "",
      html`<div class="actions">
        ${this.#isSessionOpen && all.length > 0 ? html`<button class="quiet" @click=${() => this.#commentByNumber()}>Comment on a line</button>` : ""}
        ${this.#isUndone || !this.#isSessionOpen ? "" : html`<button class="quiet" @click=${() => this.#undo()}>Undo this file</button>`}
      </div>`,
    ];
    return html`<section class="file" aria-label=${name(path)}>
      <h2>
        <button aria-expanded=${this.#isOpen} @click=${toggle}>
          ${icon("back")}<span class="path">${patch?.renamedFrom ? `${name(patch.renamedFrom)} → ` : ""}${name(path)}</span>
          <small>${traits.filter(Boolean).join(", ")}</small>
          ${added ? html`<span class="good">+${added}</span>` : ""}${removed ? html`<span class="bad">-${removed}</span>` : ""}
        </button>
      </h2>
      ${this.#isOpen ? body() : ""}
    </section>`;
  }

  get #isSessionOpen() {
    return this.#review.session?.overview?.isClosed === false;
  }

  /** @param {() => unknown} change */
  #change(change) {
    change();
    this.version++;
    redraw();
  }

  get #isLong() {
    return this.#pieces.length > STRETCH_PIECES;
  }

  /** @param {Comment[]} comments @param {boolean} isSplit */
  #stretches(comments, isSplit) {
    return Array.from({ length: Math.ceil(this.#pieces.length / STRETCH_PIECES) }, (_, index) => {
      const pieces = this.#pieces.slice(index * STRETCH_PIECES, (index + 1) * STRETCH_PIECES);
      const rows = pieces.reduce((sum, it) => sum + ("pairs" in it ? it.rows[isSplit ? "split" : "unified"] : 2), 0);
      const isNeeded = !this.#isLong || pieces.some((it) => "pairs" in it && commentsOn(it.pairs, comments).length > 0);
      return this.#parts.view(`stretch ${index}`, { kind: "stretch", rows, isNeeded, mayLeave: true }, () =>
        repeat(pieces, keyOf, (it) => ("pairs" in it ? this.#piece(it, comments, isSplit) : this.#gap(it))),
      );
    });
  }

  /** @param {Lines} piece @param {Comment[]} comments @param {boolean} isSplit */
  #piece(piece, comments, isSplit) {
    const [{ pairs }, key] = [piece, keyOf(piece)];
    const own = commentsOn(pairs, comments);
    return guard([pairs, isSplit, this.#parts.isNear(key), COLOURED.get(pairs), ...own], () => {
      const below = (/** @type {Line} */ line) =>
        own.filter((it) => isSameLine(it.line, line)).map((it) => keyed(it.id, comment(this.#review, it)));
      const choose = (/** @type {Line} */ line) => this.#isSessionOpen && this.#comment(line);
      const rows = piece.rows[isSplit ? "split" : "unified"];
      return this.#parts.view(key, { kind: "lines", rows, isNeeded: own.length > 0, mayLeave: this.#isLong }, () => {
        this.#colour(pairs);
        return lines(pairs, isSplit, { choose, below });
      });
    });
  }

  /** @param {Pair[]} pairs */
  async #colour(pairs) {
    if (COLOURED.has(pairs)) return;
    COLOURED.set(pairs, undefined);
    if (this.#isLong) {
      await new Promise((resolve) => setTimeout(resolve, GLANCE_MS));
      if (!this.#parts.isNear(keyOf({ pairs }))) return void COLOURED.delete(pairs);
    }
    await colour(pairs, this.#file.path);
    this.#change(() => COLOURED.set(pairs, true));
  }

  /** @param {Gap} gap */
  #gap({ from, to }) {
    const { actions } = this.#app;
    /** @param {string} label @param {number} first @param {number} last */
    const button = (label, first, last) =>
      html`<button class="quiet" @click=${() => actions.run("reveal", () => this.#review.reveal(this.#file, first, last))}>${label}</button>`;
    const hidden = to - from + 1;
    if (hidden <= 2 * REVEALED_LINES)
      return html`<div class="gap">${button(`Show ${count(hidden, "unchanged line")}`, from, to)}</div>`;
    return html`<div class="gap">
      ${from > 1 ? button("Show more below", from, from + REVEALED_LINES - 1) : ""}
      ${to < Infinity ? html`<small>${count(hidden, "line")}</small>${button("Show more above", to - REVEALED_LINES + 1, to)}` : ""}
    </div>`;
  }

  /** @param {Line} line */
  #comment(line) {
    const { path } = this.#file;
    const earlier = this.#review.comments.find((it) => it.path === path && isSameLine(it.line, line));
    const id = earlier?.id ?? this.#review.addComment(path, line);
    requestAnimationFrame(() => document.getElementById(`comment-${id}`)?.focus());
  }

  /** The way for a keyboard, and for a finger that finds a line too thin. */
  async #commentByNumber() {
    const [{ actions }, file] = [this.#app, this.#file];
    const first = file.lines.find((it) => it.kind === "added") ?? file.lines[0];
    const field = { label: "Line, with a minus for a removed one", value: String(first.after ?? `-${first.before}`) };
    const answer = await actions.ask({ title: `Comment on ${name(file.path)}`, verb: "Comment", field });
    if (answer === undefined) return;
    const number = Number(answer);
    const find = () =>
      file.lines.find((it) => (number < 0 ? it.kind === "removed" && it.before === -number : it.after === number));
    await actions.run("reveal", async () => {
      if (!find() || file.isWhole) await this.#review.reveal(file, number, number);
      const line = find();
      if (!line) throw new Error(`${file.path} has no line ${answer}.`);
      this.#comment(line);
    });
  }

  async #undo() {
    const [{ actions }, { path }] = [this.#app, this.#file];
    const text =
      "The file goes back to what it was before these changes, and loses any that later turns made. Redo reverses it.";
    if (!(await actions.confirm({ title: `Undo ${name(path)}?`, text, verb: "Undo" }))) return;
    await actions.run(`undo ${path}`, async () => {
      actions.tell(await this.#review.undo(this.#file));
      this.#change(() => ([this.#isUndone, this.#isOpen] = [true, false]));
    });
  }
}

/** @param {{ pairs: Pair[] } | Gap} piece */
const keyOf = (piece) =>
  "pairs" in piece ? `${piece.pairs[0].left?.before} ${piece.pairs[0].right?.after}` : `gap ${piece.from}`;

/** @param {Pair[]} pairs @param {Comment[]} comments */
const commentsOn = (pairs, comments) =>
  comments.filter(({ line }) =>
    pairs.some(({ left, right }) => (left && isSameLine(line, left)) || (right && isSameLine(line, right))),
  );

/** The pieces whose colours have been asked for, each with whether they have come. @type {WeakMap<Pair[], true | undefined>} */
const COLOURED = new WeakMap();

/** @param {Review} review @param {Comment} comment @param {boolean} [namesPlace] */
export function comment(review, { id, path, line, text }, namesPlace) {
  const place = `${name(path)}, line ${line.after ?? line.before}`;
  /** @param {{ target: HTMLTextAreaElement }} event */
  const edit = ({ target }) => review.editComment(id, target.value);
  return html`${namesPlace ? html`<p class="hint">${place}: <code>${prose(line.text.trim())}</code></p>` : ""}
    <div class="comment">
      <textarea id="comment-${id}" dir="auto" rows="1" aria-label="Comment on ${place}" placeholder="Your comment" .value=${live(text)} @input=${edit}></textarea>
      <button class="round" aria-label="Remove the comment" @click=${() => review.editComment(id, undefined)}>${icon("close")}</button>
    </div>`;
}
