// What the person has chosen and typed on questions' cards. Words that reach no agent go into the message box.

import { Dropped } from "../connection.js";
import { store, stored, storedUnder } from "../storage.js";

/** @import { App } from "../app.js" */
/** @import { GatewayEvent } from "../connection.js" */
/** @import { QuestionRow } from "../../protocol.js" */

/** @typedef {{ choice?: string, words: string }} Given */
/** @typedef {{ row: QuestionRow, given: Given[], isSent?: boolean }} Entry */

/** @param {Given} given */
const partsOf = ({ choice, words }) => [choice ?? "", words.trim()].filter(Boolean);

export class Answers {
  #app;

  /** @param {App} app */
  constructor(app) {
    this.#app = app;
  }

  /** @param {QuestionRow} row @returns {Entry} */
  to(row) {
    return stored(`answers ${row.id}`) ?? { row, given: row.questions.map(() => ({ words: "" })) };
  }

  /** @param {QuestionRow} row @param {number} index @param {Partial<Given>} change */
  edit(row, index, change) {
    const { given } = this.to(row);
    store(`answers ${row.id}`, { row, given: given.with(index, { ...given[index], ...change }) });
  }

  /** Takes a message as the answer to the first question that has none, as a chat does. A number stands for that option. @param {QuestionRow} row @param {string} text */
  take(row, text) {
    const firstOpen = () => this.to(row).given.findIndex((it) => partsOf(it).length === 0);
    const index = firstOpen() < 0 ? row.questions.length - 1 : firstOpen();
    const option = row.questions[index].options[Number(text) - 1];
    const words = `${this.to(row).given[index].words} ${text}`.trim();
    this.edit(row, index, option ? { choice: String(option.label) } : { words });
    if (firstOpen() < 0) this.submit(row);
  }

  /** @param {QuestionRow} row */
  submit(row) {
    const [{ actions, gateway }, entry, key] = [this.#app, this.to(row), `answers ${row.id}`];
    return actions.run(row.id, async () => {
      const parts = entry.given.map(partsOf);
      if (parts.some((it) => it.length === 0)) throw new Error("Choose or write an answer to each question.");
      const answers = Object.fromEntries(row.questions.map((it, index) => [it.questionId, parts[index]]));
      store(key, { ...entry, isSent: true });
      try {
        await gateway.call("question.resolve", { id: row.id, answers: { answers } });
        store(key, undefined);
      } catch (error) {
        if (error instanceof Dropped) return;
        store(key, { ...entry, isSent: false });
        if (!this.#app.requests.has(row.id)) this.#giveBack(entry);
        throw error;
      }
    });
  }

  /** Call it once the open requests have been read anew. */
  async read() {
    for (const entry of /** @type {Entry[]} */ (storedUnder("answers "))) {
      if (!this.#app.requests.has(entry.row.id)) this.#giveBack(entry);
      else if (entry.isSent) await this.submit(entry.row);
    }
  }

  /** @param {GatewayEvent} event */
  hear({ event, payload }) {
    const entry = event === "question.resolved" && stored(`answers ${payload.id}`);
    if (entry && !entry.isSent) this.#giveBack(entry);
  }

  /** @param {Entry} entry */
  #giveBack({ row, given }) {
    const text = given
      .map((it) => it.words.trim())
      .filter(Boolean)
      .join("\n");
    store(`answers ${row.id}`, undefined);
    if (text && row.sessionKey) this.#app.outbox.putBack(row.sessionKey, { text, files: [] });
  }
}
