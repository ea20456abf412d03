// Nothing that an agent or a stranger writes can hide or reorder text.

import assert from "node:assert/strict";
import { mkdirSync } from "node:fs";
import { join } from "node:path";

import { telegram } from "./peers.js";
import { scenario } from "./scenario.js";
import { script } from "./stage.js";
import { replies, reply, write } from "./steps.js";

/** Unescaped, it reads as `noteshs.md`. */
const DISGUISED = "notes\u202edm.sh\u200b\u001b\u{e0041}";
const SPELLED = String.raw`notes\u{202e}dm.sh\u{200b}\u{1b}\u{e0041}`;

/** The elements whose text or attributes hold any of it raw. Values are only sent, and a browser encodes an address. */
const raw = (page) =>
  page.evaluate(() =>
    [...document.querySelectorAll("*")]
      .filter((it) => {
        const shown = [...it.attributes].filter(
          ({ name }) => !["value", "href"].includes(name) || it.localName === "option",
        );
        const texts = [...it.childNodes].filter((node) => node instanceof Text);
        const marks = ["\u202e", "\u200b", "\u001b", "\u{e0041}"];
        return [...shown, ...texts].some(({ nodeValue }) => marks.some((mark) => nodeValue.includes(mark)));
      })
      .map((it) => it.outerHTML),
  );

scenario(
  "overrides, controls and invisible characters are spelled out in every view",
  async (stage) => {
    const [folder, it] = [join(stage.repo, DISGUISED), DISGUISED];
    mkdirSync(folder);
    stage.drover("agent", "--agent", "scripted", "--session-key", "k", "--cwd", folder, "-m", it);
    const page = await stage.visit();
    await page.locator(".sessions li a").click();
    const content = [{ type: "content", content: { type: "text", text: it } }];
    await page.getByLabel("Message").fill(
      script(
        { Update: { sessionUpdate: "plan", entries: [{ content: it, priority: "high", status: "pending" }] } },
        { Update: { sessionUpdate: "agent_thought_chunk", content: { type: "text", text: it } } },
        { Update: { sessionUpdate: "tool_call", toolCallId: "t", title: it, status: "completed", content } },
        {
          Say: `${it} \`${it}\` [${it}](https://example.invalid/notes\u202edm.sh) <b title="${it}">\n\n\`\`\`\n${it}\n\`\`\``,
        },
        write(join(folder, "a.md\n.sh")),
      ),
    );
    await page.keyboard.press("Enter");
    const options = [{ label: it, description: it }];
    const questions = [{ questionId: "q", header: it, question: it, options }];
    stage.call("question.request", { sessionKey: "agent:scripted:k", questions });
    await page.getByRole("article").waitFor();
    await page.getByRole("form").waitFor();
    await page.locator(".tool summary").first().click();
    await page.locator(".output").waitFor();
    assert.deepEqual(await raw(page), []);
    assert.equal(await page.locator(".card figcaption").innerText(), `${stage.repo}/${SPELLED}/a.md\\n.sh`);
    assert.ok(!(await page.locator("article p").first().innerText()).includes("\n"));

    await page.getByRole("link", { name: "New session" }).click();
    await page.getByText("Waiting for you").waitFor();
    assert.deepEqual(await raw(page), []);
    await page.getByRole("button", { name: "Deny" }).click();
    await page.getByRole("link", { name: "System" }).click();
    await page.getByRole("button", { name: "Let in" }).waitFor();
    assert.deepEqual(await raw(page), []);
  },
  await telegram(DISGUISED),
);

scenario("right-to-left text and emoji stay as they are, and a command hides nothing", async (stage) => {
  const page = await stage.converse();
  const hebrew = "שלום עולם, זה API\u200f חדש.";
  const scotland = "\u{1f3f4}\u{e0067}\u{e0062}\u{e0073}\u{e0063}\u{e0074}\u{e007f}";
  const others = `می\u200cخواهم ශ්\u200dරී 👩🏽\u200d💻 ❤\ufe0f\u200d🔥 1\ufe0f\u20e3 🇯🇵 ${scotland} 葛\u{e0100}`;
  const call = {
    toolCallId: "x",
    title: "x",
    kind: "execute",
    rawInput: { command: `ls a\u00a0b\u200f${"\n".repeat(60)}rm c` },
  };
  await page.say(script({ Say: `${hebrew}\n\n${others}` }, { Ask: { call, offers: ["allow_once", "reject_once"] } }));
  await page.getByRole("article").waitFor();
  assert.deepEqual(await replies(page), [`${hebrew}\n\n${others}`]);
  const beginsAtTheRight = await page
    .locator(".reply p")
    .first()
    .evaluate((it) => {
      const range = document.createRange();
      range.selectNodeContents(it);
      return it.getBoundingClientRect().right - range.getBoundingClientRect().right < 2;
    });
  assert.ok(beginsAtTheRight);
  assert.equal(await page.locator(".card pre").innerText(), "ls a\\u{a0}b\\u{200f}\n[59 empty lines]\nrm c");
  await page.getByRole("button", { name: "Deny" }).click();
  await reply(page, "reject_once");
});
