// The form for a new session. It remembers its choices, and its prompt until an agent has that.

import { Dropped } from "../connection.js";
import { coalesced } from "../frame.js";
import { store, stored, storedUnder } from "../storage.js";
import { newId } from "../words.js";

/** @import { App } from "../app.js" */
/** @import { PermissionProfile, ProjectRow, SessionsCreateParams } from "../../protocol.js" */

/** @typedef {{ prompt: string, folder: string, agent: string, profile: PermissionProfile | "", worktree: boolean, label: string }} Form */

/** A start that the gateway has not confirmed. To repeat it is safe. @typedef {SessionsCreateParams & { idempotencyKey: string }} Pending */

const MAX_SUGGESTIONS = 30;
const EMPTY = { prompt: "", folder: "", agent: "", profile: "", worktree: false, label: "" };

export class Start {
  /** @type {string[] | undefined} */
  agents;
  /** @type {Record<string, PermissionProfile>} */
  usualProfiles = {};
  /** The key of a session that was ready only after the person had turned to something else. */
  started = "";
  /** @type {ProjectRow[]} */
  #projects = [];
  /** @type {string[]} */
  #completions = [];
  #app;

  /** @param {App} app */
  constructor(app) {
    this.#app = app;
    this.complete = coalesced(() => app.actions.quietly(this.#complete()), 100);
  }

  /** The projects that fit what is typed, and then the folders that it may be the start of. @returns {ProjectRow[]} */
  get suggestions() {
    const typed = this.form.folder.trim().toLowerCase();
    if (this.#projects.some((it) => it.path === this.form.folder)) return this.#projects.slice(0, MAX_SUGGESTIONS);
    const projects = this.#projects.filter((it) => `${it.name} ${it.path}`.toLowerCase().includes(typed));
    const paths = this.#completions.filter((path) => projects.every((it) => it.path !== path));
    const folders = paths.map((path) => ({ name: `${path.split("/").at(-1)}/`, path: `${path}/`, agent: null }));
    return [...projects.slice(0, MAX_SUGGESTIONS), ...folders];
  }

  /** @returns {Readonly<Form>} */
  get form() {
    return { ...EMPTY, ...stored("form") };
  }

  /** @returns {Pending[]} */
  get pending() {
    return storedUnder("start ");
  }

  /** Goes on with the starts that a lost connection or a closed tab has left. */
  async read() {
    for (const pending of this.pending) {
      const resume = async () => (this.started = (await this.#create(pending))?.key ?? this.started);
      this.#app.actions.quietly(resume());
    }
  }

  async readChoices() {
    const { gateway, login } = this.#app;
    if (!login.may("admin")) return;
    const reads = Promise.all([gateway.call("agents.startable", {}), gateway.call("projects.list", {})]);
    const [{ agents, permissions }, { projects }] = await reads;
    this.agents = agents.toSorted((a, b) => Number(a === "demo") - Number(b === "demo"));
    [this.usualProfiles, this.#projects] = [permissions, projects];
    if (!agents.includes(this.form.agent)) this.edit({ agent: this.agents[0] });
    // A home folder is only where the person happened to stand.
    const given = login.folder === "~" ? "" : login.folder;
    if (given || stored("form")?.folder === undefined) this.edit({ folder: given || projects[0]?.path });
    this.complete();
    login.folder = "";
  }

  /** @param {Partial<Form>} change */
  edit(change) {
    const given = Object.entries(change).filter(([, value]) => value !== undefined);
    store("form", { ...stored("form"), ...Object.fromEntries(given) });
    if (change.folder !== undefined) this.complete();
  }

  /** @param {ProjectRow} project */
  choose({ path, agent }) {
    this.edit({ folder: path, agent: agent && this.agents?.includes(agent) ? agent : this.form.agent });
  }

  /** Gives nothing if the start has to wait for the gateway. */
  submit() {
    const { prompt, folder, agent, profile, worktree, label } = this.form;
    const [message, permissions] = [prompt.trim() || undefined, profile || undefined];
    const pending = { agentId: agent, cwd: folder, permissions, worktree, label, message, idempotencyKey: newId() };
    store(`start ${pending.idempotencyKey}`, pending);
    this.edit({ prompt: "", label: "" });
    return this.#create(pending);
  }

  /** Puts its prompt back in the form. @param {Pending} pending */
  takeBack({ idempotencyKey, message, label }) {
    if (!stored(`start ${idempotencyKey}`)) return;
    this.edit({
      prompt: [message, this.form.prompt].filter(Boolean).join("\n\n"),
      label: this.form.label || (label ?? ""),
    });
    store(`start ${idempotencyKey}`, undefined);
  }

  /** @param {Pending} pending */
  async #create(pending) {
    try {
      const { key, notices } = await this.#app.gateway.call("sessions.create", pending);
      store(`start ${pending.idempotencyKey}`, undefined);
      return { key, warnings: notices.filter((it) => it.severity === "warning").map((it) => it.text) };
    } catch (error) {
      if (error instanceof Dropped) return undefined;
      this.takeBack(pending);
      throw error;
    }
  }

  async #complete() {
    const path = this.form.folder.trim() || "~/";
    const isPath = /^[~/]/.test(path);
    this.#completions = isPath ? (await this.#app.gateway.call("projects.complete", { path })).paths : [];
  }
}
