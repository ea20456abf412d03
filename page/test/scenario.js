// A test with a stage of its own, and what several of them wait for.

import assert from "node:assert/strict";
import { after, test } from "node:test";

import { launch, Stage } from "./stage.js";

const browser = await launch();
after(() => browser.close());

export function scenario(name, play, config, options) {
  test(name, { timeout: 120_000 }, async (context) => {
    const stage = await Stage.open(browser, config, options);
    context.after(() => stage.close());
    await play(stage);
    assert.deepEqual(stage.faults, []);
  });
}

export const replies = (page) => page.locator(".reply").allInnerTexts();
export const reply = (page, text) => page.locator(".reply", { hasText: text }).last().waitFor();
export const idle = (page) => page.locator('[role="log"][aria-busy="false"]').waitFor();
export const write = (path) => ({
  Ask: {
    call: {
      toolCallId: "w",
      title: "Write it",
      kind: "edit",
      content: [{ type: "diff", path, oldText: "same\nold\n", newText: "same\nnew\n" }],
    },
    offers: ["allow_once", "reject_once"],
  },
});
