// The screens, by their addresses. Each is loaded when it is first opened.

/** @import { App } from "./app.js" */
/** @import { GatewayEvent } from "./connection.js" */

/** `#/<name>/<key>?<query>`. @typedef {{ name: string, key: string, query: URLSearchParams }} Route */

/**
 * @typedef {object} Screen
 * @property {() => unknown} view
 * @property {() => Promise<unknown>} [read] Called when it opens, and after each new connection.
 * @property {(event: GatewayEvent) => void} [hear]
 * @property {import("./stores/open-session.js").OpenSession} [session] The conversation that it shows.
 */

/** @type {Record<string, { load: () => Promise<{ open: (app: App, route: Route) => Screen }>, styles: string[] }>} */
const SCREENS = {
  start: { load: () => import("./views/start.js"), styles: ["conversation"] },
  session: { load: () => import("./views/conversation.js"), styles: ["conversation"] },
  review: { load: () => import("./views/review.js"), styles: ["conversation", "review"] },
  jobs: { load: () => import("./views/jobs.js"), styles: [] },
  usage: { load: () => import("./views/usage.js"), styles: ["usage"] },
  tasks: { load: () => import("./views/tasks.js"), styles: [] },
  worktrees: { load: () => import("./views/worktrees.js"), styles: [] },
  system: { load: () => import("./views/system.js"), styles: [] },
};

/** @type {Map<string, Promise<unknown>>} */
const STYLES = new Map();

/** @param {string} hash @returns {Route} */
export function routeOf(hash) {
  const [, name = "", key = "", query = ""] = hash.match(/^#\/(\w*)\/?([^?]*)\??(.*)/) ?? [];
  // Unlike decodeURIComponent, this takes any text.
  const decoded = new URLSearchParams(`key=${key}`).get("key") ?? "";
  return { name: Object.hasOwn(SCREENS, name) ? name : "", key: decoded, query: new URLSearchParams(query) };
}

/** Beside the list, which is all that a phone shows at home, there is room for Start. @param {string} name */
export async function loadScreen(name) {
  const { load, styles } = SCREENS[name || "start"];
  const [{ open }] = await Promise.all([load(), ...styles.map(loadStyle)]);
  return open;
}

/** So that they open at once, and also once the gateway cannot be reached. */
export const loadAllScreens = () => Promise.all(Object.keys(SCREENS).map(loadScreen));

/** @param {string} name */
function loadStyle(name) {
  const load = () =>
    new Promise((onload, onerror) => {
      const properties = { rel: "stylesheet", href: `styles/${name}.css`, onload, onerror };
      document.head.append(Object.assign(document.createElement("link"), properties));
    });
  if (!STYLES.has(name)) STYLES.set(name, load());
  return STYLES.get(name);
}
