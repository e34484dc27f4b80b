// The camera's picture, its labels, and the region.

import { $, ask, change, element, pause, percent, plural, setText } from "./common.js";

let size = null;
let roi = null;
let dragStart = null;

function place(target, [x, y, width, height]) {
  const [across, down] = size.map((side) => (pixels) => `${(100 * pixels) / side}%`);
  const box = { left: across(x), top: down(y), width: across(width), height: down(height) };
  Object.assign(target.style, box);
}

function mark({ box, result }) {
  const made = element("div", { className: `mark ${result?.status ?? ""}` });
  if (result) {
    const text = result.label ? `${result.label} ${percent(result.confidence)}` : result.status;
    made.append(element("span", { textContent: text }));
  }
  const [x, y] = box ?? [0, 0];
  made.classList.toggle("inside", y < 0.1 * size[1]);
  made.classList.toggle("right", x > 0.7 * size[0]);
  place(made, box ?? [0, 0, ...size]);
  return made;
}

function recordingMark({ box, views }) {
  const made = mark({ box });
  made.classList.add("recording");
  made.append(element("span", { textContent: `Recording: ${plural(views, "view")}` }));
  return made;
}

function showRegion(box) {
  $("region").hidden = !(box && size);
  if (box && size) place($("region"), box);
}

// It asks for a frame only when it has drawn the last, so a slow link shows fewer, never older.
// `ownRecording` picks this page's recording, if any, from those of a frame.
export async function watchCamera(ownRecording) {
  const canvas = $("picture");
  for (let after = -1; ; ) {
    await new Promise(requestAnimationFrame); // which rests while the page is hidden
    try {
      const response = await ask("GET", `frame?after=${after}`, null, { seconds: 15 });
      if (response.status === 204) continue;
      const view = JSON.parse(response.headers.get("Fewsight-View"));
      const picture = await createImageBitmap(await response.blob());
      [after, size] = [view.frame, [view.width, view.height]];
      Object.assign(canvas, { width: picture.width, height: picture.height });
      $("screen").style.setProperty("--ratio", view.width / view.height);
      canvas.getContext("2d").drawImage(picture, 0, 0);
      picture.close();
      const recording = ownRecording(view.recordings);
      $("marks").replaceChildren(...(recording?.box ? [recordingMark(recording)] : view.things.map(mark)));
      if (!dragStart) showRegion(roi);
    } catch {
      await pause(1000); // The status shows what is wrong.
    }
  }
}

export function showTrouble(chip, text) {
  setText($("camera"), chip);
  $("camera").className = `chip ${text ? "bad" : "good"}`;
  Object.assign($("trouble"), { hidden: !text, textContent: text });
  $("stage").classList.toggle("stale", chip !== "Live");
  $("rate").hidden = chip !== "Live";
}

export function showCamera({ camera, engine, roi: current, roi_warning }) {
  const [chip, text] = {
    live: camera.error ? ["Not recognising", `Nothing is recognised: ${camera.error}.`] : ["Live", ""],
    starting: ["Starting", `Opening ${camera.source}`],
    lost: ["Camera lost", `${camera.source}: ${camera.error}. Trying again.`],
  }[camera.state];
  showTrouble(chip, text);
  const rate = `${camera.frame_rate.toFixed(camera.frame_rate < 10 ? 1 : 0)} frames/s`;
  setText($("rate"), rate);
  const moved = camera.moved_at && new Date(camera.moved_at).toLocaleString([], { dateStyle: "short", timeStyle: "short" });
  $("moved").hidden = !moved;
  setText($("moved"), moved ? `Camera moved ${moved}` : "");
  setText($("region-warning"), roi_warning ?? "");
  Object.assign($("engine"), { hidden: !engine, textContent: engine });
  if (String(current) !== String(roi)) {
    roi = current;
    setText($("region-text"), roi ? roi.join(",") : "the whole picture");
    [..."xywh"].forEach((name, index) => ($("region-form")[name].value = roi?.[index] ?? ""));
  }
}

function setRegion(box) {
  change("Setting the region…", async () => {
    await ask("PUT", "region", { roi: box });
    const { roi_warning } = await (await ask("GET", "status")).json();
    if (roi_warning) throw new Error(roi_warning);
    return box ? "Looking only at the region." : "Looking at the whole picture.";
  });
}

function pointOf(event) {
  const { left, top, width, height } = $("picture").getBoundingClientRect();
  const shares = [(event.clientX - left) / width, (event.clientY - top) / height];
  return shares.map((share, axis) => Math.round(Math.min(1, Math.max(0, share)) * size[axis]));
}

function dragged(event) {
  const [[x0, y0], [x1, y1]] = [dragStart, pointOf(event)];
  return [Math.min(x0, x1), Math.min(y0, y1), Math.abs(x1 - x0), Math.abs(y1 - y0)];
}

// Only while its panel is open, so that a thumb can scroll past the picture.
$("region-panel").ontoggle = ({ target }) => $("screen").classList.toggle("drawing", target.open);
$("screen").onpointerdown = (event) => {
  if (!($("region-panel").open && size)) return;
  $("screen").setPointerCapture(event.pointerId);
  dragStart = pointOf(event);
};
$("screen").onpointermove = (event) => dragStart && showRegion(dragged(event));
$("screen").onpointercancel = () => (dragStart = null);
$("screen").onpointerup = (event) => {
  const box = dragStart && dragged(event);
  dragStart = null;
  if (box && Math.min(box[2], box[3]) >= 16) setRegion(box);
};
$("region-clear").onclick = () => setRegion(null);
$("region-form").onsubmit = (event) => {
  event.preventDefault();
  setRegion([..."xywh"].map((name) => event.target[name].valueAsNumber));
};
