// Finds the tokens in code. A grammar can take very long on odd text, so this is a thread of its own.

import * as languages from "./vendor/languages.js";
import { createLowlight } from "./vendor/lowlight.js";

/** @import { Token } from "./views/highlight.js" */
/** @typedef {ReturnType<typeof lowlight.highlight>["children"][number]} Node */

const lowlight = createLowlight({ ...languages });

addEventListener("message", ({ data: { id, text, language } }) => {
  const nodes = lowlight.registered(language) ? lowlight.highlight(language, text).children : [];
  postMessage({ id, tokens: nodes.flatMap((it) => tokensOf(it, "")) });
});

/** @param {Node} node @param {string} kind @returns {Token[]} */
function tokensOf(node, kind) {
  if (node.type === "text") return [{ kind, text: node.value }];
  if (node.type !== "element") return [];
  const [own] = String(node.properties.className).split(",");
  return node.children.flatMap((it) => tokensOf(it, own.replace("hljs-", "")));
}
