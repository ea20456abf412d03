// A tool call, with its command, diffs and output.

import { code, name, prose } from "../escape.js";
import { diffArrays } from "../vendor/diff.js";
import { html } from "../vendor/lit.js";

/** @import { FileDiff, ToolCall } from "../../protocol.js" */

const CONTEXT_LINES = 3;
const DIFF_DEADLINE_MS = 100;
/** @type {Record<string, string>} */
const MARKS = { completed: "✓", failed: "✗", abandoned: "✗" };

/** @typedef {{ isOpen: boolean, toggle: (event: Event) => void }} Fold */

/** What is folded away is not drawn. @param {ToolCall} call @param {Fold} fold */
export function tool(call, { isOpen, toggle }) {
  const asked = questionsOf(call);
  if (asked) return asked;
  // Some agents put a command's output in a Markdown fence.
  const output = call.output?.replace(/^(`{3,})\w*\n([^]*?)\n?\1\n?$/, "$2");
  const status = call.exitCode ? "failed" : call.status;
  return html`<details class="tool" data-status=${status} ?open=${isOpen}>
    <summary @click=${toggle}>
      <span role="img" aria-label=${status}>${MARKS[status] ?? "…"}</span>
      <span class="label">${name(call.command || call.title || "A tool call")}</span>
      ${typeof call.exitCode === "number" ? html`<small>exit ${call.exitCode}</small>` : ""}
    </summary>
    ${isOpen ? [details(call), output ? html`<pre class="output" tabindex="0">${prose(output)}</pre>` : ""] : ""}
  </details>`;
}

/** A call of Drover's `ask_user` that has ended, as what was asked and answered. @param {ToolCall} call */
function questionsOf({ input, output = "" }) {
  const { questions } = /** @type {{ questions?: unknown }} */ (input ?? {});
  if (!Array.isArray(questions) || !/^\{\s*"status":\s*"(answered|no_answer)"/.test(output)) return undefined;
  try {
    /** @type {{ answers: { question: string, answer: string }[] }} */
    const { answers } = JSON.parse(output);
    const line = (/** @type {{ question: string }} */ { question }) => {
      const answer = answers.find((it) => it.question === question)?.answer;
      return html`<dt dir="auto">${prose(question)}</dt><dd dir="auto" class=${answer ? "" : "warn"}>${prose(answer ?? "Nobody answered.")}</dd>`;
    };
    return html`<dl class="asked">${questions.map(line)}</dl>`;
  } catch {
    return undefined;
  }
}

/** All that a person needs in order to allow it. @param {ToolCall} call */
export function details({ command, diffs = [], input }) {
  const others = Object.entries(typeof input === "object" && !Array.isArray(input) ? (input ?? {}) : { input }).filter(
    ([, value]) => value !== command && value !== undefined,
  );
  const rest = html`<pre tabindex="0">${code(JSON.stringify(Object.fromEntries(others), null, 2))}</pre>`;
  return [
    command ? html`<pre tabindex="0">${withoutGaps(code(command))}</pre>` : "",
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
        ${lineEndings(change)}
    <pre tabindex="0">${drawn}</pre>
  </figure>`;
}

/** The lines are compared without their endings, so a change to those is said in words. @param {FileDiff} change */
function lineEndings({ old, new: now }) {
  if (!old || !now) return "";
  const kind = (/** @type {string} */ text) =>
    [/\r\n/.test(text) && "CRLF", /(?<!\r)\n/.test(text) && "LF"].filter(Boolean).join(" and ");
  const [before, after] = [kind(old), kind(now)];
  const isOtherwiseSame = old !== now && old.replaceAll("\r\n", "\n") === now.replaceAll("\r\n", "\n");
  return [
    before && after && before !== after
      ? `The line endings change from ${before} to ${after}.`
      : isOtherwiseSame && "Only line endings change.",
    old.endsWith("\n") !== now.endsWith("\n") &&
      `The last line ${now.endsWith("\n") ? "gains" : "loses"} its line ending.`,
  ].map((it) => (it ? html`<p class="warn">${it}</p>` : ""));
}
