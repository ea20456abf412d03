// A click, a tap or a key reaches only what the person saw.

import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { join } from "node:path";

import { delegatingModel, telegram } from "./peers.js";
import { scenario } from "./scenario.js";
import { PHONE, script } from "./stage.js";
import { ask, button, holds, idle, reply, write } from "./steps.js";

/** The middle of a control, once it can be clicked. */
async function middleOf(control) {
  await control.click({ trial: true });
  const { x, y, width, height } = await control.boundingBox();
  return { x: x + width / 2, y: y + height / 2 };
}

/** Returns a function that taps as a finger would that came down a tenth of a second after `selector` first matched. */
async function fingerFor(page, selector) {
  const arrival = await page.evaluateHandle((selector) => {
    const time = new Promise((resolve) => {
      const look = () => document.querySelector(selector) && resolve(Date.now());
      new MutationObserver(look).observe(document.body, { childList: true, subtree: true });
    });
    return { time };
  }, selector);
  const input = await page.context().newCDPSession(page);
  return async (where) => {
    const timestamp = (await arrival.evaluate((it) => it.time)) / 1000 + 0.1;
    const touchPoints = [await where()];
    const click = await page.evaluateHandle(() => ({
      done: new Promise((resolve) => addEventListener("mouseup", () => setTimeout(resolve), true)),
    }));
    await input.send("Input.dispatchTouchEvent", { type: "touchStart", touchPoints, timestamp });
    await input.send("Input.dispatchTouchEvent", { type: "touchEnd", touchPoints: [], timestamp: timestamp + 0.05 });
    await click.evaluate((it) => it.done);
  };
}

/** Its second half comes only when the next control has slid into the place of the first. */
async function doubleClick(page, controls) {
  const { x, y } = await middleOf(controls.first());
  await page.mouse.click(x, y);
  await controls.nth(1).waitFor({ state: "detached" });
  await controls.click({ trial: true });
  await page.mouse.down({ clickCount: 2 });
  await page.mouse.up({ clickCount: 2 });
}

/** Once the page has read this anew, the gateway has had all that the page sent before. */
async function reopen(page, text) {
  await page.reload();
  await page.getByText(text).first().waitFor();
}

scenario("a card that arrives does not move the form, and takes no tap that was already on its way", async (stage) => {
  const [asker, page, file] = [await stage.converse(), await stage.visit(), join(stage.repo, "a.txt")];
  // High enough for the form and the card.
  await page.setViewportSize({ ...PHONE, height: 1400 });
  await page.getByRole("radio", { name: "demo" }).waitFor();
  const folder = page.getByLabel("Project", { exact: true });
  const [place, tap] = [await folder.boundingBox(), await fingerFor(page, ".card")];
  await asker.say(script(write(file)));
  await tap(() => middleOf(button(page, "Allow once")));
  const placeNow = await folder.boundingBox();
  await button(page, "Deny").click();
  await reply(asker, "reject_once");
  assert.deepEqual([existsSync(file), placeNow], [false, place]);
});

scenario("the next card takes neither a late tap nor a second or held Enter", async (stage) => {
  const page = await stage.converse();
  const [first, second] = ["first", "second"].map((name) => join(stage.repo, name));
  await page.say(script(write(first), write(second)));
  await page.getByLabel("Message").fill("half a thought");
  await button(page, "Deny").focus();
  await page.locator(".card").evaluate((it) => (it.dataset.old = ""));
  const tap = await fingerFor(page, ".card:not([data-old])");
  await page.keyboard.press("Enter");
  await page.keyboard.press("Enter");
  await tap(() => middleOf(button(page, "Allow once")));
  await button(page, "Deny").click();
  await idle(page);
  assert.deepEqual([existsSync(second), await page.getByLabel("Message").inputValue()], [false, "half a thought"]);

  await page.getByLabel("Message").fill("/acp sta");
  await page.keyboard.down("Enter");
  await page.keyboard.down("Enter");
  await holds(page.getByLabel("Message"), "/acp status ");
});

scenario("a row that has just taken another's place in the list is not opened", async (stage) => {
  const older = await stage.converse();
  await stage.converse();
  const page = await stage.visit();
  await page.locator(".sessions li").nth(1).waitFor();
  const top = await middleOf(page.locator(".sessions li a").first());
  const tap = await fingerFor(page, '.sessions [data-state="waiting"]');
  ask(stage, older.key);
  await tap(() => top);
  assert.equal(page.url(), `${stage.origin}/#/start`);
  await page.locator(".sessions li a").first().click();
  await page.waitForURL((url) => decodeURIComponent(url.hash).endsWith(older.key));
});

