// One session's transcript, joined to its running turns.
//
// The watch begins before the transcript is read, and a run is shown from its own steps until a
// transcript that was read after its end has come. So nothing is missing, and nothing is there twice.

import { coalesced, redraw } from "./frame.js";
import { Dropped } from "./link.js";

/** @import { Link } from "./link.js" */
/** @import { Outbox } from "./outbox.js" */
/** @import { Draft, Message, Returned, RunStep, Session, Step } from "./types.js" */

/**
 * @typedef {object} Run
 * @property {string} id
 * @property {Step[]} steps
 * @property {{ stopReason: string, problem: string | null, returned?: Returned[] }} [ending]
 * @property {number} [at] For one that left nothing in the transcript, such as a command: its place there.
 */

/** @typedef {{ key: string, step: Step }} Row */

const PAGE = 100;
/** @type {Step} */
const QUEUED = { type: "notice", severity: "queued", text: "Waiting" };

export class Conversation {
  /** @type {Session | null} */
  session = null;
  isLoaded = false;
  /** There is no such session, or it has been closed. What was read of it stays. */
  isGone = false;
  /** @type {Message[]} */
  #messages = [];
  /** The first one's place in the whole transcript. */
  #start = 0;
  /** Messages before this place belong to no turn that was running when they were read. */
  #settled = Infinity;
  /** @type {Map<string, Run>} */
  #runs = new Map();
  /** @type {Row[] | undefined} */
  #past;
  #isWatching = false;
  #link;
  #outbox;

