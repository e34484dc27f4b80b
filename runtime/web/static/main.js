// Signing in, and keeping the page up with the device and with other people's changes.

import "./boxes.js";
import { showClasses } from "./classes.js";
import { $, NO_ANSWER, afterEachChange, apiOf, ask, pause, say, setText } from "./common.js";
import { showEvents } from "./events.js";
import { showFigures } from "./figures.js";
import { showLayout } from "./layout.js";
import { showCamera, showTrouble, watchCamera } from "./live.js";
import { showReview } from "./review.js";
import { showStation, showStationAway } from "./station.js";
import { showRecording } from "./teach.js";
import { showJob, showJobUnknown, showQuality } from "./tuning.js";
import { showVersions } from "./versions.js";

const PATIENCE = 5; // seconds
let shownModel;
let refreshing = Promise.resolve();

async function showModel({ model, model_error }) {
  let trouble = model_error && `The stored model is not in use. ${model_error}`;
  if (model !== shownModel) {
    try {
      const catalogue = await (await ask("GET", "classes", null, { seconds: 60 })).json();
      shownModel = catalogue.model;
      showClasses(catalogue.classes);
      showQuality(catalogue.quality);
    } catch (error) {
      if (!error.status) throw error;
      trouble ??= `The classes cannot be read. ${error.message}`;
    }
  }
  setText($("model-trouble"), trouble ?? "");
}

function showAway(chip, text) {
  showTrouble(chip, text);
  showJobUnknown();
  showStationAway();
}

// `hasChanged` is true after this page has changed something.
async function showStatus(hasChanged) {
  const overdue = setTimeout(showAway, 1000 * PATIENCE, "No connection", NO_ANSWER);
  try {
    const status = await (await ask("GET", "status", null, { seconds: PATIENCE })).json();
    await showModel(status);
    showCamera(status);
    showLayout(status);
    showJob(status.job);
    setText($("journal-warning"), status.journal_warning ?? "");
    // These take their own time, and none may hold up the status.
    for (const show of [showStation, showEvents, showReview, showFigures, showVersions]) show(status, hasChanged);
    showSignIn(false);
  } catch (error) {
    if (error.status === 404 && location.search) location.search = ""; // The site has lost this camera.
    showAway(error.status === 401 ? "Locked" : "No connection", error.message);
    if (error.status === 401) showSignIn(true);
  }
  clearTimeout(overdue);
}

// One at a time, so that an older answer never replaces a newer one.
const refresh = (hasChanged) => (refreshing = refreshing.then(() => showStatus(hasChanged)));

function showSignIn(isNeeded) {
  const wasNeeded = !$("login").hidden;
  $("login").hidden = !isNeeded;
  document.querySelector("main").hidden = isNeeded;
  if (isNeeded && !wasNeeded) $("token").focus();
}

async function signIn(...spellings) {
  let trouble;
  for (const token of new Set(spellings)) {
    const headers = { Authorization: `Bearer ${token.trim()}` };
    trouble = await ask("POST", "login", null, { headers, api: apiOf(null) }).then(
      () => "",
      (error) => (error.status === 401 || /[^ -~]/.test(token) ? "That is not the token." : error.message),
    );
    if (!trouble) break;
  }
  say(trouble, trouble && "error");
  await refresh();
}

// A token may hold +, & or %, and may have been pasted as it is or percent-encoded.
async function signInByAddress() {
  const token = location.hash.match(/^#token=(.+)/)?.[1];
  if (!token) return;
  history.replaceState(null, "", location.pathname + location.search);
  await signIn(token, token.replace(/%[0-7][0-9a-f]/gi, decodeURIComponent));
}

$("login").onsubmit = (event) => {
  event.preventDefault();
  signIn($("token").value);
};
afterEachChange(() => refresh(true));
addEventListener("hashchange", signInByAddress);

await signInByAddress();
watchCamera(showRecording);
for (;;) {
  await new Promise(requestAnimationFrame);
  await refresh();
  await pause(700);
}
