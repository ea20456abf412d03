// The files that go with a message.

import { name } from "../escape.js";
import { guard, html, repeat } from "../vendor/lit.js";
import { icon } from "./parts.js";

/** @import { App } from "../app.js" */
/** @import { Upload } from "../stores/outbox.js" */

/** In base64 they must fit in one frame of the gateway's. */
const MAX_BYTES = 12 << 20;
const MAX_FILES = 10;

/** @param {App} app @param {string} key @param {Iterable<File> | null | undefined} chosen @param {Partial<Upload>} [marks] */
export async function attach({ actions, outbox }, key, chosen, marks) {
  const files = [...(chosen ?? [])];
  if (files.length === 0) return;
  const add = async () => {
    for (const file of files) {
      const taken = outbox.draft(key).files;
      if (
        taken.reduce((sum, it) => sum + it.content.length * 0.75, file.size) > MAX_BYTES ||
        taken.length >= MAX_FILES
      ) {
        throw new Error(
          `${file.name} and any after it were left out: a message may have 10 files, of 12 MiB in all. Put them in the session's folder.`,
        );
      }
      const upload = { ...(await read(file)), ...marks };
      outbox.edit(key, { files: [...outbox.draft(key).files, upload] });
    }
  };
  await actions.quietly(add());
}

/** @param {App} app @param {string} key */
export function attached({ outbox }, key) {
  const { files } = outbox.draft(key);
  /** @param {Upload} file */
  const chip = (file) => {
    const remove = () => outbox.edit(key, { files: files.filter((it) => it !== file) });
    const isPicture = /^image\/(png|jpeg|gif|webp)$/.test(file.mimeType);
    const label = file.isVoice ? "Voice note" : name(file.fileName);
    return html`<button aria-label="Remove ${label}" @click=${remove}>
      ${guard([file], () => (isPicture ? html`<img alt="" src="data:${file.mimeType};base64,${file.content}" />` : ""))}
      <span>${label}</span>${icon("close")}
    </button>`;
  };
  return files.length > 0 ? html`<div class="chips">${repeat(files, (it) => it, chip)}</div>` : "";
}

/** @param {File} file @returns {Promise<Upload>} */
function read(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () =>
      resolve({ fileName: file.name, mimeType: file.type, content: String(reader.result).split(",").at(-1) ?? "" });
    reader.onerror = () => reject(new Error(`${file.name} cannot be read. Choose a file, and not a folder.`));
    reader.readAsDataURL(file);
  });
}
