// The form for a new job, or for a change to one.

import { name } from "../escape.js";
import { html } from "../vendor/lit.js";
import { PROFILES } from "../words.js";

/** @import { App } from "../app.js" */
/** @import { JobEdit, JobReport, JobResponse, PermissionProfile, ProjectRow, Schedule, Workplace } from "../../protocol.js" */

/** @type {Record<Schedule["kind"], { title: string, example: string }>} */
const KINDS = {
  cron: { title: "Cron schedule", example: "0 7 * * 1-5" },
  every: { title: "At an interval", example: "2h" },
  at: { title: "Once", example: "07:00, or 20m" },
};

/** @type {Record<Workplace, string>} */
const WORKPLACES = {
  folder: "In the folder itself",
  worktree: "In a worktree, checked",
  draft: "In a worktree, as a draft pull request",
};

/** @param {Schedule} schedule */
const written = (schedule) =>
  schedule.kind === "cron" ? schedule.expr : schedule.kind === "at" ? schedule.at : interval(schedule.seconds);

/** @param {number} seconds */
function interval(seconds) {
  const units = Object.entries({ d: 86_400, h: 3600, m: 60, s: 1 });
  return units.filter(([, length]) => seconds % length === 0).map(([unit, length]) => `${seconds / length}${unit}`)[0];
}

export class JobForm {
  #app;
  #job;
  #close;
  /** @type {Schedule["kind"]} */
  #kind;
  /** @type {{ agents: string[], projects: ProjectRow[] } | undefined} */
  #choices;

  /** @param {App} app @param {JobReport | undefined} job @param {(saved?: JobResponse) => void} close */
  constructor(app, job, close) {
    this.#app = app;
    this.#job = job;
    this.#close = close;
    this.#kind = job?.schedule.kind ?? "cron";
    app.actions.quietly(this.#readChoices());
  }

  async #readChoices() {
    const { gateway } = this.#app;
    const [{ agents }, { projects }] = await Promise.all([
      gateway.call("agents.startable", {}),
      gateway.call("projects.list", {}),
    ]);
    this.#choices = { agents: [...new Set([this.#job?.agent ?? [], agents].flat())], projects };
  }

  view() {
    if (!this.#choices) return "";
    const [job, { agents, projects }, { actions }] = [this.#job, this.#choices, this.#app];
    const zone = job?.schedule.kind === "cron" ? job.schedule.tz : Intl.DateTimeFormat().resolvedOptions().timeZone;
    /** @param {Record<string, string>} titles @param {string | undefined} chosen */
    const options = (titles, chosen) =>
      Object.entries(titles).map(
        ([value, title]) => html`<option value=${value} ?selected=${value === chosen}>${title}</option>`,
      );
    /** @param {Record<string, { title: string }>} all */
    const titles = (all) => Object.fromEntries(Object.entries(all).map(([id, it]) => [id, it.title]));
    /** @param {{ target: HTMLSelectElement }} event */
    const chooseKind = ({ target }) => {
      this.#kind = /** @type {Schedule["kind"]} */ (target.value);
      actions.dismiss();
    };
    return html`<form class="start" @submit=${(/** @type {SubmitEvent} */ event) => this.#submit(event)}>
      <div><label>Name<input name="name" dir="auto" maxlength="40" required value=${job?.name ?? ""} /></label></div>
      <textarea name="message" dir="auto" rows="3" required aria-label="Prompt" placeholder="What should the agent do each time?" .defaultValue=${job?.message ?? ""}></textarea>
      <div class="pair">
        <label>When<select @change=${chooseKind}>${options(titles(KINDS), this.#kind)}</select></label>
        <label>Schedule<input name="schedule" required autocapitalize="off" autocomplete="off" placeholder=${KINDS[this.#kind].example} value=${job ? written(job.schedule) : ""} /></label>
      </div>
      <div ?hidden=${this.#kind === "every"}><label>Time zone<input name="tz" autocapitalize="off" value=${zone ?? ""} /></label></div>
      <div>
        <label>Project<input name="project" list="projects" autocapitalize="off" autocomplete="off" placeholder="The agent's own folder" value=${job ? (job.project ?? "") : (projects[0]?.path ?? "")} /></label>
        <datalist id="projects">${projects.map((it) => html`<option value=${it.path}>${name(it.name)}</option>`)}</datalist>
      </div>
      <div><label>Where<select name="workplace">${options(WORKPLACES, job?.workplace)}</select></label></div>
      <div class="pair">
        <label>Permissions<select name="permissions">${options({ "": "The usual for jobs", ...titles(PROFILES) }, job?.permissions)}</select></label>
        <label>Agent<select name="agent">${options({ ...(job ? {} : { "": "The usual" }), ...Object.fromEntries(agents.map((it) => [it, it])) }, job?.agent)}</select></label>
      </div>
      <div class="actions end">
        <button type="button" @click=${() => this.#close()}>Cancel</button>
        <button class="primary" ?disabled=${actions.isBusy("job")}>Save</button>
      </div>
    </form>`;
  }

  /** @param {SubmitEvent} event */
  #submit(event) {
    event.preventDefault();
    const [job, { actions, gateway }] = [this.#job, this.#app];
    const data = new FormData(/** @type {HTMLFormElement} */ (event.target));
    const field = (/** @type {string} */ key) => String(data.get(key)).trim() || undefined;
    // An interval that is sent again would begin anew.
    const isSame =
      job &&
      job.schedule.kind !== "cron" &&
      job.schedule.kind === this.#kind &&
      field("schedule") === written(job.schedule);
    const permissions = /** @type {PermissionProfile | undefined} */ (field("permissions"));
    /** @type {JobEdit} */
    const edit = {
      name: field("name"),
      message: field("message"),
      project: field("project"),
      agent: field("agent"),
      workplace: /** @type {Workplace} */ (field("workplace")),
      permissions: permissions === job?.permissions ? undefined : permissions,
      ...(isSame ? {} : { [this.#kind]: field("schedule"), tz: this.#kind === "every" ? undefined : field("tz") }),
    };
    const save = () => (job ? gateway.call("jobs.edit", { id: job.id, edit }) : gateway.call("jobs.add", edit));
    actions.run("job", async () => this.#close(await save()));
  }
}
