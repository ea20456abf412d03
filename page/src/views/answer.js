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

/** @param {AnswerAction[]} all @param {(command: string) => void} send */
export const answerActions = (all, send) =>
  html`<div class="actions">${all.map((it) => html`<button @click=${() => send(it.command)}>${prose(it.label)}</button>`)}</div>`;

/** @param {AnswerBlock} block @param {ImageSource} image */
function block(block, image) {
  switch (block.type) {
    case "text":
      return html`<p dir="auto">${prose(block.text)}</p>`;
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
