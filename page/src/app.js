// Ties the connection to the stores, and to the screen that is open.

import { firstSessions, gateway } from "./early.js";
import { redraw } from "./frame.js";
import { loadAllScreens, loadScreen, routeOf } from "./routes.js";
import { Actions } from "./stores/actions.js";
import { Login } from "./stores/login.js";
import { Outbox } from "./stores/outbox.js";
import { Requests } from "./stores/requests.js";
import { Sessions } from "./stores/sessions.js";
import { System } from "./stores/system.js";

/** @import { Screen } from "./routes.js" */

/** A store that the first view does not need. @typedef {Pick<Screen, "read" | "hear">} LateStore */

export class App {
  route = routeOf("");
  /** @type {Screen | undefined} */
  screen;
  /** It is loaded once the first view stands. @type {import("./stores/notifications.js").Notifications | undefined} */
  notifications;
  #hash = "?";
  /** @type {Map<unknown, LateStore>} */
  #late = new Map();

  gateway = gateway;
  actions = new Actions();
  login = new Login(this.gateway, this.actions);
  requests = new Requests(this.gateway, this.login);
  sessions = new Sessions(this.gateway, this.actions);
  system = new System(this.gateway, this.login, this.actions);
  outbox = new Outbox(this.gateway, {
    refused: (why) => {
      this.actions.fail(why);
      this.screen?.session?.refresh();
    },
    endedAlready: (message) => this.actions.quietly(this.screen?.session?.showEnded(message)),
  });

  constructor() {
    firstSessions.then((page) => this.sessions.beginWith(page));
    gateway.listen({
      up: (hello) => {
        this.login.enter(hello);
        this.#catchUp();
      },
      down: () => this.login.lose(),
      refused: (code) => this.login.refuse(code),
      event: (event) => {
        for (const listener of [this.requests, this.sessions, this.system, this.screen, ...this.#late.values()])
          listener?.hear?.(event);
        redraw();
      },
    });
  }

  /** The one store of this class. @template {LateStore} T @param {new (app: App) => T} Store */
  use(Store) {
    if (!this.#late.has(Store)) this.#late.set(Store, new Store(this));
    return /** @type {T} */ (this.#late.get(Store));
  }

  /** @param {string} hash */
  async go(hash) {
    if (hash === this.#hash) return;
    const route = routeOf(hash);
    [this.#hash, this.route, this.screen] = [hash, route, undefined];
    this.actions.dismiss();
    // A phone shows only the list at home, which must not wait for the files of another screen.
    if (!route.name) await this.sessions.firstRead;
    const open = await loadScreen(route.name).catch(() => undefined);
    if (route !== this.route) return;
    if (!open) return this.actions.fail("A part of the page could not be loaded. Reload it when the gateway is back.");
    this.screen = open(this, route);
    this.actions.quietly(this.screen.read?.());
    this.notifications?.attend();
    redraw();
  }

  async #catchUp() {
    const reads = [this.sessions.read(), this.requests.read(), this.system.read(), this.screen?.read?.()];
    this.outbox.post();
    await Promise.all(reads.map((it) => this.actions.quietly(it)));
    await this.actions.quietly(this.#loadTheRest());
  }

  async #loadTheRest() {
    const [{ Notifications }, { Answers }, { Start }] = await Promise.all([
      import("./stores/notifications.js"),
      import("./stores/answers.js"),
      import("./stores/start.js"),
      loadAllScreens(),
    ]);
    this.notifications = this.use(Notifications);
    if (this.gateway.isUp)
      await Promise.all([this.notifications, this.use(Answers), this.use(Start)].map((it) => it.read()));
  }
}
