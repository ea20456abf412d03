// What outlasts a closed tab. It is read once; each change is written through, and told to the other tabs.

import { redraw } from "./frame.js";

import { clear, del, entries, set } from "./vendor/idb.js";

/** @type {Map<IDBValidKey, any>} */
let records = new Map();
let isErased = false;
let onFailure = () => {};

const tabs = new BroadcastChannel("storage");

export async function loadStorage() {
  records = new Map(await entries().catch(() => []));
  tabs.onmessage = ({ data: [key, value] }) => remember(key, value);
}

/** @param {string} key @param {unknown} value */
function remember(key, value) {
  if (value === undefined) records.delete(key);
  else records.set(key, value);
  redraw();
}

/** @param {() => void} listener */
export const whenStorageFails = (listener) => (onFailure = listener);

/** @param {string} key */
export const stored = (key) => records.get(key);

/** @param {string} prefix */
export const storedUnder = (prefix) =>
  [...records].filter(([key]) => String(key).startsWith(prefix)).map(([, value]) => value);

/** An undefined value removes the record. @param {string} key @param {unknown} value */
export function store(key, value) {
  if (isErased || (value === undefined && !records.has(key))) return;
  remember(key, value);
  tabs.postMessage([key, value]);
  (value === undefined ? del(key) : set(key, value)).catch(() => onFailure());
}

export async function eraseStorage() {
  isErased = true;
  localStorage.clear();
  await clear().catch(() => {});
}
