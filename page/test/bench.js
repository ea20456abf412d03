// How the page does on a slow phone, and at size. `cargo xtask bench` runs this on the release build.

import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

import { launch, PHONE, script, Stage } from "./stage.js";

const [SESSIONS, MESSAGES, CHUNKS, ROUNDS] = [1000, 10_000, 100_000, 5];
/** Lighthouse's "slow 4G". */
const [ROUND_TRIP_MS, DOWN_BYTES_A_MS] = [150, 200];
const IDLE_MS = 40_000;
const FRAME_GOAL_MS = 50;
/** What follows an action counts among its frames too, as when the transcript takes a turn over. */
const AFTERMATH_MS = 500;

const numbered = (count, line) => Array.from({ length: count }, (_, index) => line(index)).join("\n");
/** A part of an agent's answer, of about 2 KB. */
const SECTION = [
  "## What changed",
  "The **pool** now keeps a spare worker, and `take` no longer waits for one. ".repeat(5),
  numbered(8, (it) => `- \`src/part${it}.rs\` has a *new* test.`),
  `| File | Before | After |\n|---|---|---|\n${numbered(8, (it) => `| \`part${it}.rs\` | ${it} ms | **1 ms** |`)}`,
  `\`\`\`rust\n${numbered(20, (it) => `let part${it} = pool.take("spare", ${it})?; // Why.`)}\n\`\`\`\n\n`,
].join("\n\n");

const browser = await launch();
const stage = await Stage.open(browser, {}, { context: { viewport: PHONE } });
stage.shell("git init -q");
const page = await stage.converse();
page.setDefaultTimeout(300_000);
const median = (all) => all.toSorted((a, b) => a - b)[all.length >> 1];

/** Runs turns through a connection of the page's kind, so many at a time. The agent echoes, and every tenth is long. */
const fill = (page, keys, together) =>
  page.evaluate(
    async ([keys, together, section]) => {
      const { Connection } = await import("/connection.js");
      const link = await new Promise((resolve) => {
        const link = new Connection();
        link.listen({ up: () => resolve(link), down() {}, refused() {}, event() {} });
        link.open(localStorage.getItem("deviceKey"));
      });
      const turn = async (sessionKey) => {
        const runId = crypto.randomUUID();
        await link.call("agent", {
          sessionKey,
          idempotencyKey: runId,
          message: keys.length % 10 === 0 ? `\n${section}` : "Some **words** of a message, with `code`.",
        });
        const { status, error } = await link.call("agent.wait", { runId, timeoutMs: 60_000 });
        if (status !== "ok") throw new Error(error ?? status);
      };
      while (keys.length > 0) await Promise.all(keys.splice(0, together).map(turn));
    },
    [keys, together, SECTION],
  );

/** A relay that is as slow as a phone's link. Unlike the browser's throttle, it also slows handshakes and WebSockets. */
async function slowLink() {
  const link = { bytes: 0, freeAt: 0 };
  const relay = createServer((near) => {
    const [far, openAt] = [connect(stage.port, "127.0.0.1"), Date.now() + ROUND_TRIP_MS];
    const pass = (from, to, leavesAt) => {
      let queue = Promise.resolve();
      const later = (time, send) =>
        (queue = queue.then(() => sleep(Math.max(0, time + ROUND_TRIP_MS / 2 - Date.now()))).then(send));
      from.setNoDelay().on("error", () => {});
      from.on("data", (bytes) => later(leavesAt(bytes), () => to.write(bytes)));
      from.on("close", () => later(Date.now(), () => to.end()));
    };
    pass(near, far, () => Math.max(Date.now(), openAt));
    pass(far, near, ({ length }) => {
      link.bytes += length;
      return (link.freeAt = Math.max(Date.now(), link.freeAt) + length / DOWN_BYTES_A_MS);
    });
  });
  await once(relay.listen(0, "127.0.0.1").unref(), "listening");
  return Object.assign(link, { origin: `http://127.0.0.1:${relay.address().port}` });
}