  /** @param {Link} link @param {string} key @param {Outbox} outbox @param {(work: Promise<unknown>) => Promise<void>} attempt */
  constructor(link, key, outbox, attempt) {
    this.#outbox = outbox;
    this.#link = link;
    this.key = key;
    this.refresh = coalesced(() => attempt(this.#readLatest()), 50);
  }

  get hasEarlier() {
    return this.#start > 0;
  }

  get isBusy() {
    return [...this.#runs.values()].some((run) => !run.ending);
  }

  /** The warning that the running turn is silent, until its agent is heard again. */
  get silence() {
    const running = [...this.#runs.values()].filter((run) => !run.ending);
    const lastSteps = running.map((run) => run.steps.findLast((it) => it.type !== "user"));
    return lastSteps.filter((it) => it?.type === "notice").find((it) => it.offersStop);
  }

  async stop() {
    const { returned } = await this.#link.call("chat.abort", { sessionKey: this.key });
    this.#outbox.takeBack(returned, this.key);
  }

  /**
   * Sends to the session that is on the screen, and to no other that takes its key meanwhile.
   * @param {Draft} draft @param {{ queueMode?: string, listed?: Session }} how `listed` serves until the transcript is read.
   */
  send(draft, { queueMode, listed }) {
    const mayChange =
      [...this.#runs.values()].some((run) => run.at === undefined) ||
      this.#outbox.unsent.some((it) => it.sessionKey === this.key);
    this.#outbox.send(this.key, { sessionId: (this.session ?? listed)?.sessionId, mayChange }, draft, queueMode);
  }

  /** Call it again after each new link. */
  async watch() {
    this.#isWatching = false;
    const { runs } = await this.#link.call("sessions.watch", { sessionKey: this.key });
    this.#isWatching = true;
    const isStillOn = (/** @type {Run} */ run) =>
      runs.some((/** @type {{ runId: string }} */ it) => it.runId === run.id);
    const missed = [...this.#runs.values()].filter((run) => !run.ending && !isStillOn(run));
    for (const { runId, message, senderLabel, steps } of runs) {
      for (const step of [{ type: "began", message, senderLabel }, ...steps]) this.take(runId, step);
    }
    this.refresh();
    await Promise.all(missed.map((run) => this.learnEnd(run.id)));
    // These ended while another view was open.
    for (const id of this.#outbox.unsettled(this.key).filter((it) => !this.has(it))) {
      const { stopReason, returned = [] } = await this.#endOf(id);
      this.#outbox.takeBack(returned);
      if (stopReason !== "steered" || !this.isBusy) this.#outbox.settle(id);
    }
  }

  /** For a run that ended while the link was down. One that failed early is in no transcript. @param {string} runId */
  async learnEnd(runId) {
    const { stopReason, terminalReply, error, returned } = await this.#endOf(runId);
    this.take(runId, { type: "ended", stopReason, reply: terminalReply?.text, problem: error, returned });
  }

  /** Empty for a run that the gateway does not know. @param {string} runId */
  #endOf(runId) {
    return this.#link.call("agent.wait", { runId, timeoutMs: 0 }).catch((error) => {
      if (error instanceof Dropped) throw error;
      return {};
    });
  }

  /** @param {string} id @param {RunStep} step */
  take(id, step) {
    const run = this.#runs.get(id);
    if (!this.#isWatching) return;
    if (step.type === "began") {
      this.#runs.set(id, { id, steps: [{ type: "user", text: step.message, senderLabel: step.senderLabel }] });
      this.#past = undefined;
    } else if (run && step.type === "ended") {
      if (step.stopReason === "steered") this.#runs.delete(id);
      if (run.steps.every((it) => it.type !== "text") && step.reply) add(run.steps, { type: "text", text: step.reply });
      const isReturned = step.returned?.some((it) => it.runId === id);
      const problem = isReturned ? "Stopped before the agent got this message." : step.problem;
      if (problem) add(run.steps, { type: "notice", severity: "problem", text: problem });
      run.ending = step;
      this.refresh();
    } else if (run && step.type !== "ended") {
      add(run.steps, step);
    }
  }

  /** @param {string} id */
  has(id) {
    return this.#runs.has(id);
  }

  async readEarlier() {
    const start = this.#start;
    const page = await this.#read(start);
    if (start !== this.#start) return;
    this.#messages = [...page.messages, ...this.#messages];
    this.#start = page.start;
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
      !run.ending && run.steps.length === 1 && run !== runs.find((it) => !it.ending);
    // That is shown beside the Stop button.
    const { silence } = this;
    return runs.flatMap((run) => [
      ...rowsOf(run).filter((it) => it.step !== silence),
      ...(isQueued(run) ? [{ key: `${run.id}:queued`, step: QUEUED }] : []),
    ]);
  }

  /** @param {number} [before] @returns {Promise<{ start: number, messages: Message[], session: Session | null }>} */
  async #read(before) {
    const page = await this.#link.call("chat.history", {
      sessionKey: this.key,
      limit: PAGE,
      cursor: before?.toString(),
    });
    return { start: Number(page.nextCursor ?? 0), messages: page.messages, session: page.sessionInfo };
  }

  async #readLatest() {
    const ended = [...this.#runs.values()].filter((run) => run.ending && run.at === undefined);
    const { session, ...latest } = await this.#read();
    if (session) await this.#join(session, latest);
    this.#retire(ended);
    const running = this.#messages.findIndex((it) => this.#runs.has(it.runId ?? ""));
    this.#settled = this.#start + (running < 0 ? this.#messages.length : running);
    [this.#past, this.isLoaded, this.isGone] = [undefined, true, !session];
    redraw();
  }

  /** Puts the newest page after what was read before. @param {Session} session @param {{ start: number, messages: Message[] }} page */
  async #join(session, { start, messages }) {
    const isAnother = session.sessionId !== this.session?.sessionId;
    while (!isAnother && start > this.#settled) {
      const page = await this.#read(start);
      [start, messages] = [page.start, [...page.messages, ...messages]];
    }
    const kept = isAnother ? [] : this.#messages.slice(0, Math.max(0, start - this.#start));
    [this.#start, this.#messages, this.session] = [start - kept.length, [...kept, ...messages], session];
    for (const run of this.#runs.values()) {
      if (isAnother && run.at !== undefined) run.at = 0;
    }
  }

  /** Hands runs over to the transcript, in order, so that nothing jumps above a turn that still runs. @param {Run[]} ended */
  #retire(ended) {
    const runs = [...this.#runs.values()].filter((run) => run.at === undefined);
    const placeOf = (/** @type {Run} */ run) => this.#messages.findIndex((it) => it.runId === run.id);
    for (const [index, run] of runs.entries()) {
      const wasMerged = run.ending?.stopReason === "merged";
      if (!ended.includes(run) || (wasMerged && runs.some((it) => !ended.includes(it)))) break;
      const next = runs
        .slice(index + 1)
        .map(placeOf)
        .find((place) => place >= 0);
      if (wasMerged || placeOf(run) >= 0) this.#runs.delete(run.id);
      else run.at = this.#start + (next ?? this.#messages.length);
      this.#outbox.takeBack([...turnedAway(run), ...(run.ending?.returned ?? [])]);
      this.#outbox.settle(run.id);
    }
  }

  #rowsOfThePast() {
    const asides = [...this.#runs.values()].filter((run) => run.at !== undefined);
    /** @type {Row[]} */
    const rows = [];
    this.#messages.forEach((message, index) => {
      while ((asides[0]?.at ?? Infinity) <= this.#start + index) rows.push(...asides.splice(0, 1).flatMap(rowsOf));
      const step = this.#runs.has(message.runId ?? "") ? null : stepOf(message, this.#messages[index + 1]);
      if (step) rows.push({ key: `${this.session?.sessionId}:${this.#start + index}`, step });
    });
    return [...rows, ...asides.flatMap(rowsOf)];
  }
}

/** A message that failed before any agent saw it is in no transcript. @param {Run} run @returns {Returned[]} */
function turnedAway({ id, at, ending, steps }) {
  const [first] = steps;
  if (at === undefined || !ending?.problem || steps.length !== 2 || first.type !== "user") return [];
  return first.text.startsWith("/") ? [] : [{ runId: id, text: first.text }];
}

/** @param {Run} run @returns {Row[]} */
const rowsOf = (run) => run.steps.map((step, index) => ({ key: `${run.id}:${index}`, step }));

/** @param {Step[]} steps @param {Step} step */
function add(steps, step) {
  const last = steps.at(-1);
  if ((step.type === "text" || step.type === "thought") && last?.type === step.type) {
    last.text += step.text;
    return;
  }
  const isReplaced = (/** @type {Step} */ it) =>
    it.type === "tool" && step.type === "tool" ? it.id === step.id : it.type === "plan" && step.type === "plan";
  const place = steps.findLastIndex(isReplaced);
  steps[place < 0 ? steps.length : place] = step;
}

/** @type {WeakMap<Message, Step | null>} */
const STEPS = new WeakMap();

/** The same step each time, so that it is drawn once. @param {Message} message @param {Message} [next] */
function stepOf(message, next) {
  if (!STEPS.has(message)) STEPS.set(message, read(message, next));
  return STEPS.get(message);
}

/** @param {Message} message @param {Message} [next] @returns {Step | null} */
function read({ role, content, kind, steps, changes, runId, senderLabel }, next) {
  if (role === "user") return { type: "user", text: content, senderLabel };
  if (changes?.error) return { type: "notice", severity: "warning", text: content };
  if (changes) return { type: "changes", text: content, runId };
  if (role === "system")
    return kind === "plan" ? { type: "plan", steps } : { type: "notice", severity: kind, text: content };
  if (role !== "assistant") return null;
  const [block] = content;
  if (block.type === "text") return { type: "text", text: block.text };
  const output = next?.toolCallId === block.id ? next?.content[0].text : "";
  return { ...block, type: "tool", title: block.name, input: block.arguments, output };
}
