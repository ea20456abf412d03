// A piece of a file's diff: numbered lines with their colours and changed words, in one column or two.

import { code } from "../escape.js";
import { changedWords } from "../stores/diff-layout.js";
import { html } from "../vendor/lit.js";
import { byLine, coloured, tokensOf } from "./highlight.js";

/** @import { Pair } from "../stores/diff-layout.js" */
/** @import { Line } from "../stores/review.js" */
/** @import { Token } from "./highlight.js" */

const MAX_LINE_CHARS = 1000;
const MARKS = { context: " ", added: "+", removed: "-", remark: "" };

/** @type {WeakMap<Line, Token[]>} */
const TOKENS = new WeakMap();

/** A carriage return is spelled out only if it is what differs. @param {Line} line @param {Line} [other] */
function textOf({ text }, other) {
  const hidesEnding = !other || other.text.endsWith("\r");
  return code((hidesEnding ? text.replace(/\r$/, "") : text).slice(0, MAX_LINE_CHARS).toWellFormed());
}

/** Each side is read by itself, since it is code only without the other. @param {Pair[]} pairs @param {string} path */
export async function colour(pairs, path) {
  const language = path.split(/[./]/).at(-1) ?? "";
  for (const side of [pairs.map((it) => it.left), pairs.map((it) => it.right)]) {
    const lines = side.filter((it) => it !== undefined).filter((it) => it.kind !== "remark");
    const tokens = byLine(await tokensOf(lines.map((it) => textOf(it)).join("\n"), language));
    lines.forEach((line, index) => tokens[index] && TOKENS.set(line, tokens[index]));
  }
}

const NO_LINE = html`<div class="line"></div>`;

/** @param {Pair[]} pairs @param {boolean} isSplit @param {{ choose: (line: Line) => void, below: (line: Line) => unknown[] }} comments */
export function lines(pairs, isSplit, { choose, below }) {
  /**
   * It has as few nodes as it can, since scrolling makes and drops thousands of lines in a second.
   * @param {Line} line @param {Line | undefined} other @param {number[]} edges @param {"before" | "after"} side
   */
  const cell = (line, other, edges, side) => {
    const [{ kind, before, after }, text] = [line, content(line, other, edges)];
    const click = () => kind !== "remark" && getSelection()?.isCollapsed && choose(line);
    return isSplit
      ? html`<div class="line" data-kind=${kind} @click=${click}><b .textContent=${line[side]}></b><b class="mark" .textContent=${MARKS[kind]}></b>${text}</div>`
      : html`<div class="line" data-kind=${kind} @click=${click}><b .textContent=${before}></b><b .textContent=${after}></b><b class="mark" .textContent=${MARKS[kind]}></b>${text}</div>`;
  };
  /** @type {unknown[]} */
  const rows = [];
  /** In one column, the added lines wait until all the removed ones have come. @type {unknown[]} */
  const added = [];
  for (const { left, right } of pairs) {
    const [gone, come] =
      left && right && left !== right ? changedWords(textOf(left, right), textOf(right, left)) : [[], []];
    const cells = [left && cell(left, right, gone, "before"), right && cell(right, left, come, "after")];
    const comments = [left && left !== right ? below(left) : [], right ? below(right) : []];
    if (isSplit)
      rows.push(html`<div class="sides">${cells[0] ?? NO_LINE}${cells[1] ?? NO_LINE}</div>`, ...comments.flat());
    else if (left === right) rows.push(...added.splice(0), cells[1], ...comments[1]);
    else {
      if (left) rows.push(cells[0], ...comments[0]);
      if (right) added.push(cells[1], ...comments[1]);
    }
  }
  return [...rows, ...added];
}

/** @param {Line} line @param {Line | undefined} other @param {number[]} edges */
function content(line, other, edges) {
  const pieces = painted(textOf(line, other), TOKENS.get(line), edges);
  const more = line.text.length - MAX_LINE_CHARS;
  if (more > 0) pieces.push(html`<i> … ${more.toLocaleString("en")} more characters</i>`);
  const all = pieces.length === 1 ? pieces[0] : pieces;
  if (line.kind === "added") return html`<ins>${all}</ins>`;
  return line.kind === "removed" ? html`<del>${all}</del>` : html`<span>${all}</span>`;
}

/** @param {string} text @param {Token[] | undefined} tokens @param {number[]} edges */
function painted(text, tokens = [], edges) {
  const known = tokens.reduce((sum, it) => sum + it.text.length, 0);
  let start = 0;
  return [...tokens, { kind: "", text: text.slice(known) }].flatMap(({ kind, text: whole }) => {
    if (!whole) return [];
    const [from, to] = [start, (start += whole.length)];
    const cuts = [from, ...edges.filter((it) => from < it && it < to), to];
    return cuts.slice(1).map((end, index) => {
      const piece = coloured({ kind, text: text.slice(cuts[index], end) });
      const isChanged = edges.filter((it) => it <= cuts[index]).length % 2 === 1;
      return isChanged ? html`<mark>${piece}</mark>` : piece;
    });
  });
}
