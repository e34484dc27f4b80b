// Signing in, and keeping the page up with the device and with other people's changes.

import { showClasses } from "./classes.js";
import { $, ask, element, fill, pause, percent, say } from "./common.js";
import { showCamera, showTrouble, watchCamera } from "./live.js";
import { showUnknowns } from "./teach.js";
import { showJob, showQuality } from "./tuning.js";

let shownModel;

function eventRow(event) {
  const time = new Date(event.captured_at ?? event.at ?? Date.now()).toLocaleTimeString();
  const what = event.type === "source" ? `camera ${event.state}` : (event.label ?? event.status);
  const nearest = event.status === "unknown" && event.candidates[0];
  const detail = event.label ? percent(event.confidence) : nearest ? `nearest: ${nearest.label}` : "";
  return element(
    "li",
    { className: event.status ?? "" },
    element("b", { textContent: what }),
    element("span", { textContent: detail, className: "hint" }),
    element("time", { textContent: time, className: "hint" }),
  );
}

async function refresh() {
  try {
    const status = await (await ask("GET", "status")).json();
    if (status.model !== shownModel) {
      const { model, classes, quality } = await (await ask("GET", "classes")).json();
      shownModel = model;
      showClasses(classes);
      showQuality(quality);
    }
    showCamera(status);
    showUnknowns(status.unknowns);
    showJob(status.job);
    fill($("events"), status.events.slice(0, 8), JSON.stringify, eventRow);
    $("no-events").hidden = status.events.length > 0;
    showSignIn(false);
  } catch (error) {
    showTrouble(error.status === 401 ? "Locked" : "No connection", error.message);
    $("rate").hidden = true;
    if (error.status === 401) showSignIn(true);
  }
}

function showSignIn(isNeeded) {
  const wasNeeded = !$("login").hidden;
  $("login").hidden = !isNeeded;
  document.querySelector("main").hidden = isNeeded;
  if (isNeeded && !wasNeeded) $("token").focus();
}

async function signIn(token) {
  const header = { Authorization: `Bearer ${token.trim()}` };
  await ask("POST", "login", null, header).then(
    () => say(""),
    () => say("That is not the token.", "error"),
  );
  await refresh();
}

async function signInByAddress() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!token) return;
  history.replaceState(null, "", location.pathname);
  await signIn(token);
}

$("login").onsubmit = (event) => {
  event.preventDefault();
  signIn($("token").value);
};
document.addEventListener("changed", refresh);
addEventListener("hashchange", signInByAddress);

await signInByAddress();
watchCamera();
for (;;) {
  await new Promise(requestAnimationFrame);
  await refresh();
  await pause(700);
}
