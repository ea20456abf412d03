// Colours for code. The grammars are loaded when the first code is about to be seen.

import { code } from "../escape.js";
import { guard, html, render } from "../vendor/lit.js";
import { workerAddress } from "../workers.js";
import "./scrolling.js";

/** @typedef {{ kind: string, text: string }} Token */

/** Longer code stays plain, since it would have too many elements. */
const MAX_CHARS = 50_000;
/** A block is laid out and coloured in pieces, one in a frame, and what is added to it changes only the last. */
const PIECE_LINES = 40;
const DEADLINE_MS = 20_000;
const COPIED_MS = 1500;

/** @type {Worker | undefined} */
let worker;
/** @type {Map<number, (tokens: Token[]) => void>} */
const WAITING = new Map();
let lastId = 0;

/** Gives no tokens for an unknown language. @param {string} text @param {string} language @returns {Promise<Token[]>} */
export async function tokensOf(text, language) {
  if (text.length > MAX_CHARS || !/^[\w+#-]+$/.test(language)) return [];
  if (!worker) {
    worker = new Worker(workerAddress("highlight-worker.js"), { type: "module" });
    worker.onmessage = ({ data }) => WAITING.get(data.id)?.(data.tokens);
    worker.onerror = giveUp;
  }
  const [id, timer] = [++lastId, setTimeout(giveUp, DEADLINE_MS)];
  worker.postMessage({ id, text, language: language.toLowerCase() });
  const tokens = await new Promise((resolve) => WAITING.set(id, resolve));
  clearTimeout(timer);
  WAITING.delete(id);
  return tokens;
}

function giveUp() {
  worker?.terminate();
  worker = undefined;
  for (const resolve of WAITING.values()) resolve([]);
}

/** @param {Token} token */
export const coloured = ({ kind, text }) => (kind ? html`<span data-token=${kind}>${text}</span>` : text);

/** Parts tokens at their line breaks, which are left out. @param {Token[]} tokens */
export function byLine(tokens) {
  /** @type {Token[][]} */
  const lines = [[]];
  for (const { kind, text } of tokens) {
    for (const [index, piece] of text.split("\n").entries()) {
      if (index > 0) lines.push([]);
      if (piece) lines.at(-1)?.push({ kind, text: piece });
    }
  }
  return lines;
}

/** @template T @param {T[]} lines */
const inPieces = (lines) =>
  Array.from({ length: Math.ceil(lines.length / PIECE_LINES) }, (_, index) =>
    lines.slice(index * PIECE_LINES, (index + 1) * PIECE_LINES),
  );

/** `<code-text .source=…>` shows its text at once, and colours it when it is near. */
class CodeText extends HTMLElement {
  #text = "";
  #language = "";
  /** For each piece, the colours that it was last given. Its text may have grown since. @type {Token[][]} */
  #tokens = [];
  #isNear = false;
  #isColouring = false;

  /** @param {{ text: string, language: string }} source */
  set source({ text, language }) {
    if (text === this.#text && language === this.#language) return;
    [this.#text, this.#language] = [text, language];
    this.#show();
    if (this.#isNear) this.#colour();
  }

  #show() {
    const pieces = inPieces(this.#text.split("\n")).map((lines, index, all) => {
      const [text, tokens] = [lines.join("\n") + (index < all.length - 1 ? "\n" : ""), this.#tokens[index]];
      return guard([text, tokens], () => {
        const known = tokens?.map((it) => it.text).join("") ?? "";
        return html`<span>${known && text.startsWith(known) ? [tokens.map(coloured), text.slice(known.length)] : [[], text]}</span>`;
      });
    });
    render(html`<when-near .action=${this.#approach}><code>${pieces}</code></when-near>`, this);
  }

  #approach = () => {
    if (!this.#isNear) this.#colour();
    this.#isNear = true;
  };

  async #colour() {
    if (this.#isColouring) return;
    const text = this.#text;
    this.#isColouring = true;
    const found = await tokensOf(text, this.#language);
    for (const [index, lines] of inPieces(found.length > 0 ? byLine(found) : []).entries()) {
      const tokens = lines.flatMap((line, place) => (place > 0 ? [{ kind: "", text: "\n" }, ...line] : line));
      if (JSON.stringify(tokens) === JSON.stringify(this.#tokens[index])) continue;
      await new Promise(requestAnimationFrame);
      this.#tokens[index] = tokens;
      this.#show();
    }
    this.#isColouring = false;
    if (text !== this.#text) this.#colour();
  }
}
customElements.define("code-text", CodeText);

/** @param {string} text @param {string} [language] */
export const codeBlock = (text, language = "") =>
  html`<div class="code"><pre tabindex="0"><code-text .source=${{ text: code(text), language }}></code-text></pre>${copyButton(text)}</div>`;

/** @param {string} text */
export function copyButton(text) {
  /** @param {{ currentTarget: HTMLElement }} event */
  const copy = async ({ currentTarget: button }) => {
    const copying = navigator.clipboard?.writeText(text) ?? Promise.reject();
    button.dataset.result = await copying.then(
      () => "Copied",
      () => "Not allowed",
    );
    setTimeout(() => delete button.dataset.result, COPIED_MS);
  };
  return html`<button class="copy" aria-label="Copy" @click=${copy}></button>`;
}
