// The microphone button. A finished recording joins the draft, so that it can be sent or removed.

import { html } from "../vendor/lit.js";

import { icon } from "./parts.js";
import { attach } from "./uploads.js";

/** @import { App } from "../app.js" */

/** The gateway's limit. */
const MAX_MILLISECONDS = 15 * 60_000;
/** Enough for speech, and the longest recording still fits in the browser's storage. */
const BITS_PER_SECOND = 24_000;

/** While the microphone is on, this turns it off, and returns once the note is in the draft. @type {(() => Promise<void>) | undefined} */
export let finishRecording;

/** @param {App} app @param {string} key */
export function microphone(app, key) {
  const press = () => finishRecording?.() ?? app.actions.run("record", () => record(app, key));
  const label = finishRecording ? "Finish the voice note" : "Record a voice note";
  return html`<button class="round microphone ${finishRecording ? "danger" : ""}" aria-label=${label} @click=${press}>
    ${icon(finishRecording ? "square" : "microphone")}
  </button>`;
}

/** @param {App} app @param {string} key */
async function record(app, key) {
  const place = location.hash;
  const stream = await openMicrophone();
  const release = () => stream.getTracks().forEach((track) => track.stop());
  if (location.hash !== place) return release();

  const recorder = new MediaRecorder(stream, { audioBitsPerSecond: BITS_PER_SECOND });
  /** @type {Promise<BlobEvent>} */
  const recorded = new Promise((resolve) => (recorder.ondataavailable = resolve));
  const stop = () => recorder.stop();
  recorder.start();
  const timer = setTimeout(stop, MAX_MILLISECONDS);
  // The microphone must not stay on where its button cannot be seen.
  addEventListener("hashchange", stop);
  const kept = recorded.then(({ data }) => {
    clearTimeout(timer);
    removeEventListener("hashchange", stop);
    release();
    finishRecording = undefined;
    const [type = ""] = data.type.split(";");
    return attach(app, key, [new File([data], `voice.${type.split("/").at(-1)}`, { type })], { isVoice: true });
  });
  finishRecording = () => {
    stop();
    return kept;
  };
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
