// The microphone button, with Chromium's made-up microphone.

import assert from "node:assert/strict";

import { scenario } from "./scenario.js";
import { PHONE } from "./stage.js";
import { button, reply } from "./steps.js";

const ALLOWED = { context: { viewport: PHONE, permissions: ["microphone"] } };
/** A recogniser that hears a command in any file that names its codec as Opus. */
const HEARS_OPUS = { type: "cli", command: "sh", args: ["-c", 'grep -q OPUS "$0" && echo /stop', "{{MediaPath}}"] };

async function record(page) {
  await page.evaluate(() => {
    const start = MediaRecorder.prototype.start;
    MediaRecorder.prototype.start = function () {
      this.addEventListener("start", () => (window.tracks = this.stream.getTracks()));
      start.call(this);
    };
  });
  await button(page, "Record a voice note").click();
  await page.waitForFunction(() => window.tracks?.[0].stats.deliveredFramesDuration > 300);
}

scenario(
  "a voice note is run as its words, and never as a command",
  async (stage) => {
    const page = await stage.converse();
    await record(page);

    await button(page, "Send").click();
    await reply(page, "echo: “/stop”");
    assert.match(await page.locator(".user").innerText(), /^“\/stop”\n\[Transcribed from a voice message\]/);
  },
  { tools: { media: { models: [HEARS_OPUS] } } },
  ALLOWED,
);

scenario(
  "leaving turns the microphone off, and a note that nothing transcribes stays in the box",
  async (stage) => {
    const page = await stage.converse();
    await record(page);
    await page.evaluate(() => (location.hash = ""));
    await page.waitForFunction(() => window.tracks[0].readyState === "ended");
    await page.goBack();
    await button(page, "Remove Voice note").waitFor();
    await button(page, "Send").click();
    await page.getByText("drover config set tools.media.models").waitFor();
    await button(page, "Remove Voice note").waitFor();
    assert.equal(await page.locator(".user").count(), 0);
  },
  {},
  ALLOWED,
);

scenario("a microphone that is refused is explained", async (stage) => {
  const page = await stage.converse();
  await button(page, "Record a voice note").click();
  await page.getByText("Allow it in the site's settings").waitFor();
});

scenario(
  "a stop reaches a note that is being transcribed, and hands it back",
  async (stage) => {
    const page = await stage.converse();
    await page.say("hello");
    await reply(page, "echo: hello");
    await record(page);
    await button(page, "Send").click();
    await page.getByText("[Voice note]").waitFor();
    await page.say("/stop");
    await page.getByText("stopped while its voice note").waitFor();
    await button(page, "Remove Voice note").waitFor();
  },
  { tools: { media: { models: [{ command: "sleep", args: ["600"], timeoutSeconds: 600 }] } } },
  ALLOWED,
);
