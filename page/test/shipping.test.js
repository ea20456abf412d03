// From `/task` to a pushed branch, at a phone's width.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";

import { scenario } from "./scenario.js";
import { PHONE, script } from "./stage.js";
import { button, chooseInMenu, confirm, holds, reply } from "./steps.js";

const CHECK = "if test -e broken; then echo '<b>2 tests fail</b>'; exit 1; fi";

/** The agents run with no sandbox, so that they keep their files in the scratch home. */
async function open(stage) {
  stage.shell(`git init -q -b main; git commit -q --allow-empty -m first; git init -q --bare ~/shop.git
    git remote add origin ~/shop.git; git push -qu origin main
    git config user.name Ann; git config user.email ann@example.com
    mkdir ~/bin; printf '#!/bin/sh\\nexit 1\\n' >~/bin/bwrap; chmod +x ~/bin/bwrap`);
  await stage.stop("SIGTERM");
  stage.env.PATH = `${stage.root}/bin:${stage.env.PATH}`;
  await stage.serve();
  stage.drover("agent", "--agent", "scripted", "--session-key", "desk", "--cwd", stage.repo, "-m", "hello");
  const page = await stage.visit();
  await page.setViewportSize(PHONE);
  await page.locator(".sessions").waitFor({ state: "attached" });
  await page.goto(`${stage.origin}/#/session/agent:scripted:desk`);
  await reply(page, "echo: hello");
  return page;
}

const plan = (stage, lines) =>
  writeFileSync(join(stage.root, "next.json"), script({ Shell: lines }, { Say: "It adds up." }));
const config = (scripted) => ({
  acp: { agents: { scripted, other: scripted } },
  projects: { checkRetries: 0, entries: { shop: { path: "~/repo", check: CHECK } } },
});

scenario(
  "a task is checked, fixed, shipped with an edited message, discarded and restored",
  async (stage) => {
    const page = await open(stage);
    plan(stage, "echo 4 >total; touch broken");
    await page.say("/task fix the cart");
    await page.locator("pre", { hasText: "<b>2 tests fail</b>" }).waitFor();
    assert.ok(!page.url().includes("desk"));
    await page.reload();
    await page.getByText("There is no sandbox, because").waitFor();

    plan(stage, "rm broken");
    await button(page, "Fix").click();
    await reply(page, "passed in");
    await button(page, "Ship").click();
    const message = page.getByRole("dialog").getByLabel("Message");
    await holds(message, "Fix the cart\n\nIt adds up.");
    await message.fill("Mend the total\n\nFor good.");
    await confirm(page, "Ship");
    await reply(page, "Pushed “Mend the total”");
    assert.equal(
      stage.shell("git -C ~/shop.git log -1 --format=%B drover/mend-the-total"),
      "Mend the total\n\nFor good.",
    );

    await chooseInMenu(page, "Discard the worktree");
    await confirm(page, "Discard");
    await page.getByText("This session is closed.").waitFor();
    await page.goto(`${stage.origin}/#/worktrees`);
    await button(page, "Restore").click();
    await page.locator(".row", { hasText: "check passed" }).waitFor();
  },
  config,
);

scenario(
  "a race is shown side by side, and one button keeps the winner",
  async (stage) => {
    const page = await open(stage);
    const work = "echo 4 >total; case $DROVER_WORKTREE_BRANCH in */scripted*) touch broken;; esac";
    await page.say(`/race --agents scripted,other ${script({ Shell: work })}`);
    await page.getByRole("row", { name: "Agent 1. other 2. scripted" }).waitFor();
    await page.getByRole("row", { name: "Check ✓ passed ✗ failed" }).waitFor();
    await button(page, "Keep other").click();
    await reply(page, "Kept other-");
    await button(page, "Ship").click();
    await reply(page, "Pushed");
  },
  config,
);
