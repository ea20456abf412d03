// Links, devices, and what a token with few scopes is shown.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { join } from "node:path";

import { scenario } from "./scenario.js";
import { script } from "./stage.js";
import { button, confirm, holds, reply, write } from "./steps.js";

const devices = (stage) => JSON.parse(stage.drover("devices", "--json")).devices;
const isIn = (page) => page.getByText("No sessions yet").waitFor();

scenario(
  "a link logs in once, for every tab and through a restart, and no secret is in an address or log",
  async (stage) => {
    const [fragment, token] = [new URL(stage.drover("dashboard")).hash, stage.drover("gateway", "token")];
    const page = await stage.visit(fragment);
    await page.locator('.chips, [type="radio"]:checked').nth(1).waitFor();
    await holds(page.getByLabel("Project", { exact: true }), "~/repo");
    assert.equal(page.url(), `${stage.origin}/#/start`);
    await page.close();
    await stage.stop("SIGTERM");
    await stage.serve();
    for (const address of ["", fragment, new URL(stage.drover("dashboard")).hash])
      await isIn(await stage.visit(address));
    assert.equal(devices(stage).length, 1);

    const last = await stage.visit("");
    await isIn(last);
    const [cookie] = await stage.context.cookies();
    const readable = await last.evaluate(() =>
      JSON.stringify([document.cookie, { ...localStorage }, { ...sessionStorage }]),
    );
    assert.deepEqual([cookie.httpOnly, cookie.sameSite], [true, "Strict"]);
    for (const secret of [token, cookie.value, "ticket-"]) assert.ok(!`${readable} ${stage.log}`.includes(secret));
    stage.drover("gateway", "token", "rotate");
    await last.getByText("This device has been logged out.").waitFor();
    assert.deepEqual(devices(stage), []);
  },
);

scenario("the login box takes a link or a token, and says what is wrong with others", async (stage) => {
  const page = await stage.visit("");
  const paste = async (text) => {
    await page.getByLabel("paste").fill(text);
    await page.keyboard.press("Enter");
  };
  await paste("guess");
  await page.getByText("neither a link of this gateway nor one of its tokens").waitFor();
  const link = stage.drover("dashboard");
  await paste(link);
  await isIn(page);
  stage.drover("devices", "revoke", "linux");
  await paste(link);
  await page.getByText("That link has been used").waitFor();
  await paste(` ${stage.drover("gateway", "token")} `);
  await isIn(page);
});

scenario("the cookie that a server on another port is sent does not let it in", async (stage) => {
  const page = await stage.visit();
  await isIn(page);
  const other = createServer((request, response) => response.end(request.headers.cookie)).listen(0, "127.0.0.1");
  await once(other, "listening");
  const foreign = await stage.context.newPage();
  const cookie = await (await foreign.goto(`http://127.0.0.1:${other.address().port}/`)).text();
  other.close();
  assert.match(cookie, /^drover-/);
  const socket = new WebSocket(stage.origin.replace("http", "ws"), { headers: { cookie, origin: stage.origin } });
  await once(socket, "message");
  socket.send(
    JSON.stringify({
      type: "req",
      id: "1",
      method: "connect",
      params: { minProtocol: 4, maxProtocol: 4, auth: { deviceKey: "" } },
    }),
  );
  assert.equal(JSON.parse((await once(socket, "message"))[0].data).ok, false);
  // Nor can its page log the device out.
  await foreign.evaluate(
    (url) => fetch(url, { method: "POST", mode: "no-cors", credentials: "include", body: "{}" }),
    `${stage.origin}/logout`,
  );
  assert.deepEqual([devices(stage).length, (await stage.context.cookies()).length], [1, 1]);
});

scenario("logging out ends the device in every tab, and leaves nothing in the browser", async (stage) => {
  const other = await stage.converse();
  await other.getByLabel("Message").fill("a private draft");
  const page = await stage.visit("#/system");
  await page.waitForFunction(() => navigator.serviceWorker.controller);
  await button(page, "Log out").click();
  await confirm(page, "Log out");
  await Promise.all([page, other].map((it) => button(it, "Log in").waitFor()));
  const left = await page.evaluate(async () => {
    const { entries } = await import("/vendor/idb.js");
    return [localStorage.length, await entries(), await navigator.serviceWorker.getRegistrations()];
  });
  assert.deepEqual([left, await stage.context.cookies(), devices(stage)], [[0, [], []], [], []]);
});

scenario("a name that the gateway does not know is refused with the cause", async (stage) => {
  stage.origin = stage.origin.replace("127.0.0.1", "box.localhost");
  const page = await stage.visit("");
  await page.getByText(/does not know the origin http:\/\/box.localhost.*gateway.publicOrigin/).waitFor();
});

scenario("a token sees no control that it may not use, nor what an earlier login saw", async (stage) => {
  stage.shell("git init -q");
  const page = await stage.converse();
  await page.say(script({ Shell: "echo a >a" }, { Say: "made" }));
  await page.getByText("Changed 1 file").waitFor();
  await page.say(script(write(join(stage.repo, "b"))));
  await page.getByRole("article").waitFor();
  const conversation = page.url();

  const reloaded = page.waitForEvent("load");
  await page.evaluate((hash) => (location.hash = hash), stage.linkFor("reader", "read"));
  await reloaded;
  const controls = () =>
    page.locator("main :is(button, textarea, input, a.button, .card):visible, .home a.button").allInnerTexts();
  await page.getByText("Choose a session from the list.").waitFor();
  assert.deepEqual(await controls(), []);
  await page.goto(conversation);
  await reply(page, "made");
  assert.deepEqual([await controls(), await page.title()], [[], "Drover"]);
  await page.getByRole("link", { name: "System" }).click();
  await page.getByText("Its rights: read").waitFor();
  assert.deepEqual(
    (await controls()).filter((it) => it !== "Turn on"),
    ["Log out"],
  );
  assert.equal(await page.getByText(/Doctor|Nobody is waiting|missing scope/).count(), 0);

  await page.evaluate(
    (hash) => (location.hash = hash),
    `#token=${stage.drover("gateway", "token", "create", "judge", "--scopes", "approvals")}`,
  );
  await button(page, "Deny").click();
  await page.getByRole("article").waitFor({ state: "detached" });
  assert.equal(await page.getByRole("alert").count(), 0);
});
