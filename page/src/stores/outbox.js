// What a person has written, until a turn has taken it. All of it outlasts a closed tab.

import { Dropped } from "../connection.js";
import { coalesced, redraw } from "../frame.js";
import { store, stored, storedUnder } from "../storage.js";
import { followCommand, newId } from "../words.js";

/** @import { Connection } from "../connection.js" */
/** @import { ChatSendParams, Returned } from "../../protocol.js" */

/** @typedef {ChatSendParams["queueMode"]} QueueMode */
/** @typedef {{ fileName: string, mimeType: string, content: string, isVoice?: boolean }} Upload */
/** @typedef {{ text: string, files: Upload[] }} Draft */
/** @typedef {Draft & { id: string, sessionKey: string, sessionId?: string, at: number, queueMode?: QueueMode, isTaken?: boolean }} OutgoingMessage */

/**
 * The session that was on the screen when a message was written.
 * @typedef {object} Addressee
 * @property {string} [sessionId]
 * @property {boolean} [mayChange] A turn or command under way may replace the session, as the writer knows.
 */

const REMEMBERED_MESSAGES = 100;
const ID_PREFIX = "web-";

/** @type {Upload[]} */
const NO_FILES = [];

export class Outbox {
  /** The ids of this tab's messages that may go to a session which takes the place of theirs. @type {Set<string>} */
  #mayChange = new Set();

  /**
   * @param {Connection} gateway
   * @param {{ refused: (why: string) => void, endedAlready: (message: OutgoingMessage) => Promise<void> }} listener
   */
  constructor(gateway, listener) {
    /** Returns whether the connection is still there. @param {OutgoingMessage} message */
    const deliver = async (message) => {
      const { id: idempotencyKey, sessionKey, queueMode, files: attachments } = message;
      try {
        const sessionId = this.#mayChange.delete(message.id) ? undefined : message.sessionId;
        const params = { idempotencyKey, sessionKey, sessionId, message: messageOf(message), attachments, queueMode };
        const sent = await gateway.call("chat.send", params);
        const { status } = sent;
        followCommand(sessionKey, sent);
        if (stored(`message ${message.id}`)) store(`message ${message.id}`, { ...message, isTaken: true });
        if (status !== "started" && status !== "in_flight") await listener.endedAlready(message);
      } catch (error) {
        if (error instanceof Dropped) {
          // Anything may become of the session before the connection is back.
          this.#mayChange.clear();
          return false;
        }
        this.takeBack([{ runId: message.id, text: messageOf(message) }]);
        listener.refused(`The message was not sent, and is back in the box. ${/** @type {Error} */ (error).message}`);
      }
      redraw();
      return true;
    };
    /** The sessions whose voice note is being transcribed. Only their later messages wait for it, and no stop does. @type {Set<string>} */
    const transcribing = new Set();
    this.post = coalesced(async () => {
      const held = new Set(transcribing);
      for (const message of this.unsent) {
        const { sessionKey, text, files } = message;
        const isSpoken = files.some((it) => it.isVoice);
        if (held.has(sessionKey) && (isSpoken || text !== "/stop")) continue;
        if (isSpoken) {
          for (const keys of [held, transcribing]) keys.add(sessionKey);
          deliver(message).then((isUp) => {
            transcribing.delete(sessionKey);
            if (isUp) this.post();
          });
        } else if (!(await deliver(message))) return;
      }
    }, 0);
  }

  /** The messages that may yet be turned away, the oldest first. @returns {OutgoingMessage[]} */
  get #messages() {
    return storedUnder("message ").sort((a, b) => a.at - b.at);
  }

  /** Those that the gateway has not confirmed. Each has an id, so to send one again is safe. */
  get unsent() {
    return this.#messages.filter((it) => !it.isTaken);
  }

  /** @param {string} sessionKey @returns {Readonly<Draft>} */
  draft(sessionKey) {
    return { text: stored(`text ${sessionKey}`) ?? "", files: stored(`files ${sessionKey}`) ?? NO_FILES };
  }

  /** Text and files are stored apart, so that no key press writes a picture again. @param {string} sessionKey @param {Partial<Draft>} change */
  edit(sessionKey, change) {
    for (const [part, value] of Object.entries(change))
      store(`${part} ${sessionKey}`, value.length > 0 ? value : undefined);
  }

  /** @param {string} sessionKey @param {Addressee} addressee @param {Draft} draft @param {QueueMode} [queueMode] */
  send(sessionKey, { sessionId, mayChange }, draft, queueMode) {
    const earlier = this.#messages;
    const [id, at] = [newId(), Math.max(Date.now(), (earlier.at(-1)?.at ?? 0) + 1)];
    for (const old of earlier.filter((it) => it.isTaken).slice(0, -REMEMBERED_MESSAGES)) this.settle(old.id);
    if (mayChange) this.#mayChange.add(id);
    store(`message ${id}`, { ...draft, id, sessionKey, sessionId, at, queueMode });
    this.post();
  }

  /** The ids of a session's messages that the gateway took, and whose end no tab has seen. @param {string} sessionKey */
  unsettled(sessionKey) {
    return this.#messages.filter((it) => it.sessionKey === sessionKey && it.isTaken).map((it) => it.id);
  }

  /** For a message that can no longer come back. @param {string} id */
  settle(id) {
    store(`message ${id}`, undefined);
  }

  /**
   * Puts those of the messages that this device wrote back in the box. One from a chat goes back to its chat.
   * @param {Returned[]} messages
   * @param {string} [stopped] The session, if it was stopped here. Then those of other devices count, which may be off.
   */
  takeBack(messages, stopped) {
    for (const { runId, text } of messages) {
      /** @type {OutgoingMessage | undefined} */
      const message = stored(`message ${runId}`);
      const sessionKey = message?.sessionKey ?? (runId.startsWith(ID_PREFIX) ? stopped : undefined);
      // Word of one can come twice, and to several tabs.
      const returned = stored("returned") ?? [];
      if (sessionKey === undefined || returned.includes(runId)) continue;
      store("returned", [...returned.slice(-REMEMBERED_MESSAGES), runId]);
      this.putBack(sessionKey, message && messageOf(message) === text ? message : { text, files: [] });
      this.settle(runId);
    }
  }

  /** @param {string} sessionKey @param {Draft} more */
  putBack(sessionKey, { text, files }) {
    const draft = this.draft(sessionKey);
    this.edit(sessionKey, { text: [draft.text, text].filter(Boolean).join("\n\n"), files: [...draft.files, ...files] });
  }
}

/** The transcript keeps only text, so that names the files. The gateway adds the words of a voice note. @param {Draft} draft */
export function messageOf({ text, files }) {
  const names = files.flatMap((it) => (it.isVoice ? [] : it.fileName)).join(", ");
  return [text.trim(), names && `[Attached: ${names}]`].filter(Boolean).join("\n\n");
}

/** What stands for a message until the gateway has taken it. @param {Draft} draft */
export function previewOf(draft) {
  return [messageOf(draft), draft.files.some((it) => it.isVoice) && "[Voice note]"].filter(Boolean).join("\n\n");
}
