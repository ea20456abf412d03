// A phone's whole day, by HTTPS: directly, and through Caddy.

import assert from "node:assert/strict";
import { once } from "node:events";
import { copyFileSync, readFileSync, rmSync } from "node:fs";
import { get } from "node:http";
import { join } from "node:path";
import { after, test } from "node:test";
import { connect } from "node:tls";

import { chromium } from "playwright-core";

import { chromiumPath, PHONE, script, Stage } from "../stage.js";
import { button, confirm, reply, write } from "../steps.js";
import { Authority, caddy, HOME_ADDRESS, pinOf, PUBLIC_ADDRESS, PushService } from "./network.js";

const authority = new Authority();
const box = authority.issue("box", `DNS:box.test,IP:${HOME_ADDRESS}`);
const WAYS = {
  directly: { port: 18770, bind: "lan", tls: { enabled: true, ...box } },
  "through Caddy": { port: 18770, publicOrigin: "https://box.test:8443" },
};
const OPTIONS = { timeout: Number(process.env.DROVER_PAGE_TIMEOUT_MS ?? 60_000) * 4 };
after(() => rmSync(authority.folder, { recursive: true }));

async function open(context, gateway) {
  const stage = await Stage.open(
    null,
    { gateway, projects: { roots: ["~"] } },
    { env: { SSL_CERT_FILE: authority.file } },
  );
  context.after(() => stage.close());
  return stage;
}

/** The same profile each time. Chromium cannot reach its maker's push service, so that one call is answered here. */
async function openBrowser(stage, service) {
  stage.context = await chromium.launchPersistentContext(join(stage.root, ".browser"), {
    executablePath: chromiumPath(),
    args: [`--host-resolver-rules=MAP box.test ${HOME_ADDRESS}`, `--ignore-certificate-errors-spki-list=${pinOf(box)}`],
    viewport: PHONE,
    hasTouch: true,
    isMobile: true,
    permissions: ["notifications"],
  });
  await stage.context.exposeFunction("subscribeAtService", (key) => ((service.senderKey = key), service.subscription));
  await stage.context.addInitScript(() => {
    if (!window.PushManager) return;
    PushManager.prototype.subscribe = async ({ applicationServerKey }) => {
      const json = await window.subscribeAtService(applicationServerKey);
      return { toJSON: () => json };
    };
  });
}

/** Hands a push to the service worker as the browser would, and gives the notifications that are then shown. */
async function deliver(stage, content) {
  const [blank] = stage.context.pages();
  const devtools = await stage.context.newCDPSession(blank);
  const registered = new Promise((resolve) =>
    devtools.on("ServiceWorker.workerRegistrationUpdated", ({ registrations }) => {
      const own = registrations.find((it) => it.scopeURL.startsWith(stage.origin));
      if (own) resolve(own.registrationId);
    }),
  );
  await devtools.send("ServiceWorker.enable");
  const registrationId = await registered;
  const worker = stage.context.serviceWorkers().at(-1) ?? (await stage.context.waitForEvent("serviceworker"));
  const push = await worker.evaluateHandle(() => ({
    handled: new Promise((resolve) => {
      const { waitUntil } = self.ExtendableEvent.prototype;
      self.PushEvent.prototype.waitUntil = function (work) {
        waitUntil.call(this, work);
        resolve(work);
      };
    }),
  }));
  const message = { origin: stage.origin, registrationId, data: JSON.stringify(content) };
  await devtools.send("ServiceWorker.deliverPushMessage", message);
  await push.evaluate((it) => it.handled);
  const bodies = await worker.evaluate(async () => (await self.registration.getNotifications()).map((it) => it.body));
  return { worker, bodies };
}

/** The address that a tap on the notification opens. Only a real tap may open a window. */
const tap = (worker) =>
  worker.evaluate(async () => {
    const [notification] = await self.registration.getNotifications();
    return new Promise((resolve) => {
      self.clients.openWindow = resolve;
      self.dispatchEvent(
        Object.assign(new self.NotificationEvent("notificationclick", { notification }), { waitUntil() {} }),
      );
    });
  });