scenario(
  "a slow start leaves the person where they have gone meanwhile",
  async (stage) => {
    const [page, [, pass]] = [await stage.converse(), stage.gate("start")];
    await page.getByRole("link", { name: "New session" }).click();
    await page.getByRole("radio", { name: "slow" }).check();
    await button(page, "Start").click();
    await page.getByRole("link", { name: /scripted in repo/ }).click();
    await page.getByLabel("Message").pressSequentially("half ");
    pass();
    await page.getByRole("link", { name: /slow in repo/ }).click({ trial: true });
    await page.keyboard.type("and the rest");
    await page.keyboard.press("Enter");
    await reply(page, "echo: ");
    assert.deepEqual(stage.call("chat.history", { sessionKey: page.key }).messages[0]?.content, "half and the rest");
    await page.getByRole("link", { name: "New session" }).click();
    await page.getByRole("link", { name: "Open it" }).click();
    await page.getByRole("heading", { name: "slow in repo" }).waitFor();
  },
  ({ command, env }) => ({
    acp: {
      agents: { scripted: { command, env }, slow: { command: "sh", args: ["-c", `cat ~/start; exec ${command}`] } },
    },
  }),
);

for (const command of ["/acp close", "/new"]) {
  scenario(`a message written while the link is down goes back in the box after ${command}`, async (stage) => {
    stage.drover("agent", "--agent", "scripted", "--session-key", "k", "-m", "hello");
    const [page, key] = [await stage.visit(), "agent:scripted:k"];
    await page.getByRole("link", { name: /hello/ }).click();
    await reply(page, "echo: hello");
    stage.cut();
    await page.getByText("The gateway cannot be reached").waitFor();
    await page.getByLabel("Message").fill("delete it all");
    await page.keyboard.press("Enter");
    stage.drover("agent", "--session-key", key, "-m", command);
    stage.mend();
    await page.getByRole("alert").getByText("closed or replaced").waitFor();
    if (command !== "/new") await page.getByText("This session is closed").waitFor();
    await holds(page.getByLabel("Message"), "delete it all");
    const { messages } = stage.call("chat.history", { sessionKey: key });
    assert.deepEqual(
      messages.map((it) => it.command),
      command === "/new" ? [command] : [],
    );
  });
}

scenario(
  "a double click lets one stranger in, and discards one message",
  async (stage) => {
    for (const words of ["one", "two"])
      await once(stage.start("message", "send", "--channel", "telegram", "--target", "7", "-m", words), "exit");
    const page = await stage.visit();
    await page.getByRole("link", { name: "System" }).click();
    for (const name of ["Let in", "Discard"]) {
      await page.getByRole("button", { name }).nth(1).waitFor();
      await doubleClick(page, page.getByRole("button", { name }));
    }
    await reopen(page, "Pairing requests");
    const failed = stage.call("deliveries.list", {}).deliveries.filter((it) => it.status === "failed");
    assert.deepEqual([stage.call("pairing.list", {}).requests.length, failed.length], [1, 1]);
  },
  await telegram("Ann", "Bob"),
);

scenario(
  "Enter cancels the task whose button has the focus, after another has arrived",
  async (stage) => {
    const delegate = (label) =>
      once(stage.start("agent", "--agent", "main", "--permissions", "approve-all", "-m", `delegate ${label}`), "exit");
    const page = await stage.visit();
    await page.getByRole("link", { name: "Tasks" }).click();
    await delegate("meant");
    await button(page, "Cancel").focus();
    await delegate("newer");
    await page.getByRole("link", { name: "newer", exact: true }).waitFor();
    await page.keyboard.press("Enter");
    await page.locator('.tasks [data-state="cancelled"]').waitFor();
    const states = Object.fromEntries(stage.call("tasks.list", {}).tasks.map((it) => [it.label, it.status]));
    assert.deepEqual(states, { meant: "cancelled", newer: "running" });
    await button(page, "Cancel").click();
    await button(page, "Cancel").waitFor({ state: "detached" });
  },
  await delegatingModel(),
);

scenario(
  "a model is chosen whatever its id holds",
  async (stage) => {
    const page = await stage.converse();
    await page.getByRole("button", { name: "Model: " }).click();
    await button(page, "it's 5.4 (fast)").click();
    await button(page, "Model: it's 5.4 (fast)").waitFor();
    await page.say(script("Report"));
    await reply(page, '"model":"it\'s 5.4 (fast)"');
  },
  ({ command, env }) => {
    const renamed = `sed -u "s/it's 5.4 (fast)/gpt-5.4/g" | ${command} | sed -u "s/gpt-5.4/it's 5.4 (fast)/g"`;
    return { acp: { agents: { scripted: { command: "sh", args: ["-c", renamed], env } } } };
  },
);

scenario("an option and added words both arrive, and an option can be taken back", async (stage) => {
  const page = await stage.converse();
  for (const [choices, expected] of [
    [["Blue"], ["Blue", "but pale"]],
    [["Blue", "None of these"], ["but pale"]],
  ]) {
    const id = ask(stage, page.key, [{ label: "Red" }, { label: "Blue" }]);
    for (const name of choices) await page.getByRole("radio", { name }).check();
    await page.getByLabel("Your own answer").fill("but pale");
    await page.keyboard.press("Enter");
    await page.getByRole("form", { name: "Question" }).waitFor({ state: "detached" });
    assert.deepEqual(stage.call("question.waitAnswer", { id }).answers.answers.colour, expected);
  }
});
