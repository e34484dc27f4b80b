// The operator's view: each camera's picture, its verdict, what was expected, and its counts.

import { act } from "./actions.js";
import { cameraAddress } from "./address.js";
import { SITE_API, apiOf, post, queryOf, read } from "./api.js";
import { device, makesChecks, reloading } from "./device.js";
import { $, block, button, element, fill, fillTerms, icon, setText } from "./dom.js";
import { anyCamera, eventCard, eventPicture } from "./event.js";
import { LivePicture, cameraTrouble, play } from "./live.js";
import { steadyList } from "./steady.js";
import { ago, answerText, expectedText, fieldsText, joined, percent, seenText, toneOf, troubleText } from "./words.js";

const LATEST = 8;
const ANSWERS_COUNTED = 6;
const WAITING = { triggered: "for a trigger", events: "for a thing", objects: "for a thing", frames: "for a picture" };
const monitors = new WeakMap(); // the parts of each camera's card
const fillLatest = steadyList($("latest"));

// Its tone, its large word and the line below. Without a connection or a picture there is no verdict.
function verdictOf(camera) {
  const { last } = camera.verdicts;
  const trouble = cameraTrouble(camera);
  if (trouble) return trouble === "Starting" ? ["idle", trouble, ""] : ["stopped", trouble, "Nothing is being checked"];
  if (!camera.model) return ["idle", "Nothing taught", "Every thing is unknown so far"];
  if (!last) return ["idle", "Waiting", WAITING[camera.watching]];
  const { message, passed, seconds_ago } = last;
  const time = camera.watching !== "frames" && ago(seconds_ago);
  const tone = toneOf(message, passed);
  if (passed != null) return [tone, passed ? "PASS" : "FAIL", joined(troubleText(message) || (message.status && seenText(message)), time)];
  return [tone, answerText(message), joined(message.label && `${percent(message.confidence)} sure`, fieldsText(message.data), troubleText(message), time)];
}

// A row for each region, or one for the camera: its name, the expected, the seen, and whether it passed.
function comparison(camera) {
  const last = cameraTrouble(camera) ? null : camera.verdicts.last;
  const row = (name, expect, found, passed) => [name, expectedText(expect), found ? seenText(found) : "–", found ? passed : null];
  const regions = Object.entries(camera.regions);
  const seen = last?.message.regions ?? {};
  if (regions.length) return regions.map(([name, { expect }]) => row(name, expect, seen[name], seen[name]?.passed));
  const found = last?.message.type === "check" ? seen.all : last?.message;
  return camera.expect || camera.watching === "triggered" ? [row(null, camera.expect, found, last?.passed)] : [];
}

function comparisonRow([name, expected, seen, passed]) {
  const sign = passed != null && Object.assign(icon(passed ? "check" : "cross"), { role: "img", ariaHidden: null, ariaLabel: passed ? "Passed:" : "Failed:" });
  const cells = [element("td", {}, expected), element("td", { className: toneOf(null, passed) }, sign, seen)];
  return element("tr", {}, name && element("th", { scope: "row" }, name), ...cells);
}

function showCounts(parts, camera) {
  const { counts, verdicts: { passed, failed, defective }, expect } = camera;
  const isCheck = makesChecks(camera);
  const number = (count) => count.toLocaleString();
  const judged = [["Passed", number(passed), "pass"], ["Failed", number(failed), failed ? "fail" : ""], defective && ["Defective", number(defective), "fail"]];
  fillTerms(parts.totals, isCheck || expect || passed || failed ? judged : []);
  const ranked = isCheck ? [] : Object.entries(counts).sort((a, b) => b[1] - a[1]);
  const others = ranked.slice(ANSWERS_COUNTED).reduce((sum, [, count]) => sum + count, 0);
  const chip = ([answer, count]) => element("li", {}, element("b", {}, number(count)), ` ${answer}`);
  fill(parts.answers, [...ranked.slice(0, ANSWERS_COUNTED), ...(others ? [["others", others]] : [])], chip);
  parts.counts.hidden = !(parts.totals.children.length || ranked.length);
}