/** From the address to the list of sessions, logged in, with nothing cached and no connection open. */
async function firstView() {
  const link = await slowLink();
  const login = await browser.newContext();
  const first = await login.newPage();
  await first.goto(`${link.origin}/${new URL(stage.drover("dashboard")).hash}`);
  await first.locator(".sessions li").first().waitFor();
  const storageState = await login.storageState();
  await login.close();
  const [times, sizes] = [[], []];
  for (let round = 0; round < ROUNDS; round++) {
    const context = await browser.newContext({ storageState, viewport: PHONE });
    const phone = await context.newPage();
    await (await context.newCDPSession(phone)).send("Emulation.setCPUThrottlingRate", { rate: 4 });
    await phone.addInitScript(() => {
      window.shown = new Promise((resolve) => {
        const look = () =>
          document.querySelector(".sessions li") && requestAnimationFrame(() => resolve(performance.now()));
        new MutationObserver(look).observe(document, { childList: true, subtree: true });
      });
    });
    await sleep(1000);
    link.bytes = 0;
    await phone.goto(link.origin, { waitUntil: "commit" });
    times.push(await phone.evaluate(() => window.shown));
    sizes.push(link.bytes);
    await context.close();
  }
  console.log(`| The first view on a slow phone | ${median(times).toFixed(0)} ms | under 1500 |`);
  console.log(`| All that it has received by then | ${(median(sizes) / 1000).toFixed(0)} KB | under 150 |`);
}

async function idle() {
  const idler = await stage.context.newPage();
  let sent = 0;
  idler.on("request", () => sent++).on("websocket", (socket) => socket.on("framesent", () => sent++));
  await idler.goto(`${stage.origin}/#/system`);
  await sleep(5000);
  sent = 0;
  await sleep(IDLE_MS);
  console.log(`| Requests and frames in ${IDLE_MS / 1000} idle seconds | ${sent} | none |`);
  await idler.close();
}

/** The median time of `work`, and the longest time between two frames during any round. */
async function measure(name, work, { prepare = async () => {}, rounds = ROUNDS } = {}) {
  const [times, frames] = [[], []];
  for (let round = 0; round < rounds; round++) {
    await prepare(round);
    await page.evaluate(() => {
      const watch = (window.watch = { frames: [], last: performance.now() });
      const frame = () => {
        watch.frames.push(performance.now() - watch.last);
        watch.last = performance.now();
        if (window.watch === watch) requestAnimationFrame(frame);
      };
      frame();
    });
    const started = performance.now();
    await work(round);
    times.push(performance.now() - started);
    await sleep(AFTERMATH_MS);
    frames.push(...(await page.evaluate(() => window.watch.frames)));
  }
  const long = `${frames.filter((it) => it > FRAME_GOAL_MS).length} of ${frames.length}`;
  console.log(`| ${name} | ${median(times).toFixed(0)} ms | ${Math.max(...frames).toFixed(0)} ms | ${long} |`);
}

const shows = (selector, text) =>
  page.waitForFunction(
    ([selector, text]) => [...document.querySelectorAll(selector)].at(-1)?.textContent.includes(text),
    [selector, text],
    { polling: 20 },
  );
const go = (route) => page.evaluate((route) => (location.hash = route), route);
const leave = () => go("#/tasks").then(() => shows("main .empty", "No tasks"));
const conversation = `#/session/${encodeURIComponent(page.key)}`;
const open = () => go(conversation).then(() => shows(".reply", ""));

/** Scrolls by this much in each frame, until there is no further to go. */
const scroll = (selector, step) =>
  page.evaluate(
    async ([selector, step]) => {
      const box = document.querySelector(selector);
      const isAtEnd = () =>
        step < 0
          ? box.scrollTop === 0 && !box.querySelector("when-near > .more")
          : box.scrollTop + box.clientHeight >= box.scrollHeight - 1;
      while (!isAtEnd()) {
        box.scrollTop += step;
        await new Promise(requestAnimationFrame);
      }
    },
    [selector, step],
  );

