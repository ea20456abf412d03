// All that the page knows, and how that is kept in step with the gateway.

import { Conversation } from "./conversation.js";
import { name as escaped } from "./escape.js";
import { coalesced, redraw } from "./frame.js";
import { Dropped, Link } from "./link.js";
import { messageOf, Outbox } from "./outbox.js";
import { titleOf } from "./words.js";

/** @import { Approval, Command, Draft, Questions, Report, Session, Task, Upkeep } from "./types.js" */

const SESSIONS_A_PAGE = 100;
/** For what changes with no event: sessions run without the gateway, channels, pairing requests. */
const POLL_MS = 5000;

export class App {
  /** @type {"connecting" | "up" | "down" | "refused"} */
  connection = "connecting";
  hasBeenUp = false;
  refusal = "";
  problem = "";
  route = "";
  /** @type {Conversation | undefined} */
  conversation;
  /** @type {Session[] | undefined} */
  sessions;
  sessionCount = 0;
  search = "";
  /** @type {Map<string, Approval>} */
  approvals = new Map();
  /** @type {Map<string, Questions>} */
  questions = new Map();
  /** @type {Command[]} */
  commands = [];
  /** @type {string[] | undefined} */
  agents;
  /** Kept here, since the list of agents can change under the form. @type {string | undefined} */
  chosenAgent;
  /** The key of a session that was ready only after the person had turned to something else. */
  started = "";
  /** @type {Task[] | undefined} */
  tasks;
  /** @type {Upkeep | undefined} */
  upkeep;
  /** @type {Report | undefined} */
  report;
  /** What a button has begun, by name. @type {Set<string>} */
  busy = new Set();
  #limit = SESSIONS_A_PAGE;

  link = new Link({
    up: (token) => {
      sessionStorage.setItem("token", token);
      [this.connection, this.hasBeenUp, this.refusal, this.problem] = ["up", true, "", ""];
      this.#catchUp();
    },
    down: () => {
      this.connection = "down";
      redraw();
    },
    refused: (why) => {
      sessionStorage.removeItem("token");
      [this.connection, this.refusal] = ["refused", why];
      redraw();
    },
    event: (name, payload) => this.#hear(name, payload),
  });

  outbox = new Outbox(this.link, {
    refused: (why) => {
      this.problem = why;
      this.conversation?.refresh();
    },
    endedAlready: async (letter) => {
      const shown = this.conversation;
      if (shown?.key !== letter.sessionKey) return;
      shown.take(letter.id, { type: "began", message: messageOf(letter) });
      await this.#quietly(shown.learnEnd(letter.id));
    },
  });

  constructor() {
    setInterval(() => document.hidden || this.refresh(), POLL_MS);
  }

