// Jobs, their costs and a budget, at a phone's width.

import assert from "node:assert/strict";

import { scenario } from "./scenario.js";
import { PHONE, script } from "./stage.js";
import { button, confirm, reply } from "./steps.js";

const costing = (amount) => ({
  Update: { sessionUpdate: "usage_update", used: 10, size: 100, cost: { amount, currency: "USD" } },
});

scenario(
  "a job is made, run past its budget, edited and removed, and its cost is charted",
  async (stage) => {
    const page = await stage.visit();
    await page.getByRole("link", { name: "Jobs" }).click();
    await page.setViewportSize(PHONE);
    await button(page, "New job").click();
    await page.getByLabel("Name").fill("<b>deps</b>");
    await page.getByLabel("Prompt").fill(script(costing(1.5), { Say: "<i>All current.</i>" }));
    await page.getByRole("textbox", { name: "Schedule" }).fill("0 25 * * *");
    await page.getByLabel("Permissions").selectOption("Allow all");
    await page.getByLabel("Agent").selectOption("scripted");
    await button(page, "Save").click();
    await page.getByRole("alert").getByText("is no cron expression").waitFor();
    await page.getByRole("textbox", { name: "Schedule" }).fill("0 7 29 2 *");
    await button(page, "Save").click();
    await page.getByText("Saved. Its next runs: ").waitFor();

    await button(page, "Run now").click();
    await page.locator(".runs .row", { hasText: "$1.50" }).getByText("<i>All current.</i>").waitFor();
    await button(page, "Run now").click();
    await page.locator(".runs .row", { hasText: "running" }).getByRole("link").click();
    await page.getByText("Today's work has cost $1.50").waitFor();
    await button(page, "Go on").click();
    await reply(page, "All current.");

    await page.goto(`${stage.origin}/#/usage`);
    await page.locator(".bar", { hasText: "Today's budget" }).getByText("$3.00 of $1.00").waitFor();
    await button(page, "Job").click();
    await page.locator(".bar", { hasText: "<b>deps</b>" }).getByText("2 turns").waitFor();

    await page.goto(`${stage.origin}/#/jobs`);
    await button(page, "Edit").click();
    await page.getByLabel("When").selectOption("At an interval");
    await page.getByRole("textbox", { name: "Schedule" }).fill("2h");
    await button(page, "Save").click();
    await page.getByText("Every 2h").waitFor();
    assert.equal(stage.call("jobs.list", {}).jobs[0].permissions, "approve-all");
    stage.drover("cron", "disable", "<b>deps</b>");
    await button(page, "Enable").waitFor();
    await button(page, "Check").click();
    await page.getByText("Work that asks would wait unseen.").waitFor();
    await button(page, "Remove").click();
    await confirm(page, "Remove");
    await page.getByText("No jobs.").waitFor();
  },
  { budgets: { dailyUsd: 1 } },
);
