// The rows of a conversation in batches. Only those around the screen have elements, and a frame draws about one, so
// that a long conversation costs no more than a short one.

import { redraw } from "../frame.js";
import { guard, html, nothing, ref, repeat } from "../vendor/lit.js";

/** @import { Row } from "../stores/open-session.js" */
/** @import { Follower } from "./scrolling.js" */

/** Its weight stands for the work of drawing it, and is about one for a short row. @typedef {{ id: number, rows: Row[], weight: number }} Batch */

const BATCH_WEIGHT = 20;
const CHARS_A_WEIGHT = 200;
/** A batch that has never been drawn keeps this much room. */
const REM_A_WEIGHT = 3;
/** This much on each side of the screen is drawn too, so that scrolling and the browser's search find it. */
const WEIGHT_AROUND = 400;
/** A frame draws no more than this, unless one batch is more. */
const FRAME_WEIGHT = 30;

export class Batches {
  /** By the row's key. A row stays in its batch, and so keeps its elements. @type {Map<string, number>} */
  #batchOf = new Map();
  #lastId = 0;
  /** @type {Set<number>} */
  #near = new Set();
  /** @type {Set<number>} */
  #drawn = new Set();
  /** The height that each had when it lost its elements. @type {Map<number, number>} */
  #heights = new Map();
  /** @type {Element | undefined} */
  #box;
  #follower;

  /** @param {Follower} follower */
  constructor(follower) {
    this.#follower = follower;
  }

  /** @param {Row[]} rows @param {(rows: Row[]) => unknown} draw */
  view(rows, draw) {
    const batches = this.#group(rows);
    this.#choose(batches);
    /** @param {Batch} batch @param {number} index */
    const view = ({ id, rows, weight }, index) => {
      const isDrawn = this.#drawn.has(id);
      const height = this.#heights.has(id) ? `${this.#heights.get(id)}px` : `${weight * REM_A_WEIGHT}rem`;
      // A screen reader must not read out old rows as they are drawn.
      const isOld = index < batches.length - 2;
      return guard([isDrawn ? rows : height], () => {
        const approach = () => this.#near.add(id) && redraw();
        const leave = () => this.#near.delete(id);
        return html`<when-near class="batch" data-id=${id} data-drawn=${isDrawn} aria-live=${isOld ? "off" : nothing} .style=${isDrawn ? "" : `height: ${height}`} .action=${approach} .leave=${leave}>${isDrawn ? draw(rows) : ""}</when-near>`;
      });
    };
    return html`<div ${ref(this.#attach)}>${repeat(batches, (it) => it.id, view)}</div>`;
  }

  /** @param {Element} [box] */
  #attach = (box) => (this.#box = box);

  /** @param {Row[]} rows */
  #group(rows) {
    /** @type {Batch[]} */
    const batches = [];
    const begun = new Set();
    for (const row of rows) {
      let [id, last] = [this.#batchOf.get(row.key), batches.at(-1)];
      // A row that has come in between has ended its batch early.
      if (id === undefined || (id !== last?.id && begun.has(id)))
        this.#batchOf.set(row.key, (id = last && last.weight < BATCH_WEIGHT ? last.id : ++this.#lastId));
      if (last?.id !== id) batches.push((last = { id, rows: [], weight: 0 }));
      begun.add(id);
      last.rows.push(row);
      last.weight += 1 + ("text" in row.step ? row.step.text.length / CHARS_A_WEIGHT : 0);
    }
    return batches;
  }

  /** Those that should have elements, the most urgent first. @param {Batch[]} batches */
  #wanted(batches) {
    const near = batches.filter((it) => this.#near.has(it.id));
    const isAtEnd = this.#follower.isFollowing || near.length === 0;
    const middle = isAtEnd ? batches.length - 1 : batches.indexOf(near[near.length >> 1]);
    /** @param {1 | -1} step */
    const side = (step) => {
      const found = [];
      for (let [index, weight] = [middle + step, 0]; batches[index] && weight < WEIGHT_AROUND; index += step) {
        found.push({ batch: batches[index], distance: weight });
        weight += batches[index].weight;
      }
      return found;
    };
    const around = [...side(-1), ...side(1)].sort((a, b) => a.distance - b.distance).map((it) => it.batch);
    return [...new Set([...batches.slice(middle, middle + 1), ...near.reverse(), ...around])];
  }

  /** Settles which are drawn in this frame, and asks for another frame if more are wanted. @param {Batch[]} batches */
  #choose(batches) {
    const wanted = this.#wanted(batches);
    const drawn = new Set(wanted.map((it) => it.id).filter((id) => this.#drawn.has(id)));
    const isSame = drawn.size === wanted.length && drawn.size === this.#drawn.size;
    if (isSame && batches.length === this.#box?.childElementCount) return;

    const elements = /** @type {HTMLElement[]} */ ([...(this.#box?.children ?? [])]);
    this.#follower.keepPlace(elements);
    for (const it of elements.filter((it) => it.dataset.drawn === "true"))
      this.#heights.set(Number(it.dataset.id), it.getBoundingClientRect().height);
    let work = 0;
    for (const { id, weight } of wanted.filter((it) => !drawn.has(it.id))) {
      if (work > 0 && work + weight > FRAME_WEIGHT) break;
      drawn.add(id);
      work += weight;
    }
    this.#drawn = drawn;
    if (drawn.size < wanted.length) redraw();
  }
}
