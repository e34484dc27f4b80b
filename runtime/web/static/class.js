// One class: its name, its pictures, its own fields, and merging or removing it.

import { act } from "./actions.js";
import { addressOf } from "./address.js";
import { ask } from "./api.js";
import { exampleAddress } from "./classes.js";
import { classNames, device } from "./device.js";
import { choose, confirmed, openDialog } from "./dialogs.js";
import { $, button, element, fill, iconButton, setText } from "./dom.js";
import { meantName, nameInput } from "./names.js";
import { removableTile } from "./tiles.js";
import { expectedNames, fieldsText, plural } from "./words.js";

const EXAMPLES_AT_ONCE = 30;
let shown = null;
let editedFrom = null; // the fields as they were when the user began to change them
let wanted = EXAMPLES_AT_ONCE;

const otherNames = () => classNames().filter((name) => name !== shown.name);

// A sentence for each camera whose checks would fail without a class of this name.
function cameraWarnings(name) {
  const expects = ({ expect, regions }) => [expect, ...Object.values(regions).map((region) => region.expect)].flatMap(expectedNames).includes(name);
  const cameras = device.cameras.filter((camera) => camera.model === device.camera.model && expects(camera));
  return cameras.map((camera) => `The camera ${camera.name} expects ${name}. It will report a fault until you change that under Setup.`);
}

async function merge(from, into) {
  const lost = Object.fromEntries(Object.entries(from.data).filter(([key, value]) => into.data[key] !== value));
  const texts = [
    `${into.name} gets the ${plural(from.examples.length, "picture")} of ${from.name}, and keeps its own name and fields.`,
    Object.keys(lost).length && `These fields of ${from.name} will be dropped: ${fieldsText(lost)}.`,
    ...cameraWarnings(from.name),
  ];
  if (!(await choose(`Merge ${from.name} into ${into.name}?`, texts, [true, "Merge", "primary"]))) return;
  act($("merge"), "Merging…", async () => {
    await ask("POST", `classes/${from.id}/merge`, { into: into.id });
    location.replace(`#/class/${into.id}`);
    return `Merged ${from.name} into ${into.name}.`;
  });
}

async function chooseMerge() {
  const from = shown;
  const into = await openDialog(`Merge ${from.name} into which class?`, ({ close }) => {
    const input = nameInput("The other class", { autofocus: true, oninput: () => input.setCustomValidity("") }, otherNames);
    const onsubmit = () => {
      const other = device.classes.find(({ id, name }) => name === input.value.trim() && id !== from.id);
      if (other) return close(other);
      input.setCustomValidity("Choose one of the other classes.");
      input.reportValidity();
    };
    return [element("form", { className: "row", onsubmit }, input, button("Go on", null, { type: "submit", className: "primary" }))];
  });
  if (into) merge(from, into);
}

async function rename() {
  const own = shown;
  const name = await meantName($("class-name").value, otherNames());
  const other = device.classes.find((each) => each.name === name);
  if (!name || other?.id === own.id) return;
  if (other) return merge(own, other);
  const warnings = cameraWarnings(own.name);
  if (warnings.length && !(await confirmed(`Rename ${own.name}?`, warnings, "Rename"))) return;
  const work = async () => {
    await ask("PATCH", `classes/${own.id}`, { name });
    $("class-name").value = $("class-name").defaultValue = name;
    $("class-name").focus();
    return `${own.name} is now ${name}.`;
  };
  act($("save-name"), "Renaming…", work, $("rename-fault"));
}

async function remove(control, erases) {
  const { id, name, examples } = shown;
  const loss = erases
    ? `This erases ${name}, its pictures among the events, and all of the model's history. It cannot be undone.`
    : `It forgets ${name} and its ${plural(examples.length, "picture")}. You can undo that.`;
  const verb = erases ? "Erase" : "Delete";
  if (!(await confirmed(`${verb} ${name}?`, [loss, ...cameraWarnings(name)], verb))) return;
  act(control, "Removing…", async () => {
    await ask("DELETE", `classes/${id}?erase=${erases}`);
    location.replace($("all-classes").href);
    return `${erases ? "Erased" : "Deleted"} ${name}.`;
  });
}

