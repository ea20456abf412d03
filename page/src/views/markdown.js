// Markdown as elements. The library only finds the structure; every piece of text, markup too, stays text.

import { rearrange } from "../clicks.js";
import { code, name, prose } from "../escape.js";
import { guard, html, render } from "../vendor/lit.js";
import { Lexer } from "../vendor/marked.js";
import { codeBlock } from "./highlight.js";

/** @import { MarkedToken, Token, Tokens } from "../vendor/marked.js" */
/** @typedef {(path: string) => Promise<{ mimeType: string, content: string }>} ImageSource */

/** A block that is longer than this, and no code, list or table, is shown as it is: to read it anew at each frame would be slow. */
const WINDOW = 16_000;
/** The library's time grows with the square of their number in one paragraph. */
const MAX_EMPHASIS_MARKS = 400;
/** Those that agents write. Any other stays as it is written. @type {Record<string, string>} */
const ENTITIES = {
  amp: "&",
  lt: "<",
  gt: ">",
  quot: '"',
  apos: "'",
  nbsp: "\u00a0",
  mdash: "—",
  ndash: "–",
  hellip: "…",
  copy: "©",
  rarr: "→",
  times: "×",
};
const MEDIA_LINE = /^MEDIA:[ `"]*(.+?)[ `"]*$/gm;

/** For each text, the blocks that nothing added to it can change. `isInLongLine` says that the last has ended in mid-line. @type {WeakMap<object, { length: number, blocks: unknown[], isInLongLine: boolean }>} */
const SETTLED = new WeakMap();

/** @param {{ text: string }} source Its text may grow at the end. @param {ImageSource} images */
export function markdown(source, images) {
  const settled = SETTLED.get(source) ?? { length: 0, blocks: [], isInLongLine: false };
  SETTLED.set(source, settled);
  const text = source.text.includes("\r") ? source.text.replace(/\r\n?/g, "\n") : source.text;
  const words = (/** @type {string} */ piece) => prose(piece, text);
  /** Each block is drawn anew only when it has changed, or a link that it may refer to has. @param {Token[]} tokens */
  const draw = (tokens) => {
    const links = tokens.map((it) => (it.type === "def" ? it.raw : "")).join("");
    return tokens.map((token) => guard([token.raw, links], () => node(token, images, words)));
  };
  /** @param {string} piece */
  const plain = (piece) => guard([piece], () => html`<p class="long">${words(piece)}</p>`);
  for (;;) {
    const rest = text.slice(settled.length);
    const start = rest.slice(0, WINDOW);
    const isOneLongLine = (rest.length > WINDOW || settled.isInLongLine) && !start.includes("\n");
    let tokens = isOneLongLine ? [] : lex(start);
    // It is one list, so that a block keeps its elements when it settles.
    if (rest.length <= WINDOW) return settled.blocks.concat(isOneLongLine ? html`<p>${words(rest)}</p>` : draw(tokens));
    if (tokens.length < 3 && tokens.some((it) => ["code", "list", "table"].includes(it.type))) {
      tokens = lex(rest);
      if (tokens.length < 3) return settled.blocks.concat(draw(tokens));
    }
    const whole = tokens.slice(0, -2);
    const length = whole.reduce((sum, it) => sum + it.raw.length, 0) || rest.lastIndexOf(" ", WINDOW) + 1 || WINDOW;
    settled.blocks.push(...(whole.length > 0 ? draw(tokens).slice(0, -2) : [plain(rest.slice(0, length))]));
    settled.length += length;
    settled.isInLongLine = isOneLongLine;
  }
}

class BoundedLexer extends Lexer {
  /** @param {string} text @param {Token[]} tokens */
  inlineTokens(text, tokens = []) {
    if ((text.match(/[*_~]/g)?.length ?? 0) <= MAX_EMPHASIS_MARKS) return super.inlineTokens(text, tokens);
    tokens.push({ type: "text", raw: text, text });
    return tokens;
  }
}

/** @param {string} text @returns {Token[]} */
function lex(text) {
  try {
    return new BoundedLexer({ gfm: true, breaks: true }).lex(text);
  } catch {
    // Thousands of nested quotes overflow its stack.
    return [{ type: "html", block: true, raw: text, text }];
  }
}

/** @param {Token} given @param {ImageSource} images @param {(text: string) => string} words Escapes a piece of the text. @returns {unknown} */
function node(given, images, words) {
  const token = /** @type {MarkedToken} */ (given);
  const inner = (/** @type {{ tokens?: Token[] }} */ parent) => parent.tokens?.map((it) => node(it, images, words));
  const cells = (/** @type {Tokens.TableCell[]} */ row) =>
    row.map((it) =>
      it.header
        ? html`<th dir="auto" data-align=${it.align}>${inner(it)}</th>`
        : html`<td dir="auto" data-align=${it.align}>${inner(it)}</td>`,
    );
  switch (token.type) {
    case "paragraph": {
      const files = [...token.text.matchAll(MEDIA_LINE)].map(([, path]) => image(path, path, images));
      return html`<p dir="auto">${files.length > 0 ? [inner({ tokens: new BoundedLexer().inlineTokens(token.text.replace(MEDIA_LINE, "")) }), files] : inner(token)}</p>`;
    }
    case "heading":
      return html`<p dir="auto" role="heading" aria-level="2" data-depth=${token.depth}>${inner(token)}</p>`;
    case "code":
      return codeBlock(token.text, token.lang?.split(/\s/)[0]);
    case "blockquote":
      return html`<blockquote dir="auto">${inner(token)}</blockquote>`;
    case "list": {
      const items = token.items.map((it) => html`<li>${inner(it)}</li>`);
      return token.ordered
        ? html`<ol dir="auto" start=${token.start}>${items}</ol>`
        : html`<ul dir="auto">${items}</ul>`;
    }
    case "checkbox":
      return token.checked ? "☑ " : "☐ ";
    case "table":
      if (losesCells(token)) return html`<pre>${words(token.raw)}</pre>`;
      return html`<table tabindex="0"><tr>${cells(token.header)}</tr>${token.rows.map((row) => html`<tr>${cells(row)}</tr>`)}</table>`;
    case "strong":
      return html`<strong>${inner(token)}</strong>`;
    case "em":
      return html`<em>${inner(token)}</em>`;
    case "del":
      // A single tilde means "about", or a range.
      return token.raw.startsWith("~~") ? html`<s>${inner(token)}</s>` : ["~", inner(token), "~"];
    case "def":
      return html`<p class="hint">${words(token.tag)}: ${link(token.href, words(token.href), words(token.href))}</p>`;
    case "html":
      if (token.block) return html`<pre>${code(token.raw.trimEnd())}</pre>`;
      return /^<br\s*\/?>$/i.test(token.raw) ? html`<br />` : words(token.raw);
    case "codespan":
      return html`<code>${code(token.text)}</code>`;
    case "link":
      return link(token.href, inner(token), words(token.raw));
    case "image":
      return /^\w+:|^\/\//.test(token.href)
        ? link(token.href, words(token.text || token.href), words(token.raw))
        : image(token.href, token.text, images);
    case "br":
      return html`<br />`;
    case "hr":
      return html`<hr />`;
    case "space":
      return "";
    case "text":
      return inner(token) ?? words(withoutEntities(token.text));
    case "escape":
      return words(token.text);
    default:
      return words(token.raw);
  }
}

/** @param {string} text */
const withoutEntities = (text) =>
  text.replace(/&(?:#(\d{1,6}|x[\da-f]{1,5})|([a-z]+));/gi, (whole, number, word) =>
    number ? String.fromCodePoint(Number(`0${number}`)) : Object.hasOwn(ENTITIES, word) ? ENTITIES[word] : whole,
  );

/** A table leaves out the cells of a row that has too many. @param {Tokens.Table} table */
const losesCells = ({ raw, header }) =>
  raw.split("\n").some(
    (line) =>
      line
        .trim()
        .replace(/^\||\\\||\|$/g, "")
        .split("|").length > header.length,
  );

/** @param {string} href @param {unknown} label @param {string} raw */
function link(href, label, raw) {
  if (/^(https?|mailto):/i.test(href))
    return html`<a href=${href} title=${name(href)} target="_blank" rel="noopener noreferrer">${label}</a>`;
  const isFile = !/^\s*[a-z]+:\D/i.test(href);
  return isFile ? html`<code title=${name(href)}>${label}</code>` : raw;
}

/** One in the session's folder. Any other is only a link, so that a reply cannot make the page call out. @param {string} path @param {string} alt @param {ImageSource} images */
function image(path, alt, images) {
  return guard([path], () => {
    const place = document.createElement("span");
    images(path).then(
      async ({ mimeType, content }) => {
        const picture = Object.assign(new Image(), { alt: prose(alt), src: `data:${mimeType};base64,${content}` });
        // Its size must be known when it takes its place. One that cannot be decoded shows its text.
        await picture.decode().catch(() => {});
        rearrange(() => render(picture, place));
      },
      (error) =>
        rearrange(() => render(html`<small>${name(path)} is not shown: ${prose(error.message)}</small>`, place)),
    );
    return place;
  });
}
