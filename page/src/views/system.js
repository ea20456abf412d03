// Channels, pairing requests, deliveries and the doctor's report.

import { name, prose } from "../escape.js";
import { repeat } from "../vendor/lit-html/directives/repeat.js";
import { html } from "../vendor/lit-html/lit-html.js";

/** @import { App } from "../app.js" */
/** @import { HarnessRow, Methods } from "../../protocol.js" */

/** @param {App} app */
export function system(app) {
  if (!app.upkeep) return "";
  const { accounts, requests, deliveries } = app.upkeep;
  /** @template {keyof Methods} M @param {string} label @param {M} method @param {Methods[M]["params"]} params */
  const button = (label, method, params) => {
    const action = JSON.stringify(params);
    return html`<button ?disabled=${app.busy.has(action)} @click=${() => app.act(action, () => app.gateway.call(method, params))}>${label}</button>`;
  };
  const probe = () =>
    app.act("probe", async () => (app.report = await app.gateway.call("doctor.run", { probe: true })));
  return html`
    <section>
      <h2>Channels</h2>
      ${accounts.map((it) => row(`${it.channel} (${it.accountId}) ${it.name ?? ""}`, it.lastError, it.state))}
      ${accounts.length === 0 ? html`<p class="hint">No chat is connected. <code>drover onboard</code> sets up Telegram, Discord or Slack.</p>` : ""}
    </section>
    <section>
      <h2>Pairing requests</h2>
      ${repeat(
        requests,
        (it) => it.code,
        (it) =>
          row(
            html`<bdi>${name(it.name)}</bdi> (${name(`${it.channel}:${it.id}`)})`,
            `Code ${it.code}`,
            null,
            button("Let in", "pairing.approve", { code: it.code ?? "" }),
          ),
      )}
      <p class="hint">
        ${
          requests.length === 0
            ? "Nobody is waiting. Someone who writes to your bot gets a code, and shows here."
            : "Anyone can choose any name, so compare the code. With no owner yet, the first to be let in becomes it."
        }
      </p>
    </section>
    <section>
      <h2>Undelivered messages</h2>
      ${repeat(
        deliveries,
        (it) => `${it.id} ${it.createdAt}`,
        ({ id, ...it }) =>
          row(it.text, [`To ${it.channel}:${it.to}`, it.error].filter(Boolean).join(": "), it.status, [
            button("Retry", "deliveries.retry", { id }),
            button("Discard", "deliveries.discard", { id }),
          ]),
      )}
      ${deliveries.length === 0 ? html`<p class="hint">Everything has been delivered.</p>` : ""}
    </section>
    <section>
      <h2>Doctor</h2>
      ${app.report?.checks.map((it) => row(it.message, it.fix && html`<code>${prose(it.fix)}</code>`, it.status))}
      ${app.report?.harnesses.map((it) => row(`${it.id} ${it.version ?? ""}`, it.error ?? abilities(it), it.error ? "fail" : "ok"))}
      <button ?disabled=${app.busy.has("probe")} @click=${probe}>${app.busy.has("probe") ? "Starting each agent…" : "Check again, and try each agent"}</button>
    </section>
  `;
}

/** @param {unknown} title @param {unknown} detail @param {string | null} state @param {unknown} [actions] */
function row(title, detail, state, actions) {
  const shown = (/** @type {unknown} */ it) => (typeof it === "string" ? prose(it) : it);
  return html`<div class="row">
    <div>${shown(title)}<small>${shown(detail)}</small></div>
    ${state ? html`<span class="state" data-state=${state}>${state}</span>` : ""} ${actions}
  </div>`;
}

/** @param {HarnessRow} it */
function abilities(it) {
  const has = [it.resume && "resumes", it.steering && "can be steered", it.images && "takes images"];
  return [`logged in: ${it.login}`, `${it.models.length} models`, `${it.modes.length} modes`, ...has]
    .filter(Boolean)
    .join(" · ");
}
