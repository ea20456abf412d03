// All that the page knows, and how that is kept in step with the gateway.

import { OpenSession } from "./open-session.js";
import { name as escaped } from "./escape.js";
import { coalesced, redraw } from "./frame.js";
import { Dropped, Connection } from "./connection.js";
import { messageOf, Outbox } from "./outbox.js";
import { titleOf } from "./words.js";

/** @import { AccountRow, ApprovalRow, CommandRow, DeliveryRow, DoctorRunResponse, PairingRow } from "../protocol.js" */
/** @import { QuestionRow, SessionInfo, Task } from "../protocol.js" */
/** @import { GatewayEvent } from "./connection.js" */
/** @import { Draft, QueueMode } from "./outbox.js" */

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
  /** @type {OpenSession | undefined} */
  openSession;
  /** @type {SessionInfo[] | undefined} */
  sessions;
  sessionCount = 0;
  search = "";
  /** @type {Map<string, ApprovalRow>} */
  approvals = new Map();
  /** @type {Map<string, QuestionRow>} */
  questions = new Map();
  /** @type {CommandRow[]} */
  commands = [];
  /** @type {string[] | undefined} */
  agents;
  /** Kept here, since the list of agents can change under the form. @type {string | undefined} */
  chosenAgent;
  /** The key of a session that was ready only after the person had turned to something else. */
  started = "";
  /** @type {Task[] | undefined} */
  tasks;
  /** @type {{ accounts: AccountRow[], requests: PairingRow[], deliveries: DeliveryRow[] } | undefined} */
  upkeep;
  /** @type {DoctorRunResponse | undefined} */
  report;
  /** What a button has begun, by name. @type {Set<string>} */
  busy = new Set();
  #limit = SESSIONS_A_PAGE;

  gateway = new Connection({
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
    event: (event) => this.#hear(event),
  });

  outbox = new Outbox(this.gateway, {
    refused: (why) => {
      this.problem = why;
      this.openSession?.refresh();
    },
    endedAlready: async (message) => {
      const shown = this.openSession;
      if (shown?.key !== message.sessionKey) return;
      shown.take(message.id, { type: "began", message: messageOf(message), senderLabel: null });
      await this.#quietly(shown.learnEnd(message.id));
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
    if (key !== this.openSession?.key) {
      this.openSession =
        key === undefined ? undefined : new OpenSession(this.gateway, key, this.outbox, (work) => this.#quietly(work));
      this.#quietly(this.openSession?.watch());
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

  /** @param {OpenSession} shown @param {Draft} draft @param {QueueMode} [queueMode] */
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
    /** A token may lack the scope for some of these calls. @template T @param {Promise<T>} call @param {(payload: T) => void} keep */
    const read = (call, keep) => call.then(keep, () => {}).then(redraw);
    /** @template {{ id: string }} T @param {T[]} rows */
    const byId = (rows) => new Map(rows.map((row) => [row.id, row]));
    read(this.gateway.call("plugin.approval.list", {}), (rows) => (this.approvals = byId(rows)));
    read(this.gateway.call("question.list", {}), ({ questions }) => (this.questions = byId(questions)));
    read(this.gateway.call("commands.list", {}), ({ commands }) => (this.commands = commands));
    this.#quietly(this.openSession?.watch());
    this.refresh();
  }

  async #readSessions() {
    const query = { search: this.search || undefined, includeDerivedTitles: true, includeActivity: true };
    /** @type {Map<string, SessionInfo>} */
    const found = new Map();
    for (let offset = 0; offset < this.#limit;) {
      const page = await this.gateway.call("sessions.list", { ...query, offset, limit: this.#limit - offset });
      for (const session of page.sessions) found.set(session.key, session);
      [offset, this.sessionCount] = [page.nextOffset ?? Infinity, page.totalCount];
    }
    this.sessions = [...found.values()];
    const [listed, shown] = [found.get(this.openSession?.key ?? ""), this.openSession];
    if (listed && listed.updatedAt !== shown?.session?.updatedAt && !shown?.isBusy) shown?.refresh();
  }

  async #readForRoute() {
    if (this.route === "tasks") {
      this.tasks = (await this.gateway.call("tasks.list", {})).tasks;
    } else if (this.route === "system") {
      const [channels, pairing, outbox] = await Promise.allSettled([
        this.gateway.call("channels.status", {}),
        this.gateway.call("pairing.list", {}),
        this.gateway.call("deliveries.list", {}),
      ]);
      if (!this.gateway.isUp) return;
      this.upkeep = {
        accounts: channels.status === "fulfilled" ? channels.value.accounts : [],
        requests: pairing.status === "fulfilled" ? pairing.value.requests : [],
        deliveries: outbox.status === "fulfilled" ? outbox.value.deliveries : [],
      };
      this.report ??= await this.gateway.call("doctor.run", { probe: false });
    } else if (!this.openSession) {
      const { agents } = await this.gateway.call("agents.startable", {});
      this.agents = agents.toSorted((a, b) => Number(a === "demo") - Number(b === "demo"));
      this.chosenAgent ??= this.agents[0];
    }
  }

  /** @param {GatewayEvent} event */
  #hear({ event: name, payload }) {
    if (name === "session.step") this.openSession?.take(payload.runId, payload.step);
    else if (name === "plugin.approval.requested") this.approvals.set(payload.id, payload);
    else if (name === "plugin.approval.resolved") this.approvals.delete(payload.id);
    else if (name === "question.requested") this.questions.set(payload.id, payload);
    else if (name === "question.resolved") this.questions.delete(payload.id);
    else if (name === "sessions.changed" || name === "task") this.refresh();
    if (name === "sessions.changed" && payload.sessionKey === this.openSession?.key && !this.openSession?.isBusy)
      this.openSession?.refresh();
    redraw();
  }

  /** A dropped connection has its own banner, and all is read again when it is back. @param {Promise<unknown>} [work] */
  async #quietly(work) {
    await work?.catch((error) => error instanceof Dropped || (this.problem = error.message));
    redraw();
  }
}
