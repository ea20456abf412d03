// A test with a stage of its own.

import assert from "node:assert/strict";
import { after, test } from "node:test";

import { launch, Stage } from "./stage.js";

const browser = await launch();
after(() => browser.close());

export function scenario(name, play, config, options) {
  test(name, { timeout: options?.timeout ?? 120_000 }, async (context) => {
    const stage = await Stage.open(browser, config, options);
    context.after(() => stage.close());
    await play(stage).catch(async (error) => {
      throw Object.assign(error, { message: [error.message, ...stage.faults].join("\n") });
    });
    assert.deepEqual(stage.faults, []);
  });
}
