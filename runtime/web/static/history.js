// The model's versions, and an Undo that says what it undoes.

import { act } from "./actions.js";
import { ask, read } from "./api.js";
import { device, reloading } from "./device.js";
import { confirmed } from "./dialogs.js";
import { $, block, button, element, faultIn, fill, hint, setText } from "./dom.js";
import { joined, when } from "./words.js";

let versions = [];
let hasUndo = false;

// The device refuses if someone has changed the model since this page showed its history.
function goBack(control, version, to, done) {
  const newest = versions[0].version;
  act(control, "", async () => {
    const warnings = await read(`history/${version}/warnings`);
    if (warnings.length && !(await confirmed(`Go back to version ${version}?`, warnings, "Go back anyway"))) return;
    await ask("POST", "rollback", { to, newest });
    return done;
  });
}

function versionRow({ version, at, change, is_current, by }) {
  const restore = (event) => goBack(event.currentTarget, version, version, `Back at version ${version}.`);
  const action = is_current ? element("span", { className: "badge named" }, "In use") : button("Restore", restore, { ariaLabel: `Restore version ${version}` });
  return element("li", {}, block("grow", element("p", {}, change), hint(joined(`Version ${version}`, when(at), by?.replace(/^(.*), HTTP$/, "from $1")))), action);
}

function drawUndo() {
  const [last, before] = versions;
  const wanted = last?.is_current ? before : last;
  $("undo").hidden = !(hasUndo && wanted);
  if (!wanted) return;
  const [verb, done] = last.action === "undo" ? ["Redo", "Redone"] : ["Undo", "Undone"];
  const text = last.is_current ? `${verb}: ${last.summary}` : `Restore version ${last.version}, the last that was stored`;
  setText($("undo-text"), text);
  $("undo").title = text;
  $("undo").onclick = () => goBack($("undo"), wanted.version, null, last.is_current ? `${done}: ${last.summary}` : `Back at version ${last.version}.`);
}

function draw(latest) {
  versions = latest;
  $("no-versions").hidden = versions.length > 0;
  $("versions").hidden = !versions.length;
  fill($("versions"), versions, versionRow);
  drawUndo();
}

const reload = reloading(15, () => read("history"), draw, faultIn($("history-view")));
const stateKey = () => `${device.camera.model} ${device.status.model_error}`;

export function showUndo(isOffered, hasChanged) {
  hasUndo = isOffered;
  drawUndo();
  return isOffered ? reload(stateKey(), Boolean(hasChanged && $("history-view").hidden)) : null;
}

export const history = { show: (_, isUrgent) => reload(stateKey(), isUrgent) };
