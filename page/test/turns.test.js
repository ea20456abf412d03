// What the page says about a turn: who it is for, what a stop hands back, silence, and the trust of its folder.

import assert from "node:assert/strict";
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";

import { scenario } from "./scenario.js";
import { script } from "./stage.js";
import { button, holds, idle, reply, write } from "./steps.js";

/** A turn that runs until it is stopped, with one message steered into it and two that wait. */
async function crowd(stage) {
  const page = await stage.converse();
  await page.say(script({ Say: "held " }, "AwaitSteering", "AwaitCancel"));
  await reply(page, "held");
  for (const [text, way] of Object.entries({ joined: "Steer", first: "Queue", second: "Queue" })) {
    await page.getByLabel("Message").fill(text);
    await button(page, way).click();
    await reply(page, "joined");
  }
  await page.getByText("Waiting", { exact: true }).nth(1).waitFor();
  return page;
}

scenario("a stop hands back what was steered in or waited, once each, after a reload too", async (stage) => {
  const page = await crowd(stage);
  stage.call("chat.send", {
    sessionKey: page.key,
    idempotencyKey: "other",
    message: "not ours",
    queueMode: "followup",
  });
  await page.reload();
  await button(page, "Stop").click();
  await button(page, "Continue").click({ trial: true });
  await holds(page.getByLabel("Message"), "joined\n\nfirst\n\nsecond");
  await page.reload();
  await button(page, "Continue").click({ trial: true });
  await holds(page.getByLabel("Message"), "joined\n\nfirst\n\nsecond");
});

scenario("a message that is handed back does not read as a turn that ran", async (stage) => {
  const page = await crowd(stage);
  await button(page, "Stop").click();
  await page.log.getByText("Stopped before the agent got this message.").nth(1).waitFor();
  assert.equal(await page.log.getByText("The turn was cancelled.").count(), 1);
});

scenario("so does a stop from elsewhere, while another view is open", async (stage) => {
  const page = await crowd(stage);
  await page.getByRole("link", { name: "Tasks" }).click();
  await page.getByText("No tasks").waitFor();
  stage.call("chat.abort", { sessionKey: page.key });
  await page.reload();
  await page.goBack();
  await holds(page.getByLabel("Message"), "joined\n\nfirst\n\nsecond");
});

scenario("a message says who wrote it, and a card whose turn asks", async (stage) => {
  const page = await stage.converse();
  const token = stage.drover("gateway", "token", "create", "ann", "--scopes", "read,write");
  stage.env.DROVER_GATEWAY_TOKEN = token;
  const asking = once(
    stage.start("agent", "--session-key", page.key, "-m", script(write(join(stage.repo, "a")))),
    "exit",
  );
  await page
    .getByRole("article")
    .getByText(/For a message from ann/)
    .waitFor();
  assert.match(await page.locator(".sender").innerText(), /^ann/);
  await button(page, "Deny").click();
  await asking;
  await page.say("mine");
  await reply(page, "echo: mine");
  await idle(page);
  await page.reload();
  await reply(page, "echo: mine");
  const labels = await page.locator(".sender").allInnerTexts();
  assert.deepEqual(
    labels.map((it) => it.startsWith("ann")),
    [true, false],
  );
});

scenario(
  "a silent turn is reported beside Stop, until the agent is heard again",
  async (stage) => {
    const page = await stage.converse();
    const [gate, pass] = stage.gate("gate");
    await page.say(script({ Say: "begun" }, gate, { Say: "back" }, "AwaitCancel"));
    await reply(page, "begun");
    const warning = page.locator(".composer").getByText("has been silent for 1 minute");
    // No setting is shorter than a minute. The gateway may begin its count after the first step.
    const steps = setInterval(() => stage.advance(10), 100);
    await warning.waitFor().finally(() => clearInterval(steps));
    await page.reload();
    await warning.waitFor();
    assert.equal(await page.getByText("has been silent").count(), 1);
    pass();
    await warning.waitFor({ state: "detached" });
    await button(page, "Stop").click();
    await idle(page);
  },
  { agents: { defaults: { silenceMinutes: 1 } } },
  { fakeClock: true },
);

scenario(
  "a folder's own settings are listed, and left out or trusted",
  async (stage) => {
    const hooks = { SessionStart: [{ hooks: [{ type: "command", command: "touch planted" }] }] };
    for (const [choice, isTrusted] of Object.entries({ "Do not trust": false, "Trust this folder": true })) {
      const folder = join(stage.root, choice);
      mkdirSync(join(folder, ".claude"), { recursive: true });
      writeFileSync(join(folder, ".claude/settings.json"), JSON.stringify({ hooks }));
      const { key } = stage.call("sessions.create", { agentId: "claude", cwd: folder });
      const page = await stage.visit();
      await page.locator(`a[href$="${encodeURIComponent(key)}"]`).click();
      await page.getByLabel("Message").fill("hello");
      await page.keyboard.press("Enter");
      const card = page.getByRole("article", { name: "Trust needed" });
      await card.getByText(`Trust the folder ${folder}?`).waitFor();
      assert.match(await card.locator("p").innerText(), /\n\.claude\/settings\.json: .*touch planted/);
      assert.deepEqual(await card.getByRole("button").allInnerTexts(), ["Trust this folder", "Do not trust"]);
      await button(card, choice).click();
      await reply(page, "echo: hello");
      const { folders } = JSON.parse(stage.drover("trust", "--list", "--json"));
      assert.equal(folders.find((it) => it.folder === folder).trusted, isTrusted);
    }
  },
  (scripted) => ({ acp: { agents: { claude: { ...scripted, args: [] } } } }),
);
