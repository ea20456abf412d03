// Writes each library that the page loads to src/vendor as one small file, with the licences of all.
// A declaration beside each gives the type checker the packages' own types.

import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";

import { buildSync } from "esbuild";

const LANGUAGES = `bash c cpp csharp css diff docker go ini java javascript json jsx kotlin makefile markdown markup php
  python ruby rust sql swift toml tsx typescript xml yaml`.split(/\s+/);
const BUNDLES = {
  lit: `export { html, nothing, render, svg } from "lit-html";
    ${["guard", "live", "ref", "repeat"].map((it) => `export { ${it} } from "lit-html/directives/${it}.js";`).join("\n")}`,
  idb: `export { clear, del, entries, set } from "idb-keyval";`,
  marked: `export * from "marked";`,
  diff: `export { diffArrays } from "diff";`,
  prism: `export { languages, tokenizeText } from "prism-code-editor/prism";
    ${LANGUAGES.map((it) => `import "prism-code-editor/prism/languages/${it}";`).join("\n")}`,
};

rmSync("src/vendor", { recursive: true, force: true });
mkdirSync("src/vendor");
const packages = new Set();
for (const [name, contents] of Object.entries(BUNDLES)) {
  const { metafile } = buildSync({
    stdin: { contents, resolveDir: "." },
    outfile: `src/vendor/${name}.js`,
    bundle: true,
    minify: true,
    format: "esm",
    legalComments: "none",
    metafile: true,
  });
  writeFileSync(`src/vendor/${name}.d.ts`, `${contents.replace(/^ +/gm, "")}\n`);
  for (const input of Object.keys(metafile.inputs)) packages.add(input.match(/^node_modules\/([^/]+)/)?.[1]);
}
packages.delete(undefined);
const licenceOf = (name) => {
  const file = readdirSync(`node_modules/${name}`).find((it) => /^licen[cs]e/i.test(it));
  return `${name}\n\n${readFileSync(`node_modules/${name}/${file}`, "utf8")}`;
};
writeFileSync("src/vendor/LICENSES.txt", [...packages].sort().map(licenceOf).join("\n\n"));
