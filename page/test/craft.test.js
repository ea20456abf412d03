// Every view, at both widths and in both themes: axe finds nothing, targets are large, and nothing is too wide.
// With DROVER_SCREENSHOTS naming a folder, each is also saved there.

import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";

import axe from "axe-core";

import { delegatingModel, telegram } from "./peers.js";
import { scenario } from "./scenario.js";
import { PHONE, script } from "./stage.js";
import { ask, button, chooseInMenu, write } from "./steps.js";

const DESKTOP = { width: 1360, height: 860 };
const SOURCE = join(import.meta.dirname, "../src");
const CART = `export function total(cart) {
  // The sum of all lines, in cents.
  const sum = cart.lines.reduce((sum, line) => sum + line.price, 0);
  return sum - cart.discount;
}
`;
const FIXED = CART.replace("line.price", "line.price * line.count").replace(
  "sum - cart.discount",
  "Math.max(0, sum - cart.discount)",
);
const ran = (command, text, exit_code) => ({
  Update: {
    sessionUpdate: "tool_call",
    toolCallId: `${command} ${exit_code}`,
    kind: "execute",
    status: "completed",
    rawInput: { command },
    rawOutput: { exit_code },
    content: [{ type: "content", content: { type: "text", text } }],
  },
});
const step = (content, status) => ({ content, status, priority: "high" });

/** The steps that the agent takes for each prompt, so that the prompts read as a person's would. */
const TURNS = {
  "The cart's total is wrong when you buy two of a thing. Fix it.": [
    {
      Update: {
        sessionUpdate: "plan",
        entries: [step("Reproduce it with a test", "completed"), step("Fix the total", "completed")],
      },
    },
    ran("npm test -- cart", "1 failing: expected 2400, got 1200", 1),
    { Shell: `cat ~/fixed >src/cart.js` },
    ran("npm test", "42 passing", 0),
    { Update: { sessionUpdate: "usage_update", used: 46_000, size: 200_000, cost: { amount: 0.31, currency: "USD" } } },
    {
      Say: "`total` ignored each line's **count**. It now multiplies, and never goes below zero:\n\n```js\nreturn Math.max(0, sum - cart.discount);\n```",
    },
  ],
  "Good. Add it to the changelog.": [write("CHANGELOG.md", "## Next\n", "## Next\n- The cart counts each item.\n")],
  "Upgrade the dependencies": [{ Say: "Looking at the lock file." }, "AwaitCancel"],
};

/** Controls that a finger would miss. A link within a sentence is exempt. */
const smallTargets = () =>
  [...document.querySelectorAll("button, a, select, textarea, summary, input")]
    .filter((it) => it.checkVisibility() && getComputedStyle(it).display !== "inline" && !it.matches(".card h2 a"))
    .map((it) => [it.outerHTML.slice(0, 120), (it.matches("input") && it.closest("label")) || it])
    .filter(([, it]) => Math.min(it.offsetWidth, it.offsetHeight) < 44)
    .map(([html]) => html);

const tooWide = () =>
  [...document.querySelectorAll("html, .transcript, .sheet, .sessions")]
    .filter((it) => it.scrollWidth > it.clientWidth)
    .map((it) => it.className);

async function inspect(page, name) {
  const faults = [];
  await page.evaluate(`if (!window.axe) { ${axe.source} }`);
  await page.mouse.move(0, 0);
  for (const [size, viewport] of Object.entries({ phone: PHONE, desktop: DESKTOP })) {
    await page.setViewportSize(viewport);
    for (const colorScheme of ["light", "dark"]) {
      await page.emulateMedia({ colorScheme });
      await page.evaluate(() => new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve))));
      await page.waitForFunction(() => !document.querySelector("[aria-disabled]"));
      const { violations } = await page.evaluate(() => window.axe.run({ preload: false }));
      const found = violations.flatMap(({ id, nodes }) =>
        nodes.map((it) => `${id}: ${it.html.slice(0, 120)} ${it.any[0]?.message ?? ""}`),
      );
      found.push(...(await page.evaluate(smallTargets)), ...(await page.evaluate(tooWide)));
      faults.push(...found.map((it) => `${name}, ${size}, ${colorScheme}: ${it}`));
      const folder = process.env.DROVER_SCREENSHOTS;
      if (folder) await page.screenshot({ path: join(folder, `${name}-${size}-${colorScheme}.png`) });
    }
  }
  return faults;
}

const [model, chat] = [await delegatingModel(), await telegram("Ann")];

