// Finds the tokens in code. A grammar can take very long on odd text, so this is a thread of its own.

import { languages, tokenizeText } from "./vendor/prism.js";

/** @import { Token } from "./views/highlight.js" */
/** @typedef {ReturnType<typeof tokenizeText>[number]} Node */

/** The names of languages, and endings of files, that the library does not know. */
const LANGUAGES = byWord({
  bash: "zsh console",
  c: "h",
  cpp: "cc c++ cxx hh hpp hxx",
  csharp: "c#",
  diff: "patch",
  go: "golang",
  javascript: "cjs mjs",
  json: "json5 jsonc jsonl",
  makefile: "make mk",
  python: "pyi",
  ruby: "gemfile gemspec rakefile",
  rust: "rs",
  typescript: "cts mts",
  xml: "plist xsd xsl",
});

/** The page's few colours for the library's many types. Any other type has the colour of what it is in. */
const KINDS = byWord({
  "": "punctuation operator interpolation script style",
  keyword: "keyword tag selector rule",
  string: "string char regex attr-value inserted",
  number: "number boolean constant symbol annotation decorator coord",
  name: "function property key attr-name title",
  type: "class-name builtin",
  comment: "comment",
  deleted: "deleted",
});

/** @param {Record<string, string>} lists */
function byWord(lists) {
  return new Map(Object.entries(lists).flatMap(([value, words]) => words.split(" ").map((word) => [word, value])));
}

addEventListener("message", ({ data: { id, text, language } }) => {
  const name = LANGUAGES.get(language) ?? language;
  const nodes = Object.hasOwn(languages, name) ? tokenizeText(text, languages[name]) : [];
  /** @type {Token[]} */
  const tokens = [];
  for (const token of nodes.flatMap((it) => tokensOf(it, ""))) {
    const last = tokens.at(-1);
    if (last?.kind === token.kind) last.text += token.text;
    else tokens.push(token);
  }
  postMessage({ id, tokens });
});

/** @param {Node} node @param {string} outer @returns {Token[]} */
function tokensOf(node, outer) {
  if (typeof node === "string") return [{ kind: outer, text: node }];
  const kinds = [node.type, ...(node.alias?.split(" ") ?? [])].map((it) => KINDS.get(it));
  const kind = kinds.find((it) => it !== undefined) ?? outer;
  return [node.content].flat().flatMap((it) => tokensOf(it, kind));
}
