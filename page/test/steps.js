// What several tests do, and wait for.

import { EventEmitter, once } from "node:events";

export const button = (page, name) => page.getByRole("button", { name, exact: true });
export const replies = (page) => page.locator(".reply").allInnerTexts();
export const reply = (page, text) => page.locator(".reply", { hasText: text }).last().waitFor();
export const idle = (page) => page.locator('[role="log"][aria-busy="false"]').waitFor();
export const confirm = (page, verb) => button(page.getByRole("dialog"), verb).click();

/** Waits for a field's value, since the page is drawn a frame after what changes it. */
export const holds = async (field, value) =>
  field.page().waitForFunction(([it, value]) => it.value === value, [await field.elementHandle(), value]);

export async function chooseInMenu(page, item) {
  await button(page, "Session menu").click();
  await button(page.getByRole("group", { name: "Session", exact: true }), item).click();
}

/** Scrolls a conversation up, as often as it takes for its start to be there. */
export const scrollToStart = (page) =>
  page.waitForFunction(() => {
    const box = document.querySelector(".transcript");
    box.scrollTop = 0;
    return !box.querySelector("when-near > .more");
  });

/** The titles of all tool calls, read by scrolling from a conversation's start to its end. */
export async function allCalls(page) {
  await scrollToStart(page);
  return page.evaluate(async () => {
    const [box, titles] = [document.querySelector(".transcript"), []];
    box.scrollTop = 0;
    for (const batch of box.querySelectorAll(".batch")) {
      batch.scrollIntoView();
      while (batch.dataset.drawn === "false") await new Promise(requestAnimationFrame);
      for (const it of batch.querySelectorAll(".tool .label")) titles.push(it.textContent);
    }
    return titles;
  });
}

/**
 * Gathers the transcript's messages that reach the page over connections that it opens from now on. The list's
 * `untilReply` waits for one of them.
 */
export function messagesRead(page) {
  const [all, arrivals] = [[], new EventEmitter()];
  const take = ({ payload }) => {
    all.push(...(JSON.parse(payload).payload?.messages ?? []));
    arrivals.emit("frame");
  };
  page.on("websocket", (socket) => socket.on("framereceived", take));
  all.untilReply = async (text) => {
    while (!all.some((it) => it.content?.[0]?.text === text)) await once(arrivals, "frame");
  };
  return all;
}

/** A step that asks to edit a file. */
export const write = (path, oldText = "same\nold\n", newText = "same\nnew\n") => ({
  Ask: {
    call: { toolCallId: "w", title: "Write it", kind: "edit", content: [{ type: "diff", path, oldText, newText }] },
    offers: ["allow_once", "reject_once"],
  },
});

export const ask = (stage, sessionKey, options = []) =>
  stage.call("question.request", {
    sessionKey,
    questions: [{ questionId: "colour", header: "Question", question: "Which colour?", options }],
  }).id;

/** Returns once the browser has stored all that the page has written, since a read waits for that. */
export const written = (page) => page.evaluate(async () => void (await (await import("/vendor/idb.js")).entries()));
