// The box to write in, with files and the completion of commands.

import { name, prose } from "../escape.js";
import { redraw } from "../frame.js";
import { messageOf } from "../outbox.js";
import { live } from "../vendor/lit-html/directives/live.js";
import { repeat } from "../vendor/lit-html/directives/repeat.js";
import { html } from "../vendor/lit-html/lit-html.js";

/** @import { App } from "../app.js" */
/** @import { OpenSession } from "../open-session.js" */
/** @import { QueueMode, Upload } from "../outbox.js" */

/** In base64 they must fit in one frame of the gateway's. */
const MAX_FILE_BYTES = 12 << 20;
const MAX_FILES = 10;
const MAX_MESSAGE_BYTES = 4 << 20;

/** @type {WeakMap<OpenSession, { choice: number, isDismissed: boolean }>} */
const STATES = new WeakMap();

const isTouch = () => matchMedia("(pointer: coarse)").matches;

/** @param {App} app @param {OpenSession} shown */
export function composer(app, shown) {
  const state = STATES.get(shown) ?? { choice: 0, isDismissed: false };
  // On a phone the keyboard would cover what there is to read.
  if (!STATES.has(shown) && !isTouch()) queueMicrotask(() => document.getElementById("message")?.focus());
  STATES.set(shown, state);
  const draft = app.outbox.draft(shown.key);
  const matches = () =>
    draft.text.startsWith("/") && !state.isDismissed
      ? (shown.commands ?? app.commands).filter((it) => it.name.startsWith(draft.text.toLowerCase()))
      : [];

  /** @param {string} text */
  const write = (text) => {
    const box = /** @type {HTMLTextAreaElement} */ (document.getElementById("message"));
    if (box.value !== text) box.value = text;
    box.focus();
    if (text.startsWith("/") && !draft.text.startsWith("/")) shown.readCommands().then(redraw, () => {});
    draft.text = text;
    Object.assign(state, { choice: 0, isDismissed: false });
    redraw();
  };
  /** @param {QueueMode} [queueMode] */
  const send = (queueMode) => {
    const message = messageOf(draft);
    if (new Blob([message]).size > MAX_MESSAGE_BYTES) {
      app.problem = "A message may have 4 MiB. Attach the text as a file.";
      return redraw();
    }
    if (message) app.send(shown, { text: draft.text.trim(), files: draft.files.splice(0) }, queueMode);
    write("");
  };
  /** @param {File[]} files */
  const attach = (files) =>
    app.act(`attach ${shown.key}`, async () => {
      for (const file of files) {
        const taken = draft.files.reduce((sum, it) => sum + it.content.length * 0.75, 0);
        if (taken + file.size > MAX_FILE_BYTES || draft.files.length >= MAX_FILES) {
          throw new Error(
            `${file.name} and any after it were left out: a message may have 10 files, of 12 MiB in all. Put them in the session's folder.`,
          );
        }
        draft.files.push(await upload(file));
      }
    });
  /** @param {Event} event */
  const choose = (event) => {
    const input = /** @type {HTMLInputElement} */ (event.target);
    attach([...(input.files ?? [])]);
    input.value = "";
  };
  /** @param {Upload} file */
  const remove = (file) => {
    draft.files = draft.files.filter((it) => it !== file);
    redraw();
  };
  /** @param {KeyboardEvent} event */
  const press = (event) => {
    const [offered, move] = [matches(), { ArrowDown: 1, ArrowUp: -1 }[event.key]];
    const chosen = offered[state.choice];
    const isEnter = event.key === "Enter" && !event.shiftKey && !isTouch();
    if (event.isComposing) return;
    if (chosen && move) state.choice = (state.choice + move + offered.length) % offered.length;
    else if (chosen && event.key === "Escape") state.isDismissed = true;
    else if (chosen && ((event.key === "Tab" && !event.shiftKey) || (isEnter && chosen.name !== draft.text)))
      write(`${chosen.name} `);
    else if (isEnter) send();
    else return;
    event.preventDefault();
    redraw();
    requestAnimationFrame(() =>
      document.getElementById(`command-${state.choice}`)?.scrollIntoView({ block: "nearest" }),
    );
  };
  const stop = () => app.act(`stop ${shown.key}`, () => shown.stop());

  const offered = matches();
  return html`
    <div class="composer column">
      <ul id="commands" role="listbox" aria-label="Commands" ?hidden=${offered.length === 0}>
        ${offered.map(
          (it, index) =>
            html`<li id="command-${index}" role="option" aria-selected=${index === state.choice} @click=${() => write(`${it.name} `)}>
              <code>${it.name}</code> <small>${it.summary}</small>
            </li>`,
        )}
      </ul>
      ${shown.silence ? html`<p class="notice" data-severity="warning" role="status">${prose(shown.silence.text)}</p>` : ""}
      <textarea
        id="message"
        rows="1"
        aria-label="Message"
        aria-controls="commands"
        aria-activedescendant=${offered.length > 0 ? `command-${state.choice}` : ""}
        placeholder=${shown.isBusy ? "Add to the running turn" : "Message, or / for commands"}
        .value=${live(draft.text)}
        @input=${(/** @type {InputEvent} */ event) => write(/** @type {HTMLTextAreaElement} */ (event.target).value)}
        @keydown=${press}
        @paste=${(/** @type {ClipboardEvent} */ event) => attach([...(event.clipboardData?.files ?? [])])}
      ></textarea>
      <div class="actions">
        <label class="button">
          Attach<input type="file" multiple @change=${choose} />
        </label>
        ${repeat(
          draft.files,
          (it) => it,
          (it) =>
            html`<button aria-label="Remove ${name(it.fileName)}" @click=${() => remove(it)}>${name(it.fileName)} ×</button>`,
        )}
        <span></span>
        ${
          shown.isBusy
            ? html`<button class="danger" @click=${stop}>Stop</button>
              <button @click=${() => send("followup")}>Queue</button>
              <button class="primary" @click=${() => send("steer")}>Steer</button>`
            : html`<button class="primary" @click=${() => send()}>Send</button>`
        }
      </div>
    </div>
  `;
}

/** In place of the box, once the session is gone: what was written and not sent. @param {App} app @param {OpenSession} shown */
export function leftOver(app, shown) {
  const { text } = app.outbox.draft(shown.key);
  if (!text) return "";
  return html`<div class="composer column"><textarea readonly aria-label="Message that was not sent" .value=${text}></textarea></div>`;
}

/** @param {File} file @returns {Promise<Upload>} */
function upload(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () =>
      resolve({ fileName: file.name, mimeType: file.type, content: String(reader.result).split(",").at(-1) ?? "" });
    reader.onerror = () => reject(new Error(`${file.name} cannot be read. Choose it again.`));
    reader.readAsDataURL(file);
  });
}
