// Signing in, showing the view that the address names, and keeping it up with the device.
//
// A view has `show(address, isUrgent)`, which is called with each look at the device, and urgently
// when the address or the device was changed from this page. It may return a promise of its own
// loading. It may also have `open(address)` and `close()`.

import { accuracy } from "./accuracy.js";
import { afterEachChange, say } from "./actions.js";
import { cameraAddress, currentAddress, replaceAddress } from "./address.js";
import { SITE_API, ask, chosenCamera } from "./api.js";
import { boxes } from "./boxes.js";
import { camera } from "./camera.js";
import { oneClass } from "./class.js";
import { classes } from "./classes.js";
import { PATIENCE, device, readClasses, readDevice } from "./device.js";
import { $, element, fill, pause, setText } from "./dom.js";
import { events } from "./events.js";
import { facts } from "./facts.js";
import { figures } from "./figures.js";
import { history, showUndo } from "./history.js";
import { keepPlaying, play } from "./live.js";
import { review } from "./review.js";
import { teach } from "./teach.js";
import { followTraining } from "./training.js";
import { showWarnings } from "./warnings.js";
import { watch } from "./watch.js";

// `warns` lists the kinds of warning that a view shows, and is null for all.
const VIEWS = {
  watch: { section: "Watch", code: watch, warns: null, isOfAllCameras: true },
  teach: { section: "Teach", tab: "One thing", code: teach, needsClasses: true },
  boxes: { section: "Teach", tab: "Several in a picture", code: boxes, needsClasses: true },
  classes: { section: "Classes", code: classes, needsClasses: true, hasUndo: true },
  class: { section: "Classes", code: oneClass, needsClasses: true, hasUndo: true },
  review: { section: "Review", tab: "To review", code: review, warns: ["model", "drift"] },
  events: { section: "Review", tab: "All events", code: events, warns: ["journal"], isOfAllCameras: true },
  figures: { section: "Review", tab: "Figures", code: figures, warns: ["journal", "drift"], isOfAllCameras: true },
  camera: { section: "Setup", tab: "Camera", code: camera, needsClasses: true, warns: ["lost", "stopped", "moved", "unsaved"] },
  accuracy: { section: "Setup", tab: "Accuracy", code: accuracy, needsClasses: true },
  history: { section: "Setup", tab: "History", code: history, hasUndo: true },
  device: { section: "Setup", tab: "Device", code: facts, warns: null },
};

let shown = null; // the view, with its name and item
let refreshing = Promise.resolve(null);

function open(address) {
  const view = VIEWS[address.view];
  const isFirst = !shown;
  const staysInSection = shown?.section === view.section && $("tabs").contains(document.activeElement);
  shown?.code.close?.();
  shown = { ...view, name: address.view, item: address.item };
  play([]);
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  for (const section of $("main").querySelectorAll("section")) section.hidden = section.id !== `${shown.name}-view`;
  for (const link of $("sections").children) link.ariaCurrent = link.textContent === view.section ? "page" : null;
  const tabs = Object.keys(VIEWS).filter((name) => VIEWS[name].section === view.section && VIEWS[name].tab);
  const links = fill($("tabs"), tabs, (name) => element("a", { href: `#/${name}` }, VIEWS[name].tab));
  for (const [place, link] of links.entries()) link.ariaCurrent = tabs[place] === shown.name ? "page" : null;
  $("tabs").hidden = !tabs.length;
  $("full-screen").hidden = !(shown.name === "watch" && document.fullscreenEnabled);
  setText($("title"), view.section);
  setText($("view-fault"), "");
  document.title = [view.tab, view.section, device.camera.name, "fewsight"].filter(Boolean).join(" · ");
  $("main").ariaBusy = "true";
  scrollTo(0, 0);
  if (!(isFirst || staysInSection)) $("title").focus({ preventScroll: true });
  view.code.open?.(address);
}

