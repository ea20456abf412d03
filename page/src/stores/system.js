// Chat accounts, pairings and deliveries. They are kept current in every view, so that trouble shows there.

import { coalesced } from "../frame.js";

/** @import { Connection, GatewayEvent } from "../connection.js" */
/** @import { Actions } from "./actions.js" */
/** @import { Login } from "./login.js" */
/** @import { AccountRow, DeliveryRow, PairingListResponse } from "../../protocol.js" */

export class System {
  isRead = false;
  /** @type {AccountRow[]} */
  accounts = [];
  /** @type {DeliveryRow[]} */
  deliveries = [];
  /** Undefined for a token that may not see them. @type {PairingListResponse | undefined} */
  pairings;
  #gateway;
  #login;

  /** @param {Connection} gateway @param {Login} login @param {Actions} actions */
  constructor(gateway, login, actions) {
    this.#gateway = gateway;
    this.#login = login;
    this.refresh = coalesced(() => actions.quietly(this.read()), 200);
  }

  /** How many things need looking at. */
  get troubles() {
    const broken = this.accounts.filter((it) => !it.connected && it.lastError);
    const stuck = this.deliveries.filter((it) => it.status !== "pending");
    return broken.length + stuck.length + (this.pairings?.requests.length ?? 0);
  }

  async read() {
    if (!this.#login.may("read")) return;
    [{ accounts: this.accounts }, { deliveries: this.deliveries }, this.pairings] = await Promise.all([
      this.#gateway.call("channels.status", {}),
      this.#gateway.call("deliveries.list", { limit: 200 }),
      this.#login.may("admin") ? this.#gateway.call("pairing.list", {}) : undefined,
    ]);
    this.isRead = true;
  }

  /** @param {GatewayEvent} event */
  hear({ event, payload }) {
    if (event === "stale" && payload.subject === "system") this.refresh();
  }
}
