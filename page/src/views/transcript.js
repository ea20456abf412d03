// The rows of a conversation.

import { name, prose } from "../escape.js";
import { guard, html, repeat } from "../vendor/lit.js";
import { linkTo } from "../words.js";
import { answer } from "./answer.js";
import { Batches } from "./batches.js";
import { markdown } from "./markdown.js";
import { keyed } from "./parts.js";
import { tool } from "./tool.js";

/** @import { App } from "../app.js" */
/** @import { OpenSession, Row } from "../stores/open-session.js" */
/** @import { Step } from "../stores/transcript.js" */
/** @import { Follower } from "./scrolling.js" */

/** The id by which a button's command names its turn or session means nothing to a person. */
const IDS = /(?<=^\/(?:undo|redo|rewind|continue|diff|agent \S+))(?: --(?:turn|to) \S+| [\da-f-]{36})+$/;

export class Transcript {
  /** It goes by the call and not the row, so that a fold stays open when its turn ends. @type {Set<string>} */
  #openFolds = new Set();
  /** The rows that showed an image while their turn ran, when its file may not have been final. @type {Set<string>} */
  #earlyImages = new Set();
  #batches;
  #app;
  #session;
  #follower;

  /** @param {App} app @param {OpenSession} session @param {Follower} follower */
  constructor(app, session, follower) {
    this.#app = app;
    this.#session = session;
    this.#follower = follower;
    this.#batches = new Batches(follower);
  }

  /** @param {Row[]} rows */
  view(rows) {
    /** @param {Row} row */
    const view = (row) => guard(this.#stateOf(row), () => this.#row(row));
    return this.#batches.view(rows, (some) => repeat(some, (it) => it.key, view));
  }

  /** A row is drawn anew when any of this changes. @param {Row} row */
  #stateOf(row) {
    const { step } = row;
    switch (step.type) {
      case "text":
        return [step.text, this.#readsImagesAgain(row)];
      case "thought":
        return [step.text, this.#fold(row).isOpen];
      case "tool":
        return [step, this.#fold(row).isOpen];
      case "changes":
        return [step, this.#session.isGone, this.#app.login.auth];
      default:
        return [step];
    }
  }

  /** @param {Row} row */
  #fold({ key, step }) {
    const id = step.type === "tool" ? `${step.id} ${step.command ?? ""}` : key;
    /** @param {Event} event */
    const toggle = (event) => {
      event.preventDefault();
      if (!this.#openFolds.delete(id)) this.#openFolds.add(id);
      this.#follower.hold();
    };
    return { isOpen: this.#openFolds.has(id), toggle };
  }

  /** @param {Row} row */
  #readsImagesAgain({ key, isRecorded = false }) {
    return isRecorded && this.#earlyImages.has(key);
  }

  /** @param {Row} row */
  #row(row) {
    const { step } = row;
    /** @param {string} path */
    const image = (path) => {
      if (!row.isRecorded) this.#earlyImages.add(row.key);
      return this.#app.gateway.call("sessions.image", { sessionKey: this.#session.key, path });
    };
    switch (step.type) {
      case "user":
        return html`${step.senderLabel ? html`<small class="sender"><bdi>${name(step.senderLabel)}</bdi></small>` : ""}<div class="user" dir="auto">${prose(step.text.replace(IDS, ""))}</div>`;
      case "text":
        return keyed(this.#readsImagesAgain(row), html`<div class="reply">${markdown(step, image)}</div>`);
      case "answer":
        return answer(step.answer, image);
      case "thought": {
        const { isOpen, toggle } = this.#fold(row);
        return html`<details class="thought" ?open=${isOpen}><summary @click=${toggle}>Thinking</summary>${isOpen ? html`<p dir="auto">${prose(step.text)}</p>` : ""}</details>`;
      }
      case "tool":
        return tool(step, this.#fold(row));
      case "changes":
        return this.#changes(step);
      case "plan":
        return html`<ol class="plan" dir="auto" aria-label="Plan">${step.steps.map((it) => html`<li data-status=${it.status}>${prose(it.text)}</li>`)}</ol>`;
      case "notice":
        return html`<p class="notice" dir="auto" data-severity=${step.severity}>${prose(step.text)}</p>`;
    }
  }

  /** @param {Extract<Step, { type: "changes" }>} step */
  #changes(step) {
    const [{ actions, login }, session] = [this.#app, this.#session];
    const undo = async () => {
      if (session.past().findLast((it) => it.step.type === "changes")?.step === step)
        return session.command(`/undo --turn ${step.runId}`);
      const question = {
        title: "Go back to before this turn?",
        text: "That also takes back what later turns did to files. Redo reverses it.",
        verb: "Rewind",
      };
      if (await actions.confirm(question)) session.command(`/rewind --to ${step.runId}`);
    };
    const mayAct = login.may("admin") && step.runId;
    return html`<div class="changes">
      <span>${prose(step.text)}</span>
      ${mayAct ? html`<a class="button" href=${linkTo("review", session.key, { id: session.id, turn: step.runId })}>Review</a>` : ""}
      ${mayAct && !session.isGone ? html`<button @click=${undo}>Undo</button>` : ""}
    </div>`;
  }
}
