// The line that counts a turn's changes to files, and under it their diff.

import { rearrange } from "../aim.js";
import { code, name, prose } from "../escape.js";
import { html, render } from "../vendor/lit-html/lit-html.js";

/** @import { TurnDiff } from "../types.js" */

/** Neighbouring lines of one kind, or a single line of any other. */
const STRETCH = /(?:^|(?<=\n))(?:([-+ ]).*?\n(?:\1.*?\n)*|.*?\n)/gs;

/** The diff is fetched when its fold is opened. @param {string} count @param {() => Promise<{ diff: TurnDiff | null }>} fetch */
export function changes(count, fetch) {
  const body = document.createElement("div");
  const fill = async () => {
    if (!body.closest("details")?.open || body.querySelector(".diff")) return;
    render(note("Loading…"), body);
    const drawn = await fetch().then(
      ({ diff }) => (diff ? whole(diff) : note("No file differs.")),
      (error) => html`<p class="notice" data-severity="problem">${prose(error.message)}</p>`,
    );
    rearrange(() => render(drawn, body));
  };
  return html`<details class="changes" @toggle=${fill}><summary>${count}</summary>${body}</details>`;
}

/** @param {string} text */
const note = (text) => html`<p class="notice">${text}</p>`;

/** @param {TurnDiff} diff */
function whole({ patch, isCut, unrecorded }) {
  const files = code(patch)
    .split(/(?:^|(?<=\n))diff --git /)
    .slice(1);
  return [
    files.map(file),
    unrecorded.length > 0 ? note(`Too large or unreadable, and so not recorded: ${name(unrecorded.join(", "))}`) : "",
    isCut ? note("The rest is too long for this page. `drover sessions diff` prints more.") : "",
  ];
}

/** @param {string} text One file's part of a patch. */
function file(text) {
  const start = text.indexOf("\n@@");
  const [head, hunks] = start < 0 ? [text, ""] : [text.slice(0, start), text.slice(start + 1)];
  const stretches = [...hunks.matchAll(STRETCH)].map(([lines, mark]) => {
    if (mark === "+") return html`<ins>${lines}</ins>`;
    if (mark === "-") return html`<del>${lines}</del>`;
    return mark ? html`<span>${lines}</span>` : html`<i>${lines}</i>`;
  });
  return html`<figure class="diff"><figcaption>${caption(head)}</figcaption><pre>${stretches}</pre></figure>`;
}

/** @param {string} head */
function caption(head) {
  const renamed = head.match(/\nrename from (.*)\nrename to (.*)/);
  const path = renamed ? `${renamed[1]} → ${renamed[2]}` : head.match(/^"?a\/(.*?)"? "?b\/\1"?\n/)?.[1];
  const traits = [
    head.includes("\nnew file") && "new",
    head.includes("\ndeleted file") && "deleted",
    head.includes("\nBinary files") && "binary",
    head.match(/\nnew (mode \d+)/)?.[1],
  ].filter(Boolean);
  return `${path ?? head.split("\n")[0]}${traits.length > 0 ? ` (${traits.join(", ")})` : ""}`;
}
