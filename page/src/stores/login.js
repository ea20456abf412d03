// This browser as a device. One half of its login is a cookie that no script can read, and the other is the key here.

import { DEVICE_KEY as KEY, secretIn } from "../early.js";
import { redraw } from "../frame.js";
import { eraseStorage } from "../storage.js";

/** @import { Connection } from "../connection.js" */
/** @import { Actions } from "./actions.js" */
/** @import { Hello } from "../../protocol.js" */

const SYSTEMS = /iPhone|iPad|Android|CrOS|Windows|Mac|Linux/g;
const BROWSERS = {
  Edg: "edge",
  Firefox: "firefox",
  FxiOS: "firefox",
  CriOS: "chrome",
  Chrome: "chrome",
  Safari: "safari",
};

export class Login {
  /** @type {"connecting" | "up" | "down" | "out"} */
  state = "connecting";
  /** Why it is down or out, where that is known. */
  problem = "";
  /** The folder in which `drover dashboard` was run. */
  folder = "";
  /** Until the gateway answers, the rights of the last visit let the person write. @type {Hello["auth"] | undefined} */
  auth = JSON.parse(localStorage.getItem("auth") ?? "null") ?? undefined;
  #gateway;
  #actions;

  /** @param {Connection} gateway @param {Actions} actions */
  constructor(gateway, actions) {
    this.#gateway = gateway;
    this.#actions = actions;
    // Another tab has logged in or out, and nothing of the earlier login may stay on the screen.
    addEventListener("storage", ({ key }) => (key === KEY || key === null) && location.reload());
  }

  /** @param {"read" | "write" | "approvals" | "questions" | "admin"} scope */
  may(scope) {
    const has = (/** @type {string} */ name) => this.auth?.scopes.includes(`operator.${name}`) ?? false;
    return has(scope) || has("admin") || (scope === "read" && has("write"));
  }

  /** Logs in if the address is a link of `drover dashboard`. */
  followLink() {
    const fragment = location.hash.slice(1);
    const secret = secretIn(fragment);
    if (secret === null) return;
    this.folder = new URLSearchParams(fragment).get("folder") ?? "";
    history.replaceState(null, "", this.folder ? "#/start" : "#/");
    this.submit(secret);
  }

  /** A secret that is refused leaves any earlier login as it was. @param {string} text A ticket, a token, or a link with either. */
  async submit(text) {
    const secret = secretIn(text.split("#")[1] ?? "") ?? text;
    try {
      const { key } = await post("login", { secret, kind: kindOfDevice() });
      const replacesAnother = this.auth && key !== localStorage.getItem(KEY);
      localStorage.setItem(KEY, key);
      this.problem = "";
      if (replacesAnother) return location.reload();
    } catch (error) {
      this.problem = /** @type {Error} */ (error).message;
    }
    if (!this.#gateway.isUp) this.#gateway.open(localStorage.getItem(KEY) ?? undefined);
    redraw();
  }

  async logOut() {
    const question = {
      title: "Log out?",
      text: "This also erases the drafts and unsent messages on this device.",
      verb: "Log out",
    };
    if (!(await this.#actions.confirm(question))) return;
    // Without its key the login is of no use, even if the gateway cannot be told.
    await post("logout", {}).catch(() => {});
    for (const registration of (await navigator.serviceWorker?.getRegistrations()) ?? []) {
      for (const shown of (await registration.getNotifications?.()) ?? []) shown.close();
      await registration.unregister();
    }
    await Promise.all([eraseStorage(), window.caches?.delete("page")]);
    history.replaceState(null, "", "#/");
    location.reload();
  }

  /** @param {Hello} hello */
  enter({ auth }) {
    [this.state, this.auth, this.problem] = ["up", auth, ""];
    localStorage.setItem("auth", JSON.stringify(auth));
    redraw();
  }

  /** A browser does not say why a WebSocket has failed, so the gateway is asked. */
  async lose() {
    this.state = "down";
    redraw();
    const refusal = await post("login", {}).then(
      () => "",
      (error) => (error.cause === 403 ? error.message : ""),
    );
    if (this.state === "down") this.problem = refusal;
    redraw();
  }

  /** @param {string} code */
  refuse(code) {
    this.state = "out";
    this.problem ||= code === "DEVICE_LOGGED_OUT" ? "This device has been logged out." : "";
    redraw();
  }
}

/** @param {string} path @param {object} fields @returns {Promise<{ key: string }>} */
async function post(path, fields) {
  const body = JSON.stringify({ key: localStorage.getItem(KEY), ...fields });
  const request = fetch(path, { method: "POST", headers: { "content-type": "application/json" }, body });
  const response = await request.catch(() => undefined);
  if (response?.ok) return response.json();
  const isOurs = response?.headers.get("content-type")?.startsWith("text/plain");
  const text = isOurs ? await response?.text() : "";
  throw new Error(text?.trim() || "The gateway cannot be reached. Try again when it is back.", {
    cause: response?.status,
  });
}

function kindOfDevice() {
  const systems = navigator.userAgent.match(SYSTEMS) ?? ["device"];
  const system = systems.includes("Android") ? "Android" : systems[0];
  const [, browser] = Object.entries(BROWSERS).find(([mark]) => navigator.userAgent.includes(mark)) ?? ["", "browser"];
  return `${system}-${matchMedia("(display-mode: standalone)").matches ? "app" : browser}`.toLowerCase();
}
