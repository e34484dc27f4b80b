// Every warning of the device. Watch lists them all, and other views those that concern them.

import { cameraAddress } from "./address.js";
import { SITE_API, read } from "./api.js";
import { device, reloading } from "./device.js";
import { $, block, element, fill, icon, iconButton, setText } from "./dom.js";
import { cameraTrouble } from "./live.js";
import { plural, when } from "./words.js";

// Its title, its tone, and the view where it is mended.
const KINDS = {
  away: ["No connection", "bad"],
  lost: ["Camera lost", "bad"],
  stopped: ["Not recognising", "bad", "camera", "Set up"],
  model: ["Model not loaded", "bad", "history", "History"],
  journal: ["Events at risk", "bad"],
  moved: ["Camera moved", "warn", "camera", "Set up"],
  unsaved: ["Not saved", "warn"],
  drift: ["Things look different", "warn", "review", "Review"],
  other: ["Warning", "warn"],
};
const AWAY = { kind: "away", text: "The device does not answer, so what you see may be out of date. Trying again." };
const acknowledged = new Set(); // the times of knocks that the user has closed
let warnings = [];
let wantedKinds = null;

function warningRow({ camera, kind, text, at }) {
  const [title, tone, view, verb] = KINDS[kind];
  const where = camera && device.cameras.length > 1 ? `${camera}: ` : "";
  const href = cameraAddress(camera !== device.camera.name && camera, view);
  const acknowledge = () => {
    acknowledged.add(at);
    show();
  };
  const words = block("grow", element("b", {}, `${where}${title}${at ? `, ${when(at)}` : ""}.`), ` ${text}`);
  return element("li", { className: `note ${tone}` }, icon("warning"), words, view && element("a", { href }, verb), at && iconButton("cross", "Close the warning", acknowledge));
}

function show() {
  const standing = device.isAway ? [AWAY] : warnings.filter(({ at }) => !acknowledged.has(at));
  const isWanted = ({ kind, camera }) => !wantedKinds || kind === "away" || (wantedKinds.includes(kind) && [null, device.camera.name].includes(camera));
  fill($("warnings"), standing.filter(isWanted), warningRow);
  const trouble = device.isAway ? "No connection" : device.cameras.length === 1 && cameraTrouble(device.camera);
  const isBad = standing.some(({ kind }) => KINDS[kind][1] === "bad");
  const isStarting = device.cameras.some(({ camera }) => camera.state === "starting");
  setText($("state"), trouble || (standing.length ? plural(standing.length, "warning") : isStarting ? "Starting" : "Live"));
  $("state").className = `chip ${isBad ? "fail" : standing.length ? "unknown" : trouble || isStarting ? "idle" : "pass"}`;
}

function take(latest) {
  warnings = latest;
  show();
}

const reload = reloading(2, () => read("warnings", { api: SITE_API }), take, (fault) => fault && take([{ camera: null, kind: "other", text: `The warnings cannot be read. ${fault}` }]));

// `kinds` is null for all.
export function showWarnings(kinds, isUrgent) {
  wantedKinds = kinds;
  show();
  if (!device.isAway) reload(JSON.stringify(device.cameras.map(({ camera }) => [camera.state, Boolean(camera.error)])), isUrgent);
}
