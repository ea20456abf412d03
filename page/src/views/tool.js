// A tool call, with its command, diffs and output.

import { code, name, prose } from "../escape.js";
import { diffArrays } from "../vendor/diff/libesm/diff/array.js";
import { html, render } from "../vendor/lit-html/lit-html.js";

/** @import { FileDiff, ToolCall } from "../../protocol.js" */

const CONTEXT_LINES = 3;
const DIFF_DEADLINE_MS = 100;
/** @type {Record<string, string>} */
const MARKS = { completed: "✓", failed: "✗", abandoned: "✗" };

/** What is folded away is not drawn until it is opened. @param {ToolCall} call */
export function tool(call) {
  const body = document.createElement("div");
  const fill = () =>
    render([details(call), call.output ? html`<pre class="output">${prose(call.output)}</pre>` : ""], body);
  // An update comes as a new call, which may find its fold open.
  queueMicrotask(() => body.closest("details")?.open && fill());
  return html`<details class="tool" data-status=${call.status} @toggle=${fill}>
    <summary><span role="img" aria-label=${call.status}>${MARKS[call.status] ?? "…"}</span> ${name(call.command || call.title || "A tool call")}</summary>
    ${body}
  </details>`;
}

/** All that a person needs in order to allow it. @param {ToolCall} call */
export function details({ command, diffs = [], input }) {
  const others = Object.entries(input ?? {}).filter(([, value]) => value !== command);
  const rest = html`<pre>${code(JSON.stringify(Object.fromEntries(others), null, 2))}</pre>`;
  return [
    command ? html`<pre>${withoutGaps(code(command))}</pre>` : "",
    diffs.map(diff),
    others.length === 0 ? "" : diffs.length === 0 ? rest : html`<details><summary>Arguments</summary>${rest}</details>`,
  ];
}

/** Empty lines could push the end of a command out of sight. @param {string} text */
export const withoutGaps = (text) =>
  text.replace(/\n(?:[ \t]*\n){3,}/g, (gap) => `\n[${gap.split("\n").length - 2} empty lines]\n`);

/** @param {FileDiff} change */
function diff(change) {
  const [before, after] = [change.old, change.new].map((text) =>
    text ? code(text).replace(/\n$/, "").split("\n") : [],
  );
  const parts = diffArrays(before, after, { timeout: DIFF_DEADLINE_MS }) ?? [
    { value: before, added: false, removed: true },
    { value: after, added: true, removed: false },
  ];
  const marked = (/** @type {string} */ mark, /** @type {string[]} */ lines) =>
    lines.map((line) => `${mark} ${line}`).join("\n");
  const drawn = parts.map(({ value, added, removed }, index) => {
    if (added) return html`<ins>${marked("+", value)}</ins>`;
    if (removed) return html`<del>${marked("-", value)}</del>`;
    const [head, tail] = [index > 0 ? CONTEXT_LINES : 0, index < parts.length - 1 ? CONTEXT_LINES : 0];
    const hidden = value.length - head - tail;
    if (hidden < 2) return html`<span>${marked(" ", value)}</span>`;
    return html`<span>${marked(" ", value.slice(0, head))}</span><i>${hidden} unchanged lines</i><span>${marked(" ", value.slice(head + hidden))}</span>`;
  });
  return html`<figure class="diff">
    <figcaption>${name(change.path)}${change.old === null ? " (new)" : ""}</figcaption>
    <pre>${drawn}</pre>
  </figure>`;
}
