import assert from "node:assert/strict";

import { once } from "node:events";
import { copyFileSync, existsSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";

import { scenario } from "./scenario.js";
import { script } from "./stage.js";
import { allCalls, holds, idle, messagesRead, replies, reply, scrollToStart, write } from "./steps.js";

const PICTURE = join(import.meta.dirname, "../../tests/it/copilot/dot.png");
const toolCalls = (length) =>
  Array.from({ length }, (_, index) => ({
    Update: { sessionUpdate: "tool_call", toolCallId: `${index}`, title: `call ${index}`, status: "completed" },
  }));

scenario("a newcomer gets a reply from the demo, after a folder that does not exist", async (stage) => {
  const wrong = await stage.visit();
  await wrong.getByRole("radio", { name: "demo" }).check();
  assert.deepEqual(await wrong.locator(".choices label").allInnerTexts(), ["scripted", "demo"]);
  await wrong.getByLabel("Project", { exact: true }).fill("~/absent");
  await wrong.keyboard.press("Enter");
  await wrong.getByRole("alert").getByText("absent is no folder").waitFor();

  const page = await stage.converse("demo");
  await page.say("hello");
  await reply(page, "No model is behind it");
  await wrong.getByRole("link", { name: /hello.*demo/ }).waitFor();
});

scenario("a turn streams, with its plan and tools, and is steered and stopped", async (stage) => {
  const page = await stage.converse();
  const plan = {
    sessionUpdate: "plan",
    entries: [{ content: "Look around", priority: "high", status: "in_progress" }],
  };
  const call = {
    sessionUpdate: "tool_call",
    toolCallId: "t",
    title: "List files",
    status: "completed",
    content: [{ type: "content", content: { type: "text", text: "a.txt" } }],
  };
  await page.say(
    script(
      { Update: plan },
      { Update: call },
      { Say: "Some **bold" },
      { Say: "** words\n\n```\ncode\n```\n" },
      "AwaitSteering",
      "AwaitCancel",
    ),
  );
  const looksRight = async () => {
    await page.locator(".reply strong", { hasText: "bold" }).waitFor();
    assert.equal(await page.locator(".reply pre").innerText(), "code");
    assert.equal(await page.getByLabel("Plan").innerText(), "Look around");
    await page.locator(".tool summary").click();
    await page.locator(".tool .output", { hasText: "a.txt" }).waitFor();
  };
  await looksRight();
  await page.getByLabel("Message").fill("turn left");
  await page.getByRole("button", { name: "Steer" }).click();
  await reply(page, "turn left");
  await page.getByRole("button", { name: "Stop" }).click();
  await page.getByRole("button", { name: "Continue" }).waitFor();
  await page.reload();
  await looksRight();
  assert.equal(await page.getByText("turn left", { exact: true }).and(page.locator(".user")).count(), 1);
});

scenario("an approval shows its diff, puts its session first, and settles everywhere", async (stage) => {
  const [page, other, file] = [await stage.converse(), await stage.converse(), join(stage.repo, "a.txt")];
  await page.say(script(write(file)));
  await other.getByRole("link", { name: "New session" }).click();
  const cards = [page, other].map((it) => it.getByRole("article", { name: "Permission needed" }));
  await Promise.all(cards.map((it) => it.waitFor()));
  assert.deepEqual(await cards[0].locator("del, ins").allInnerTexts(), ["- old", "+ new"]);
  assert.deepEqual(
    [await other.locator(".sessions .state").first().innerText(), await other.title(), existsSync(file)],
    ["waiting", "(1) Drover", false],
  );
  await cards[1].getByRole("button", { name: "Allow once" }).click();
  await cards[0].waitFor({ state: "detached" });
  await reply(page, "allow_once");
  assert.equal(readFileSync(file, "utf8"), "same\nnew\n");
});

scenario("a question is answered by a choice or in words", async (stage) => {
  const page = await stage.converse();
  const asked = (questionId, options) => ({ questionId, header: "Question", question: `${questionId}?`, options });
  const { id } = stage.call("question.request", {
    sessionKey: page.key,
    questions: [asked("colour", [{ label: "Red" }, { label: "Blue" }]), asked("why", [])],
  });
  await page.getByRole("radio", { name: "Blue" }).check();
  await page.getByRole("button", { name: "Answer" }).click();
  await page.getByText("an answer to each question").waitFor();
  await page.getByPlaceholder("Your answer", { exact: true }).fill("the sky");
  await page.keyboard.press("Enter");
  await page.getByRole("form", { name: "Question" }).waitFor({ state: "detached" });
  assert.deepEqual(stage.call("question.waitAnswer", { id }).answers.answers, { colour: ["Blue"], why: ["the sky"] });
});

scenario("after a dropped link there is no gap and no double", async (stage) => {
  const page = await stage.converse();
  const [[first, passFirst], [second, passSecond]] = [stage.gate("first"), stage.gate("second")];
  await page.say(script({ Say: "one " }, first, { Say: "two " }, second, { Say: "three" }));
  await reply(page, "one");
  stage.cut();
  await page.getByText("The gateway cannot be reached").waitFor();
  passFirst();
  stage.mend();
  await reply(page, "two");
  assert.deepEqual(
    (await replies(page)).map((it) => it.trim()),
    ["one two"],
  );

  stage.cut();
  await page.getByText("The gateway cannot be reached").waitFor();
  passSecond();
  await page.say("written offline");
  await page.locator(".unsent").waitFor();
  // The stop does not wait for a turn that still runs.
  const [{ runId }] = stage.call("chat.history", { sessionKey: page.key }).messages;
  assert.equal(stage.call("agent.wait", { runId }).status, "ok");
  await stage.stop("SIGTERM");
  await stage.serve();
  stage.mend();
  await reply(page, "echo: written offline");
  await idle(page);
  await page.waitForFunction(() => document.querySelectorAll(".user").length === 2);
  assert.deepEqual(await replies(page), ["one two three", "echo: written offline"]);
});

scenario("a message that fails while the link is down says why", async (stage) => {
  const page = await stage.converse();
  const [gate, pass] = stage.gate("gate");
  await page.say(script({ Say: "held" }, gate));
  await reply(page, "held");
  await page.say("/acp model absent");
  await page.locator(".user:not(.unsent)", { hasText: "absent" }).waitFor();
  stage.cut();
  pass();
  stage.drover("agent", "--session-key", page.key, "-m", "after it");
  stage.mend();
  await page.locator('[data-severity="problem"]', { hasText: "absent" }).waitFor();
});

scenario("nothing that was written is lost to a stop, a reload or another view", async (stage) => {
  const page = await stage.converse();
  const box = page.getByLabel("Message");
  await page.say(script({ Say: "held" }, "AwaitCancel"));
  await reply(page, "held");
  for (const text of ["first", "second"]) {
    await box.fill(text);
    await page.getByRole("button", { name: "Queue" }).click();
  }
  await page.getByText("Waiting", { exact: true }).nth(1).waitFor();
  await page.getByRole("button", { name: "Stop" }).click();
  await page.waitForFunction(() => document.getElementById("message").value === "first\n\nsecond");
  await page.getByLabel("Attach").setInputFiles(PICTURE);
  await page.getByRole("link", { name: "Tasks" }).click();
  await page.getByText("No tasks").waitFor();
  await page.goBack();
  await page.getByRole("button", { name: "Remove dot.png" }).waitFor();
  await page.reload();
  await holds(box, "first\n\nsecond");
});

scenario("commands and collected messages in mid-turn keep their order, once each", async (stage) => {
  const page = await stage.converse();
  const [gate, pass] = stage.gate("gate");
  await page.say("/queue collect");
  await reply(page, "collect");
  await page.say(script({ Say: "held" }, gate));
  await reply(page, "held");
  for (const text of ["/status", "pear", "quince"]) await page.say(text);
  await reply(page, "State: running");
  await page.getByText("Waiting", { exact: true }).nth(1).waitFor();
  const order = async () =>
    (await page.locator(".user, .reply").allInnerTexts())
      .map((it) => it.match(/^\/\w+|^held|^Session|^echo|pear/)?.[0])
      .filter(Boolean);
  assert.deepEqual(await order(), ["/queue", "held", "/status", "Session", "pear"]);
  pass();
  await reply(page, "echo");
  await page.waitForFunction(() => document.querySelectorAll(".user").length === 4);
  assert.deepEqual(await order(), ["/queue", "held", "/status", "Session", "pear", "echo"]);
});

scenario("a bound session's cards show, and a closed one takes no message", async (stage) => {
  const page = await stage.converse();
  await page.say(`/acp spawn demo --bind here --cwd ${stage.repo}`);
  await reply(page, "Spawned");
  await page.say("write");
  await page.getByRole("button", { name: "Deny" }).click();
  await reply(page, "I wrote nothing");

  const other = await stage.converse();
  await other.say("quince");
  await reply(other, "quince");
  await idle(other);
  await other.say("/acp close");
  await other.getByText("This session is closed").waitFor();
  assert.deepEqual([await other.getByLabel("Message").count(), (await replies(other))[0]], [0, "echo: quince"]);
  await other.goto(`${stage.origin}/#/session/%`);
  await other.getByText("There is no such session").waitFor();
});

scenario("odd Markdown loses no words", async (stage) => {
  const page = await stage.converse();
  const items = Array.from({ length: 900 }, (_, index) => `- item number ${index} of a long list`).join("\n");
  await page.say(
    script({
      Say: `| a | b |\n|---|---|\n| \`x|y\` | LAST |\n\n${"_a*".repeat(5000)}\n\n[price.py](src/price.py:3)\n\n${items}\n\nend`,
    }),
  );
  await reply(page, "end");
  const [shown] = await replies(page);
  assert.ok(shown.includes("LAST") && shown.includes("_a*".repeat(5000)));
  assert.deepEqual(
    [await page.locator(".reply li").count(), await page.getByTitle("src/price.py:3").innerText()],
    [900, "price.py"],
  );
});

scenario("hostile markup stays text", async (stage) => {
  const page = await stage.converse();
  const tags = '<img src=x onerror="alert(1)"><script>alert(1)</script>';
  const text = `${tags}\n\n[a](javascript:alert(1)) ![b](https://example.invalid/b.png) <b>c</b> \`<i>\` a &amp; b < c\n\n${">".repeat(5000)} deep`;
  const call = { toolCallId: "x", title: tags, kind: "execute", rawInput: { command: "rm x\u202e" } };
  await page.say(script({ Say: text }, { Ask: { call, offers: ["allow_once", "reject_once"] } }));
  await page.getByRole("article").getByText("rm x\\u{202e}", { exact: true }).first().waitFor();
  const [shown] = await replies(page);
  for (const words of [tags, "[a](javascript:alert(1))", "<b>c</b>", "<i>", "b < c", "deep"])
    assert.ok(shown.includes(words), words);
  assert.equal(await page.locator("main :is(img, script, b), .home li img").count(), 0);
  assert.equal(await page.locator('a[href^="javascript"]').count(), 0);
  await page.getByRole("button", { name: "Deny" }).click();
});

scenario("commands complete, the model and mode change, and pictures go both ways", async (stage) => {
  const page = await stage.converse();
  await page.getByLabel("Message").pressSequentially("/acp st");
  for (const key of ["ArrowDown", "Tab", "Enter"]) await page.keyboard.press(key);
  await reply(page, `Folder: ${stage.repo}`);
  for (const name of ["Model", "Mode"]) {
    await page.getByRole("button", { name: `${name}: ` }).click();
    const other = page.getByRole("group", { name, exact: true }).locator('[aria-current="false"]').first();
    const chosen = await other.innerText();
    await other.click();
    await page.getByRole("button", { name: `${name}: ${chosen}`, exact: true }).waitFor();
  }
  copyFileSync(PICTURE, join(stage.repo, "dot.png"));
  await page.say(script({ Say: `Look:\nMEDIA:dot.png\n\n![outside](${PICTURE})` }));
  await page.waitForFunction(() => document.querySelector(".reply img")?.naturalWidth === 1);
  await reply(page, "is not shown: it is outside");
  await idle(page);

  await page.getByLabel("Attach").setInputFiles(PICTURE);
  await page.getByRole("button", { name: "Remove dot.png" }).waitFor();
  await page.say("see");
  await reply(page, "[Attached: dot.png]");
});

scenario("a long transcript comes a page at a time, and a long reply whole", async (stage) => {
  const page = await stage.converse();
  const steps = toolCalls(120);
  await page.say(script(...steps, { Count: 20_000 }));
  await reply(page, "19999");
  await idle(page);
  const read = messagesRead(page);
  await page.reload();
  await reply(page, "19999");
  assert.equal(
    (await page.locator(".reply").textContent()).trim(),
    Array.from({ length: 20_000 }, (_, index) => index).join(" "),
  );
  assert.equal(new Set(read.map((it) => it.position)).size, 100);
  assert.deepEqual(
    await allCalls(page),
    steps.map((it) => it.Update.title),
  );

  await page.getByLabel("Go to the end").click();
  read.length = 0;
  await page.say(script({ Say: "short" }));
  await reply(page, "short");
  await idle(page);
  await page.say("/status");
  await page.locator(".answer").waitFor();
  const again = new Set(read.map((it) => it.position)).size;
  assert.ok(0 < again && again < 20, `${again} messages were read after a short turn`);
});

scenario("at phone width it shows one pane, and nothing is wider than the screen", async (stage) => {
  const page = await stage.converse();
  await page.setViewportSize({ width: 360, height: 700 });
  await page.say(script({ Say: "x".repeat(300) }, write(join(stage.repo, "y".repeat(100)))));
  await page.getByRole("button", { name: "Deny" }).waitFor();
  const overflow = () =>
    page.evaluate(() =>
      [document.documentElement, ...document.querySelectorAll(".transcript")].some(
        (it) => it.scrollWidth > it.clientWidth,
      ),
    );
  assert.deepEqual([await overflow(), await page.locator(".home").isVisible()], [false, false]);
  await page.getByRole("button", { name: "Deny" }).click();
  await page.getByRole("link", { name: "Back to the sessions" }).click();
  await page.getByRole("link", { name: "Tasks" }).click();
  await page.getByText("No tasks").waitFor();
});

const refuser = createServer((_, response) =>
  response.writeHead(400).end('{"ok":false,"error_code":400,"description":"chat not found"}'),
);
await once(refuser.listen(0, "127.0.0.1").unref(), "listening");

scenario(
  "the system view shows a broken channel, a failed delivery and the doctor's report",
  async (stage) => {
    await once(
      stage.start("message", "send", "--channel", "telegram", "--target", "1", "-m", "Precious words"),
      "exit",
    );
    const page = await stage.visit();
    await page.getByRole("link", { name: "System" }).click();
    await page.getByText("telegram (default)").first().waitFor();
    await page.getByText("Precious words").waitFor();
    await page.getByRole("button", { name: "Discard" }).click();
    await page.getByText("Everything has been delivered").waitFor();
    await page.getByRole("button", { name: "try each agent" }).click();
    await page.locator(".row", { hasText: "scripted" }).getByText("can be steered").waitFor();
  },
  { channels: { telegram: { botToken: "1:dummy", apiRoot: `http://127.0.0.1:${refuser.address().port}` } } },
);

scenario("completion offers the agent's own commands, and none that it cannot take", async (stage) => {
  const page = await stage.converse();
  const availableCommands = [{ name: "benchmark", description: "Times it" }];
  await page.say(
    script({ Update: { sessionUpdate: "available_commands_update", availableCommands } }, { Say: "ready" }),
  );
  await reply(page, "ready");
  await idle(page);
  await page.getByLabel("Message").fill("/b");
  await page.getByRole("option", { name: "/benchmark" }).waitFor();
  assert.equal(await page.getByRole("option").count(), 1);
});

scenario("after a long absence it reads only the newest messages, and the rest can be reached", async (stage) => {
  const page = await stage.converse();
  await page.say("first");
  await reply(page, "echo: first");
  await idle(page);
  // After a reload, the first turn is known to come from the transcript.
  await page.reload();
  await reply(page, "echo: first");
  stage.cut();
  await page.getByText("The gateway cannot be reached").waitFor();
  const calls = toolCalls(540);
  stage.drover("agent", "--session-key", page.key, "-m", script(...calls, { Say: "last" }));
  const read = messagesRead(page);
  stage.mend();
  await reply(page, "last");
  assert.equal(new Set(read.map((it) => it.position)).size, 1000);
  assert.deepEqual(
    await allCalls(page),
    calls.map((it) => it.Update.title),
  );
  await page.log.evaluate((it) => (it.scrollTop = 0));
  await reply(page, "echo: first");
});

scenario("after a turn it reads no message of an earlier one again", async (stage) => {
  const page = await stage.converse();
  stage.drover("agent", "--session-key", page.key, "-m", "first");
  const read = messagesRead(page);
  await page.reload();
  await reply(page, "echo: first");
  for (const word of ["second", "third"]) {
    await page.say(word);
    await read.untilReply(`echo: ${word}`);
  }
  assert.equal(read.filter((it) => it.content === "first").length, 1);
  await idle(page);
  assert.deepEqual(await replies(page), ["echo: first", "echo: second", "echo: third"]);
});

scenario("the start of a long turn, read while it ran, is current when it has ended", async (stage) => {
  const page = await stage.converse();
  const [gate, pass] = stage.gate("gate");
  const plan = (status) => ({
    Update: { sessionUpdate: "plan", entries: [{ content: "Do it", priority: "high", status }] },
  });
  const calls = toolCalls(120);
  await page.say(script(plan("pending"), ...calls, gate, plan("completed"), { Say: "last" }));
  await page.getByText("call 119", { exact: true }).waitFor();
  // A running turn is recorded once a second, and no event says so.
  const deadline = Date.now() + 60_000;
  while (stage.call("chat.history", { sessionKey: page.key, limit: 1 }).totalMessages < 2 * calls.length)
    assert.ok(Date.now() < deadline, "the calls were never recorded");
  const read = messagesRead(page);
  await page.reload();
  await page.getByText("call 119", { exact: true }).waitFor();
  await scrollToStart(page);
  pass();
  await read.untilReply("last");
  await page.say("next");
  await read.untilReply("echo: next");
  await scrollToStart(page);
  assert.equal(await page.locator(".plan li").getAttribute("data-status"), "completed");
});
