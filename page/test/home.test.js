// The list, Start, worktrees, and what shows by itself.

import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { join } from "node:path";

import { telegram } from "./peers.js";
import { scenario } from "./scenario.js";
import { PHONE, script } from "./stage.js";
import { ask, button, chooseInMenu, confirm, holds, idle, reply } from "./steps.js";

const rows = (page) => page.locator(".sessions li strong").allInnerTexts();
const run = (stage, agent, key, cwd, message) =>
  stage.drover("agent", "--agent", agent, "--session-key", key, "--cwd", join(stage.root, cwd), "-m", message);

scenario("home groups what waits, works and has finished by project, and a look marks it as read", async (stage) => {
  stage.shell("mkdir -p ~/shop ~/old/shop ~/blog");
  run(stage, "scripted", "a", "shop", "asking");
  run(stage, "scripted", "b", "old/shop", "ended");
  run(stage, "scripted", "c", "blog", "busy");
  ask(stage, "agent:scripted:a");
  stage.call("chat.send", { sessionKey: "agent:scripted:c", idempotencyKey: "c", message: script("AwaitCancel") });
  const page = await stage.visit();
  await page.locator('[data-state="waiting"]').waitFor();
  assert.deepEqual(
    await page.locator(".sessions :is(h2, h3, strong)").allTextContents(),
    "Needs you,~/shop,asking,Working,blog,busy,Finished,~/old/shop,ended".split(","),
  );
  await page.getByRole("link", { name: /^ended/ }).click();
  await page.getByRole("heading", { name: "Recent" }).waitFor();
  await page.getByRole("link", { name: "Tasks" }).click();
  stage.call("chat.abort", { sessionKey: "agent:scripted:c" });
  run(stage, "scripted", "b", "old/shop", "again");
  await button(page, "Mark as read").click();
  await page.getByRole("heading", { name: "Finished" }).waitFor({ state: "detached" });
});

scenario("a search goes by what the rows show and what was said, and takes no title away", async (stage) => {
  stage.shell("mkdir ~/shop ~/blog");
  run(stage, "demo", "a", "shop", "Café menu");
  run(stage, "scripted", "b", "blog", "first post");
  run(stage, "scripted", "b", "blog", "about quinces");
  const page = await stage.visit();
  await page.getByRole("link", { name: /^first post/ }).click();
  for (const [words, expected] of [
    ["demo shop", ["Café menu"]],
    ["QUINCE", ["first post"]],
    ["~/shop", ["Café menu"]],
    ["tmp blog", []],
    ["CAFE", ["Café menu"]],
  ]) {
    await page.getByLabel("Search sessions").fill(words);
    await page.waitForFunction(
      (titles) => `${[...document.querySelectorAll(".sessions li strong")].map((it) => it.textContent)}` === titles,
      `${expected}`,
    );
  }
  assert.equal(await page.locator("main h1").innerText(), "first post");
});

scenario("a session is renamed and closed by its menu, and can still be read", async (stage) => {
  const page = await stage.converse();
  await page.say("/status");
  await page.say("before");
  await reply(page, "echo: before");
  await idle(page);
  await chooseInMenu(page, "Start afresh");
  await confirm(page, "Start afresh");
  await page.log.getByText("/status").waitFor({ state: "detached" });
  await page.say("after");
  await reply(page, "echo: after");
  await chooseInMenu(page, "Rename");
  await page.getByRole("dialog").getByLabel("Name").fill('--the "menu"');
  await page.keyboard.press("Enter");
  await page.getByRole("heading", { name: '--the "menu"' }).waitFor();
  await chooseInMenu(page, "Close");
  await confirm(page, "Close");
  await page.getByText("No sessions yet").waitFor();
  await button(page, "Closed sessions").click();
  await page.getByRole("link", { name: /^before/ }).click();
  await reply(page, "echo: before");
  await page.getByText("This session is closed.").waitFor();
  assert.deepEqual(await rows(page), ['--the "menu"', "before"]);
});

