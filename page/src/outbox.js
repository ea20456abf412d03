// What a person has written, until a turn has taken it. Its text outlasts a reload; files would not fit the storage.

import { coalesced, redraw } from "./frame.js";
import { Dropped } from "./link.js";

/** @import { Link } from "./link.js" */
/** @import { Addressee, Draft, Letter } from "./types.js" */

const MAX_STORED_CHARS = 200_000;
const REMEMBERED_LETTERS = 100;

export class Outbox {
  /** Those that the gateway has not confirmed. Each has an id, so to send one again is safe. @type {Letter[]} */
  unsent = JSON.parse(sessionStorage.getItem("unsent") ?? "[]");
  /** By session. @type {Map<string, Draft>} */
  #drafts = new Map(JSON.parse(sessionStorage.getItem("drafts") ?? "[]"));
  /** Those that may yet be turned away. @type {Letter[]} */
  #sent = [];

  /**
   * @param {Link} link
   * @param {{ refused: (why: string) => void, endedAlready: (letter: Letter) => Promise<void> }} listener
   */
  constructor(link, listener) {
    addEventListener("pagehide", () => this.#store());
    this.post = coalesced(async () => {
      for (const letter of this.unsent) {
        const { id: idempotencyKey, sessionKey, queueMode, files: attachments } = letter;
        try {
          const sessionId = letter.mayChange ? undefined : letter.sessionId;
          const params = { idempotencyKey, sessionKey, sessionId, message: messageOf(letter), attachments, queueMode };
          const { status } = await link.call("chat.send", params);
          if (status !== "started" && status !== "in_flight") await listener.endedAlready(letter);
        } catch (error) {
          if (error instanceof Dropped) {
            // Anything may become of the session before the link is back.
            for (const it of this.unsent) it.mayChange = false;
            return;
          }
          this.#putBack(letter);
          listener.refused(`The message was not sent, and is back in the box. ${/** @type {Error} */ (error).message}`);
        }
        this.unsent = this.unsent.filter((it) => it !== letter);
        redraw();
      }
    }, 0);
  }

  /** @param {string} sessionKey */
  draft(sessionKey) {
    const draft = this.#drafts.get(sessionKey) ?? { text: "", files: [] };
    this.#drafts.set(sessionKey, draft);
    return draft;
  }

  /** @param {string} sessionKey @param {Addressee} addressee @param {Draft} draft @param {string} [queueMode] */
  send(sessionKey, addressee, draft, queueMode) {
    const letter = {
      ...draft,
      ...addressee,
      id: `web-${crypto.getRandomValues(new BigUint64Array(2)).join("-")}`,
      sessionKey,
      queueMode,
    };
    this.unsent = [...this.unsent, letter];
    this.#sent = [...this.#sent.slice(-REMEMBERED_LETTERS), letter];
    this.post();
    redraw();
  }

  /** For a run that has ended. A message that no agent saw is in no transcript, so it goes back in the box. */
  settle(/** @type {string} */ id, /** @type {boolean} */ wasTurnedAway) {
    const letter = this.#sent.find((it) => it.id === id);
    this.#sent = this.#sent.filter((it) => it !== letter);
    if (letter && wasTurnedAway && !letter.text.startsWith("/")) this.#putBack(letter);
  }

  /** @param {Letter} letter */
  #putBack({ sessionKey, text, files }) {
    const draft = this.draft(sessionKey);
    draft.text = [draft.text, text].filter(Boolean).join("\n\n");
    draft.files.push(...files);
  }

  #store() {
    const fits = (/** @type {Draft} */ it) => it.text.length > 0 && it.text.length < MAX_STORED_CHARS;
    for (const letter of this.unsent.filter((it) => it.files.length > 0)) this.#putBack(letter);
    this.unsent = this.unsent.filter((it) => it.files.length === 0);
    const drafts = [...this.#drafts].filter(([, it]) => fits(it)).map(([key, { text }]) => [key, { text, files: [] }]);
    sessionStorage.setItem(
      "unsent",
      JSON.stringify(this.unsent.filter(fits).map((it) => ({ ...it, mayChange: false }))),
    );
    sessionStorage.setItem("drafts", JSON.stringify(drafts));
  }
}

/** The transcript keeps only text, so that names the files. @param {Draft} draft */
export function messageOf({ text, files }) {
  const names = files.map((it) => it.fileName).join(", ");
  return [text.trim(), names && `[Attached: ${names}]`].filter(Boolean).join("\n\n");
}
