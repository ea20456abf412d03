// One session: its options, its transcript, its cards, and the box to write in.

import { name, prose } from "../escape.js";
import { redraw } from "../frame.js";
import { OpenSession } from "../stores/open-session.js";
import { previewOf } from "../stores/outbox.js";
import { html, ref } from "../vendor/lit.js";
import { lastPart, projectOf, titleOf } from "../words.js";
import { answerActions } from "./answer.js";
import { cards } from "./cards.js";
import { Composer } from "./composer.js";
import { menu, options, usage } from "./options.js";
import { facts, header, icon, keyed } from "./parts.js";
import { Follower } from "./scrolling.js";
import { Transcript } from "./transcript.js";
import { attach } from "./uploads.js";

/** @import { App } from "../app.js" */
/** @import { Route, Screen } from "../routes.js" */

/** @param {App} app @param {Route} route @returns {Screen} */
export const open = (app, route) => new Conversation(app, route);

class Conversation {
  #follower = new Follower();
  #isDraggedOver = false;
  /** The request that a notification was about, until its card has been shown. */
  #wanted;
  #app;
  #transcript;
  #composer;

  /** @param {App} app @param {Route} route */
  constructor(app, { key, query }) {
    this.session = new OpenSession(app, key, query.get("id") ?? undefined);
    this.session.onCommand = this.#follower.follow;
    this.#app = app;
    this.#wanted = query.get("request");
    this.#transcript = new Transcript(app, this.session, this.#follower);
    this.#composer = new Composer(app, this.session);
  }

  read() {
    return Promise.all([this.session.watch(), this.session.readChoices()]);
  }

  /** @param {import("../connection.js").GatewayEvent} event */
  hear(event) {
    this.session.hear(event);
  }

  view() {
    const [app, { session }] = [this.#app, this];
    const { info } = session;
    const mayWrite = app.login.may("write") && !session.isGone;
    const subtitle =
      info &&
      facts([
        html`<span title=${name(info.cwd)}>${lastPart(projectOf(info))}</span>`,
        info.overview?.branch && name(info.overview.branch),
        ...usage(session, info),
      ]);
    /** @param {DragEvent} event */
    const drag = (event) => {
      if (!mayWrite || !event.dataTransfer?.types.includes("Files")) return;
      event.preventDefault();
      if (event.type === "drop") attach(app, session.key, event.dataTransfer.files);
      this.#isDraggedOver = event.type === "dragover";
      redraw();
    };
    this.#showWanted();
    return html`<div class="conversation" data-dragged=${this.#isDraggedOver} @dragover=${drag} @dragleave=${drag} @drop=${drag}>
      ${header(app, info ? titleOf(info) : "Session", { subtitle, controls: info && menu(app, session, info) })}
      ${info ? options(app, session, info) : ""}
      <div class="transcript" tabindex="0" role="log" aria-label="Conversation" aria-busy=${session.isBusy} ${ref(this.#follower.attach)} @scroll=${this.#follower.scrolled}>
        <div class="column">${this.#content(mayWrite)}</div>
      </div>
      <div class="cue">${this.#cue()}</div>
      ${mayWrite ? this.#composer.view() : this.#ending()}
    </div>`;
  }

  /** @param {boolean} mayWrite */
  #content(mayWrite) {
    const [app, { session }] = [this.#app, this];
    const { info, ownKey } = session;
    const [past, present] = [session.past(), session.present()];
    const unsent = app.outbox.unsent.filter((it) => it.sessionKey === session.key && !session.has(it.id));
    // An earlier answer's actions may no longer mean what they did.
    const last = (present.at(-1) ?? past.at(-1))?.step;
    const actions = last?.type === "answer" && mayWrite && unsent.length === 0 ? (last.answer.actions ?? []) : [];
    const wasCutShort = info && mayWrite && !session.isBusy && !["ok", "new", "running"].includes(info.status);
    const isEmpty = session.isLoaded && info && past.length + present.length + unsent.length === 0;
    const readEarlier = () => app.actions.run("earlier", () => session.readEarlier());
    const earlier = html`<when-near .action=${readEarlier}><button class="more" @click=${readEarlier}>Show earlier</button></when-near>`;
    return html`
      ${session.earlier ? keyed(session.earlier, earlier) : ""}
      ${isEmpty && mayWrite ? html`<p class="empty">Say what you want done. Type / for commands.</p>` : ""}
      ${this.#transcript.view(past.concat(present))}
      ${unsent.map((it) => html`<div class="user unsent" dir="auto">${prose(previewOf(it))}</div>`)}
      ${session.isBusy && app.requests.count(ownKey) === 0 ? html`<p class="working">Working…</p>` : ""}
      ${session.isGone && info ? "" : cards(app, ownKey)}
      ${actions.length > 0 ? answerActions(actions, (it) => this.#act(it)) : ""}
      ${wasCutShort && actions.length === 0 ? html`<button class="more" @click=${() => session.command("/continue")}>Continue</button>` : ""}
    `;
  }

  /** @param {import("../../protocol.js").AnswerAction} action */
  async #act({ label, command, draft }) {
    if (!draft) return this.session.command(command);
    const field = { label: "Message", value: draft, isLong: true };
    const edited = await this.#app.actions.ask({ title: label, verb: label, field });
    if (edited) this.session.command(edited === draft ? command : `${command} -m ${edited}`);
  }

  #cue() {
    const { isFollowing, showsCard, follow } = this.#follower;
    // It would cover the card's own buttons.
    if (isFollowing || showsCard) return "";
    return this.#app.requests.count(this.session.ownKey) > 0
      ? html`<button class="waits" @click=${follow}>${icon("down")}A request waits below</button>`
      : html`<button class="round" aria-label="Go to the end" @click=${follow}>${icon("down")}</button>`;
  }

  /** In place of the box: why there is none, and what was written and not sent. */
  #ending() {
    const [{ outbox, login }, { session }] = [this.#app, this];
    if (!session.isGone) return "";
    const { text } = outbox.draft(session.key);
    return html`<div class="composer column">
      <p class="empty">${session.info ? "This session is closed." : "There is no such session."} ${login.may("admin") ? html`<a href="#/start">Start a new one</a>` : ""}</p>
      ${text ? html`<textarea readonly aria-label="Message that was not sent" .value=${text}></textarea>` : ""}
    </div>`;
  }

  #showWanted() {
    const id = this.#wanted;
    if (!id || !this.session.isLoaded || !this.#app.requests.has(id)) return;
    this.#wanted = null;
    queueMicrotask(() => {
      const card = /** @type {HTMLElement | null} */ (document.querySelector(`.card[data-id="${CSS.escape(id)}"]`));
      this.#follower.hold();
      card?.scrollIntoView();
      card?.focus({ preventScroll: true });
    });
  }
}