for (const [way, gateway] of Object.entries(WAYS)) {
  test(`${way}: pair, come back, start, get a push, approve, comment, undo and revoke`, OPTIONS, async (context) => {
    const [stage, service] = [await open(context, gateway), await new PushService().start(authority)];
    context.after(() => service.server.close());
    if (gateway.publicOrigin) {
      const proxy = await caddy(stage.root, gateway.publicOrigin, box, stage.port);
      context.after(() => proxy.kill("SIGKILL"));
    }
    stage.shell("git init -q; printf 'same\\nold\\n' >a.txt");
    const [address, ...code] = stage.drover("dashboard", "--phone").split("\n");
    const link = new URL(address);
    assert.deepEqual([link.origin, code.length > 10], [gateway.publicOrigin ?? "https://box.test:18770", true]);
    stage.origin = link.origin;

    await openBrowser(stage, service);
    let page = await stage.visit(link.hash);
    await page.getByText("No sessions yet").waitFor();
    await page.waitForFunction(() => navigator.serviceWorker.controller);
    const devtools = await stage.context.newCDPSession(page);
    assert.deepEqual((await devtools.send("Page.getInstallabilityErrors")).installabilityErrors, []);
    const [cookie] = await stage.context.cookies();
    assert.ok(cookie.name.startsWith("__Host-") && cookie.secure && cookie.httpOnly);
    await stage.context.close();

    await openBrowser(stage, service);
    page = await stage.visit("");
    await page.getByRole("link", { name: "System" }).tap();
    await button(page, "Turn on").tap();
    await button(page, "Turn off").waitFor();
    await page.getByRole("link", { name: "Back to the sessions" }).tap();
    await page.getByRole("link", { name: "New session" }).tap();
    const [gate, pass] = stage.gate("gate");
    await page.getByLabel("Prompt").fill(script({ Say: "Begun. " }, gate, write(join(stage.repo, "a.txt"))));
    await button(page, "repo").tap();
    await page.getByLabel("Name").fill("Edit it");
    await button(page, "Start").tap();
    await reply(page, "Begun.");
    await page.close();

    // The push service fails at first, and the gateway dies before it tries again.
    service.troubles = [503, 403, 429];
    pass();
    assert.equal((await service.next()).status, 503);
    await stage.stop("SIGKILL");
    await stage.serve();
    let asking;
    while (asking?.status !== 201) asking = await service.next();
    assert.equal(asking.title, "Edit it · repo");
    const { worker, bodies } = await deliver(stage, asking);
    assert.deepEqual(bodies, ["Asks for permission: Write it"]);
    page = await stage.visit((await tap(worker)).slice(1));
    await page.locator(".card:focus").waitFor();
    await button(page, "Allow once").tap();
    await page.getByRole("link", { name: "Review", exact: true }).waitFor();
    assert.deepEqual(await service.next().then((it) => [it.tag, it.isCleared]), [asking.tag, true]);

    await page.getByRole("link", { name: "Review", exact: true }).tap();
    await page.locator("ins").tap();
    await page.getByPlaceholder("Your comment").fill("Why new?");
    await button(page, "Send 1 comment").tap();
    await reply(page, /a\.txt:2.*Why new\?/s);
    await button(page, "Undo").tap();
    await reply(page, "Undid");
    assert.equal(readFileSync(join(stage.repo, "a.txt"), "utf8"), "same\nold\n");
    await page.close();

    // Both turns above were watched, so the next push is of the turn that ends now.
    const { sessionKey } = asking;
    const send = (idempotencyKey, ...steps) =>
      stage.call("chat.send", { sessionKey, idempotencyKey, message: script(...steps) });
    send("asks", { Say: "Once more." });
    assert.match((await service.next()).body, /^Finished\. .*Once more/);
    send("elsewhere", write(join(stage.repo, "b.txt")));
    assert.deepEqual((await deliver(stage, await service.next())).bodies, ["Asks for permission: Write it"]);
    stage.call("chat.abort", { sessionKey });
    assert.deepEqual((await deliver(stage, await service.next())).bodies, []);
    // A failure is told even if a turn that waited behind it ends well at once.
    send("fails", gate, { Fail: { code: 1, message: "It broke" } });
    stage.call("chat.send", { sessionKey, idempotencyKey: "queued", message: "next", queueMode: "followup" });
    pass();
    assert.match((await service.next()).body, /^Failed\..*It broke/);
    assert.match((await service.next()).body, /^Finished\. .*next/);
    send("limited", { Fail: { code: 429, message: "You have exhausted your quota. Suggested retry after 900s." } });
    assert.match((await service.next()).body, /^Has met a usage limit/);

    page = await stage.visit("#/system");
    await button(page, "Log out").waitFor();
    const [{ name }] = JSON.parse(stage.drover("devices", "--json")).devices;

    if (gateway.publicOrigin) stage.drover("devices", "revoke", name);
    else await revokeOnDesktop(stage, name);
    await page.getByText("This device has been logged out.").waitFor();

    while (!stage.log.includes("no more notifications are sent")) await once(stage.gateway.stderr, "data");
    assert.deepEqual(stage.faults, []);
  });
}

