// A session's menu, and the choices of its agent, model, mode and permissions.
//
// None is a select element, since an arrow key would apply each value that it passes, and one may allow everything.

import { name } from "../escape.js";
import { html, repeat } from "../vendor/lit.js";
import { linkTo, PROFILES, titleOf } from "../words.js";
import { icon } from "./parts.js";

/** @import { App } from "../app.js" */
/** @import { OpenSession } from "../stores/open-session.js" */
/** @import { SessionInfo, SessionsSetOptionParams } from "../../protocol.js" */

/** @typedef {SessionsSetOptionParams["option"]} SessionOption */

/** @typedef {{ label: string, detail?: string, isCurrent?: boolean, isPending?: boolean, choose: () => unknown }} Item */

const COMPACT = new Intl.NumberFormat("en", { notation: "compact" });

/** @param {string} title @param {Item[]} items */
function popover(title, items) {
  /** @param {Item} item */
  const button = ({ label, detail, isCurrent, isPending, choose }) =>
    html`<button popovertarget="menu-${title}" aria-current=${Boolean(isCurrent)} @click=${choose}>
      ${label}${isPending || detail ? html`<small>${isPending ? "Not yet applied" : detail}</small>` : ""}
    </button>`;
  return html`<div id="menu-${title}" popover role="group" aria-label=${title}><h2>${title}</h2>${repeat(items, (it) => it.label, button)}</div>`;
}

/** @param {App} app @param {OpenSession} session @param {SessionInfo} info */
export function menu(app, session, info) {
  if (!app.login.may("admin")) return "";
  const { actions, gateway } = app;
  const review = html`<a class="round" aria-label="Review the changes" title="Review the changes" href=${linkTo("review", session.key, { id: session.id })}>${icon("changes")}</a>`;
  if (session.isGone) return review;
  /** @param {string} label @param {string} text @param {import("../stores/actions.js").Question} [question] @returns {Item} */
  const command = (label, text, question) => ({
    label,
    choose: async () => (!question || (await actions.confirm(question))) && session.command(text),
  });
  const rename = async () => {
    const label = await actions.ask({
      title: "Rename",
      verb: "Rename",
      field: { label: "Name", value: info.overview?.title ?? "" },
    });
    if (label) actions.run("rename", () => gateway.call("sessions.rename", { sessionKey: session.key, label }));
  };
  const branch = info.overview?.branch;
  const items = [
    command("Undo the last turn", "/undo"),
    command("Redo", "/redo"),
    command("Rewind", "/rewind"),
    ...(branch
      ? [
          command("Check", "/check"),
          command("Ship", "/ship --preview"),
          command("Merge the worktree", "/merge", {
            title: `Merge ${name(branch)}?`,
            text: "If it has a pull request, that is merged. Otherwise its work goes into your checkout.",
            verb: "Merge",
          }),
          command("Discard the worktree", "/discard", {
            title: `Discard ${name(branch)}?`,
            text: "This closes the session. Under Worktrees, you can restore its work for 14 days.",
            verb: "Discard",
          }),
        ]
      : []),
    command("What is always allowed", "/permissions"),
    { label: "Rename", choose: rename },
    command("Start afresh", "/new", {
      title: "Start afresh?",
      text: "The agent forgets this conversation. Its transcript stays among the closed sessions.",
      verb: "Start afresh",
    }),
    command("Close", "/close", {
      title: `Close “${titleOf(info)}”?`,
      text: "This ends its agent. The transcript stays, and so does a worktree with unmerged work.",
      verb: "Close",
    }),
  ];
  return html`${review}<button class="round" popovertarget="menu-Session" aria-label="Session menu">${icon("more")}</button>${popover("Session", items)}`;
}

/** @param {App} app @param {OpenSession} session @param {SessionInfo} info */
export function options(app, session, info) {
  const { actions, gateway } = app;
  const mayChange = app.login.may("admin") && !session.isGone;
  /** @param {SessionOption} option @param {string | null | undefined} current @param {string} value @returns {Omit<Item, "label">} */
  const setting = (option, current, value) => {
    const params = { sessionKey: info.key, option, value };
    const set = async () => {
      const { notices } = await gateway.call("sessions.setOption", params);
      const warnings = notices.filter((it) => it.severity === "warning");
      if (warnings.length > 0) actions.fail(warnings.map((it) => it.text).join("\n"));
    };
    // The agent may take it only when its turn has ended.
    const action = JSON.stringify(params);
    return { isCurrent: value === current, isPending: actions.isBusy(action), choose: () => actions.run(action, set) };
  };
  /** @param {string} title @param {string | null | undefined} current @param {Item[]} items */
  const picker = (title, current, items) => {
    if (!current) return "";
    const shown = name(current.split(/[#/]/).at(-1) ?? "");
    if (!mayChange || items.length === 0)
      return html`<span class="picker" title=${title} data-value=${current}>${shown}</span>`;
    const wanted = items.find((it) => it.isPending);
    return html`<button class="picker" popovertarget="menu-${title}" aria-label="${title}: ${name(current)}" data-value=${current}>${shown}${wanted ? ` → ${wanted.label}` : ""}</button>${popover(title, items)}`;
  };
  /** @param {SessionOption} option @param {string | null} current @param {string[]} offered */
  const values = (option, current, offered) =>
    [...new Set(offered)].map((it) => ({ label: name(it.split("#").at(-1) ?? ""), ...setting(option, current, it) }));
  const profile = info.overview?.permissions;
  const profiles = Object.entries(PROFILES).map(([id, { title, meaning }]) => ({
    label: title,
    detail: meaning,
    ...setting("permissions", profile, id),
  }));
  const agents = session.agents.map((id) => ({
    label: id,
    isCurrent: id === info.harness,
    choose: () => session.command(`/agent ${id}`),
  }));
  return html`<div class="options" tabindex="0" role="group" aria-label="Options">
    ${picker("Permissions", profile && PROFILES[profile].title, profiles)}
    ${info.overview?.isCodingAgent ? picker("Agent", info.harness, agents) : ""}
    ${picker("Model", info.model, values("model", info.model, info.availableModels))}
    ${picker("Mode", info.mode, values("mode", info.mode, info.availableModes))}
  </div>`;
}

/** How full the context is, and what has been spent, as far as the agent says. @param {OpenSession} session @param {SessionInfo} info */
export function usage(session, { overview, totalTokens }) {
  const [context, cost] = [session.context ?? overview?.context, overview?.cost];
  const amount = cost?.amount.toFixed(cost.amount < 0.1 ? 3 : 2);
  return [
    context?.size && `${Math.round((100 * context.used) / context.size)}% of context`,
    cost
      ? cost.currency === "USD"
        ? `$${amount}`
        : `${amount} ${name(cost.currency)}`
      : totalTokens && `${COMPACT.format(totalTokens)} tokens`,
  ];
}
