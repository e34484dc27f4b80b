// The switch that has the camera find each thing with what the model has learnt from boxes.

import { act, setEnabled } from "./actions.js";
import { ask, read } from "./api.js";
import { device, makesChecks } from "./device.js";
import { block, button, hint, setText } from "./dom.js";

// Why it cannot be switched on, or null.
function obstacle(camera) {
  if (makesChecks(camera)) return "This camera makes checks. It finds things wherever it expects counts.";
  if (camera.watching === "events") return "This camera waits for one thing at a time, so it has no use for finding.";
  return device.quality?.detector === "trained" ? null : "It must first be trained on boxed pictures.";
}

// Puts a switch into `parent`, and returns the function that keeps it up to date.
export function findingSwitch(parent) {
  const flip = () => {
    const find = !device.camera.find;
    act(control, "Switching…", async () => {
      await ask("PUT", "find", { find });
      return savedMessage(`Finding is ${find ? "on" : "off"}.`);
    });
  };
  const control = button("Find each thing in the picture", flip, { role: "switch", className: "switch" });
  const words = hint();
  parent.append(block("stack", control, words));
  return () => {
    const { find } = device.camera;
    const why = !find && obstacle(device.camera);
    control.ariaChecked = String(find);
    setEnabled(control, !why);
    setText(words, why || (find ? "It boxes and names every thing that it finds." : "Switch it on to box and name every thing, even those that lie still or touch."));
  };
}

// A setting that is in effect but could not be saved is no plain success.
export async function savedMessage(done) {
  const { roi_warning } = await read("status");
  return roi_warning ? [`${done} ${roi_warning}`, "warn"] : done;
}