function showFailure(parts, failure) {
  parts.failure.hidden = !failure;
  if (!failure) return;
  const { message, seconds_ago } = failure;
  const thing = message.regions ? Object.values(message.regions).find(({ passed }) => !passed) : message;
  setText(parts.failureText, joined(troubleText(message) || seenText(message), ago(seconds_ago)));
  parts.failure.classList.toggle("has-defects", Boolean(thing?.defects?.length));
  fill(parts.failurePicture, thing ? [thing] : [], (each) => block("", eventPicture(each, !each.defects?.length)), ({ event_id }) => event_id);
}

function makeMonitor({ name }) {
  const trigger = (event) => act(event.currentTarget, "", async () => void (await post("trigger", null, apiOf(name))));
  const parts = {
    picture: new LivePicture(),
    word: element("strong"),
    detail: element("p"),
    rows: element("tbody"),
    regionHead: element("th", { scope: "col" }, "Region"),
    totals: element("dl", { className: "stats" }),
    answers: element("ul", { className: "counts" }),
    failureText: element("p"),
    failurePicture: block("failure-picture"),
    trigger: button("Check now", trigger, { className: "primary large" }),
    teach: element("a", { className: "button primary large", href: cameraAddress(name, "teach") }, "Teach the first thing"),
  };
  const head = element("tr", {}, parts.regionHead, element("th", { scope: "col" }, "Expected"), element("th", { scope: "col" }, "Seen"));
  Object.assign(parts, {
    verdict: block("verdict", parts.word, parts.detail),
    table: element("table", {}, element("thead", {}, head), parts.rows),
    counts: block("stack", element("h3", {}, "Since the start"), parts.totals, parts.answers),
    failure: block("failure", parts.failurePicture, block("", element("h3", {}, "Last failure"), parts.failureText)),
  });
  const title = element("h2", { className: name ? "" : "unseen" }, name ? element("a", { href: `#/watch/${encodeURIComponent(name)}` }, name) : "Camera");
  const details = block("details", parts.teach, parts.trigger, parts.table, parts.counts, parts.failure);
  const card = element("li", {}, block("monitor", title, parts.verdict, parts.picture.root, details));
  monitors.set(card, parts);
  return card;
}

function showMonitor(parts, camera) {
  const [tone, word, detail] = verdictOf(camera);
  parts.picture.show(camera);
  parts.verdict.className = `verdict ${tone}`;
  parts.word.style.setProperty("--letters", `${Math.min(Math.max(word.length, 5), 16)}`);
  setText(parts.word, word);
  setText(parts.detail, detail);
  const rows = comparison(camera);
  parts.table.hidden = !rows.length;
  parts.regionHead.hidden = !rows[0]?.[0];
  fill(parts.rows, rows, comparisonRow);
  parts.trigger.hidden = camera.watching !== "triggered";
  parts.teach.hidden = Boolean(camera.model);
  showCounts(parts, camera);
  showFailure(parts, camera.verdicts.last_failed);
}

let focused = "";

function drawLatest(entries, isUrgent) {
  const things = entries.filter(({ type }) => !["check", "state"].includes(type)).slice(0, LATEST);
  $("latest-part").hidden = !things.length;
  fillLatest(things, eventCard, isUrgent);
}

const readLatest = () => read(`journal?${queryOf({ limit: 2 * LATEST, camera: focused || anyCamera() })}`, { api: SITE_API });
const reloadLatest = reloading(1.5, readLatest, drawLatest, () => {}); // The warnings tell why.

export const watch = {
  show({ item }, isUrgent) {
    focused = device.cameras.some(({ name }) => name === item) ? item : "";
    const cameras = device.cameras.filter(({ name }) => !focused || name === focused);
    $("monitors").classList.toggle("several", cameras.length > 1);
    $("all-cameras").hidden = !focused || device.cameras.length < 2;
    const parts = fill($("monitors"), cameras, makeMonitor, ({ name }) => name).map((card) => monitors.get(card));
    for (const [place, camera] of cameras.entries()) showMonitor(parts[place], camera);
    play(parts.map(({ picture }) => picture));
    return reloadLatest(focused, isUrgent);
  },
};
