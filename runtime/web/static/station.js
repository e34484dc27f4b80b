// What a site file adds: every camera at a glance, this one's counts, and its trigger.

import { $, apiOf, ask, change, element, fill, setText } from "./common.js";
import { panel } from "./panels.js";

const WIDTH = 192; // of a camera's small picture

const countsText = (counts) => Object.entries(counts).sort((a, b) => b[1] - a[1]).map(([answer, count]) => `${count} ${answer}`).join(" · ");

export function checkText({ passed, error, regions }) {
  if (passed || error) return error ?? "";
  const failed = Object.entries(regions).filter(([, found]) => !found.passed);
  return failed.map(([name, found]) => `${name}: ${found.counts ? countsText(found.counts) || "empty" : (found.label ?? found.status)}`).join(", ");
}

function stateText({ camera, healthy, counts }) {
  if (healthy) return countsText(counts) || "Live";
  return { starting: "Starting", lost: "Camera lost", live: "Not recognising" }[camera.state];
}

function cameraLink({ name }) {
  const words = element("span", {}, element("b", { textContent: name }), element("span", { className: "hint" }));
  return element("a", { href: `?camera=${encodeURIComponent(name)}` }, element("canvas", { width: WIDTH, height: 108 }), words);
}

async function drawPicture(canvas, name) {
  const response = await ask("GET", "frame", null, { seconds: 5, api: apiOf(name) });
  const picture = await createImageBitmap(await response.blob(), { resizeWidth: WIDTH });
  canvas.height = picture.height;
  canvas.getContext("2d").drawImage(picture, 0, 0);
  picture.close();
}

let own = null;

async function load() {
  const cameras = own ? await (await ask("GET", "cameras", null, { seconds: 5, api: apiOf(null) })).json() : [];
  $("cameras").hidden = cameras.length < 2;
  $("all-cameras").hidden = cameras.length < 2;
  if (cameras.length < 2) return;
  const links = fill($("cameras"), cameras, ({ name }) => name, cameraLink);
  for (const [place, each] of cameras.entries()) {
    links[place].className = each.healthy ? "good" : "bad";
    links[place].ariaCurrent = each.name === own ? "page" : null;
    setText(links[place].querySelector(".hint"), stateText(each));
  }
  // One after the other, since a browser has few connections to spare.
  for (const [place, each] of cameras.entries()) {
    if (each.healthy) await drawPicture(links[place].firstChild, each.name).catch(() => {});
  }
}

export function showStationAway() {
  for (const link of $("cameras").children) {
    link.className = "bad";
    setText(link.querySelector(".hint"), "No connection");
  }
}

const showCameras = panel(1.5, (status) => status.camera.state, load, showStationAway);

export function showStation(status, hasChanged) {
  own = status.name;
  if (own) document.title = `${own} · fewsight`;
  $("trigger").hidden = status.watching !== "triggered";
  const counts = countsText(status.counts);
  setText($("counts"), own && counts ? `Since the start: ${counts}` : "");
  $("station-row").hidden = $("trigger").hidden && !$("counts").textContent;
  showCameras(status, hasChanged);
}

$("trigger").onclick = () =>
  change("Checking…", async () => {
    const check = await (await ask("POST", "trigger")).json();
    if (!check.passed) throw new Error(`The check failed: ${checkText(check)}.`);
    return "The check passed.";
  });
