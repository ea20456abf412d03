// What has elements and what keeps them, as a conversation grows and is scrolled.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";

import { scenario } from "./scenario.js";
import { PHONE, script } from "./stage.js";
import { ask, idle, reply } from "./steps.js";

const PICTURE = join(import.meta.dirname, "../../tests/it/copilot/dot.png");
const call = (toolCallId) => ({
  Update: { sessionUpdate: "tool_call", toolCallId, title: toolCallId, status: "completed" },
});

scenario(
  "a long conversation has elements only around the screen, and holds still as it is scrolled",
  async (stage) => {
    const page = await stage.converse();
    await page.setViewportSize(PHONE);
    const numbers = Array.from({ length: 700 }, (_, it) => it);
    const steps = numbers.flatMap((it) => [{ Say: `step ${it}${"\n\nmore".repeat(it % 4)}` }, call(`call ${it}`)]);
    stage.drover("agent", "--session-key", page.key, "-m", script(...steps));
    await page.reload();
    await reply(page, "step 699");
    const { seen, jumps, most } = await page.evaluate(async () => {
      const box = document.querySelector(".transcript");
      // Not every browser makes up for a change above what is shown.
      box.style.overflowAnchor = "none";
      const inSight = () =>
        [...box.querySelectorAll(".reply")].filter((it) => {
          const { top, bottom } = it.getBoundingClientRect();
          return bottom > 0 && top < innerHeight;
        });
      const [seen, jumps] = [new Set(), []];
      let most = 0;
      const look = () => inSight().forEach((it) => seen.add(Number(it.textContent.match(/\d+/))));
      look();
      while (box.scrollTop > 0 || box.querySelector("when-near > .more") || !seen.has(0)) {
        box.scrollTop -= 600;
        const [shown] = inSight();
        const top = shown?.getBoundingClientRect().top;
        for (let frame = 0; frame < 3; frame++) await new Promise(requestAnimationFrame);
        if (shown && !(Math.abs(shown.getBoundingClientRect().top - top) < 2)) jumps.push(shown.textContent);
        look();
        most = Math.max(most, box.querySelectorAll(".reply").length);
      }
      return { seen: [...seen], jumps, most };
    });
    assert.deepEqual(
      seen.toSorted((a, b) => a - b),
      numbers,
    );
    assert.deepEqual(jumps, []);
    assert.ok(most < 500, `${most} replies had elements at once`);
    assert.equal(await page.locator(".reply", { hasText: "step 699" }).count(), 0);
    await page.getByLabel("Go to the end").click();
    await reply(page, "step 699");
  },
);

scenario("a selection outlasts its reply's growth and its turn, and a late picture is shown", async (stage) => {
  stage.shell("git init -q");
  const page = await stage.converse();
  const [gate, pass] = stage.gate("gate");
  const rest = [{ Say: "More words.\n\n".repeat(1500) }, { Shell: `cp ${PICTURE} dot.png` }];
  await page.say(script({ Say: "![a dot](dot.png)" }, call("a"), { Say: "Chosen words.\n\n" }, gate, ...rest));
  await page.getByText("dot.png is not shown").waitFor();
  await page.locator(".reply p", { hasText: "Chosen words." }).selectText();
  pass();
  await page.locator(".changes").waitFor();
  await page.getByRole("img", { name: "a dot" }).waitFor();
  assert.equal(await page.evaluate(() => getSelection().toString().trim()), "Chosen words.");
});

