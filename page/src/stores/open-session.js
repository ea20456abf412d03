// One session's transcript, joined to its running turns.
//
// The watch begins before the transcript is read, and a run is shown from its own steps until a
// transcript that was read after its end has come. So nothing is missing, and nothing is there twice.

import { Dropped } from "../connection.js";
import { coalesced, redraw } from "../frame.js";
import { store, stored } from "../storage.js";
import { followCommand, newId } from "../words.js";
import { previewOf } from "./outbox.js";
import { promptStep, stepsOf } from "./transcript.js";

/** @import { App } from "../app.js" */
/** @import { GatewayEvent } from "../connection.js" */
/** @import { Draft, OutgoingMessage, QueueMode } from "./outbox.js" */
/** @import { Step } from "./transcript.js" */
/** @import { ChatHistoryResponse, CommandRow, ContextUse, HistoryMessage, Returned, RunStep, SessionInfo } from "../../protocol.js" */

/**
 * @typedef {object} Run
 * @property {string} id
 * @property {Step[]} steps
 * @property {Extract<RunStep, { type: "ended" }>} [outcome]
 * @property {number} [at] For a run that left nothing in the transcript: the position at which it is shown.
 */

/** @typedef {{ key: string, step: Step, isRecorded?: boolean }} Row */

const PAGE = 100;
/** How far the page reads back by itself to close a gap. What lies before that waits behind "Show earlier". */
const MAX_CATCH_UP = 1000;

/** @type {Step} */
const QUEUED = { type: "notice", severity: "queued", text: "Waiting" };

export class OpenSession {
  /** @type {SessionInfo | null} */
  session = null;
  isLoaded = false;
  /** What works here, once that has been asked for. @type {CommandRow[] | null} */
  commands = null;
  /** Those that could take over. @type {string[]} */
  agents = [];
  onCommand = () => {};
  /** What the running turn has said of it. @type {ContextUse | undefined} */
  context;
  /** There is no such session, or it has been closed. What was read of it stays. */
  isGone = false;
  /** The cursor for what comes before all that has been read. @type {string | null} */
  earlier = null;
  /** @type {HistoryMessage[]} */
  #messages = [];
  /** Messages before this position belong to no turn that was running when they were read, and are not read again. */
  #settled = 0;
  /** @type {Map<string, Run>} */
  #runs = new Map();
  /** @type {Row[] | undefined} */
  #past;
  /** The keys that recorded rows had while their turns ran. @type {Map<string, string>} */
  #formerKeys = new Map();
  /** The same rows each time, so that they are drawn once. @type {WeakMap<HistoryMessage, Row[]>} */
  #rows = new WeakMap();
  #isWatching = false;
  #gateway;
  #outbox;
  #app;

