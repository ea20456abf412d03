// Tokens and money as a chart, and how much of each subscription is used.

import { name } from "../escape.js";
import { coalesced } from "../frame.js";
import { html, svg } from "../vendor/lit.js";
import { count, dollars } from "../words.js";
import { facts, sheet } from "./parts.js";

/** @import { App } from "../app.js" */
/** @import { Screen } from "../routes.js" */
/** @import { Grouping, HarnessWindow, SpendingReport, SpendingRow, Spent } from "../../protocol.js" */

/** @type {Record<Grouping, string>} */
const GROUPINGS = { day: "Day", project: "Project", agent: "Agent", job: "Job" };
const PERIODS = { today: "Today", "7d": "7 days", "30d": "30 days", "90d": "90 days" };
const DAY_MS = 86_400_000;
const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

/** It never passes off an unknown cost as none. @param {Spent} spent */
const cost = ({ costUsd, turns, unpricedTurns }) =>
  unpricedTurns === 0 ? dollars(costUsd) : unpricedTurns === turns ? "unknown" : `${dollars(costUsd)} + unknown`;

/** @param {Spent} spent */
const amounts = ({ turns, tokens }) => facts([count(turns, "turn"), `${COMPACT.format(tokens.total)} tokens`]);

/** @param {string} date */
const dayName = (date) =>
  new Date(date).toLocaleDateString([], { weekday: "short", day: "numeric", month: "short", timeZone: "UTC" });

/** @param {App} app @returns {Screen} */
export function open(app) {
  /** @type {SpendingReport | undefined} */
  let report;
  /** @type {{ by: Grouping, since: string }} */
  const query = { by: "day", since: "7d" };
  const read = async () => (report = await app.gateway.call("usage.report", query));
  const refresh = coalesced(() => app.actions.quietly(read()), 1000);

  /** @param {"by" | "since"} key @param {string} label @param {Record<string, string>} titles */
  const chips = (key, label, titles) => {
    const choose = (/** @type {string} */ value) =>
      app.actions.quietly(Object.assign(query, { [key]: value }) && read());
    return html`<div class="chips" role="group" aria-label=${label}>
      ${Object.entries(titles).map(([value, title]) => html`<button aria-pressed=${query[key] === value} @click=${() => choose(value)}>${title}</button>`)}
    </div>`;
  };

  return {
    read,
    hear: ({ event }) => ["sessions.changed", "stale"].includes(event) && refresh(),
    view: () =>
      sheet(app, "Usage", [
        chips("since", "Period", PERIODS),
        chips("by", "Sum up by", GROUPINGS),
        report ? summary(report) : "",
      ]),
  };
}

/** @param {SpendingReport} report */
function summary(report) {
  const { total, today, dailyBudgetUsd, windows, rows, by } = report;
  // Where no cost is known at all, the bars show tokens.
  const size = (/** @type {Spent} */ it) => (total.costUsd > 0 ? it.costUsd : it.tokens.total);
  const largest = Math.max(...rows.map(size), Number.MIN_VALUE);
  const title = (/** @type {SpendingRow} */ it) => (by === "day" ? dayName(it.name) : name(it.name) || "No job");
  const line = (/** @type {SpendingRow} */ it) => bar(title(it), cost(it), size(it) / largest, amounts(it));
  const budget = typeof dailyBudgetUsd === "number" ? dailyBudgetUsd : undefined;
  return html`<section class="usage">
      <p class="total"><strong>${total.unpricedTurns === total.turns && total.turns > 0 ? "Cost unknown" : cost(total)}</strong> <small>${amounts(total)}</small></p>
      ${by === "day" && rows.length > 0 && report.since !== report.until ? columns(report, (it) => size(it) / largest) : ""}
      ${(by === "day" ? rows.toReversed() : rows).map(line)}
      ${rows.length === 0 ? html`<p class="empty">No turn has run in this time.</p>` : ""}
      ${total.unpricedTurns > 0 ? html`<p class="hint">The cost is unknown for ${count(total.unpricedTurns, "turn")}, so no budget counts those. <code>models.prices</code> can give their model a price.</p>` : ""}
    </section>
    ${
      budget !== undefined || windows.length > 0
        ? html`<section class="usage">
          <h2>Limits</h2>
          ${budget === undefined ? "" : bar("Today's budget", `${dollars(today.costUsd)} of ${dollars(budget)}`, today.costUsd / budget || 0, "")}
          ${windows.map(windowBar)}
        </section>`
        : ""
    }`;
}

/** @param {HarnessWindow} window */
function windowBar({ harness, name: length, usedPercent, resetsAt }) {
  const time = new Date(resetsAt).toLocaleString([], { weekday: "short", hour: "2-digit", minute: "2-digit" });
  return bar(`${harness}, ${name(length)}`, `${usedPercent}%`, usedPercent / 100, `Resets ${time}`);
}

/** @param {string} title @param {string} value @param {number} share @param {unknown} detail */
const bar = (title, value, share, detail) => html`<div class="bar">
  <bdi>${title}</bdi><strong>${value}</strong>
  <svg aria-hidden="true">${svg`<rect class="track" /><rect width="${100 * Math.min(share, 1)}%" />`}</svg>
  <small>${detail}</small>
</div>`;

/** A column for each day. The list below it has the same figures in words. @param {SpendingReport} report @param {(row: SpendingRow) => number} share */
function columns({ since, until, rows }, share) {
  const place = (/** @type {string} */ date) => (Date.parse(date) - Date.parse(since)) / DAY_MS;
  const column = (/** @type {SpendingRow} */ it) => {
    const height = Math.max(100 * share(it), 1);
    return svg`<rect x=${place(it.name) + 0.12} y=${100 - height} width="0.76" height=${height}><title>${dayName(it.name)}: ${cost(it)}</title></rect>`;
  };
  return html`<figure class="columns" aria-hidden="true">
    <svg viewBox="0 0 ${place(until) + 1} 100" preserveAspectRatio="none">${rows.map(column)}</svg>
    <small>${dayName(since)}</small><small>Today</small>
  </figure>`;
}
