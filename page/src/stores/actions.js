// What buttons have begun, and what the page has to say of that.

import { Dropped } from "../connection.js";
import { redraw } from "../frame.js";
import { whenStorageFails } from "../storage.js";

/**
 * @typedef {object} Question
 * @property {string} title
 * @property {string} [text]
 * @property {string} verb The button that goes on.
 * @property {{ label: string, value: string, isLong?: boolean }} [field]
 */

export class Actions {
  /** @type {{ text: string, isProblem: boolean } | undefined} */
  message;
  /** @type {Question & { settle: (answer: string | undefined) => void } | undefined} */
  question;
  /** @type {Set<string>} */
  #busy = new Set();

  constructor() {
    whenStorageFails(() =>
      this.fail("This browser cannot store what you write, so keep the tab open until it is sent."),
    );
  }

  /** @param {string} name */
  isBusy(name) {
    return this.#busy.has(name);
  }

  /** Does what a button asks for, once at a time, and shows what goes wrong. @param {string} name @param {() => Promise<unknown>} work */
  async run(name, work) {
    if (this.#busy.has(name)) return;
    this.#busy.add(name);
    this.dismiss();
    await work().catch((error) => this.fail(error.message));
    this.#busy.delete(name);
    redraw();
  }

  /** A dropped connection has its own banner, and all is read again when it is back. @param {Promise<unknown>} [work] */
  async quietly(work) {
    await work?.catch((error) => error instanceof Dropped || this.fail(error.message));
    redraw();
  }

  /** Gives the field's text, or undefined if the person has thought better of it. @param {Question} question @returns {Promise<string | undefined>} */
  ask(question) {
    return new Promise((resolve) => {
      const settle = (/** @type {string | undefined} */ answer) => {
        this.question = undefined;
        resolve(answer);
        redraw();
      };
      this.question = { ...question, settle };
      redraw();
    });
  }

  /** @param {Question} question */
  async confirm(question) {
    return (await this.ask(question)) !== undefined;
  }

  /** @param {string} text */
  tell(text, isProblem = false) {
    this.message = { text, isProblem };
    redraw();
  }

  /** @param {string} text */
  fail(text) {
    this.tell(text, true);
  }

  dismiss() {
    this.message = undefined;
    redraw();
  }
}