  /** @param {App} app @param {string} key @param {string} [id] For a session that has lost its key. */
  constructor(app, key, id) {
    this.#app = app;
    this.#outbox = app.outbox;
    this.#gateway = app.gateway;
    this.key = key;
    this.id = id;
    this.refresh = coalesced(() => app.actions.quietly(this.#readLatest()), 50);
  }

  /** The session has another key, if this key is bound to it. */
  get ownKey() {
    return this.session?.key ?? this.key;
  }

  /** The list is the first to know of a change during a turn. */
  get info() {
    return (this.isGone || this.id ? undefined : this.#app.sessions.get(this.ownKey)) ?? this.session;
  }

  /** @param {GatewayEvent} event */
  hear({ event, payload }) {
    if (event === "session.step") this.#take(payload.runId, payload.step);
    const isChanged = event === "sessions.changed" && [this.key, this.ownKey].includes(payload.sessionKey);
    if ((isChanged || (event === "stale" && payload.subject === "sessions")) && !this.isBusy) this.refresh();
  }

  /** For a message that was sent again, and whose run is over. @param {OutgoingMessage} message */
  async showEnded(message) {
    if (message.sessionKey !== this.key) return;
    this.#take(message.id, { type: "began", message: previewOf(message), senderLabel: null });
    await this.#learnEnd(message.id);
  }

  /** A page that has opened with no gateway goes by what it showed last. */
  get #sessionId() {
    const last = stored("last session");
    return (this.session ?? this.info)?.sessionId ?? (last?.key === this.key ? last.id : undefined);
  }

  get isBusy() {
    return [...this.#runs.values()].some((run) => !run.outcome);
  }

  /** The warning that the running turn is silent, until its agent is heard again. */
  get silence() {
    const running = [...this.#runs.values()].filter((run) => !run.outcome);
    const lastSteps = running.map((run) => run.steps.findLast((it) => it.type !== "user"));
    return lastSteps.filter((it) => it?.type === "notice").find((it) => it.offersStop);
  }

  async readCommands() {
    ({ commands: this.commands } = await this.#gateway.call("commands.list", { sessionKey: this.key }));
  }

  async readChoices() {
    const [{ agents }] = await Promise.all([this.#gateway.call("agents.startable", {}), this.readCommands()]);
    this.agents = agents.filter((id) => id !== "main");
  }

  /** What a button sends. It never waits in the outbox, since later it might mean another turn. @param {string} message */
  command(message) {
    const params = { sessionKey: this.key, sessionId: this.#sessionId, message, idempotencyKey: newId() };
    this.#app.actions.run(message, async () => followCommand(this.key, await this.#gateway.call("chat.send", params)));
    this.onCommand();
  }

  async stop() {
    const { returned } = await this.#gateway.call("chat.abort", { sessionKey: this.key });
    this.#outbox.takeBack(returned, this.key);
  }

  /**
   * Sends to the session that is on the screen, and to no other that takes its key meanwhile.
   * @param {Draft} draft @param {QueueMode} [queueMode]
   */
  send(draft, queueMode) {
    const mayChange =
      [...this.#runs.values()].some((run) => run.at === undefined) ||
      this.#outbox.unsent.some((it) => it.sessionKey === this.key);
    this.#outbox.send(this.key, { sessionId: this.#sessionId, mayChange }, draft, queueMode);
  }

  /** Call it again after each new connection. */
  async watch() {
    if (this.id) return this.refresh();
    this.#isWatching = false;
    const { runs } = await this.#gateway.call("sessions.watch", { sessionKey: this.key });
    this.#isWatching = true;
    const isStillOn = (/** @type {Run} */ run) => runs.some((it) => it.runId === run.id);
    const missed = [...this.#runs.values()].filter((run) => !run.outcome && !isStillOn(run));
    for (const { runId, message, senderLabel, steps } of runs) {
      this.#take(runId, { type: "began", message, senderLabel });
      for (const step of steps) this.#take(runId, step);
    }
    this.refresh();
    await Promise.all(missed.map((run) => this.#learnEnd(run.id)));
    // These ended while another view was open.
    for (const id of this.#outbox.unsettled(this.key).filter((it) => !this.has(it))) {
      const end = await this.#endOf(id);
      this.#outbox.takeBack(end?.returned ?? []);
      if (end?.stopReason !== "steered" || !this.isBusy) this.#outbox.settle(id);
    }
  }

  /** For a run that ended while the connection was down. One that failed early is in no transcript. @param {string} runId */
  async #learnEnd(runId) {
    const end = await this.#endOf(runId);
    this.#take(runId, {
      type: "ended",
      stopReason: end?.stopReason ?? "",
      reply: end?.terminalReply.text ?? "",
      problem: end?.error ?? null,
      returned: end?.returned,
    });
  }

  /** Null for a run that has not ended, or that the gateway does not know. @param {string} runId */
  async #endOf(runId) {
    const answer = await this.#gateway.call("agent.wait", { runId, timeoutMs: 0 }).catch((error) => {
      if (error instanceof Dropped) throw error;
    });
    return answer && answer.status !== "timeout" ? answer : null;
  }

  /** @param {string} id @param {RunStep} step */
  #take(id, step) {
    const run = this.#runs.get(id);
    if (!this.#isWatching) return;
    if (step.type === "began") {
      this.#runs.set(id, { id, steps: [promptStep(step.message, step.senderLabel)] });
      this.#past = undefined;
    } else if (run && step.type === "ended") {
      if (step.stopReason === "steered") this.#runs.delete(id);
      if (step.answer) add(run.steps, { type: "answer", answer: step.answer });
      else if (run.steps.every((it) => it.type !== "text") && step.reply)
        add(run.steps, { type: "text", text: step.reply });
      const isReturned = step.returned?.some((it) => it.runId === id);
      const problem = isReturned ? "Stopped before the agent got this message." : step.problem;
      if (problem && !step.answer) add(run.steps, { type: "notice", severity: "problem", text: problem });
      run.outcome = step;
      this.refresh();
    } else if (step.type === "usage") {
      this.context = step;
    } else if (run && isDrawn(step)) {
      add(run.steps, step);
    }
  }

  /** @param {string} id */
  has(id) {
    return this.#runs.has(id);
  }

  async readEarlier() {
    const cursor = this.earlier;
    if (cursor === null) return;
    const page = await this.#read({ cursor });
    if (cursor !== this.earlier || page.sessionId !== this.session?.sessionId) return;
    this.#messages = [...page.messages, ...this.#messages];
    this.earlier = page.nextCursor;
    this.#settled = Math.min(this.#settled, this.#firstUnsettled);
    this.#past = undefined;
  }

  /** What has ended, as the same list until that changes. */
  past() {
    return (this.#past ??= this.#rowsOfThePast());
  }

  /** @returns {Row[]} */
  present() {
    const runs = [...this.#runs.values()].filter((run) => run.at === undefined);
    const isQueued = (/** @type {Run} */ run) =>
      !run.outcome && run.steps.length === 1 && run !== runs.find((it) => !it.outcome);
    // That is shown beside the Stop button.
    const { silence } = this;
    return runs.flatMap((run) => [
      ...rowsOf(run).filter((it) => it.step !== silence),
      ...(isQueued(run) ? [{ key: `${run.id}:queued`, step: QUEUED }] : []),
    ]);
  }

  /** @param {{ cursor?: string, from?: number }} [range] */
  #read(range) {
    const session = { sessionKey: this.key, sessionId: this.id, includeClosed: true };
    return this.#gateway.call("chat.history", { ...session, ...range, limit: PAGE });
  }

  /** A position after all that has been read. */
  get #end() {
    return (this.#messages.at(-1)?.position ?? 0) + 1;
  }

  /** Another process may be running the last turn. */
  get #runningElsewhere() {
    const isOfTurn = (/** @type {HistoryMessage} */ it) => it.runId && !("command" in it);
    return this.session?.hasActiveRun ? this.#messages.findLast(isOfTurn)?.runId : undefined;
  }

  /** The position of the first message that may yet change. */
  get #firstUnsettled() {
    const running = this.#runningElsewhere;
    return this.#messages.find((it) => it.runId === running || this.#runs.has(it.runId ?? ""))?.position ?? this.#end;
  }

  async #readLatest() {
    const ended = [...this.#runs.values()].filter((run) => run.outcome && run.at === undefined);
    const from = this.#settled;
    const newest = this.session && (await this.#read({ from }));
    const latest = newest && newest.sessionId === this.session?.sessionId ? newest : await this.#read();
    const session = latest.sessionInfo;
    if (session) await this.#join(session, latest, from);
    this.#retire(ended);
    this.#settled = this.#firstUnsettled;
    [this.#past, this.isLoaded, this.isGone] = [undefined, true, session?.overview?.isClosed ?? true];
    redraw();
  }

  /** Puts the newest page after what was read before. @param {SessionInfo} session @param {ChatHistoryResponse} page @param {number} from */
  async #join(session, { nextCursor, messages }, from) {
    const isAnother = session.sessionId !== this.session?.sessionId;
    while (!isAnother && nextCursor !== null && messages.length < MAX_CATCH_UP) {
      const page = await this.#read({ cursor: nextCursor, from });
      nextCursor = page.nextCursor;
      messages = [...page.messages, ...messages];
    }
    const isJoined = !isAnother && nextCursor === null;
    this.#messages = isJoined ? this.#messages.filter((it) => it.position < from).concat(messages) : messages;
    if (!isJoined) this.earlier = nextCursor;
    this.session = session;
    for (const run of this.#runs.values()) {
      if (isAnother && run.at !== undefined) this.#runs.delete(run.id);
    }
    if (!isAnother) return;
    this.context = undefined;
    store("last session", { key: this.key, id: session.sessionId });
  }

  /** Hands runs over to the transcript, in order, so that nothing jumps above a turn that still runs. @param {Run[]} ended */
  #retire(ended) {
    const runs = [...this.#runs.values()].filter((run) => run.at === undefined);
    const positionOf = (/** @type {Run} */ run) => this.#messages.find((it) => it.runId === run.id)?.position;
    for (const [index, run] of runs.entries()) {
      const wasMerged = run.outcome?.stopReason === "merged";
      if (!ended.includes(run) || (wasMerged && runs.some((it) => !ended.includes(it)))) break;
      const next = runs
        .slice(index + 1)
        .map(positionOf)
        .find((position) => position !== undefined);
      // A completed turn is in the transcript, even if it lies before all that has been read.
      const isEarlier = this.earlier !== null && !run.outcome?.problem && !run.outcome?.answer;
      if (wasMerged || isEarlier || positionOf(run) !== undefined) this.#runs.delete(run.id);
      else run.at = next ?? this.#end;
      this.#keepKeys(run);
      this.#outbox.takeBack([...turnedAway(run), ...(run.outcome?.returned ?? [])]);
      this.#outbox.settle(run.id);
    }
  }

  /** A row that the transcript takes over keeps its key, and so its elements. @param {Run} run */
  #keepKeys(run) {
    const former = Map.groupBy(rowsOf(run), (it) => it.step.type);
    const recorded = this.#messages.flatMap((it, index) => (it.runId === run.id ? this.#rowsAt(index) : []));
    // The start of a long turn may not have been read.
    for (const row of recorded.reverse()) {
      const { key } = former.get(row.step.type)?.pop() ?? row;
      this.#formerKeys.set(row.key, key);
      row.key = key;
    }
  }

  #rowsOfThePast() {
    const unrecorded = [...this.#runs.values()].filter((run) => run.at !== undefined);
    /** @type {Row[]} */
    const rows = [];
    this.#messages.forEach((message, index) => {
      while ((unrecorded[0]?.at ?? Infinity) <= message.position) rows.push(...unrecorded.splice(0, 1).flatMap(rowsOf));
      if (!this.#runs.has(message.runId ?? "")) rows.push(...this.#rowsAt(index));
    });
    return [...rows, ...unrecorded.flatMap(rowsOf)];
  }

  /** @param {number} index @returns {Row[]} */
  #rowsAt(index) {
    const message = this.#messages[index];
    const read = () =>
      stepsOf(message, this.#messages[index + 1], message.runId !== this.#runningElsewhere).map((step, part) => {
        const key = `${this.session?.sessionId}:${message.position}:${part}`;
        return { key: this.#formerKeys.get(key) ?? key, step, isRecorded: true };
      });
    const rows = this.#rows.get(message) ?? read();
    this.#rows.set(message, rows);
    return rows;
  }
}

/** A message that failed before any agent saw it is in no transcript. @param {Run} run @returns {Returned[]} */
function turnedAway({ id, at, outcome, steps }) {
  const [first] = steps;
  if (at === undefined || !outcome?.problem || steps.length !== 2 || first.type !== "user") return [];
  return first.text.startsWith("/") ? [] : [{ runId: id, text: first.text }];
}

/** @param {Run} run @returns {Row[]} */
const rowsOf = (run) => run.steps.map((step, index) => ({ key: `${run.id}:${index}`, step }));

/** @param {RunStep} step */
const isDrawn = (step) =>
  step.type === "user" ||
  step.type === "text" ||
  step.type === "thought" ||
  step.type === "plan" ||
  step.type === "tool" ||
  step.type === "notice";

/** @param {Step[]} steps @param {Step} step */
function add(steps, step) {
  const last = steps.at(-1);
  if ((step.type === "text" || step.type === "thought") && last?.type === step.type) {
    last.text += step.text;
    return;
  }
  // The transcript has no blank lines before a text, and a row that reads the same there keeps its elements.
  if (step.type === "text") step = { ...step, text: step.text.replace(/^\n+/, "") };
  const isReplaced = (/** @type {Step} */ it) =>
    it.type === "tool" && step.type === "tool" ? it.id === step.id : it.type === "plan" && step.type === "plan";
  const place = steps.findLastIndex(isReplaced);
  steps[place < 0 ? steps.length : place] = step;
}
