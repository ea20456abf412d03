// Colours for code. The grammars are loaded when the first code is about to be seen.

import { code } from "../escape.js";
import { html, render } from "../vendor/lit.js";
import { workerAddress } from "../workers.js";
import "./scrolling.js";

/** @typedef {{ kind: string, text: string }} Token */

/** Longer code stays plain, since its elements would take several frames to lay out. */
const MAX_CHARS = 20_000;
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

/** `<code-text .source=…>` shows its text at once, and colours it when it is near and has stopped growing. */
class CodeText extends HTMLElement {
  #text = "";
  #language = "";
  #isNear = false;
  #isColouring = false;

  /** @param {{ text: string, language: string }} source */
  set source({ text, language }) {
    if (text === this.#text) return;
    [this.#text, this.#language] = [text, language];
    this.#show(text);
    if (this.#isNear) this.#colour();
  }

  /** @param {unknown} content */
  #show(content) {
    render(html`<when-near .action=${this.#approach}><code>${content}</code></when-near>`, this);
  }

  #approach = () => {
    if (!this.#isNear) this.#colour();
    this.#isNear = true;
  };

  async #colour() {
    if (this.#isColouring) return;
    const text = this.#text;
    this.#isColouring = true;
    const tokens = await tokensOf(text, this.#language);
    this.#isColouring = false;
    if (tokens.length === 0) return;
    if (text === this.#text) this.#show(tokens.map(coloured));
    else this.#colour();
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
