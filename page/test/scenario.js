// A test with a stage of its own.

import assert from "node:assert/strict";
import { test } from "node:test";

import { launch, Stage } from "./stage.js";

export function scenario(name, play, config, options) {
  test(name, { timeout: options?.timeout ?? 120_000 }, async (context) => {
    // A browser that the file shared would be closed too early when `--test-name-pattern` leaves out the first test.
    const browser = await launch();
    const opening = Stage.open(browser, config, options);
    context.after(() => opening.then((it) => it.close()).finally(() => browser.close()));
    const stage = await opening;
    await play(stage).catch(async (error) => {
      throw Object.assign(error, { message: [error.message, ...stage.faults].join("\n") });
    });
    assert.deepEqual(stage.faults, []);
  });
}
