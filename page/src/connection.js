// The WebSocket to the gateway. It logs in, and comes back by itself.

/** @import { Events, Hello, Methods } from "../protocol.js" */

/** An event's name with its payload. @typedef {{ [E in keyof Events]: { event: E, payload: Events[E] } }[keyof Events]} GatewayEvent */

const PROTOCOL = 4;
const CAPABILITIES = ["approvals", "session-watch"];
const PAUSES_MS = [200, 500, 1000, 2000, 5000];
/** The gateway ticks every 30 s, so a connection that is silent for longer than this has died unnoticed. */
const SILENCE_MS = 70_000;

/** The connection went before the answer came, so the request may or may not have had its effect. */
export class Dropped extends Error {}

/**
 * @typedef {object} Listener
 * @property {(hello: Hello) => void} up
 * @property {() => void} down
 * @property {(code: string) => void} refused
 * @property {(event: GatewayEvent) => void} event
 */

export class Connection {
  /** @type {WebSocket | undefined} */
  #socket;
  /** @type {Map<string, { resolve: (payload: any) => void, reject: (error: Error) => void }>} */
  #waiting = new Map();
  /** @type {Listener | undefined} */
  #listener;
  /** What has last become of the connection. @type {(listener: Listener) => void} */
  #news = () => {};
  /** @type {string | undefined} */
  #deviceKey;
  #requests = 0;
  #failures = 0;
  #timer = 0;
  isUp = false;

  constructor() {
    // A phone that wakes must not sit out a pause.
    const hurry = () => this.#failures > 0 && !this.#socket && !document.hidden && this.open(this.#deviceKey);
    addEventListener("online", hurry);
    addEventListener("visibilitychange", hurry);
  }

  /** The listener takes the place of any other, and is told at once how things stand. @param {Listener} listener */
  listen(listener) {
    this.#listener = listener;
    this.#news(listener);
  }

  /** @param {(listener: Listener) => void} news */
  #tell(news) {
    this.#news = news;
    if (this.#listener) news(this.#listener);
  }

  /** @param {string} [deviceKey] */
  open(deviceKey) {
    this.#close();
    this.#deviceKey = deviceKey;
    const socket = (this.#socket = new WebSocket(new URL(".", location.href).href.replace(/^http/, "ws")));
    socket.onmessage = ({ data }) => this.#take(JSON.parse(data));
    socket.onclose = () => this.#lose();
    this.#expectLife();
  }

  /**
   * @template {keyof Methods} M
   * @param {M} method @param {Methods[M]["params"]} params @returns {Promise<Methods[M]["response"]>}
   */
  call(method, params) {
    return new Promise((resolve, reject) => {
      if (!this.isUp && method !== "connect")
        throw new Dropped("The gateway cannot be reached. Try again when it is back.");
      const id = String(++this.#requests);
      this.#waiting.set(id, { resolve, reject });
      this.#socket?.send(JSON.stringify({ type: "req", id, method, params }));
    });
  }

  /** @param {any} frame */
  #take(frame) {
    this.#expectLife();
    if (frame.event === "connect.challenge") return this.#logIn();
    if (frame.type === "event") return this.#listener?.event(frame);
    const request = this.#waiting.get(frame.id);
    this.#waiting.delete(frame.id);
    if (frame.ok) request?.resolve(frame.payload);
    else
      request?.reject(
        frame.error.retryable && this.isUp
          ? new Dropped(frame.error.message)
          : new Error(frame.error.message, { cause: frame.error.details?.code }),
      );
  }

  async #logIn() {
    try {
      const auth = { deviceKey: this.#deviceKey };
      const client = { id: "webchat" };
      const hello = await this.call("connect", {
        minProtocol: PROTOCOL,
        maxProtocol: PROTOCOL,
        client,
        caps: CAPABILITIES,
        auth,
      });

      this.#failures = 0;
      this.isUp = true;
      this.#tell((it) => it.up(hello));
    } catch (error) {
      if (error instanceof Dropped) return;
      this.#close();
      this.#failures = 0;
      this.#tell((it) => it.refused(String(/** @type {Error} */ (error).cause)));
    }
  }

  #expectLife() {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#lose(), SILENCE_MS);
  }

  #lose() {
    this.#close();
    this.#tell((it) => it.down());
    this.#timer = setTimeout(
      () => this.open(this.#deviceKey),
      PAUSES_MS[Math.min(this.#failures++, PAUSES_MS.length - 1)],
    );
  }

  #close() {
    clearTimeout(this.#timer);
    this.isUp = false;
    if (this.#socket) this.#socket.onmessage = this.#socket.onclose = null;
    this.#socket?.close();
    this.#socket = undefined;
    for (const { reject } of this.#waiting.values())
      reject(new Dropped("The link to the gateway dropped. Check the result before you try again."));
    this.#waiting.clear();
  }
}
