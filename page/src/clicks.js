// A click counts only if its target was there to be seen: a person needs a moment to notice that a
// control has just appeared or moved, and until then still aims at what was in its place.

const REACTION_MS = 600;
/** A control that moves less than this is still under the finger that aimed at it. */
const SLACK_PX = 4;
const CONTROLS = 'button, a[href], input[type="radio"], input[type="checkbox"]';

/** When each last appeared or moved. @type {WeakMap<Element, number>} */
const CHANGED = new WeakMap();
/** @type {Set<() => void>} */
const AFTER_CHANGE = new Set();
/** When the finger or the button went down, until its click. @type {number | undefined} */
let pressedAt;

/**
 * Makes a change to the page. Scrolling and opening a fold do not come this way, as the person expects those.
 * @param {() => void} change
 */
export function rearrange(change) {
  const before = places();
  change();
  for (const finish of AFTER_CHANGE) finish();
  const now = performance.now();
  for (const [control, { x, y, width }] of places()) {
    const was = before.get(control);
    if (width === 0 || (was?.width && Math.hypot(x - was.x, y - was.y) < SLACK_PX)) continue;
    CHANGED.set(control, now);
    control.setAttribute("aria-disabled", "true");
    setTimeout(() => CHANGED.get(control) === now && control.removeAttribute("aria-disabled"), REACTION_MS);
  }
}

/** For what belongs to each change, as scrolling to the end does. @param {() => void} finish */
export const afterEachChange = (finish) => AFTER_CHANGE.add(finish);

/** From now on, drops the clicks and keys that were meant for something else. */
export function dropStrayInput() {
  addEventListener("pointerdown", (event) => (pressedAt = event.timeStamp), true);
  addEventListener("pointercancel", () => (pressedAt = undefined), true);
  addEventListener("click", judge, true);
  // A held key would go on to whatever gets the focus next.
  addEventListener("keydown", (event) => event.repeat && event.key === "Enter" && !event.shiftKey && drop(event), true);
}

function places() {
  const controls = document.querySelectorAll(`:is(${CONTROLS}):not(.reply *, .lines *)`);
  return new Map([...controls].map((it) => [it, it.getBoundingClientRect()]));
}

/** @param {MouseEvent} event */
function judge(event) {
  if (isStray(event)) drop(event);
  pressedAt = undefined;
}

/** @param {MouseEvent} event */
function isStray({ target, detail, timeStamp }) {
  if (!(target instanceof Element)) return false;
  const control = target.closest(CONTROLS) ?? target.closest("label")?.control;
  // A key acts on what has the focus, wherever that has moved to.
  const isByKey = detail === 0;
  if (!control || isByKey) return false;
  const isSecondHalf = detail > 1 && control.matches("button, a");
  return isSecondHalf || (pressedAt ?? timeStamp) < (CHANGED.get(control) ?? -Infinity) + REACTION_MS;
}

/** @param {Event} event */
function drop(event) {
  event.preventDefault();
  event.stopImmediatePropagation();
}
