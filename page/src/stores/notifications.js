// Notifications on this device, and the gateway's knowledge of when none is needed.

import { redraw } from "../frame.js";
import { workerAddress } from "../workers.js";

/** @import { App } from "../app.js" */
/** @import { GatewayEvent } from "../connection.js" */
/** @import { PushSubscribeParams } from "../../protocol.js" */

/** Someone who has touched nothing for this long may have walked away. */
const ATTENTION_MS = 60_000;
const RENEWAL_MS = 20_000;
const CHOICE = "notifications";

export class Notifications {
  /** @type {ServiceWorkerRegistration | undefined} */
  #registration;
  #isSubscribed = false;
  #touchedAt = Date.now();
  /** What the gateway was last told. @type {{ key: string | null, at: number }} */
  #look = { key: null, at: 0 };
  #app;

  /** @param {App} app */
  constructor(app) {
    this.#app = app;
    const touch = () => {
      this.#touchedAt = Date.now();
      this.attend();
    };
    for (const type of ["pointerdown", "pointermove", "keydown", "wheel", "visibilitychange"])
      addEventListener(type, touch, { passive: true, capture: true });
    navigator.serviceWorker?.addEventListener("message", ({ data }) => (location.hash = data.hash));
  }

  /** @returns {"unavailable" | "blocked" | "on" | "off"} */
  get state() {
    if (!this.#registration?.pushManager || !window.Notification || !this.#app.login.auth?.device) return "unavailable";
    if (Notification.permission === "denied") return "blocked";
    return this.#isSubscribed ? "on" : "off";
  }

  /** Whether the person has yet to say if they want them. */
  get isOffered() {
    return this.state === "off" && localStorage.getItem(CHOICE) === null;
  }

  /** Call it after each new connection. */
  async read() {
    this.#look = { key: null, at: 0 };
    this.attend();
    this.#registration ??= await install().catch(() => undefined);
    redraw();
    await this.#tidy();
    if (this.state === "unavailable") return;
    // A browser may change its subscription, and a new login has none.
    if (localStorage.getItem(CHOICE) === "on" && Notification.permission === "granted") await this.#subscribe();
  }

  /** @param {GatewayEvent} event */
  hear({ event, payload }) {
    if (event === "sessions.changed" && payload.sessionKey === (this.#app.screen?.session?.ownKey ?? this.#look.key))
      this.attend(true);
    if (event === "stale") this.attend(true);
    if (event.endsWith(".resolved")) this.#tidy();
  }

  /** Tells the gateway which session the person has before their eyes. @param {boolean} [hasNews] */
  attend(hasNews = false) {
    const { gateway, route } = this.#app;
    const isThere = !document.hidden && Date.now() - this.#touchedAt < ATTENTION_MS;
    const key = (isThere && route.key) || null;
    const isDue = key !== null && (hasNews || Date.now() - this.#look.at > RENEWAL_MS);
    if (!gateway.isUp || (key === this.#look.key && !isDue)) return;
    this.#look = { key, at: Date.now() };
    gateway.call("sessions.look", { sessionKey: key }).catch(() => {});
    this.#tidy();
  }

  async turnOn() {
    if ((await Notification.requestPermission()) !== "granted")
      throw new Error("The browser does not allow notifications. Allow them in its settings for this site.");
    await this.#subscribe();
    localStorage.setItem(CHOICE, "on");
  }

  async turnOff() {
    await this.#app.gateway.call("push.subscribe", { subscription: null });
    localStorage.setItem(CHOICE, "off");
    this.#isSubscribed = false;
    await (await this.#registration?.pushManager.getSubscription())?.unsubscribe();
  }

  async #subscribe() {
    const { gateway } = this.#app;
    const { pushManager } = await navigator.serviceWorker.ready;
    const { key, isSubscribed } = await gateway.call("push.key", {});
    const subscribe = () => pushManager.subscribe({ userVisibleOnly: true, applicationServerKey: key });
    // An earlier subscription may be for another key, or its service may have ended it.
    const renew = async () => (await pushManager.getSubscription())?.unsubscribe();
    if (!isSubscribed) await renew();
    const made = await subscribe()
      .catch(() => renew().then(subscribe))
      .catch((error) => Promise.reject(new Error(`The browser's push service cannot be used: ${error.message}`)));
    await gateway.call("push.subscribe", {
      subscription: /** @type {PushSubscribeParams["subscription"]} */ (made.toJSON()),
    });
    this.#isSubscribed = true;
  }

  /** Takes away the notifications of what has been answered, or is on the screen. */
  async #tidy() {
    for (const shown of (await this.#registration?.getNotifications?.()) ?? []) {
      const { requestId, sessionKey } = shown.data ?? {};
      if ((requestId && !this.#app.requests.has(requestId)) || (sessionKey && sessionKey === this.#look.key))
        shown.close();
    }
  }
}

/** What the page has loaded before there was a service worker has passed by its cache. */
async function install() {
  const isFirst = !navigator.serviceWorker.controller;
  const registration = await navigator.serviceWorker.register(workerAddress("service-worker.js"));
  const loaded = performance.getEntriesByType("resource").map((it) => it.name);
  const files = new Set(["/", ...loaded.filter((it) => /\.(js|css|svg)$/.test(it))]);
  if (isFirst) await (await caches.open("page")).addAll([...files]).catch(() => {});
  return registration;
}
