// How the page does at size. `cargo xtask bench` runs this on the release build.

import { launch, script, Stage } from "./stage.js";

const [SESSIONS, MESSAGES, CHUNKS, ROUNDS] = [1000, 10_000, 100_000, 5];

const browser = await launch();
const stage = await Stage.open(browser);
const page = await stage.converse();
page.setDefaultTimeout(120_000);

/** Runs turns through the page's own link, so many at a time. */
const fill = (keys, together) =>
  page.evaluate(
    async ([keys, together]) => {
      const { Link } = await import("/link.js");
      const link = await new Promise((resolve) => {
        const link = new Link({ up: () => resolve(link), down() {}, refused() {}, event() {} });
        link.open(sessionStorage.getItem("token"));
      });
      const turn = async (sessionKey) => {
        const runId = crypto.randomUUID();
        await link.call("agent", {
          sessionKey,
          idempotencyKey: runId,
          message: "Some **words** of a message, with `code`.",
        });
        const { status, error } = await link.call("agent.wait", { runId, timeoutMs: 60_000 });
        if (status !== "ok") throw new Error(error ?? status);
      };
      while (keys.length > 0) await Promise.all(keys.splice(0, together).map(turn));
    },
    [keys, together],
  );

/** The median time of `work`, and the longest time between two frames during any round. */
async function measure(name, work, prepare = async () => {}) {
  const [times, gaps] = [[], []];
  for (let round = 0; round < ROUNDS; round++) {
    await prepare();
    await page.evaluate(() => {
      const watch = (window.watch = { longest: 0, last: performance.now() });
      const frame = () => {
        [watch.longest, watch.last] = [Math.max(watch.longest, performance.now() - watch.last), performance.now()];
        if (window.watch === watch) requestAnimationFrame(frame);
      };
      frame();
    });
    const started = performance.now();
    await work(round);
    times.push(performance.now() - started);
    gaps.push(await page.evaluate(() => window.watch.longest));
  }
  console.log(
    `| ${name} | ${times.sort((a, b) => a - b)[ROUNDS >> 1].toFixed(0)} ms | ${Math.max(...gaps).toFixed(0)} ms |`,
  );
}

const shows = (selector, text) =>
  page.waitForFunction(
    ([selector, text]) => [...document.querySelectorAll(selector)].at(-1)?.textContent.includes(text),
    [selector, text],
  );
const go = (route) => page.evaluate((route) => (location.hash = route), route);
const leave = () => go("#/tasks").then(() => shows(".empty", "No tasks"));
const bytes = await page.evaluate(() =>
  performance.getEntries().reduce((sum, it) => sum + (it.decodedBodySize ?? 0), 0),
);

await leave();
await fill(
  Array.from({ length: SESSIONS }, (_, index) => `agent:scripted:s${index}`),
  8,
);
await fill(Array(MESSAGES / 2).fill(page.key), 1);

console.log(`\nThe page is ${(bytes / 1000).toFixed(0)} KB in all; the goal is under 300.\n`);
console.log("| On the page | Time | Longest frame |\n|---|---|---|");
await measure(`Find one of ${SESSIONS} sessions`, async (round) => {
  await page.getByLabel("Filter sessions").fill(`:s90${round}`);
  await page.locator(`.sessions li:only-child a[href$="s90${round}"]`).waitFor();
});
await page.getByLabel("Filter sessions").fill("");
await measure(
  `Open a transcript of ${MESSAGES} messages`,
  () => go(`#/session/${encodeURIComponent(page.key)}`).then(() => shows(".reply", "echo")),
  leave,
);
await measure(`A reply of ${CHUNKS} chunks there`, async (round) => {
  await page.say(script({ Count: CHUNKS }, { Say: `\n\nend${round}` }));
  await shows(".reply > :last-child", `end${round}`);
});

await stage.close();
await browser.close();
if (stage.faults.length > 0) throw new Error(stage.faults.join("\n"));
