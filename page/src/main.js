import { dropStrayInput, rearrange } from "./clicks.js";
import { App } from "./app.js";
import { drawWith } from "./frame.js";
import { render } from "./vendor/lit-html/lit-html.js";
import { shell } from "./views/shell.js";

const app = new App();

/** `drover dashboard` puts its ticket in the fragment, which a browser sends nowhere. Returns whether there was one. */
function logInByLink() {
  const given = new URLSearchParams(location.hash.slice(1));
  const secret = given.get("ticket") ?? given.get("token");
  if (secret === null) return false;
  history.replaceState(null, "", "#/start");
  sessionStorage.setItem("folder", given.get("folder") ?? "");
  app.gateway.open(secret);
  return true;
}

const follow = () => app.go(location.hash.slice("#/".length));

addEventListener("hashchange", () => {
  logInByLink();
  follow();
});
if (!logInByLink()) app.gateway.open(sessionStorage.getItem("token") ?? "");
follow();
dropStrayInput();
drawWith(() => {
  const waiting = app.countWaiting();
  document.title = waiting > 0 ? `(${waiting}) Drover` : "Drover";
  rearrange(() => render(shell(app), document.body));
});
