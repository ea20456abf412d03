// How a conversation reads, and what its buttons do.

import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";

import { scenario } from "./scenario.js";
import { PHONE, script } from "./stage.js";
import { ask, button, chooseInMenu, confirm, holds, idle, reply, write, written } from "./steps.js";

const PICTURE = join(import.meta.dirname, "../../tests/it/copilot/dot.png");
const style = (locator, property) => locator.evaluate((it, property) => getComputedStyle(it)[property], property);
const command = (toolCallId, text, more) => ({
  Update: {
    sessionUpdate: "tool_call",
    toolCallId,
    kind: "execute",
    rawInput: { command: toolCallId },
    status: "completed",
    content: [{ type: "content", content: { type: "text", text } }],
    ...more,
  },
});

scenario(
  "Markdown reads as its writer meant it, and code is coloured and copied",
  async (stage) => {
    const page = await stage.converse();
    await page.setViewportSize(PHONE);
    const source = `def f():\n    return "${"x".repeat(60)}"`;
    const blocks = [
      "שלום עולם, זה API חדש.",
      "<div>\n  a\n  b\n</div>",
      "10~20 MB or 30~40 MB, ~~gone~~, AT&amp;T, &lt;div&gt; &#x41; `&amp;`",
      "| l | c |\n|---|:-:|\n| one<br>two | mid |",
      "# One\n\n### Three",
      "[1]: https://example.com/source",
      `\`\`\`python\n${source}\n\`\`\``,
    ];
    await page.say(script({ Say: blocks.join("\n\n") }));
    await page.locator('[data-token="keyword"]', { hasText: "return" }).waitFor();
    await idle(page);
    await page.reload();
    const shown = page.locator(".reply");
    assert.equal(await style(shown.getByText("שלום"), "direction"), "rtl");
    for (const text of ["<div>\n  a\n  b\n</div>", "10~20 MB or 30~40 MB", "AT&T, <div> A &amp;", "one\ntwo"])
      assert.ok((await shown.innerText()).includes(text), text);
    assert.deepEqual(await shown.locator("s").allInnerTexts(), ["gone"]);
    assert.equal(await style(shown.getByText("mid"), "textAlign"), "center");
    assert.notEqual(
      await style(shown.getByText("One", { exact: true }), "fontSize"),
      await style(shown.getByText("Three"), "fontSize"),
    );
    await shown.getByRole("link", { name: "https://example.com/source" }).waitFor();
    assert.ok(await shown.locator(".code pre").evaluate((it) => it.scrollWidth > it.clientWidth));
    await button(shown, "Copy").click();
    await page.locator('[data-result="Copied"]').waitFor();
    assert.equal(await page.evaluate(() => navigator.clipboard.readText()), source);
  },
  {},
  { context: { permissions: ["clipboard-read", "clipboard-write"] } },
);

scenario(
  "a command shows its output and exit code, its fold stays open, and context and cost are shown",
  async (stage) => {
    stage.shell("git init -q");
    const page = await stage.converse();
    const [gate, pass] = stage.gate("gate");
    const usage = {
      sessionUpdate: "usage_update",
      used: 50_000,
      size: 200_000,
      cost: { amount: 1.5, currency: "USD" },
    };
    await page.say(
      script(
        command("npm test", "", {
          status: "in_progress",
          content: [],
          _meta: { terminal_output_delta: { data: "2 " } },
        }),
        command("npm test", "", {
          content: [],
          _meta: { terminal_output_delta: { data: "failed" }, terminal_exit: { exit_code: 3 } },
        }),
        { Update: usage },
        gate,
        { Shell: "touch made" },
        { Say: "end" },
      ),
    );
    await page.getByText("25% of context").waitFor();
    await page.locator(".tool summary", { hasText: "exit 3" }).click();
    pass();
    await page.getByText("$1.50").waitFor();
    // That row comes from the transcript, once it has taken the turn over.
    await page.locator(".changes").waitFor();
    await page.locator(".output", { hasText: "2 failed" }).waitFor();
    await page.reload();
    await page.locator('.tool[data-status="failed"]', { hasText: "exit 3" }).waitFor();
    await page.getByText("25% of context").waitFor();
  },
);

