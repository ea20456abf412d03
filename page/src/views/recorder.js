// The microphone button. A finished recording joins the draft, so that it can be sent or removed.

import { redraw } from "../frame.js";
import { html } from "../vendor/lit.js";

import { icon } from "./parts.js";
import { attach } from "./uploads.js";

/** @import { App } from "../app.js" */

/** The gateway's limit. */
const MAX_MILLISECONDS = 15 * 60_000;
/** Enough for speech, and the longest recording still fits in the browser's storage. */
const BITS_PER_SECOND = 24_000;

/** @type {MediaRecorder | undefined} */
let recorder;

export const isRecording = () => recorder !== undefined;

/** @param {App} app @param {string} key */
export function microphone(app, key) {
  const press = () => (recorder ? recorder.stop() : app.actions.run("record", () => record(app, key)));
  const label = recorder ? "Finish the voice note" : "Record a voice note";
  return html`<button class="round microphone ${recorder ? "danger" : ""}" aria-label=${label} @click=${press}>
    ${icon(recorder ? "square" : "microphone")}
  </button>`;
}

/** @param {App} app @param {string} key */
async function record(app, key) {
  const place = location.hash;
  const stream = await openMicrophone();
  const release = () => stream.getTracks().forEach((track) => track.stop());
  if (location.hash !== place) return release();

  const started = new MediaRecorder(stream, { audioBitsPerSecond: BITS_PER_SECOND });
  const finish = () => started.stop();
  const timer = setTimeout(finish, MAX_MILLISECONDS);
  // The microphone must not stay on where its button cannot be seen.
  addEventListener("hashchange", finish);
  started.ondataavailable = ({ data }) => {
    const [type = ""] = data.type.split(";");
    attach(app, key, [new File([data], `voice.${type.split("/").at(-1)}`, { type })], { isVoice: true });
  };
  started.onstop = () => {
    clearTimeout(timer);
    removeEventListener("hashchange", finish);
    release();
    recorder = undefined;
    redraw();
  };
  started.start();
  recorder = started;
}

async function openMicrophone() {
  if (!isSecureContext)
    throw new Error("A browser records only over HTTPS. Open the page by an https address, or type.");
  return navigator.mediaDevices.getUserMedia({ audio: true }).catch((error) => {
    throw new Error(
      error.name === "NotAllowedError"
        ? "The browser keeps the microphone from this page. Allow it in the site's settings, or type."
        : "No microphone could be opened. Connect one, or type.",
    );
  });
}