  /** @param {string} route */
  go(route) {
    const key = new URLSearchParams(route.replace(/^session\//, "key=")).get("key") ?? undefined;
    [this.route, this.problem] = [route, ""];
    if (key === this.started) this.started = "";
    if (key !== this.conversation?.key) {
      this.conversation =
        key === undefined ? undefined : new Conversation(this.link, key, this.outbox, (work) => this.#quietly(work));
      this.#quietly(this.conversation?.watch());
    }
    this.refresh();
    redraw();
  }

  /**
   * Does what a button asks for, once at a time, and shows what goes wrong.
   * @param {string} name @param {() => Promise<unknown>} work
   */
  async act(name, work) {
    if (this.busy.has(name)) return;
    this.busy.add(name);
    this.problem = "";
    redraw();
    await work().catch((error) => (this.problem = error.message));
    this.busy.delete(name);
    this.refresh();
    redraw();
  }

  /** @param {Conversation} shown @param {Draft} draft @param {string} [queueMode] */
  send(shown, draft, queueMode) {
    shown.send(draft, { queueMode, listed: this.sessions?.find((it) => it.key === shown.key) });
  }

  showMoreSessions() {
    this.#limit += SESSIONS_A_PAGE;
    this.refresh();
  }

  /** @param {string} key */
  nameOf(key) {
    const session = this.sessions?.find((it) => it.key === key);
    return session ? titleOf(session) : escaped(key);
  }

  /** The approvals and questions of one session, or of all. @param {string} [key] */
  waiting(key) {
    return {
      approvals: [...this.approvals.values()].filter((it) => !key || it.request.sessionKey === key),
      questions: [...this.questions.values()].filter((it) => !key || it.sessionKey === key),
    };
  }

  /** @param {string} [key] */
  countWaiting(key) {
    const { approvals, questions } = this.waiting(key);
    return approvals.length + questions.length;
  }

  refresh = coalesced(async () => {
    await Promise.all([this.#readSessions(), this.#readForRoute()].map((work) => this.#quietly(work)));
    this.outbox.post();
  }, 200);

  #catchUp() {
    /** A token may lack the scope for some of it. @param {string} method @param {(payload: any) => void} keep */
    const read = (method, keep) =>
      this.link
        .call(method)
        .then(keep, () => {})
        .then(redraw);
    /** @template {{ id: string }} T @param {T[]} rows */
    const byId = (rows) => new Map(rows.map((row) => [row.id, row]));
    read("plugin.approval.list", (rows) => (this.approvals = byId(rows)));
    read("question.list", ({ questions }) => (this.questions = byId(questions)));
    read("commands.list", ({ commands }) => (this.commands = commands));
    this.#quietly(this.conversation?.watch());
    this.refresh();
  }

  async #readSessions() {
    const query = { search: this.search || undefined, includeDerivedTitles: true, includeActivity: true };
    /** @type {Map<string, Session>} */
    const found = new Map();
    for (let offset = 0; offset !== null && offset < this.#limit;) {
      const page = await this.link.call("sessions.list", { ...query, offset, limit: this.#limit - offset });
      for (const session of page.sessions) found.set(session.key, session);
      [offset, this.sessionCount] = [page.nextOffset, page.totalCount];
    }
    this.sessions = [...found.values()];
    const [listed, shown] = [found.get(this.conversation?.key ?? ""), this.conversation];
    if (listed && listed.updatedAt !== shown?.session?.updatedAt && !shown?.isBusy) shown?.refresh();
  }

  async #readForRoute() {
    if (this.route === "tasks") {
      this.tasks = (await this.link.call("tasks.list")).tasks;
    } else if (this.route === "system") {
      const methods = ["channels.status", "pairing.list", "deliveries.list"];
      const parts = await Promise.allSettled(methods.map((method) => this.link.call(method)));
      if (!this.link.isUp) return;
      this.upkeep = Object.assign(
        { accounts: [], requests: [], deliveries: [] },
        ...parts.map((it) => it.status === "fulfilled" && it.value),
      );
      this.report ??= await this.link.call("doctor.run", { probe: false });
    } else if (!this.conversation) {
      /** @type {{ agents: string[] }} */
      const { agents } = await this.link.call("agents.startable");
      this.agents = agents.toSorted((a, b) => Number(a === "demo") - Number(b === "demo"));
      this.chosenAgent ??= this.agents[0];
    }
  }

  /** @param {string} name @param {any} payload */
  #hear(name, payload) {
    if (name === "session.step") this.conversation?.take(payload.runId, payload.step);
    else if (name === "plugin.approval.requested") this.approvals.set(payload.id, payload);
    else if (name === "plugin.approval.resolved") this.approvals.delete(payload.id);
    else if (name === "question.requested") this.questions.set(payload.id, payload);
    else if (name === "question.resolved") this.questions.delete(payload.id);
    else if (name === "sessions.changed" || name === "task") this.refresh();
    if (name === "sessions.changed" && payload.sessionKey === this.conversation?.key && !this.conversation?.isBusy)
      this.conversation?.refresh();
    redraw();
  }

  /** A dropped link has its own banner, and all is read again when it is back. @param {Promise<unknown>} [work] */
  async #quietly(work) {
    await work?.catch((error) => error instanceof Dropped || (this.problem = error.message));
    redraw();
  }
}
