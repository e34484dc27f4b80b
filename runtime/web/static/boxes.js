// Teaching it to find several things: boxes on still pictures, then training, then the switch.

import { act, setEnabled } from "./actions.js";
import { ask, formOf, post } from "./api.js";
import { device } from "./device.js";
import { confirmed } from "./dialogs.js";
import { $, element, iconButton, setText, showSteps } from "./dom.js";
import { onDrag, pixelFields } from "./drawing.js";
import { findingSwitch } from "./finding.js";
import { drawMarks } from "./marks.js";
import { meantName, nameInput } from "./names.js";
import { isTraining, showTraining, train } from "./training.js";
import { plural } from "./words.js";

const FINDER_HINTS = {
  none: "It has no boxes to learn from yet.",
  untrained: "It has boxes to learn from. Training takes a minute or two.",
  trained: "It can find things. Train again after boxing more pictures.",
};
const typed = pixelFields("box");
const showFinding = findingSwitch($("boxes-find"));
let still = null; // its file, and its size as the device reads it
let things = []; // each with its box, and the input of its name
let lastName = "";

function drawBoxes(dragged) {
  const marks = things.map(({ box, input }, place) => ({ box, tone: "named", text: `${place + 1} ${input.value}`.trim() }));
  if (still) drawMarks($("drawn-boxes"), dragged?.box ? [...marks, { box: dragged.box, tone: "named" }] : marks, still.size);
}

function render() {
  const detector = device.quality?.detector ?? "none";
  $("still-screen").hidden = $("typed-box").hidden = !still;
  $("no-still").hidden = Boolean(still);
  $("take-still").classList.toggle("primary", !still && detector === "none");
  $("box-form").hidden = !things.length;
  setText($("box-hint"), still ? "Drag a box around each thing, and name it. What has no box is learnt as background." : "Take a picture, or use a photo, to draw on.");
  setText($("learn-boxes"), `Learn ${plural(things.length, "thing")}`);
  setEnabled($("learn-boxes"), !isTraining());
  setText($("finder-hint"), FINDER_HINTS[detector]);
  $("train-finder").hidden = isTraining() || detector === "none";
  $("train-finder").classList.toggle("primary", detector === "untrained" && !things.length);
  showSteps($("box-steps"), detector !== "none" && !still, detector === "trained", device.camera.find);
  showTraining($("finder-progress"));
  showFinding();
  drawBoxes();
}

function add(box) {
  const input = nameInput("What is in this box", { value: things.at(-1)?.input.value ?? lastName, placeholder: "What is in this box?", oninput: () => drawBoxes() });
  const thing = { box, input };
  const remove = () => {
    things = things.filter((other) => other !== thing);
    row.remove();
    render();
  };
  const row = element("li", { className: "row" }, input, iconButton("cross", "Remove this box", remove));
  things.push(thing);
  $("box-list").append(row);
  render();
  if (!input.value) input.focus({ preventScroll: true });
}

function setStill(next) {
  still = next;
  things = [];
  $("box-list").replaceChildren();
  render();
}

// The device decodes a photo too, so that the boxes lie on the very pixels that it will learn from.
async function openStill(control, photo) {
  const loss = `The ${plural(things.length, "box", "boxes")} on this picture will be lost.`;
  if (things.length && !(await confirmed("Use another picture?", [loss], "Discard the boxes"))) return;
  const work = async () => {
    const shown = await (await (photo ? ask("POST", "still", formOf([["picture", photo]])) : ask("GET", "still"))).blob();
    const bitmap = await createImageBitmap(shown);
    const { width, height } = bitmap;
    Object.assign($("still"), { width, height }).getContext("2d").drawImage(bitmap, 0, 0);
    $("still-screen").style.setProperty("--ratio", `${width / height}`);
    bitmap.close();
    setStill({ file: photo ?? new File([shown], "still.jpg"), size: [width, height] });
  };
  act(control, "", work, $("box-fault"));
}

async function learn() {
  const drawn = [];
  for (const { box, input } of things) {
    const name = await meantName(input.value);
    if (!name) return;
    for (const other of things.filter((each) => each.input !== input && each.input.value === input.value)) other.input.value = name;
    input.value = lastName = name;
    drawn.push({ name, box });
  }
  const work = async () => {
    const taught = await post("boxes", formOf([["picture", still.file], ["things", JSON.stringify(drawn)]]));
    const leftOut = taught.flatMap(({ duplicates }) => duplicates);
    setStill(null);
    $("take-still").focus();
    const done = `Learnt ${plural(taught.reduce((sum, { added }) => sum + added, 0), "thing")}.`;
    return leftOut.length ? [[done, ...leftOut].join("\n"), "warn"] : `${done} Box a few more pictures, then train.`;
  };
  act($("learn-boxes"), "Learning…", work, $("box-fault"));
}

onDrag($("still-screen"), () => still?.size, drawBoxes, ({ box }) => box && add(box));
$("typed-box-form").prepend(typed.root);
$("typed-box-form").onsubmit = () => add(typed.get());
$("box-form").onsubmit = learn;
// Enter ends a name. It must not teach a picture whose other things have no box yet.
$("box-list").onkeydown = (event) => {
  if (event.key === "Enter" && event.target instanceof HTMLInputElement) event.preventDefault();
};
$("take-still").onclick = () => openStill($("take-still"));
$("choose-still").onclick = () => $("still-file").click();
$("still-file").onchange = () => {
  const [photo] = $("still-file").files;
  if (photo) openStill($("choose-still"), photo);
  $("still-file").value = "";
};
$("boxes-view").ondrop = ({ dataTransfer }) => dataTransfer.files.length && openStill($("choose-still"), dataTransfer.files[0]);
$("train-finder").onclick = () => train($("train-finder"), device.quality.mode === "full" ? "full" : "head");

export const boxes = { hasUnsaved: () => things.length > 0, show: render };