scenario(
  "Start takes a prompt, a project, a profile and a worktree, remembers them, and the work is merged",
  async (stage) => {
    stage.shell("mkdir -p ~/code/shop/src; cd ~/code/shop; git init -q; git commit -q --allow-empty -m first");
    stage.shell("git config --global user.name t; git config --global user.email t@example.com");
    const page = await stage.visit();
    const [folder, chips] = [
      page.getByLabel("Project", { exact: true }),
      page.getByRole("group", { name: "Projects and folders" }),
    ];
    await page.getByRole("radio", { name: "scripted" }).check();
    await folder.fill("~/co");
    await button(chips, "code/").click();
    await holds(folder, "~/code/");
    await button(chips, "shop").click();
    await page.getByLabel("Permissions").selectOption("Allow all");
    await page.getByLabel("In a worktree").check();
    await page.getByLabel("Name").fill("Add a file");
    await page.getByLabel("Prompt").fill(script({ Shell: "echo made >made" }, { Say: "Done." }));
    await page.reload();
    await button(page, "Start").click();
    await page.getByText("Changed 1 file").waitFor();
    await button(page, "Permissions: Allow all").waitFor();
    assert.ok(!existsSync(join(stage.root, "code/shop/made")));

    await page.getByRole("link", { name: "New session" }).click();
    await page.locator('[type="radio"]:checked').waitFor();
    const values = await Promise.all(
      ["Prompt", "Project", "Permissions"].map((it) =>
        page.getByLabel(it, { exact: it !== "Permissions" }).inputValue(),
      ),
    );
    assert.deepEqual(
      [...values, await page.getByLabel("In a worktree").isChecked()],
      ["", "~/code/shop", "approve-all", true],
    );

    await page.getByRole("link", { name: "Worktrees" }).click();
    await page.locator(".row", { hasText: /Add a file.*1 uncommitted file/s }).waitFor();
    await button(page, "Merge").click();
    await confirm(page, "Merge");
    await page.getByText("nothing unmerged").waitFor();
    assert.equal(readFileSync(join(stage.root, "code/shop/made"), "utf8"), "made\n");
  },
  { projects: { roots: ["~/code"] } },
);

scenario(
  "a prompt runs once, even if the tab is closed while its agent starts",
  async (stage) => {
    const [page, [, pass]] = [await stage.visit(), stage.gate("start")];
    stage.gate("begun");
    const started = readFile(join(stage.root, "begun"));
    await page.getByRole("radio", { name: "slow" }).check();
    await page.getByLabel("Prompt").fill("walk away");
    await button(page, "Start").click();
    await started;
    await page.close();
    const again = await stage.visit();
    await button(again, "Starting the agent…").waitFor();
    pass();
    await again.getByRole("link", { name: "Open it" }).click();
    await reply(again, "echo: walk away");
    assert.deepEqual([await rows(again), await again.locator(".user").count()], [["walk away"], 1]);
  },
  ({ command }) => ({
    acp: { agents: { slow: { command: "sh", args: ["-c", `echo >~/begun; cat ~/start; exec ${command}`] } } },
  }),
);

scenario("starts that were made in an outage all begin after it, in whichever view", async (stage) => {
  const page = await stage.visit();
  await page.getByRole("radio", { name: "scripted" }).check();
  await page.waitForFunction(() => navigator.serviceWorker.controller);
  stage.cut();
  await page.getByText("The gateway cannot be reached").waitFor();
  for (const prompt of ["job one", "job two"]) {
    await page.getByLabel("Prompt").fill(prompt);
    await page.keyboard.press("Enter");
    await page.locator(".row", { hasText: prompt }).waitFor();
  }
  await page.getByRole("link", { name: "Tasks" }).click();
  stage.mend();
  for (const name of [/^job one/, /^job two/]) await page.getByRole("link", { name }).waitFor();
});

