// Drover's own answer to a command. Only a Markdown block is markup, so a file's name stays as it is.

import { prose } from "../escape.js";
import { html } from "../vendor/lit.js";
import { codeBlock } from "./highlight.js";
import { markdown } from "./markdown.js";

/** @import { AnswerAction, AnswerBlock, CommandAnswer } from "../../protocol.js" */
/** @import { ImageSource } from "./markdown.js" */

/** @param {CommandAnswer} answer @param {ImageSource} image */
export const answer = ({ blocks }, image) =>
  html`<div class="reply answer">${blocks.map((it) => block(it, image))}</div>`;

/** @param {AnswerAction[]} all @param {(action: AnswerAction) => void} send */
export const answerActions = (all, send) =>
  html`<div class="actions">${all.map((it) => html`<button @click=${() => send(it)}>${prose(it.label)}</button>`)}</div>`;

/** What is compared gets a column, so that two fit a phone. @param {{ columns: string[], rows: string[][] }} table */
function sideBySide({ columns, rows }) {
  /** @param {string} name @param {number} index */
  const line = (name, index) =>
    html`<tr><th scope="row">${prose(name)}</th>${rows.map((row) => (index === 0 ? html`<th scope="col">${prose(row[0])}</th>` : html`<td>${prose(row[index])}</td>`))}</tr>`;
  return html`<table tabindex="0">${columns.map(line)}</table>`;
}

/** Each link shows its own address, so no text can disguise one. @param {string} text */
const withLinks = (text) =>
  text
    .split(/(https?:\/\/[!-~]*[\w/])/)
    .map((it, index) => (index % 2 ? html`<a href=${it} target="_blank" rel="noopener noreferrer">${it}</a>` : it));

/** @param {AnswerBlock} block @param {ImageSource} image */
function block(block, image) {
  switch (block.type) {
    case "text":
      return html`<p dir="auto">${withLinks(prose(block.text))}</p>`;
    case "output":
      return codeBlock(block.text);
    case "table":
      return sideBySide(block);
    case "problem":
      return html`<p class="notice" data-severity="problem">${prose(block.text)}</p>`;
    case "markdown":
      return markdown(block, image);
    case "fields":
      return html`<dl>${block.fields.map((it) => html`<dt>${it.name}:</dt> <dd><bdi>${prose(it.value)}</bdi></dd>`)}</dl>`;
    case "diff":
      return [html`<p>${prose(block.summary)}</p>`, codeBlock(block.patch, "diff")];
  }
}
