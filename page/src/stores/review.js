// The changes of a turn or of a session, and the person's comments on them.

import { store, stored } from "../storage.js";

/** @import { App } from "../app.js" */
/** @import { FilePatch, LineKind, SessionInfo, WorkspaceDiff } from "../../protocol.js" */

/** A removed line has no `after`, and an added one no `before`. @typedef {{ kind: LineKind, text: string, before?: number, after?: number }} Line */

/**
 * @typedef {object} File
 * @property {string} path
 * @property {FilePatch} [patch] Missing for a file that lay past the first answer's limit, until it has been read.
 * @property {Line[]} lines
 * @property {boolean} isWhole Whether `lines` has the unchanged ones too.
 * @property {boolean} isCut
 * @property {[from: number, to: number][]} revealed The unchanged lines that were asked for, by their present numbers.
 * @property {number} version Counts the changes to the above.
 */

/** @typedef {{ id: number, path: string, line: Line, text: string }} Comment */

const QUOTED_CHARS = 200;

export class Review {
  /** @type {SessionInfo | null | undefined} */
  session;
  /** Null if nothing has changed. @type {WorkspaceDiff | null | undefined} */
  diff;
  /** @type {File[]} */
  files = [];
  #app;
  #scope;

  /** @param {App} app @param {{ sessionKey: string, sessionId: string | null, runId: string | null }} scope */
  constructor(app, scope) {
    this.#app = app;
    this.#scope = scope;
  }

  /** Those on any of the session's diffs. @returns {Comment[]} */
  get comments() {
    return stored(`comments ${this.#scope.sessionKey}`) ?? [];
  }

  set comments(all) {
    store(`comments ${this.#scope.sessionKey}`, all.length > 0 ? all : undefined);
  }

  async read() {
    const [{ gateway }, { sessionKey, sessionId }] = [this.#app, this.#scope];
    const query = { sessionKey, sessionId, includeClosed: true, limit: 1, maxChars: 1 };
    this.session = (await gateway.call("chat.history", query)).sessionInfo;
    // Another session may take the key while this one's changes are on the screen.
    this.#scope.sessionId = this.session?.sessionId ?? null;
    const { diff } = await gateway.call("sessions.diff", this.#scope);
    if (
      diff?.patch === this.diff?.patch &&
      JSON.stringify(diff?.files) === JSON.stringify(this.diff?.files) &&
      this.diff
    )
      return;
    // The last file of a patch that was cut is incomplete.
    const patches = diff?.filePatches.slice(0, diff.isCut ? -1 : undefined) ?? [];
    const named = new Set(patches.flatMap((it) => [it.path, it.renamedFrom]));
    const rest = diff?.isCut ? diff.files.filter((it) => !named.has(it.path)) : [];
    this.diff = diff;
    this.files = [...patches.map((it) => fileOf(it.path, it)), ...rest.map((it) => fileOf(it.path))];
  }

  /** @param {File} file */
  async readWhole(file) {
    if (file.isWhole) return;
    const { diff } = await this.#app.gateway.call("sessions.diff", { ...this.#scope, paths: pathsOf(file) });
    const [patch] = diff?.filePatches ?? [];
    if (!patch) throw new Error("That file's changes have been undone meanwhile. Open the review again.");
    if (diff?.isCut && file.patch) throw new Error("That file is too large to show more of.");
    // The answer may have taken a frame's time to parse already.
    await new Promise((resolve) => setTimeout(resolve));
    Object.assign(file, { patch, lines: linesOf(patch), isWhole: true, isCut: diff?.isCut, version: file.version + 1 });
  }

  /** @param {File} file @param {number} from @param {number} to */
  async reveal(file, from, to) {
    await this.readWhole(file);
    file.revealed.push([from, to]);
    file.version++;
  }

  /** Gives what the gateway says of it. @param {File} file */
  async undo(file) {
    const { message } = await this.#app.gateway.call("sessions.undoFile", { ...this.#scope, paths: pathsOf(file) });
    await this.read();
    return message;
  }

  /** Returns its id. @param {string} path @param {Line} line */
  addComment(path, line) {
    const kept = this.comments.filter((it) => it.text.trim());
    const id = Math.max(0, ...this.comments.map((it) => it.id)) + 1;
    this.comments = [...kept, { id, path, line: { ...line, text: line.text.slice(0, QUOTED_CHARS) }, text: "" }];
    return id;
  }

  /** Undefined removes it. @param {number} id @param {string | undefined} text */
  editComment(id, text) {
    this.comments = this.comments.flatMap((it) => (it.id !== id ? it : text === undefined ? [] : { ...it, text }));
  }

  /** Sends them all as one message. */
  sendComments() {
    const paragraph = (/** @type {Comment} */ { path, line, text }) => {
      const place = line.after ? `${path}:${line.after}` : `${path}, the removed line ${line.before}`;
      return `${place}\n> ${line.text.trim()}\n${text.trim()}`;
    };
    const paragraphs = this.comments.filter((it) => it.text.trim()).map(paragraph);
    const text = ["My comments on your changes:", ...paragraphs].join("\n\n");
    this.#app.outbox.send(this.#scope.sessionKey, { sessionId: this.session?.sessionId }, { text, files: [] });
    this.comments = [];
  }
}

/** @param {Line} a @param {Line} b */
export const isSameLine = (a, b) =>
  (a.after ? a.after === b.after : !b.after && a.before === b.before) && b.text.startsWith(a.text);

/** @param {File} file */
const pathsOf = ({ path, patch }) => (patch?.renamedFrom ? [patch.renamedFrom, path] : [path]);

/** @param {string} path @param {FilePatch} [patch] @returns {File} */
function fileOf(path, patch) {
  const isWhole = Boolean(patch && (patch.isNew || patch.isDeleted || patch.hunks.length === 0));
  return { path, patch, lines: patch ? linesOf(patch) : [], isWhole, isCut: false, revealed: [], version: 0 };
}

/** @param {FilePatch} patch @returns {Line[]} */
function linesOf({ hunks }) {
  return hunks.flatMap(({ header, blocks }) => {
    let [, before, after] = (header.match(/-(\d+)\S* \+(\d+)/) ?? []).map(Number);
    return blocks.flatMap(({ kind, lines }) =>
      lines.map((text) => ({
        kind,
        text,
        before: kind === "context" || kind === "removed" ? before++ : undefined,
        after: kind === "context" || kind === "added" ? after++ : undefined,
      })),
    );
  });
}