scenario("long code is coloured to its end, by any name of its language, and is selected as written", async (stage) => {
  const page = await stage.converse();
  const [gate, pass] = stage.gate("gate");
  const source = Array.from({ length: 130 }, (_, it) => (it % 20 === 19 ? "" : `let line${it} = "<b>";`)).join("\n");
  const others = { tsx: "<Row wide />", toml: "[package]", mjs: "await 1" };
  await page.say(
    script({ Say: `\`\`\`rs\n${source.slice(0, 1000)}` }, gate, {
      Say: `${source.slice(1000)}\n\`\`\`\n${Object.entries(others)
        .map(([language, text]) => `\`\`\`${language}\n${text}\n\`\`\`\n`)
        .join("")}`,
    }),
  );
  const blocks = page.locator(".code code");
  const keywords = blocks.first().locator('[data-token="keyword"]');
  await keywords.first().waitFor();
  pass();
  await keywords.nth(source.match(/let/g).length - 1).waitFor();
  await blocks.first().selectText();
  assert.equal(await page.evaluate(() => getSelection().toString().trimEnd()), source);
  for (const index of [1, 2, 3]) await blocks.nth(index).locator("[data-token]").first().waitFor();
});

scenario("a link by reference has its whole address, though that came in two chunks", async (stage) => {
  const page = await stage.converse();
  const [gate, pass] = stage.gate("gate");
  await page.say(script({ Say: "See [this][1].\n\n[1]: https://exa" }, gate, { Say: "mple.com/page" }));
  await page.locator('a[href="https://exa"]', { hasText: "this" }).waitFor();
  pass();
  await page.locator('a[href="https://example.com/page"]', { hasText: "this" }).waitFor();
});

scenario("a tall card that was asked for, and the start, stay in sight while the rest is drawn", async (stage) => {
  const page = await stage.converse();
  await page.setViewportSize(PHONE);
  await page.addInitScript(() =>
    addEventListener("DOMContentLoaded", () => {
      const sheet = new CSSStyleSheet();
      sheet.replaceSync(".transcript { overflow-anchor: none }");
      document.adoptedStyleSheets = [sheet];
    }),
  );
  // These are far taller than the room that is kept for them.
  const steps = Array.from({ length: 25 }, (_, it) => [
    { Say: `step ${it}\n\n${"tall\n".repeat(600)}` },
    call(`${it}`),
  ]);
  writeFileSync(join(stage.root, "next.json"), script(...steps.flat()));
  await page.say("first");
  await reply(page, "step 24");
  await idle(page);
  const options = ["a", "b", "c", "d"].map((label) => ({ label, description: "word ".repeat(100) }));
  const id = ask(stage, page.key, options);
  await page.goto(`${page.url()}?request=${id}`);
  await page.reload();
  const settled = () =>
    page.evaluate(async () => {
      for (let frame = 0; frame < 40; frame++) await new Promise(requestAnimationFrame);
      const box = document.querySelector(".transcript");
      return [box.scrollTop, box.querySelector(".card").getBoundingClientRect().top - box.getBoundingClientRect().top];
    });
  await page.locator(".card:focus").waitFor();
  const [, cardTop] = await settled();
  assert.ok(cardTop >= 0 && cardTop < 20, `the card is at ${cardTop}`);
  await page.log.evaluate((it) => (it.scrollTop = 0));
  await page.locator(".user", { hasText: "first" }).waitFor();
  assert.equal((await settled())[0], 0);
});

scenario("a screen that has been left is let go of", async (stage) => {
  stage.shell("git init -q");
  const page = await stage.converse();
  const remember = (selector) =>
    page.evaluate((it) => void (window.left ??= []).push(new WeakRef(document.querySelector(it))), selector);
  // A locator would itself hold on to what it finds.
  const shows = (selector) => page.waitForFunction((it) => document.querySelector(it) !== null, selector);
  const go = (hash) => page.evaluate((it) => void (location.hash = it), hash);
  stage.drover("agent", "--session-key", page.key, "-m", script({ Shell: "echo new >a.txt" }));
  await page.reload();
  await shows(".changes");
  await remember(".transcript");
  await go(`#/review/${encodeURIComponent(page.key)}`);
  await shows(".line");
  await remember(".review");
  await go("#/tasks");
  await shows("main .empty");
  const deadline = Date.now() + 20_000;
  let kept;
  do {
    await page.requestGC();
    kept = await page.evaluate(() => window.left.flatMap((it) => it.deref()?.className ?? []));
  } while (kept.length > 0 && Date.now() < deadline);
  assert.deepEqual(kept, []);
});