scenario("a question is answered from the box, and reads as a question afterwards", async (stage) => {
  const page = await stage.converse();
  for (const [typed, expected] of [
    ["2", "Blue"],
    ["a pale green", "a pale green"],
  ]) {
    const id = ask(stage, page.key, [{ label: "Red" }, { label: "Blue" }]);
    await page.getByPlaceholder("Answer the question").waitFor();
    await page.say(typed);
    await page.getByRole("form", { name: "Question" }).waitFor({ state: "detached" });
    assert.deepEqual(stage.call("question.waitAnswer", { id }).answers.answers.colour, [expected]);
  }
  const asked = (id, result) =>
    command(id, JSON.stringify(result), { kind: "other", rawInput: { questions: [{ question: `${id}?` }] } });
  await page.say(
    script(
      asked("Why", { status: "answered", answers: [{ question: "Why?", answer: "So." }] }),
      asked("When", { status: "no_answer", answers: [] }),
    ),
  );
  await page.getByText("Nobody answered.").waitFor();
  assert.deepEqual(await page.locator(".asked > *").allTextContents(), ["Why?", "So.", "When?", "Nobody answered."]);
});

scenario(
  "a change of line endings is said, a call that was cut off is over, and Continue is not the user's text",
  async (stage) => {
    const page = await stage.converse();
    await page.say(
      script(command("sleep 9", "", { status: "in_progress" }), write(join(stage.repo, "a"), "a\r\nb\r\n", "a\nb\n")),
    );
    await page.getByRole("article").getByText("The line endings change from CRLF to LF.").waitFor();
    await button(page, "Stop").click();
    await button(page, "Continue").waitFor();
    await page.reload();
    await page.locator('.tool[data-status="abandoned"]', { hasText: "sleep 9" }).waitFor();
    await button(page, "Continue").click();
    await page.log.getByText("Continuing the turn that was cut short.").waitFor();
    assert.equal(await page.locator(".user", { hasText: "Your last turn" }).count(), 0);
  },
);

scenario("an answer outlasts a reload and an outage, and no question takes or loses other words", async (stage) => {
  const page = await stage.converse();
  const box = page.getByLabel("Message");
  const card = page.getByRole("form", { name: "Question" });
  await box.fill("meant for the turn");
  let id = ask(stage, page.key, [{ label: "Red" }, { label: "Blue" }]);
  await card.waitFor();
  await box.press("Enter");
  await reply(page, "echo: meant for the turn");

  await page.getByLabel("Your own answer").fill("typed in vain");
  await written(page);
  await page.reload();
  await holds(page.getByLabel("Your own answer"), "typed in vain");
  stage.call("question.resolve", { id, answers: { answers: { colour: ["Red"] } } });
  await page.waitForFunction(() => document.getElementById("message").value === "typed in vain");

  await box.fill("");
  id = ask(stage, page.key, [{ label: "Red" }, { label: "Blue" }]);
  await card.waitFor();
  stage.cut();
  await page.getByText("The gateway cannot be reached").waitFor();
  await page.say("2");
  stage.mend();
  await card.waitFor({ state: "detached" });
  assert.deepEqual(stage.call("question.waitAnswer", { id }).answers.answers.colour, ["Blue"]);
});

scenario("tabs share what is written, and a button's command never waits for a later turn", async (stage) => {
  const first = await stage.converse();
  const second = await stage.visit(new URL(first.url()).hash);
  await second.getByText("Say what you want done").waitFor();
  await first.getByLabel("Message").fill("shared");
  await second.waitForFunction(() => document.getElementById("message").value === "shared");
  stage.cut();
  await first.getByText("The gateway cannot be reached").waitFor();
  await chooseInMenu(first, "Undo the last turn");
  await first.getByRole("alert").getByText("Try again when it is back").waitFor();
  await first.getByLabel("Message").press("Enter");
  await second.locator(".unsent").waitFor();
  await first.close();
  stage.mend();
  await reply(second, "echo: shared");
  assert.deepEqual(await second.locator(".user").allInnerTexts(), ["shared"]);
});