scenario(
  "every view is accessible, and fits a phone and a desktop",
  async (stage) => {
    const faults = [];
    const page = await stage.visit("");
    const check = async (name, ready) => {
      await ready.waitFor();
      faults.push(...(await inspect(page, name)));
    };
    await check("login", button(page, "Log in"));

    const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;
    const rules = Object.entries(TURNS).map(
      ([prompt, steps]) =>
        `s#"text":"${prompt}"#"text":${JSON.stringify(script(...steps)).replace(/[\\&#]/g, "\\$&")}#`,
    );
    stage.shell(`cd; printf %s ${quoted(rules.join("\n"))} >turns.sed; printf %s ${quoted(FIXED)} >fixed; mkdir -p code/shop/src code/blog code/api
      printf %s ${quoted(CART)} >code/shop/src/cart.js; for it in code/*; do git -C $it init -q; git -C $it add .; git -C $it commit -q --allow-empty -m first; done`);
    const [fix, changelog, upgrade] = Object.keys(TURNS);
    const begin = (cwd, message, more) =>
      stage.call("sessions.create", { agentId: "scripted", cwd, message, idempotencyKey: message, ...more }).key;
    const finish = (runId) => stage.call("agent.wait", { runId });
    begin("blog", "Write a post about the release");
    begin("api", upgrade, { worktree: true });
    const key = begin("shop", fix, { label: "Fix the cart's total" });
    finish(fix);
    stage.call("chat.send", { sessionKey: key, idempotencyKey: "next", message: changelog });

    await page.goto(
      `${stage.origin}/${new URL(stage.drover("dashboard", "--url", `ws://127.0.0.1:${stage.port}`)).hash}`,
    );
    await check("home", page.getByRole("heading", { name: "Needs you" }));
    await page.getByRole("link", { name: "New session" }).click();
    await check("start", page.getByRole("radio", { name: "scripted" }));
    await page
      .locator(".home")
      .getByRole("link", { name: /^Fix the cart/ })
      .click();
    await page.locator("[data-token]").or(page.locator("code-text")).first().waitFor();
    await check("conversation", button(page, "Allow once"));
    await button(page, "Deny").click();
    ask(stage, key, [{ label: "Red", description: "As the logo" }, { label: "Blue" }]);
    await page.locator(".tool summary").first().click();
    await check("question", button(page, "Answer"));
    await page.getByRole("button", { name: /^Permissions/ }).click();
    await check("menu", page.getByRole("group", { name: "Permissions" }));
    await page.keyboard.press("Escape");
    await chooseInMenu(page, "Rename");
    await check("dialog", page.getByRole("dialog"));
    await page.keyboard.press("Escape");
    await page.getByLabel("Message").fill("/re");
    await check("commands", page.getByRole("listbox"));
    await page.getByRole("link", { name: "Review the changes" }).click();
    await page.locator("ins").last().click();
    await page.getByPlaceholder("Your comment").fill("Add a test for a discount above the sum.");
    await check("review", page.locator("[data-token]").first());

    await once(stage.start("agent", "--agent", "main", "--permissions", "approve-all", "-m", "delegate tests"), "exit");
    await page.getByRole("link", { name: "Tasks" }).click();
    await check("tasks", button(page, "Cancel"));
    stage.shell("for it in ~/.drover/worktrees/*/; do echo x >$it/new; done");
    await page.getByRole("link", { name: "Worktrees" }).click();
    await check("worktrees", button(page, "Merge"));
    const nightly = { name: "Update the dependencies", cron: "0 7 * * 1-5", tz: "Europe/Berlin", project: "shop" };
    stage.call("jobs.add", { ...nightly, agent: "scripted", permissions: "approve-all", message: "Run npm update." });
    stage.call("jobs.add", {
      name: "Triage",
      every: "2h",
      agent: "scripted",
      message: "Sort new issues.",
      enabled: false,
    });
    stage.call("jobs.run", { id: nightly.name });
    await page.getByRole("link", { name: "Jobs" }).click();
    await check("jobs", page.locator(".runs .row").getByText("Run npm update."));
    await button(page, "New job").click();
    await check("job", button(page, "Save"));
    await page.keyboard.press("Escape");
    await page.goto(`${stage.origin}/#/usage`);
    await check("usage", page.locator(".bar").first());
    await page.getByRole("link", { name: "System" }).click();
    await check("system", page.getByRole("heading", { name: "Doctor" }));
    stage.cut();
    await check("outage", page.getByText("The gateway cannot be reached"));
    assert.deepEqual(faults, []);
  },
  ({ command, env }) => ({
    ...model,
    ...chat,
    projects: { roots: ["~/code"] },
    acp: { agents: { scripted: { command: "sh", args: ["-c", `sed -u -f ~/turns.sed | ${command}`], env } } },
  }),
  { timeout: 400_000 },
);

scenario("the first view's modules are all preloaded, and no grammar is loaded until there is code", async (stage) => {
  const imported = new Set(["main.js"]);
  for (const path of imported) {
    for (const [, relative] of readFileSync(join(SOURCE, path), "utf8").matchAll(/^import [^;]*?"(\.[^"]+)";/gm))
      imported.add(join(path, "..", relative));
  }
  const page = await stage.converse();
  const preloaded = await page
    .locator('[rel="modulepreload"]')
    .evaluateAll((all) => all.map((it) => it.getAttribute("href")));
  assert.deepEqual(["main.js", "early.js", ...preloaded].sort(), [...imported].sort());
  assert.deepEqual(page.workers(), []);
});

scenario("on a desktop, each menu opens under its button", async (stage) => {
  const page = await stage.converse();
  await page.setViewportSize(DESKTOP);
  for (const title of ["Model", "Mode"]) {
    const opener = page.getByRole("button", { name: `${title}: ` });
    await opener.click();
    const [above, menu] = [
      await opener.boundingBox(),
      await page.getByRole("group", { name: title, exact: true }).boundingBox(),
    ];
    assert.deepEqual([menu.x, menu.y].map(Math.round), [above.x, above.y + above.height].map(Math.round));
    await page.keyboard.press("Escape");
  }
});
