// Keeps a conversation at its end as it grows, for as long as the person leaves it there.

import { afterEachChange } from "../clicks.js";
import { redraw } from "../frame.js";

const NEAR_END_PX = 40;

/** @type {Follower | undefined} */
let current;
afterEachChange(() => current?.settle());

export class Follower {
  isFollowing = true;
  /** Whether a request is in sight, as far as its heading. */
  showsCard = false;
  /** @type {Element | undefined} */
  #box;
  #lastTop = 0;
  /** What is to stay where it is through the next change. @type {{ element: Element, top: number } | undefined} */
  #kept;
  #resizes = new ResizeObserver(() => this.isFollowing && this.settle());

  /** @param {Element} [box] */
  attach = (box) => {
    this.#resizes.disconnect();
    this.#box = box;
    if (!box) return;
    current = this;
    for (const it of [box, ...box.children]) this.#resizes.observe(it);
  };

  scrolled = () => {
    const [top, was] = [this.#box?.scrollTop ?? 0, this.isFollowing];
    this.isFollowing = this.#distance < NEAR_END_PX || (was && top >= this.#lastTop);
    this.#lastTop = top;
    if (was !== this.isFollowing) redraw();
    this.#lookForCard();
  };

  #lookForCard() {
    const heading = this.#box?.querySelector(":scope > * > .card h2")?.getBoundingClientRect();
    const showsCard = (heading?.bottom ?? Infinity) < (this.#box?.getBoundingClientRect().bottom ?? 0);
    if (showsCard !== this.showsCard) redraw();
    this.showsCard = showsCard;
  }

  follow = () => {
    this.isFollowing = true;
    redraw();
  };

  /** For a change that the person has asked for, and so is looking at. */
  hold() {
    this.isFollowing = false;
    redraw();
  }

  /** Call it before batches are added, drawn or emptied. One of them then stays put. @param {HTMLElement[]} batches */
  keepPlace(batches) {
    if (!this.#box) return;
    const view = this.#box.getBoundingClientRect();
    const inSight = batches.filter((it) => {
      const { top, bottom } = it.getBoundingClientRect();
      return bottom > view.top && top < view.bottom;
    });
    const drawn = this.#box.scrollTop > 0 ? inSight.find((it) => it.dataset.drawn === "true") : undefined;
    // A card below the last may fill the screen.
    const element = drawn ?? inSight[0] ?? batches.at(-1);
    this.#kept = element && { element, top: element.getBoundingClientRect().top };
  }

  settle() {
    const [box, kept] = [this.#box, this.#kept];
    this.#kept = undefined;
    if (!box) return;
    if (this.isFollowing) this.#lastTop = box.scrollTop = box.scrollHeight - box.clientHeight;
    else if (kept?.element.isConnected) {
      // Some browsers have made up for the change already, and to scroll then would end the person's own scrolling.
      const moved = kept.element.getBoundingClientRect().top - kept.top;
      if (Math.abs(moved) >= 1) this.#lastTop = box.scrollTop += moved;
    } else if (this.#distance < NEAR_END_PX && box.scrollTop >= this.#lastTop) this.follow();
    this.#lookForCard();
  }

  get #distance() {
    return this.#box ? this.#box.scrollHeight - this.#box.clientHeight - this.#box.scrollTop : 0;
  }
}

/**
 * `<when-near .action=…>` calls its action when it comes within a screen or two of being seen. If it has a `.leave`,
 * that gets its height whenever it is further away.
 */
class WhenNear extends HTMLElement {
  /** One for each box that scrolls, since a diff has hundreds of these elements. @type {WeakMap<object, IntersectionObserver>} */
  static #observers = new WeakMap();
  /** @type {IntersectionObserver | undefined} */
  #observer;

  connectedCallback() {
    const root = this.closest(".transcript, .sheet") ?? document;
    /** @param {IntersectionObserverEntry[]} entries */
    const act = (entries) => {
      for (const { target, isIntersecting, boundingClientRect } of entries) {
        const { action, leave } = /** @type {{ action?: () => void, leave?: (height: number) => void }} */ (target);
        if (isIntersecting) action?.();
        else leave?.(boundingClientRect.height);
      }
    };
    this.#observer = WhenNear.#observers.get(root) ?? new IntersectionObserver(act, { root, rootMargin: "150% 0px" });
    WhenNear.#observers.set(root, this.#observer);
    this.#observer.observe(this);
  }

  disconnectedCallback() {
    this.#observer?.unobserve(this);
  }
}
customElements.define("when-near", WhenNear);
