import { html } from "../vendor/lit-html/lit-html.js";

/** Short facts on one line. Each is isolated, so that a right-to-left one cannot reorder its neighbours. @param {unknown[]} all */
export const facts = (all) =>
  all.filter(Boolean).map((it, index) => html`${index > 0 ? " · " : ""}<bdi dir="ltr">${it}</bdi>`);
