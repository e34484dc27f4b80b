// Setting a camera up: the area to watch, what passes, named regions, a belt's line, and finding.

import { act } from "./actions.js";
import { ask } from "./api.js";
import { device } from "./device.js";
import { confirmed } from "./dialogs.js";
import { $, block, button, element, fill, hint, setText } from "./dom.js";
import { onDrag, pixelFields } from "./drawing.js";
import { expectationFields } from "./expectation.js";
import { findingSwitch, savedMessage } from "./finding.js";
import { LivePicture, play } from "./live.js";
import { expectedText } from "./words.js";

const showFinding = findingSwitch($("camera-find"));
// Nothing reaches the device before Save. The draft has its `shape`, that shape's `pixels`, and `save`.
let draft = null;
let dragged = null;

const drawn = (shape) => (draft?.shape === shape && (dragged?.[shape === "line" ? "line" : "box"] || draft.pixels.get())) || null;
const live = new LivePicture();
const regionPath = (name) => `regions/${encodeURIComponent(name)}`;

async function send(method, path, body, done) {
  await ask(method, path, body);
  return savedMessage(done);
}

function showPicture() {
  const { roi, line } = device.camera;
  live.show(device.camera, { roi: drawn("region") ?? drawn("roi") ?? roi, line: drawn("line") ?? line });
}

function edit(opener, { title, advice, shape = null, numbers = null, fields = [], save }) {
  const pixels = shape && pixelFields(shape === "line" ? "line" : "box");
  pixels?.set(numbers);
  draft = { shape, pixels, save, opener };
  setText($("layout-title"), title);
  setText($("layout-hint"), advice);
  setText($("layout-fault"), "");
  $("layout-fields").replaceChildren(...fields, ...(pixels ? [pixels.root] : []));
  render();
  $("layout-title").focus({ preventScroll: true });
  scrollTo(0, 0);
}

function endEditing() {
  const opener = draft?.opener;
  draft = null;
  render();
  opener?.focus({ preventScroll: true });
}

function freeName() {
  for (let number = Object.keys(device.camera.regions).length + 1; ; number++) {
    if (!(`region-${number}` in device.camera.regions)) return `region-${number}`;
  }
}

function editRegion(opener, oldName) {
  const { regions, roi, expect: ownExpect } = device.camera;
  const { box, expect } = oldName ? regions[oldName] : { box: null, expect: ownExpect };
  const name = element("input", { value: oldName ?? freeName(), required: true, maxLength: 64, pattern: "[\\p{L}\\p{N}_\\-]+", title: "Letters, digits, - and _", autocomplete: "off" });
  const expectation = expectationFields("Should hold", "Any taught class", expect, true);
  const save = (numbers) => {
    if (!oldName && Object.hasOwn(device.camera.regions, name.value)) throw new Error(`There is a region ${name.value} already. Give this one another name.`);
    return send("PUT", regionPath(name.value), { box: numbers, expect: expectation.get() }, `Saved ${name.value}.`);
  };
  const replaced = roi || ownExpect ? " The first region takes the place of the area to watch, and of what passes." : "";
  const fields = [...(oldName ? [] : [element("label", {}, "Name", name)]), expectation.root];
  edit(opener, { title: oldName ? `The region ${oldName}` : "A new region", advice: `Drag a box on the picture.${replaced}`, shape: "region", numbers: box, fields, save });
}

function regionRow([name, { expect }]) {
  const remove = async ({ currentTarget }) => {
    if (!(await confirmed(`Remove ${name}?`, ["That place is then no longer checked."], "Remove"))) return;
    await act(currentTarget, "Removing…", () => send("DELETE", regionPath(name), null, `Removed ${name}.`));
    $("add-region").focus();
  };
  return element(
    "li",
    {},
    block("grow", element("b", {}, name), hint(`Should hold ${expectedText(expect)}`)),
    button("Edit", (event) => editRegion(event.currentTarget, name), { className: "quiet", ariaLabel: `Edit ${name}` }),
    button("Remove", remove, { className: "quiet", ariaLabel: `Remove ${name}` }),
  );
}

function render() {
  const { name, watching, roi, line, regions, expect } = device.camera;
  const hasRegions = Object.keys(regions).length > 0;
  $("layout-parts").hidden = Boolean(draft);
  $("layout-form").hidden = !draft;
  live.screen.classList.toggle("drawing", Boolean(draft?.shape));
  // All but the area and finding are kept in a site file, whose cameras have names.
  $("roi-part").hidden = hasRegions;
  $("expect-part").hidden = hasRegions || !name;
  $("regions-part").hidden = !name || watching === "objects";
  $("line-part").hidden = !name || watching !== "objects";
  $("clear-roi").hidden = !roi;
  $("clear-line").hidden = !line;
  setText($("roi-text"), roi ? `It looks only at the bright part, of ${roi[2]} × ${roi[3]} pixels.` : "It looks at the whole picture. Set an area before you teach, if you want one.");
  setText($("expect-text"), expect ? `It expects ${expectedText(expect)}. Anything else fails.` : watching === "triggered" ? "Any taught class passes." : "It names things, and expects none in particular.");
  setText($("regions-text"), !hasRegions && "Check several places at once, such as the slots of a tray.");
  setText($("line-text"), line ? "Things are counted and timed as they cross it." : "Count and time things as they cross a line.");
  fill($("regions"), Object.entries(regions), regionRow);
  showFinding();
  showPicture();
}

$("layout-picture").append(live.root);
onDrag(
  live.screen,
  () => live.size,
  (shapes) => {
    dragged = shapes;
    showPicture();
  },
  ({ box, line }) => {
    const numbers = draft?.shape === "line" ? line : box;
    if (numbers) draft?.pixels.set(numbers);
  },
);
$("edit-roi").onclick = () => {
  const save = (roi) => send("PUT", "region", { roi }, "It now looks only at that area.");
  edit($("edit-roi"), { title: "Area to watch", advice: "Drag a box on the picture.", shape: "roi", numbers: device.camera.roi, save });
};
$("edit-line").onclick = () => {
  const save = (line) => send("PUT", "line", { line }, "Things are now counted at the line.");
  edit($("edit-line"), { title: "Counting line", advice: "Drag a line across the way that things take.", shape: "line", numbers: device.camera.line, save });
};
$("edit-expect").onclick = () => {
  const { expect, watching } = device.camera;
  const expectation = expectationFields("It should see", watching === "triggered" ? "Any taught class" : "Nothing in particular", expect, watching !== "objects");
  const save = () => send("PUT", "expect", { expect: expectation.get() }, "Saved what passes.");
  edit($("edit-expect"), { title: "What passes", advice: "Anything else fails, and so does an unknown thing.", fields: [expectation.root], save });
};
$("add-region").onclick = () => editRegion($("add-region"));
$("clear-roi").onclick = () => act($("clear-roi"), "Saving…", () => send("PUT", "region", { roi: null }, "It now looks at the whole picture."));
$("clear-line").onclick = () => act($("clear-line"), "Saving…", () => send("PUT", "line", { line: null }, "The line is removed."));
$("cancel-layout").onclick = endEditing;
$("layout-form").oninput = showPicture;
$("layout-form").onsubmit = async () => {
  const { save, pixels } = draft;
  if (await act($("save-layout"), "Saving…", async () => save(pixels?.get()), $("layout-fault"))) endEditing();
};

export const camera = {
  show() {
    play([live]);
    render();
  },
};