function beginEditingFields() {
  editedFrom ??= shown.data;
  $("save-fields").hidden = false;
}

function fieldRow([key, value]) {
  const inputs = [element("input", { value: key, ariaLabel: "Field", placeholder: "Field" }), element("input", { value, ariaLabel: "Value", placeholder: "Value" })];
  const drop = () => {
    beginEditingFields();
    row.remove();
    $("save-fields").focus();
  };
  const row = element("li", { className: "field", oninput: beginEditingFields }, ...inputs, iconButton("cross", "Remove this field", drop));
  return row;
}

// Only what the user has changed is sent, so that another person's changes stay.
async function saveFields() {
  const rows = [...$("field-rows").children].map((row) => [...row.querySelectorAll("input")].map(({ value }) => value.trim())).filter((pair) => pair.some(Boolean));
  const typed = new Map(rows.map(([key, value]) => [key, value]));
  if (typed.size < rows.length) throw new Error("Two fields have the same name.");
  if (rows.some((pair) => !pair.every(Boolean))) throw new Error("Each field needs a name and a value.");
  const removed = Object.keys(editedFrom).filter((key) => !typed.has(key));
  const changed = [...removed.map((key) => [key, ""]), ...rows.filter(([key, value]) => editedFrom[key] !== value)];
  await ask("PATCH", `classes/${shown.id}`, { data: Object.fromEntries(changed) });
  editedFrom = null;
  $("field-rows").replaceChildren();
  $("add-field").focus();
  return `Saved the fields of ${shown.name}.`;
}

function exampleTile([key, number]) {
  const { id } = shown;
  const work = async () => {
    await ask("DELETE", `classes/${id}/examples/${key}`);
    $("example-count").focus({ preventScroll: true });
    return "Removed the picture.";
  };
  const tile = removableTile(`example ${number}`, exampleAddress(id, key), (event) => act(event.currentTarget, "Removing…", work));
  tile.dataset.number = number;
  return tile;
}

function render() {
  const { name, examples, data } = shown;
  const input = $("class-name");
  if (input.value === input.defaultValue) input.value = name;
  input.defaultValue = $("class-view").dataset.class = name;
  $("save-name").hidden = input.value.trim() === name;
  $("add-examples").href = addressOf("teach", { name });
  $("merge").hidden = device.classes.length < 2;
  setText($("example-count"), plural(examples.length, "picture"));
  fill($("class-findings"), device.quality.findings.filter(({ label }) => label === name), ({ text }) => element("li", {}, text));
  fill($("examples"), examples.slice(0, wanted).map((key, place) => [key, place + 1]), exampleTile);
  Object.assign($("more-examples"), { hidden: examples.length <= wanted, textContent: `Show all ${examples.length}` });
  if (!editedFrom) fill($("field-rows"), Object.entries(data), fieldRow);
  $("save-fields").hidden = !editedFrom;
}

$("class-name").oninput = render;
$("class-name").onkeydown = ({ key }) => {
  if (key !== "Escape") return;
  $("rename").reset();
  render();
};
$("rename").onsubmit = rename;
$("fields").onsubmit = () => {
  if (editedFrom) act($("save-fields"), "Saving…", saveFields, $("fields-fault"));
};
$("add-field").onclick = () => {
  beginEditingFields();
  $("field-rows").appendChild(fieldRow(["", ""])).querySelector("input").focus();
};
$("more-examples").onclick = () => {
  wanted = Infinity;
  render();
};
$("merge").onclick = chooseMerge;
$("delete").onclick = () => remove($("delete"), false);
$("erase").onclick = () => remove($("erase"), true);

export const oneClass = {
  open() {
    editedFrom = null;
    wanted = EXAMPLES_AT_ONCE;
    $("rename").reset();
    for (const part of [$("field-rows"), $("examples"), $("rename-fault"), $("fields-fault")]) part.replaceChildren();
  },
  show({ item }) {
    shown = device.classes.find(({ id }) => `${id}` === item);
    $("no-class").hidden = Boolean(shown);
    $("class-parts").hidden = !shown;
    if (shown) render();
    else delete $("class-view").dataset.class;
  },
};