async function revokeOnDesktop(stage, name) {
  const browser = await chromium.launch({ executablePath: chromiumPath() });
  const page = await browser.newPage();
  await page.goto(stage.drover("dashboard"));
  await page.getByRole("link", { name: "System" }).click();
  await button(page, `Revoke ${name}`).click();
  await confirm(page, "Revoke");
  await button(page, `Revoke ${name}`).waitFor({ state: "detached" });
  await browser.close();
}

test("another machine gets in only by TLS, with a certificate that follows its files", OPTIONS, async (context) => {
  const own = authority.issue("own", `IP:${HOME_ADDRESS},DNS:first.test`);
  const stage = await open(context, { port: 18770, bind: "lan" });
  const fromAfar = async (path, headers) => {
    const [response] = await once(
      get({ host: HOME_ADDRESS, port: 18770, localAddress: PUBLIC_ADDRESS, path, headers }),
      "response",
    );
    return [response.resume().statusCode, response.headers.location].filter(Boolean).join(" ");
  };
  const upgrade = {
    connection: "upgrade",
    upgrade: "websocket",
    "sec-websocket-version": "13",
    "sec-websocket-key": "a".repeat(22) + "==",
  };
  const answers = async () => [await fromAfar("/", upgrade), await fromAfar("/"), await fromAfar("/healthz")];
  assert.deepEqual(await answers(), ["403", "403", "200"]);
  assert.throws(() => stage.drover("dashboard", "--phone"), /No other device can reach/);

  stage.drover("config", "set", "gateway.tls", JSON.stringify({ enabled: true, ...own }));
  assert.deepEqual(await answers(), ["403", `307 https://${HOME_ADDRESS}:18770/`, "200"]);
  const token = stage.drover("gateway", "token");
  const remotely = (url) => stage.drover("gateway", "status", "--json", "--url", url, "--token", token);
  assert.match(remotely(`wss://${HOME_ADDRESS}:18770`), /"pid"/);
  assert.throws(() => remotely(`ws://${HOME_ADDRESS}:18770`), /unencrypted/);
  assert.throws(() => remotely(`wss://${PUBLIC_ADDRESS}:18770`), /certificate/);

  const served = async () => {
    const socket = connect({ host: HOME_ADDRESS, port: 18770, ca: readFileSync(authority.file) });
    await once(socket, "secureConnect");
    const { subject } = socket.getPeerCertificate();
    socket.destroy();
    return subject.CN;
  };
  copyFileSync(box.certPath, own.certPath);
  assert.equal(await served(), "own");
  copyFileSync(box.keyPath, own.keyPath);
  assert.equal(await served(), "box");
});
