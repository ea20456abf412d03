// Copies the libraries that the page loads from node_modules to src/vendor, each with its licence.
// A declaration beside each entry point gives the type checker the package's own types.

import { cpSync, rmSync, writeFileSync } from "node:fs";

const PACKAGES = {
  "lit-html": {
    "lit-html.js": "lit-html",
    "directives/guard.js": "lit-html/directives/guard.js",
    "directives/keyed.js": "lit-html/directives/keyed.js",
    "directives/live.js": "lit-html/directives/live.js",
    "directives/repeat.js": "lit-html/directives/repeat.js",
    "directive.js": null,
    "directive-helpers.js": null,
  },
  marked: { "lib/marked.esm.js": "marked" },
  diff: { "libesm/diff/array.js": "diff", "libesm/diff/base.js": null, "libesm/util/yield.js": null },
};

rmSync("src/vendor", { recursive: true, force: true });
for (const [name, files] of Object.entries(PACKAGES)) {
  for (const [file, types] of Object.entries({ ...files, LICENSE: null })) {
    const target = `src/vendor/${name}/${file}`;
    cpSync(`node_modules/${name}/${file}`, target);
    if (types) writeFileSync(target.replace(/js$/, "d.ts"), `export * from "${types}";\n`);
  }
}
