// The page is drawn anew from its state, at most once a frame.

let draw = () => {};
let signal = () => {};
let isAsked = false;

/** A tab in the background gets no frames, so what must show there is done `atOnce`. @param {() => void} inFrame @param {() => void} atOnce */
export function drawWith(inFrame, atOnce) {
  [draw, signal] = [inFrame, atOnce];
  redraw();
}

export function redraw() {
  signal();
  if (isAsked) return;
  isAsked = true;
  requestAnimationFrame(() => {
    isAsked = false;
    draw();
  });
}

/**
 * Calls that come while `work` runs, or within `pauseMs` after it, become one further run.
 * @param {() => Promise<void>} work It must not throw.
 * @param {number} pauseMs
 */
export function coalesced(work, pauseMs) {
  let isRunning = false;
  let isWanted = false;
  return async () => {
    isWanted = true;
    if (isRunning) return;
    isRunning = true;
    while (isWanted) {
      isWanted = false;
      await work();
      await new Promise((resolve) => setTimeout(resolve, pauseMs));
    }
    isRunning = false;
  };
}