scenario("someone who has scrolled up stays there, and is told of a card below", async (stage) => {
  const page = await stage.converse();
  await page.say(script({ Say: "line\n".repeat(200) }));
  await reply(page, "line");
  await idle(page);
  await page.log.evaluate((it) => (it.scrollTop = 300));
  await button(page, "Go to the end").waitFor();
  await page.say(script(write(join(stage.repo, "a"))));
  await button(page, "A request waits below").click({ trial: true });
  assert.equal(await page.log.evaluate((it) => it.scrollTop), 300);
  await button(page, "A request waits below").click();
  await button(page, "A request waits below").waitFor({ state: "detached" });
  assert.ok((await button(page, "Deny").boundingBox()).y < page.viewportSize().height);

  await page.log.evaluate((it) => (it.scrollTop = 300));
  await button(page, "A request waits below").waitFor();
  await button(page, "Deny").evaluate((it) => it.scrollIntoView({ block: "end" }));
  await button(page, "A request waits below").waitFor({ state: "detached" });
});

scenario("a draft, a dropped picture and a message written offline survive a closed tab", async (stage) => {
  const page = await stage.converse();
  await page.waitForFunction(() => caches.match("/styles/review.css"));
  stage.cut();
  await page.getByText("The gateway cannot be reached").waitFor();
  await page.say("sent later");
  const dataTransfer = await page.evaluateHandle(
    (bytes) => {
      const transfer = new DataTransfer();
      transfer.items.add(new File([new Uint8Array(bytes)], "dot.png", { type: "image/png" }));
      return transfer;
    },
    [...readFileSync(PICTURE)],
  );
  await page.log.dispatchEvent("drop", { dataTransfer });
  await button(page, "Remove dot.png").locator("img").waitFor();
  await page.getByLabel("Message").fill("half a thought");
  await written(page);
  const { hash } = new URL(page.url());
  await page.close();

  const again = await stage.visit(hash);
  await again.locator(".unsent", { hasText: "sent later" }).waitFor();
  await holds(again.getByLabel("Message"), "half a thought");
  await button(again, "Remove dot.png").waitFor();
  stage.mend();
  await reply(again, "echo: sent later");
});

scenario(
  "buttons undo, redo and rewind, and change the profile and the agent",
  async (stage) => {
    stage.shell("git init -q; mkdir src");
    const page = await stage.converse();
    const has = () => ["src/__init__.py", "second"].map((it) => existsSync(join(stage.repo, it)));
    for (const [index, file] of ["src/__init__.py", "second"].entries()) {
      await page.say(script({ Shell: `echo x >${file}` }));
      await button(page, "Undo").nth(index).waitFor();
    }
    await button(page, "Undo").last().click();
    await reply(page, "1 file: second");
    assert.deepEqual([has(), await page.locator(".user").last().innerText()], [[true, false], "/undo"]);
    await chooseInMenu(page, "Redo");
    await reply(page, /Redid|put back/i);
    await button(page, "Undo").first().click();
    await confirm(page, "Rewind");
    await reply(page, "src/__init__.py");
    assert.deepEqual(has(), [false, false]);

    await button(page, "Permissions: Ask for changes").click();
    await page.getByRole("button", { name: /^Deny all/ }).click();
    await button(page, "Permissions: Deny all").waitFor();
    await button(page, "Agent: scripted").click();
    await button(page, "other").click();
    await button(page, "Agent: other").waitFor();
  },
  (scripted) => ({ acp: { agents: { scripted, other: scripted } } }),
);
