// A piece of a file's diff: numbered lines with their colours and changed words, in one column or two.

import { code } from "../escape.js";
import { changedWords } from "../stores/diff-layout.js";
import { html } from "../vendor/lit.js";
import { coloured, tokensOf } from "./highlight.js";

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
    /** @type {Token[][]} */
    const byLine = [[]];
    for (const { kind, text } of await tokensOf(lines.map((it) => textOf(it)).join("\n"), language)) {
      for (const [index, piece] of text.split("\n").entries()) {
        if (index > 0) byLine.push([]);
        byLine.at(-1)?.push({ kind, text: piece });
      }
    }
    lines.forEach((line, index) => byLine[index] && TOKENS.set(line, byLine[index]));
  }
}

/** @param {Pair[]} pairs @param {boolean} isSplit @param {{ choose: (line: Line) => void, below: (line: Line) => unknown }} comments */
export function lines(pairs, isSplit, { choose, below }) {
  /** @param {Line | undefined} line @param {Line | undefined} other @param {number[]} edges @param {(number | undefined)[]} numbers */
  const cell = (line, other, edges, numbers) => {
    if (!line) return html`<div class="line"></div>`;
    const more = line.text.length - MAX_LINE_CHARS;
    const content = [
      painted(textOf(line, other), TOKENS.get(line), edges),
      more > 0 ? html`<i> … ${more.toLocaleString("en")} more characters</i>` : "",
    ];
    const text =
      line.kind === "added"
        ? html`<ins>${content}</ins>`
        : line.kind === "removed"
          ? html`<del>${content}</del>`
          : html`<span>${content}</span>`;
    const click = () => line.kind !== "remark" && getSelection()?.isCollapsed && choose(line);
    return html`<div class="line" data-kind=${line.kind} @click=${click}>${numbers.map((it) => html`<b>${it}</b>`)}<b class="mark">${MARKS[line.kind]}</b>${text}</div>`;
  };
  /** In one column, the added lines wait until all the removed ones have come. @type {unknown[]} */
  const added = [];
  const rows = pairs.map(({ left, right }) => {
    const [gone, come] =
      left && right && left !== right ? changedWords(textOf(left, right), textOf(right, left)) : [[], []];
    const comments = [left && left !== right ? below(left) : "", right ? below(right) : ""];
    if (isSplit)
      return [
        html`<div class="sides">${cell(left, right, gone, [left?.before])}${cell(right, left, come, [right?.after])}</div>`,
        comments,
      ];
    const one = (/** @type {Line} */ line, /** @type {Line | undefined} */ other, /** @type {number[]} */ edges) =>
      cell(line, other, edges, [line.before, line.after]);
    if (right && left === right) return [added.splice(0), one(right, undefined, []), comments];
    if (right) added.push(one(right, left, come), comments[1]);
    return left ? [one(left, right, gone), comments[0]] : "";
  });
  return [rows, added];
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
