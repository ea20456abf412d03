import { App } from "./app.js";
import { dropStrayInput, rearrange } from "./clicks.js";
import { drawWith, redraw } from "./frame.js";
import { loadStorage } from "./storage.js";
import { render } from "./vendor/lit.js";
import { shell } from "./views/shell.js";

const MINUTE_MS = 60_000;

await loadStorage();
const app = new App();
const follow = () => {
  app.login.followLink();
  app.go(location.hash);
};
addEventListener("hashchange", follow);

follow();
dropStrayInput();
drawWith(
  () => rearrange(() => render(shell(app), document.body)),
  () => {
    const waiting = app.requests.count();
    const title = waiting > 0 ? `(${waiting}) Drover` : "Drover";
    if (document.title === title) return;
    document.title = title;
    navigator.setAppBadge?.(waiting).catch(() => {});
  },
);
// Ages such as "5 min" grow by themselves.
setInterval(redraw, MINUTE_MS);
