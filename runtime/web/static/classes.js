// The classes: rename, prune and delete.

import { $, ask, change, element, fill, plural } from "./common.js";

function remove(path, doing, done) {
  change(doing, async () => {
    await ask("DELETE", path);
    $("classes-title").focus({ preventScroll: true });
    return done;
  });
}

function exampleTile(id, key) {
  const path = `classes/${id}/examples/${key}`;
  const picture = element("img", { loading: "lazy", src: `api/${path}`, alt: "", draggable: false });
  const button = element("button", { textContent: "×", className: "prune" });
  button.onclick = () => remove(path, "Removing the example…", "Removed the example.");
  return element("li", {}, picture, button);
}

function classCard({ id }) {
  const name = element("input", { maxLength: 200, ariaLabel: "Class name", title: "Rename" });
  name.onkeydown = ({ key }) => {
    if (key === "Escape") name.value = name.defaultValue;
  };
  name.onchange = () => {
    const [old, wanted] = [name.defaultValue, name.value.trim()];
    if (wanted === old) name.value = old;
    else change("Renaming…", async () => {
      await ask("PATCH", `classes/${id}`, { name: wanted }).catch((error) => {
        name.value = old;
        throw error;
      });
      return `${old} is now ${wanted}.`;
    });
  };
  const button = element("button", { textContent: "Delete", className: "quiet" });
  button.onclick = () => {
    const label = name.defaultValue;
    const more = $("classes").children.length > 1 ? "" : " It is the only class, so the next lesson makes a new model.";
    if (confirm(`Delete ${label} and its examples?${more}`)) {
      remove(`classes/${id}`, `Deleting ${label}…`, `Deleted ${label}.`);
    }
  };
  const top = element("div", { className: "row" }, name, element("span", { className: "hint" }), button);
  return element("li", {}, top, element("ul", { className: "tiles" }));
}

export function showClasses(classes) {
  fill($("classes"), classes, ({ id }) => id, classCard).forEach((card, place) => {
    const { id, name, examples } = classes[place];
    const [input, count, button] = card.firstChild.children;
    if (input.defaultValue !== name) input.value = input.defaultValue = name;
    count.textContent = plural(examples.length, "example");
    button.ariaLabel = `Delete ${name}`;
    fill(card.lastChild, examples, String, (key) => exampleTile(id, key)).forEach((tile, index) => {
      tile.title = `Example ${index + 1}`;
      tile.lastChild.ariaLabel = `Remove example ${index + 1} of ${name}`;
    });
  });
  $("names").replaceChildren(...classes.map(({ name }) => element("option", { value: name })));
  $("no-classes").hidden = classes.length > 0;
}

$("undo").onclick = () =>
  change("Undoing…", async () => {
    const hadClasses = $("classes").children.length > 0;
    await ask("POST", "rollback");
    return hadClasses ? "Undone. Once more brings it back." : "Undone.";
  });