function showCameraChoice() {
  $("camera-choice").hidden = device.cameras.length < 2 || shown.isOfAllCameras;
  fill($("camera-choice"), device.cameras.map(({ name }) => name), (name) => new Option(`Camera: ${name}`, name, false, name === device.camera.name));
}

// Returns a function that gives the view's own loading, which must not hold up the next look.
async function showView(isUrgent) {
  if (!Object.hasOwn(VIEWS, currentAddress().view)) replaceAddress(device.cameras.some(({ model }) => model) ? "watch" : "teach");
  const address = currentAddress();
  let fault = "";
  if (VIEWS[address.view].needsClasses && !device.isAway) await readClasses().catch((error) => (fault = `The classes cannot be read. ${error.message}`));
  if (address.view !== shown?.name || address.item !== shown.item) open(address);
  if (shown.needsClasses) setText($("view-fault"), fault);
  showCameraChoice();
  showWarnings(shown.warns === undefined ? ["model"] : shown.warns, isUrgent);
  followTraining();
  const opened = shown;
  const loading = Promise.resolve(shown.code.show(address, isUrgent)).then(() => {
    if (shown === opened) $("main").ariaBusy = "false";
  });
  const undoing = loading.then(() => showUndo(shown.hasUndo, isUrgent));
  return () => undoing;
}

function showSignIn(isNeeded) {
  const wasNeeded = !$("login").hidden;
  $("login").hidden = !isNeeded;
  $("main").hidden = $("sections").hidden = $("state").hidden = isNeeded;
  if (isNeeded && !wasNeeded) $("token").focus();
}

async function look(isUrgent) {
  try {
    await readDevice(isUrgent);
    device.isAway = false;
    showSignIn(false);
  } catch (error) {
    if (error.status === 404 && chosenCamera) location.search = ""; // The site has lost this camera.
    device.isAway = true;
    if (error.status === 401) showSignIn(true);
    else setText($("state"), "No connection");
  }
  return device.camera ? showView(isUrgent) : () => {};
}

// One look at a time, so that an older answer never replaces a newer one.
function refresh(isUrgent) {
  const own = refreshing.then(() => look(isUrgent));
  refreshing = own.catch(reportError);
  return own;
}

async function signIn(...spellings) {
  let trouble;
  for (const token of new Set(spellings)) {
    const headers = { Authorization: `Bearer ${token.trim()}` };
    trouble = await ask("POST", "login", null, { headers, api: SITE_API, seconds: PATIENCE }).then(
      () => "",
      (error) => (error.status === 401 || /[^ -~]/.test(token) ? "That is not the token." : error.message),
    );
    if (!trouble) break;
  }
  say(trouble, "bad");
}

// A token may hold +, & or %, and may have been pasted as it is or percent-encoded.
async function followAddress() {
  const token = location.hash.match(/^#token=(.+)/)?.[1];
  if (token) {
    window.history.replaceState(null, "", location.pathname + location.search);
    await signIn(token, token.replace(/%[0-7][0-9a-f]/gi, decodeURIComponent));
  }
  await refresh(true);
}

$("login").onsubmit = async () => {
  await signIn($("token").value);
  refresh(true);
};
$("camera-choice").onchange = () => {
  const view = shown.name === "class" ? "classes" : shown.name;
  location.assign(cameraAddress($("camera-choice").value, view));
  $("camera-choice").value = device.camera.name; // The user may yet choose to stay.
};
$("full-screen").onclick = () => (document.fullscreenElement ? document.exitFullscreen() : document.documentElement.requestFullscreen());
addEventListener("hashchange", followAddress);
addEventListener("beforeunload", (event) => {
  if (teach.hasUnsaved() || boxes.hasUnsaved()) event.preventDefault();
});
afterEachChange(async () => (await refresh(true))());

keepPlaying();
await followAddress();
for (;;) {
  await pause(shown?.name === "watch" ? 250 : 700);
  await new Promise(requestAnimationFrame); // which rests while the page is hidden
  await refresh(false).catch(() => {});
}
