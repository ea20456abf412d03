// Chat accounts, pairings, deliveries, devices and the doctor's report.

import { name, prose } from "../escape.js";
import { coalesced } from "../frame.js";
import { html, repeat } from "../vendor/lit.js";
import { ago, count } from "../words.js";
import { Devices } from "./devices.js";
import { row, sheet } from "./parts.js";

/** @import { App } from "../app.js" */
/** @import { Screen } from "../routes.js" */
/** @import { Question } from "../stores/actions.js" */
/** @import { DoctorRunResponse, HarnessRow, Methods, PairingListResponse, PairingRow } from "../../protocol.js" */

/** @param {App} app @returns {Screen} */
export function open(app) {
  const devices = new Devices(app);
  /** @type {DoctorRunResponse & { at: number } | undefined} */
  let report;
  /** @param {boolean} probe */
  const examine = async (probe) => {
    const fresh = await app.gateway.call("doctor.run", { probe });
    report = { ...fresh, harnesses: probe ? fresh.harnesses : (report?.harnesses ?? []), at: Date.now() };
  };
  const read = async () => app.login.may("admin") && Promise.all([devices.read(), examine(false)]);
  const refresh = coalesced(() => app.actions.quietly(read()), 1000);
  const view = () =>
    sheet(app, "System", [
      app.system.pairings ? pairings(app, app.system.pairings) : "",
      app.system.isRead ? [channels(app), deliveries(app)] : "",
      devices.view(),
      report ? doctor(app, report, () => examine(true)) : "",
    ]);
  return { read, view, hear: ({ event, payload }) => event === "stale" && payload.subject === "system" && refresh() };
}

/**
 * @template {keyof Methods} M
 * @param {App} app @param {string} label @param {M} method @param {Methods[M]["params"]} params @param {Question} [question]
 */
function button({ actions, gateway, system }, label, method, params, question) {
  const action = JSON.stringify(params);
  const click = async () => {
    if (question && !(await actions.confirm(question))) return;
    await actions.run(action, () => gateway.call(method, params).then(() => system.read()));
  };
  return html`<button ?disabled=${actions.isBusy(action)} @click=${click}>${label}</button>`;
}

/** @param {App} app */
const channels = ({ system: { accounts } }) =>
  html`<section>
    <h2>Channels</h2>
    ${accounts.map((it) => row(prose(`${it.channel} (${it.accountId}) ${it.name ?? ""}`), prose(it.lastError ?? ""), { status: it.state }))}
    ${accounts.length === 0 ? html`<p class="hint">No chat is connected. <code>drover onboard</code> sets up Telegram, Discord or Slack.</p>` : ""}
  </section>`;

/** @param {App} app @param {PairingListResponse} list */
function pairings(app, { requests, approved, needsOwner }) {
  if (requests.length + approved.length + app.system.accounts.length === 0) return "";
  const keyOf = (/** @type {PairingRow} */ it) => `${it.channel} ${it.accountId} ${it.id} ${it.code}`;
  const who = (/** @type {PairingRow} */ it) => html`<bdi>${name(it.name)}</bdi> (${name(`${it.channel}:${it.id}`)})`;
  const whom = (/** @type {PairingRow} */ { channel, accountId, id }) => ({ channel, accountId, id });
  /** @param {PairingRow} it */
  const request = (it) =>
    row(who(it), `Code ${it.code}, asked ${ago(it.createdAt)}`, {
      actions: [
        button(app, "Reject", "pairing.remove", whom(it)),
        button(app, needsOwner ? "Let in as the owner" : "Let in", "pairing.approve", { code: it.code ?? "" }),
      ],
    });
  const succession =
    approved.length === 1
      ? " The next person whom you let in becomes the owner."
      : " Nobody takes their place until you name an owner in commands.ownerAllowFrom.";
  /** @param {PairingRow} it */
  const person = (it) => {
    const text = `They can no longer write to the bot.${it.owner ? succession : ""}`;
    const question = { title: `Revoke ${name(it.name)}?`, text, verb: "Revoke" };
    return row(who(it), it.owner ? "Owner" : "Let in", {
      actions: button(app, "Revoke", "pairing.remove", whom(it), question),
    });
  };
  const owner = needsOwner ? " The first whom you let in becomes the owner, and can do all that you can." : "";
  return html`<section>
      <h2>Pairing requests</h2>
      ${repeat(requests, keyOf, request)}
      <p class="hint">${requests.length === 0 ? "Nobody is waiting. Someone who writes to your bot gets a code, and shows here." : `Anyone can choose any name, so compare the code.${owner}`}</p>
    </section>
    ${approved.length > 0 ? html`<section><h2>People</h2>${repeat(approved, keyOf, person)}</section>` : ""}`;
}

/** @param {App} app */
function deliveries(app) {
  const { deliveries: all, accounts } = app.system;
  if (all.length + accounts.length === 0) return "";
  return html`<section>
    <h2>Undelivered messages</h2>
    ${repeat(
      all,
      (it) => `${it.id} ${it.createdAt}`,
      ({ id, ...it }) =>
        row(
          html`<bdi>${prose(it.text)}</bdi>`,
          prose([`To ${it.channel}:${it.to}, ${ago(it.createdAt)}`, it.error].filter(Boolean).join(". ")),
          {
            status: it.status,
            actions: app.login.may("admin") && [
              it.status === "pending" ? "" : button(app, "Retry", "deliveries.retry", { id, wait: false }),
              button(app, "Discard", "deliveries.discard", { id }),
            ],
          },
        ),
    )}
    ${all.length === 0 ? html`<p class="hint">Everything has been delivered.</p>` : ""}
  </section>`;
}

/** @param {App} app @param {DoctorRunResponse & { at: number }} report @param {() => Promise<void>} probe */
function doctor({ actions }, { checks, harnesses, at }, probe) {
  const subject = (/** @type {string} */ id) => name(id.replace(".", ": ").replace(/^./, (it) => it.toUpperCase()));
  const worstFirst = checks.toSorted((a, b) => Number(a.status === "ok") - Number(b.status === "ok"));
  const isProbing = actions.isBusy("probe");
  return html`<section>
    <h2>Doctor <small>checked ${ago(at)}</small></h2>
    ${worstFirst.map((it) => row(subject(it.id), [prose(it.message), it.fix && html` <code>${prose(it.fix)}</code>`], { status: it.status }))}
    ${harnesses.map((it) => row(prose(`${it.id} ${it.version ?? ""}`), prose(it.error ?? abilities(it)), { status: it.error ? "fail" : "ok" }))}
    <button ?disabled=${isProbing} @click=${() => actions.run("probe", probe)}>${isProbing ? "Starting each agent…" : "Check again, and try each agent"}</button>
  </section>`;
}

/** @param {HarnessRow} it */
function abilities(it) {
  const has = [it.resume && "resumes", it.steering && "can be steered", it.images && "takes images"];
  return [`logged in: ${it.login}`, count(it.models.length, "model"), count(it.modes.length, "mode"), ...has]
    .filter(Boolean)
    .join(" · ");
}