await leave();
// In a tab of its own, so that its connections and its garbage do not count among what is measured.
const filler = await stage.visit("#/tasks");
const keys = Array.from({ length: SESSIONS }, (_, index) => `agent:scripted:s${index}`);
await fill(filler, keys, 8);
await fill(filler, Array(MESSAGES / 2).fill(page.key), 1);
await filler.close();
await page.reload();
for (let round = 0; round < ROUNDS; round++)
  stage.call("sessions.rename", { sessionKey: `agent:scripted:s90${round}`, label: `quince${round}` });

console.log("\n| The page | Result | Goal |\n|---|---|---|");
await firstView();
await idle();
console.log(`\n| On the page | Time | Longest frame | Frames over ${FRAME_GOAL_MS} ms |\n|---|---|---|---|`);
await go("#/");
await measure(`Find one of ${SESSIONS} sessions`, async (round) => {
  await page.getByLabel("Search sessions").fill(`quince${round}`);
  await shows(".sessions li:only-child", `quince${round}`);
});
await page.getByLabel("Search sessions").fill("");
await measure(`Open a transcript of ${MESSAGES} messages`, open, { prepare: leave });
await measure("Scroll through all of it", () => scroll(".transcript", -600), { rounds: 1 });

/** Measures a turn in which the agent takes these steps. */
function stream(name, steps) {
  const prepare = async (round) => {
    writeFileSync(join(stage.root, "next.json"), script(...steps, { Say: `\n\nend${round}` }));
    await page.evaluate(() => document.querySelector(".cue button")?.click());
  };
  const work = async (round) => {
    await page.evaluate(() => {
      const box = Object.assign(document.getElementById("message"), { value: "Go on." });
      box.dispatchEvent(new Event("input"));
      box.dispatchEvent(new KeyboardEvent("keydown", { key: "Enter" }));
    });
    // A selector would search all the messages at each look, and so lengthen the frames that are measured.
    const hasEnded = (text) =>
      [...document.getElementsByClassName("reply")].at(-1)?.lastElementChild?.textContent.includes(text);
    await page.waitForFunction(hasEnded, `end${round}`, { polling: 20 });
  };
  return measure(name, work, { prepare });
}
const paced = (steps) => steps.flatMap((it) => [it, { SilentShell: "sleep 0.015" }]);
const call = (index) => ({ sessionUpdate: "tool_call", toolCallId: `t${index}`, title: "Read", status: "completed" });
const pieces = SECTION.repeat(10).match(/[^]{1,100}/g);
await stream(`With all of that loaded, a reply of ${CHUNKS} chunks at once`, [{ Count: CHUNKS }]);
await stream("Then 20 KB of Markdown, in chunks of 100 bytes", paced(pieces.map((Say) => ({ Say }))));
await measure("Open it again, at five such replies", open, { prepare: leave });
await stream(
  "A turn of 400 tool calls with text between them",
  paced(Array.from({ length: 400 }, (_, it) => [{ Say: `Step **${it}**.` }, { Update: call(it) }]).flat()),
);

const change =
  "seq -f 'const line%g = \"some words to fill it\";' 50000 >a.js; head -c 1000000 /dev/zero | tr '\\0' x >b.txt; head -c 300000 /dev/urandom >c.bin";
stage.drover("agent", "--session-key", page.key, "-m", script({ Shell: change }));
const review = () =>
  go(conversation.replace("session", "review")).then(() =>
    page.waitForFunction(() => document.querySelector(".line")?.textContent.includes("line1")),
  );
await measure("Open a diff of 50000 lines, a line of 1 MB and a binary file", review, { prepare: leave });
await measure("Scroll through all of it", () => scroll(".review", 1200), { rounds: 1 });

await stage.close();
await browser.close();
if (stage.faults.length > 0) throw new Error(stage.faults.join("\n"));
