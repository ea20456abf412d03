// This device, and the others that are logged in.

import { prose } from "../escape.js";
import { html, repeat } from "../vendor/lit.js";
import { ago } from "../words.js";
import { copyButton } from "./highlight.js";
import { row } from "./parts.js";

/** @import { App } from "../app.js" */
/** @import { DeviceRow, DevicesLinkResponse } from "../../protocol.js" */

const EXPLANATIONS = {
  on: "When an agent asks, finishes, fails or meets a limit, unless you are looking at it.",
  off: "Hear when an agent asks, finishes, fails or meets a limit.",
  blocked: "The browser blocks them. Allow them in its settings for this site.",
  unavailable: "They need HTTPS and a login by link. On an iPhone, first add the page to the Home Screen.",
};

export class Devices {
  /** @type {DeviceRow[]} */
  #all = [];
  /** @type {DevicesLinkResponse | undefined} */
  #link;
  #app;

  /** @param {App} app */
  constructor(app) {
    this.#app = app;
  }

  async read() {
    ({ devices: this.#all } = await this.#app.gateway.call("devices.list", {}));
  }

  view() {
    const { actions, gateway, login, notifications } = this.#app;
    const state = notifications?.state ?? "unavailable";
    const toggle = () =>
      actions.run("notifications", async () => (state === "on" ? notifications?.turnOff() : notifications?.turnOn()));
    const addDevice = () => actions.run("link", async () => (this.#link = await gateway.call("devices.link", {})));
    const own = login.auth?.device;
    const others = this.#all.filter((it) => it.name !== own);
    return html`<section>
      <h2>Devices</h2>
      ${own ? row(own, `This device. Its rights: ${rights(login.auth?.scopes ?? [])}`, { actions: html`<button @click=${() => login.logOut()}>Log out</button>` }) : ""}
      ${
        notifications && login.may("read")
          ? row("Notifications here", EXPLANATIONS[state], {
              actions:
                ["on", "off"].includes(state) &&
                html`<button @click=${toggle}>${state === "on" ? "Turn off" : "Turn on"}</button>`,
            })
          : ""
      }
      ${repeat(
        others,
        (it) => it.name,
        (it) => this.#other(it),
      )}
      ${login.may("admin") ? html`<button @click=${addDevice}>Add a device</button>` : ""} ${this.#link ? link(this.#link) : ""}
    </section>`;
  }

  /** @param {DeviceRow} device */
  #other({ name, token, scopes, seenAt }) {
    const { actions, gateway } = this.#app;
    const revoke = async () => {
      const question = {
        title: `Revoke ${name}?`,
        text: "It is logged out at once, and so is any device that it has added.",
        verb: "Revoke",
      };
      if (await actions.confirm(question))
        actions.run(name, () => gateway.call("devices.revoke", { name }).then(() => this.read()));
    };
    return row(name, `Last seen ${ago(seenAt)}. Its rights: ${rights(scopes)}, as ${token}`, {
      actions: html`<button aria-label="Revoke ${name}" @click=${revoke}>Revoke</button>`,
    });
  }
}

/** @param {string[]} scopes */
const rights = (scopes) => scopes.join(", ").replaceAll("operator.", "");

/** @param {DevicesLinkResponse} response */
function link({ ticket, origin, problem }) {
  if (!origin) return html`<pre role="status">${prose(problem ?? "")}</pre>`;
  const address = `${origin}/#ticket=${ticket}`;
  return html`<div class="row" role="status">
    <div><code>${address}</code><small>Open it on the other device, or paste it into the installed app. It works once, within 5 minutes.</small></div>
    ${copyButton(address)}
  </div>`;
}
