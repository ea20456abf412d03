// The box to write in, with the completion of commands.

import { prose } from "../escape.js";
import { redraw } from "../frame.js";
import { Answers } from "../stores/answers.js";
import { messageOf } from "../stores/outbox.js";
import { html, live } from "../vendor/lit.js";

import { icon } from "./parts.js";
import { finishRecording, microphone } from "./recorder.js";
import { attach, attached } from "./uploads.js";

/** @import { App } from "../app.js" */
/** @import { OpenSession } from "../stores/open-session.js" */
/** @import { QueueMode } from "../stores/outbox.js" */

const MAX_MESSAGE_BYTES = 4 << 20;

const isTouch = () => matchMedia("(pointer: coarse)").matches;
const box = () => /** @type {HTMLTextAreaElement | null} */ (document.getElementById("message"));

export class Composer {
  #choice = 0;
  #isDismissed = false;
  #hasBeenShown = false;
  /** The question that was open when the draft was begun. One that comes later must not take it. @type {string | undefined} */
  #begunFor;
  #app;
  #session;

  /** @param {App} app @param {OpenSession} session */
  constructor(app, session) {
    this.#app = app;
    this.#session = session;
  }

  view() {
    const [app, session] = [this.#app, this.#session];
    // On a phone the keyboard would cover what there is to read.
    if (!this.#hasBeenShown && !isTouch()) queueMicrotask(() => box()?.focus());
    this.#hasBeenShown = true;
    const offered = this.#offered;
    const isAsked = Boolean(this.#question);
    const chat = session.info?.chat?.split(":")[0];
    /** @param {{ target: HTMLInputElement }} event */
    const choose = ({ target }) => {
      attach(app, session.key, target.files);
      target.value = "";
    };
    const stop = () => app.actions.run(`stop ${session.key}`, () => session.stop());
    return html`<div class="composer column">
      <ul id="commands" role="listbox" aria-label="Commands" tabindex="0" ?hidden=${offered.length === 0}>
        ${offered.map(
          (it, index) =>
            html`<li id="command-${index}" role="option" aria-selected=${index === this.#choice} @click=${() => this.#write(`${it.name} `)}>
              <code>${prose(it.name)}</code> <small>${prose(it.summary)}</small>
            </li>`,
        )}
      </ul>
      ${session.silence ? html`<p class="notice" data-severity="warning" role="status">${prose(session.silence.text)}</p>` : ""}
      ${chat ? html`<p class="hint">What you write here is answered here, and not on ${prose(chat)}.</p>` : ""}
      ${finishRecording ? html`<p class="hint" role="status">Recording. Press Send, or the square to keep it here.</p>` : ""}
      ${attached(app, session.key)}
      <div class="box" data-busy=${session.isBusy}>
        <textarea
          id="message"
          dir="auto"
          rows="1"
          aria-label="Message"
          aria-controls="commands"
          aria-activedescendant=${offered.length > 0 ? `command-${this.#choice}` : ""}
          placeholder=${isAsked ? "Answer the question" : session.isBusy ? "Add to the running turn" : "Message, or /"}
          .value=${live(this.#draft.text)}
          @input=${(/** @type {{ target: HTMLTextAreaElement }} */ { target }) => this.#write(target.value)}
          @keydown=${this.#press}
          @paste=${(/** @type {ClipboardEvent} */ event) => attach(app, session.key, event.clipboardData?.files)}
        ></textarea>
        <label class="round attach">${icon("attach")}<input type="file" aria-label="Attach" multiple @change=${choose} /></label>
        <div class="actions">
          ${microphone(app, session.key)}
          ${session.isBusy ? html`<button class="danger" @click=${stop}>Stop</button>` : ""}
          ${
            session.isBusy && !isAsked
              ? html`<button @click=${() => this.#send("followup")}>Queue</button>
                <button class="primary" @click=${() => this.#send("steer")}>Steer</button>`
              : html`<button class="primary" @click=${() => this.#send()}>Send</button>`
          }
        </div>
      </div>
    </div>`;
  }

  get #draft() {
    return this.#app.outbox.draft(this.#session.key);
  }

  /** The question that the draft answers. */
  get #question() {
    const [first] = this.#app.requests.of(this.#session.ownKey).filter((it) => "questions" in it);
    return !this.#draft.text || first?.id === this.#begunFor ? first : undefined;
  }

  get #offered() {
    const typed = this.#draft.text.toLowerCase();
    if (!typed.startsWith("/") || this.#isDismissed) return [];
    return this.#session.commands?.filter((it) => it.name.startsWith(typed)) ?? [];
  }

  /** @param {string} text */
  #write(text) {
    const element = box();
    if (element && element.value !== text) element.value = text;
    element?.focus();
    if (text.startsWith("/") && !this.#draft.text.startsWith("/")) this.#session.readCommands().then(redraw, () => {});
    [this.#choice, this.#isDismissed, this.#begunFor] = [0, false, this.#question?.id];
    this.#app.outbox.edit(this.#session.key, { text });
  }

  /** @param {QueueMode} [queueMode] */
  async #send(queueMode) {
    if (finishRecording) await finishRecording();
    const [text, files] = [this.#draft.text.trim(), this.#draft.files];
    const message = messageOf({ text, files });
    if (!message && files.length === 0) return;
    this.#app.actions.dismiss();
    if (new Blob([message]).size > MAX_MESSAGE_BYTES)
      return this.#app.actions.fail("A message may have 4 MiB. Attach the text as a file.");
    const question = !queueMode && !text.startsWith("/") && files.length === 0 && this.#question;
    if (question) this.#app.use(Answers).take(question, text);
    else this.#session.send({ text, files }, queueMode);
    this.#app.outbox.edit(this.#session.key, { files: [] });
    this.#write("");
  }

  /** @param {KeyboardEvent} event */
  #press = (event) => {
    const [offered, move] = [this.#offered, { ArrowDown: 1, ArrowUp: -1 }[event.key]];
    const chosen = offered[this.#choice];
    const isEnter = event.key === "Enter" && !event.shiftKey && !isTouch();
    if (event.isComposing) return;
    if (chosen && move) this.#choice = (this.#choice + move + offered.length) % offered.length;
    else if (chosen && event.key === "Escape") this.#isDismissed = true;
    else if (chosen && ((event.key === "Tab" && !event.shiftKey) || (isEnter && chosen.name !== this.#draft.text)))
      this.#write(`${chosen.name} `);
    else if (isEnter) this.#send();
    else return;
    event.preventDefault();
    redraw();
    requestAnimationFrame(() =>
      document.getElementById(`command-${this.#choice}`)?.scrollIntoView({ block: "nearest" }),
    );
  };
}