scenario("what another process does shows by itself, and an idle page sends nothing", async (stage) => {
  await stage.context.clock.install();
  const page = await stage.visit("");
  const sent = [];
  page.on("websocket", (socket) => socket.on("framesent", ({ payload }) => sent.push(JSON.parse(payload).method)));
  await page.goto(`${stage.origin}/${new URL(stage.drover("dashboard")).hash}`);
  await page.getByText("No sessions yet").waitFor();
  stage.drover("agent", "--local", "--agent", "scripted", "-m", "done elsewhere");
  await page.getByRole("link", { name: /^done elsewhere/ }).waitFor();
  await page.getByLabel("Search sessions").fill("zzz");
  await page.getByText("No session has those words.").waitFor();
  await page.clock.runFor(1000);
  const before = sent.length;
  await page.clock.runFor(60_000);
  // A poll would have come a dozen times. The news of the turn above may still be on its way.
  assert.ok(before > 0 && sent.length - before <= 2, `${sent}`);
});

scenario(
  "a request and a stranger show from inside another conversation, and pairings are managed",
  async (stage) => {
    const [other, page] = [await stage.converse(), await stage.converse()];
    await page.setViewportSize(PHONE);
    // No frame is drawn in a tab that is in the background.
    await other.evaluate(() => (window.requestAnimationFrame = () => 0));
    ask(stage, other.key);
    await page.getByRole("link", { name: /Back to the sessions 1 waiting/ }).waitFor();
    await other.waitForFunction(() => document.title === "(1) Drover", null, { polling: 20 });

    await page.getByLabel("Something needs looking at").click();
    const row = (name) => page.locator(".row", { hasText: new RegExp(`^\\s*${name}`) });
    await button(row("Bob"), "Reject").click();
    await row("Bob").waitFor({ state: "detached" });
    await button(row("Ann"), "Let in as the owner").click();
    await button(row("Ann"), "Revoke").click();
    await confirm(page, "Revoke");
    await row("Ann").waitFor({ state: "detached" });
    assert.deepEqual(stage.call("pairing.list", {}), { requests: [], approved: [], needsOwner: true });
    await once(stage.start("message", "send", "--channel", "telegram", "--target", "7", "-m", "Lost words"), "exit");
    await button(row("Lost words"), "Retry").waitFor();
  },
  await telegram("Ann", "Bob"),
);

scenario("the list is one stop for the Tab key, and the arrows move in it", async (stage) => {
  for (const key of ["a", "b", "c"]) run(stage, "scripted", key, "repo", `about ${key}`);
  const page = await stage.visit();
  await page.locator(".sessions li").nth(2).waitFor();
  await page.getByLabel("Search sessions").focus();
  for (const key of ["Tab", "Tab", "ArrowDown", "Enter"]) await page.keyboard.press(key);
  await reply(page, "echo: about b");
  assert.equal(await page.locator('.sessions li [tabindex="0"]').count(), 1);
});

scenario(
  "a session is listed with its title while its first turn runs, however late its agent starts",
  async (stage) => {
    const page = await stage.converse();
    const [[, start], [gate, finish]] = [stage.gate("start"), stage.gate("finish")];
    writeFileSync(join(stage.root, "next.json"), script({ Say: "Begun." }, gate));
    stage.call("chat.send", { sessionKey: "agent:late:one", idempotencyKey: "one", message: "Mend the roof" });
    // The list that shows this was read after the turn began.
    stage.call("sessions.rename", { sessionKey: page.key, label: "Renamed" });
    await page.locator(".sessions").getByText("Renamed").waitFor();
    start();
    await page.locator('.sessions a[data-group="working"]').getByText("Mend the roof").waitFor();
    finish();
  },
  ({ command, env }) => ({
    acp: {
      agents: {
        scripted: { command, env },
        late: { command: "sh", args: ["-c", `cat ~/start; exec ${command}`], env },
      },
    },
  }),
);
