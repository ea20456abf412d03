// The built binary with the scripted agent in a scratch home, and Chromium in front of it.
// The browser's link passes a relay that can be cut.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, mkdtempSync, realpathSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { machine, tmpdir } from "node:os";
import { delimiter, join, resolve } from "node:path";
import { createInterface } from "node:readline";

import { chromium } from "playwright-core";

const BUILD = process.env.DROVER_BUILD ?? resolve(import.meta.dirname, "../../target/debug");

const GIT_AUTHOR = { GIT_AUTHOR_NAME: "t", GIT_COMMITTER_NAME: "t", EMAIL: "t@example.com" };

export const script = (...steps) => JSON.stringify(steps);

export const PHONE = { width: 390, height: 844 };

export function chromiumPath() {
  const onPath = process.env.PATH.split(delimiter).map((folder) => join(folder, "chromium"));
  const path = process.env.CHROMIUM ?? onPath.find(existsSync);
  if (!path) throw new Error("Install Chromium, or name it in CHROMIUM.");
  return path;
}

export const launch = () =>
  chromium.launch({ executablePath: chromiumPath(), args: ["--use-fake-device-for-media-stream"] });

export class Stage {
  root = realpathSync(mkdtempSync(join(tmpdir(), "drover-page-")));
  repo = join(this.root, "repo");
  env = { HOME: this.root, PATH: "/usr/bin:/bin" };
  /** What the page did that it must not: errors, breaches of its policy, requests to other hosts. */
  faults = [];
  log = "";
  #sockets = new Set();
  #isCut = false;
  #secondsAhead = 0;

  /**
   * `more` adds to the config. As a function it is given the scripted agent's settings.
   * With `fakeClock`, the test can move the gateway's clocks by `advance`. `env` adds to its environment.
   */
  static async open(browser, more = {}, { fakeClock = false, env = {}, context = {} } = {}) {
    const stage = new Stage();
    Object.assign(stage.env, env);
    if (fakeClock) stage.#useFakeClock();
    const profile = JSON.stringify({
      home: stage.root,
      controls: "ConfigOptions",
      can_steer: true,
      takes_content: true,
    });
    const scripted = { command: join(BUILD, "examples/scripted-agent"), env: { SCRIPTED_AGENT: profile } };
    const config = {
      gateway: { port: 0 },
      acp: { agents: { scripted } },
      messages: { queue: { debounceMs: 0 } },
      ...(typeof more === "function" ? more(scripted) : more),
    };
    mkdirSync(stage.repo);
    mkdirSync(join(stage.root, ".drover"));
    writeFileSync(join(stage.root, ".drover/drover.json5"), JSON.stringify(config));
    await stage.serve();
    stage.relay = createServer((socket) => stage.#pass(socket)).listen(0, "127.0.0.1");
    await once(stage.relay, "listening");
    stage.origin = `http://127.0.0.1:${stage.relay.address().port}`;
    stage.context = await browser?.newContext(context);
    return stage;
  }

  /** As a newcomer does, with no gateway running. */
  async serve() {
    this.gateway = this.start("dashboard");
    this.gateway.stderr.on("data", (text) => (this.log += text));
    const failed = once(this.gateway, "exit").then(() => [`it ended: ${this.log}`]);
    const [link] = await Promise.race([once(createInterface(this.gateway.stdout), "line"), failed]);
    this.port = new URL(link).port;
  }

  async stop(signal) {
    const ended = once(this.gateway, "exit");
    this.gateway.kill(signal);
    if (signal !== "SIGKILL") this.gateway.kill("SIGINT");
    await ended;
  }

  start(...args) {
    return spawn(join(BUILD, "drover"), args, { cwd: this.repo, env: this.env });
  }

  drover(...args) {
    return execFileSync(join(BUILD, "drover"), args, {
      cwd: this.repo,
      env: this.env,
      encoding: "utf8",
      stdio: "pipe",
    }).trim();
  }

  call(method, params) {
    return JSON.parse(this.drover("gateway", "call", method, "--params", JSON.stringify(params)));
  }

  async visit(fragment = new URL(this.drover("dashboard")).hash) {
    const page = await this.context.newPage();
    page.setDefaultTimeout(Number(process.env.DROVER_PAGE_TIMEOUT_MS ?? 60_000));
    page.log = page.getByRole("log");
    page.say = async (text) => {
      await page.getByLabel("Message", { exact: true }).fill(text);
      await page.getByLabel("Message", { exact: true }).press("Enter");
    };
    page.on("pageerror", (error) => this.faults.push(error.message));
    page.on(
      "console",
      (message) => /Content Security Policy|Trusted/.test(message.text()) && this.faults.push(message.text()),
    );
    page.on(
      "request",
      (request) =>
        request.url().startsWith(this.origin) || request.url().startsWith("data:") || this.faults.push(request.url()),
    );
    await page.goto(`${this.origin}/${fragment}`);
    return page;
  }

  /** A page that is logged in, in a new session. */
  async converse(agent = "scripted") {
    const page = await this.visit();
    await page.getByRole("radio", { name: agent, exact: true }).check();
    await page.getByRole("button", { name: "Start", exact: true }).click();
    await page.getByText("Say what you want done").waitFor();
    page.key = decodeURIComponent(page.url().split("/session/")[1]);
    return page;
  }

  /** Runs lines of the shell in the repository's folder. */
  shell(lines) {
    const env = { ...this.env, ...GIT_AUTHOR };
    return execFileSync("sh", ["-ec", lines], { cwd: this.repo, env, encoding: "utf8" }).trim();
  }

  /** The address part of a link that logs in with a new token of these scopes. */
  linkFor(name, scopes) {
    const token = this.drover("gateway", "token", "create", name, "--scopes", scopes);
    return new URL(this.drover("dashboard", "--token", token)).hash;
  }

  /** A step that holds the agent, and the function that lets it go. */
  gate(name) {
    const fifo = join(this.root, name);
    execFileSync("mkfifo", [fifo]);
    return [{ Await: fifo }, () => writeFileSync(fifo, "")];
  }

  advance(seconds) {
    this.#secondsAhead += seconds;
    writeFileSync(join(this.root, "clock.draft"), `+${this.#secondsAhead}\n`);
    renameSync(join(this.root, "clock.draft"), join(this.root, "clock"));
  }

  cut() {
    this.#isCut = true;
    for (const socket of this.#sockets) socket.destroy();
  }

  mend() {
    this.#isCut = false;
  }

  async close() {
    await this.context?.close();
    this.cut();
    this.relay.close();
    await this.stop("SIGTERM");
    rmSync(this.root, { recursive: true, force: true, maxRetries: 5 });
  }

  #useFakeClock() {
    const library = `/usr/lib/${machine()}-linux-gnu/faketime/libfaketimeMT.so.1`;
    if (!existsSync(library)) throw new Error(`Install libfaketime, for ${library}.`);
    this.advance(0);
    Object.assign(this.env, {
      LD_PRELOAD: library,
      FAKETIME_TIMESTAMP_FILE: join(this.root, "clock"),
      FAKETIME_NO_CACHE: "1",
      FAKETIME_DONT_FAKE_MONOTONIC: "0",
      NO_FAKE_STAT: "1",
    });
  }

  #pass(socket) {
    if (this.#isCut) return socket.destroy();
    const pair = [socket, connect(this.port, "127.0.0.1")];
    pair.forEach((end, index) => {
      this.#sockets.add(end.setNoDelay());
      end.on("error", () => {}).on("close", () => pair[1 - index].end());
      end.pipe(pair[1 - index]);
    });
  }
}
