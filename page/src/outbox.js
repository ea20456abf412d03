// What a person has written, until a turn has taken it. Its text outlasts a reload; files would not fit the storage.

import { coalesced, redraw } from "./frame.js";
import { Dropped } from "./connection.js";

/** @import { Connection } from "./connection.js" */
/** @import { ChatSendParams, Returned } from "../protocol.js" */

/** @typedef {ChatSendParams["queueMode"]} QueueMode */
/** @typedef {{ fileName: string, mimeType: string, content: string }} Upload */
/** @typedef {{ text: string, files: Upload[] }} Draft */
/** @typedef {Draft & { id: string, sessionKey: string, queueMode?: QueueMode } & Addressee} OutgoingMessage */

/**
 * The session that was on the screen when a message was written.
 * @typedef {object} Addressee
 * @property {string} [sessionId]
 * @property {boolean} [mayChange] A turn or command under way may replace the session, as the writer knows.
 */

const MAX_STORED_CHARS = 200_000;
const REMEMBERED_MESSAGES = 100;
const ID_PREFIX = "web-";

export class Outbox {
  /** The messages that the gateway has not confirmed. Each has an id, so to send one again is safe. @type {OutgoingMessage[]} */
  unsent = JSON.parse(sessionStorage.getItem("unsent") ?? "[]");
  /** The drafts, by session. @type {Map<string, Draft>} */
  #drafts = new Map(JSON.parse(sessionStorage.getItem("drafts") ?? "[]"));
  /** The messages that may yet be turned away. A reload keeps only their ids, as the gateway has their text. @type {OutgoingMessage[]} */
  #sent = JSON.parse(sessionStorage.getItem("sent") ?? "[]");
  /** The ids of those that are back in the box, since word of one can come twice. @type {Set<string>} */
  #returned = new Set();

  /**
   * @param {Connection} gateway
   * @param {{ refused: (why: string) => void, endedAlready: (message: OutgoingMessage) => Promise<void> }} listener
   */
  constructor(gateway, listener) {
    addEventListener("pagehide", () => this.#store());
    this.post = coalesced(async () => {
      for (const message of this.unsent) {
        const { id: idempotencyKey, sessionKey, queueMode, files: attachments } = message;
        try {
          const sessionId = message.mayChange ? undefined : message.sessionId;
          const params = { idempotencyKey, sessionKey, sessionId, message: messageOf(message), attachments, queueMode };
          const { status } = await gateway.call("chat.send", params);
          if (status !== "started" && status !== "in_flight") await listener.endedAlready(message);
        } catch (error) {
          if (error instanceof Dropped) {
            // Anything may become of the session before the connection is back.
            for (const it of this.unsent) it.mayChange = false;
            return;
          }
          this.settle(message.id);
          this.#putBack(message);
          listener.refused(`The message was not sent, and is back in the box. ${/** @type {Error} */ (error).message}`);
        }
        this.unsent = this.unsent.filter((it) => it !== message);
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

  /** @param {string} sessionKey @param {Addressee} addressee @param {Draft} draft @param {QueueMode} [queueMode] */
  send(sessionKey, addressee, draft, queueMode) {
    const message = {
      ...draft,
      ...addressee,
      id: `${ID_PREFIX}${crypto.getRandomValues(new BigUint64Array(2)).join("-")}`,
      sessionKey,
      queueMode,
    };
    this.unsent = [...this.unsent, message];
    this.#sent = [...this.#sent.slice(-REMEMBERED_MESSAGES), message];
    this.post();
    redraw();
  }

  /** The ids of a session's messages that the gateway took, and whose end this tab has not seen. @param {string} sessionKey */
  unsettled(sessionKey) {
    const isTaken = (/** @type {OutgoingMessage} */ message) => this.unsent.every((it) => it.id !== message.id);
    return this.#sent.filter((it) => it.sessionKey === sessionKey && isTaken(it)).map((it) => it.id);
  }

  /** For a message that can no longer come back. @param {string} id */
  settle(id) {
    this.#sent = this.#sent.filter((it) => it.id !== id);
  }

  /**
   * Puts those of the messages that this tab wrote back in the box. One from a chat goes back to its chat.
   * @param {Returned[]} messages
   * @param {string} [stopped] The session, if it was stopped here. Then those of other tabs count, which may be closed.
   */
  takeBack(messages, stopped) {
    for (const { runId, text } of messages) {
      const message = this.#sent.find((it) => it.id === runId);
      const sessionKey = message?.sessionKey ?? (runId.startsWith(ID_PREFIX) ? stopped : undefined);
      if (sessionKey === undefined || this.#returned.has(runId)) continue;
      this.#returned.add(runId);
      this.settle(runId);
      this.#putBack(message && messageOf(message) === text ? message : { sessionKey, text, files: [] });
    }
  }

  /** @param {Draft & { sessionKey: string }} message */
  #putBack({ sessionKey, text, files }) {
    const draft = this.draft(sessionKey);
    draft.text = [draft.text, text].filter(Boolean).join("\n\n");
    draft.files.push(...files);
  }

  #store() {
    const fits = (/** @type {Draft} */ it) => it.text.length > 0 && it.text.length < MAX_STORED_CHARS;
    for (const message of this.unsent.filter((it) => it.files.length > 0)) this.#putBack(message);
    this.unsent = this.unsent.filter((it) => it.files.length === 0);
    const drafts = [...this.#drafts].filter(([, it]) => fits(it)).map(([key, { text }]) => [key, { text, files: [] }]);
    sessionStorage.setItem(
      "unsent",
      JSON.stringify(this.unsent.filter(fits).map((it) => ({ ...it, mayChange: false }))),
    );
    const sent = this.#sent.map(({ id, sessionKey }) => ({ id, sessionKey, text: "", files: [] }));
    sessionStorage.setItem("sent", JSON.stringify(sent));
    sessionStorage.setItem("drafts", JSON.stringify(drafts));
  }
}

/** The transcript keeps only text, so that names the files. @param {Draft} draft */
export function messageOf({ text, files }) {
  const names = files.map((it) => it.fileName).join(", ");
  return [text.trim(), names && `[Attached: ${names}]`].filter(Boolean).join("\n\n");
}
