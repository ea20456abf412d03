// The jobs that run on a schedule, a form for one, and what has become of their runs.

import { name, prose } from "../escape.js";
import { coalesced, redraw } from "../frame.js";
import { html, repeat } from "../vendor/lit.js";
import { dollars, lastPart, newId, sessionLink } from "../words.js";
import { JobForm } from "./job-form.js";
import { facts, row, sheet } from "./parts.js";

/** @import { App } from "../app.js" */
/** @import { Screen } from "../routes.js" */
/** @import { CheckRow, JobReport, JobRun } from "../../protocol.js" */

const PAGE = 100;
const SHOWN_RUNS = 30;

/** In the browser's own zone. @param {string} time */
const moment = (time) =>
  new Date(time).toLocaleString([], {
    weekday: "short",
    day: "numeric",
    month: "short",
    hour: "2-digit",
    minute: "2-digit",
  });

/** @param {App} app @returns {Screen} */
export function open(app) {
  const { actions, gateway } = app;
  /** @type {JobReport[] | undefined} */
  let jobs;
  /** @type {JobRun[]} */
  let runs = [];
  /** @type {CheckRow[] | undefined} */
  let checks;
  /** @type {JobForm | undefined} */
  let form;
  let [limit, hasMore] = [PAGE, false];

  async function read() {
    const [listed, ran] = await Promise.all([
      gateway.call("jobs.list", { limit }),
      gateway.call("jobs.runs", { limit: SHOWN_RUNS }),
    ]);
    [jobs, hasMore, runs] = [listed.jobs, Boolean(listed.nextOffset), ran.runs];
  }
  const refresh = coalesced(() => actions.quietly(read()), 300);

  /** @param {JobReport} [job] */
  function edit(job) {
    form = new JobForm(app, job, (saved) => {
      form = undefined;
      if (saved)
        actions.tell(
          [`Saved. Its next runs: ${saved.job.nextRuns.map(moment).join("; ") || "none"}.`, ...saved.notices].join(
            "\n",
          ),
        );
      actions.quietly(read());
    });
    redraw();
  }

  /** @param {string} id @param {string} label @param {() => Promise<unknown>} work */
  const button = (id, label, work) =>
    html`<button ?disabled=${actions.isBusy(id)} @click=${() => actions.run(id, () => work().then(read))}>${label}</button>`;

  /** @param {JobReport} job */
  async function remove({ id, name: title }) {
    const question = { title: `Remove ${name(title)}?`, text: "The sessions of its runs stay.", verb: "Remove" };
    if (await actions.confirm(question)) await gateway.call("jobs.remove", { id });
  }

  /** @param {JobReport} job */
  function jobRow(job) {
    const { id, state, nextRuns, project } = job;
    const enabled = state !== "enabled";
    const about = [
      prose(job.when),
      nextRuns[0] && `next ${moment(nextRuns[0])} your time`,
      project && lastPart(project),
      job.agent,
    ];
    return row(html`<bdi class="title">${name(job.name)}</bdi>`, facts(about), {
      status: state === "enabled" ? job.lastRun?.state : state,
      actions: [
        button(id, "Run now", () => gateway.call("jobs.run", { id, idempotencyKey: newId() })),
        button(id, enabled ? "Enable" : "Disable", () => gateway.call("jobs.edit", { id, edit: { enabled } })),
        html`<button @click=${() => edit(job)}>Edit</button>`,
        button(id, "Remove", () => remove(job)),
      ],
    });
  }

  /** @param {JobRun} run */
  function runRow({ name: title, slot, state, sessionKey, costUsd, pullUrl, note }) {
    const heading = html`<bdi>${name(title)}</bdi>`;
    const pull =
      pullUrl?.startsWith("http") &&
      html`<a href=${pullUrl} target="_blank" rel="noopener noreferrer">pull request</a>`;
    return row(
      sessionKey
        ? html`<a class="title" href=${sessionLink(sessionKey)}>${heading}</a>`
        : html`<span class="title">${heading}</span>`,
      [
        facts([moment(slot), typeof costUsd === "number" && dollars(costUsd), pull]),
        note && !pull ? html`<q dir="auto">${prose(note)}</q>` : "",
      ],
      { status: state },
    );
  }

  const examine = async () => ({ checks } = await gateway.call("doctor.run", { leaving: true }));
  /** @param {CheckRow} it */
  const checkRow = (it) =>
    row(name(it.id), [prose(it.message), it.fix && html` <code>${prose(it.fix)}</code>`], { status: it.status });

  const lists = () => html`<section>
      ${repeat(jobs ?? [], (it) => it.id, jobRow)}
      ${jobs?.length === 0 ? html`<p class="empty">No jobs. A job gives an agent the same work on a schedule, while you are away.</p>` : ""}
      ${hasMore ? button("more", "Show more", async () => (limit += PAGE)) : ""}
      <button class="primary" @click=${() => edit()}>New job</button>
    </section>
    ${runs.length > 0 ? html`<section class="runs"><h2>Runs</h2>${repeat(runs, (it) => it.runId, runRow)}</section>` : ""}
    <section>
      <h2>Before you leave</h2>
      ${checks?.toSorted((a, b) => Number(a.status === "ok") - Number(b.status === "ok")).map(checkRow) ?? html`<p class="hint">This tries the logins, the sandbox and each job's project, and sends you a test message.</p>`}
      ${button("leaving", actions.isBusy("leaving") ? "Checking…" : "Check", examine)}
    </section>`;

  return {
    read,
    hear: ({ event }) => ["sessions.changed", "stale"].includes(event) && refresh(),
    view: () => sheet(app, "Jobs", form?.view() ?? (jobs ? lists() : "")),
  };
}
