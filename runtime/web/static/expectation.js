// The fields that say what a camera or a region should see: any class, one of some, or counts.

import { classNames, device } from "./device.js";
import { block, button, element, iconButton } from "./dom.js";
import { nameInput } from "./names.js";
import { isCounts } from "./words.js";

// `anyText` words the choice of no expectation. Counts are of one picture, so not every camera has them.
export function expectationFields(label, anyText, expect, allowsCounts) {
  const kind = element("select", {}, new Option(anyText, "any"), new Option("One of these classes", "one"));
  if (allowsCounts) {
    const canCount = isCounts(expect) || device.quality?.detector === "trained";
    kind.append(Object.assign(new Option(`Exactly these counts${canCount ? "" : " (train it on boxes first)"}`, "counts"), { disabled: !canCount }));
  }
  const rows = element("ul", { className: "stack" });
  const names = () => (kind.value === "one" ? [...classNames(), "empty"] : classNames());

  function addRow(name = "", count = 1) {
    const number = element("input", { type: "number", min: "0", required: true, value: `${count}`, ariaLabel: "How many", className: "count" });
    const drop = () => {
      row.remove();
      show();
      kind.focus();
    };
    const row = element("li", { className: "row" }, number, nameInput("Class", { value: name, placeholder: "A class" }, names), iconButton("cross", "Remove this class", drop));
    rows.append(row);
    return row;
  }

  function show() {
    if (!rows.children.length) addRow();
    list.hidden = list.disabled = kind.value === "any";
    for (const number of rows.querySelectorAll("input")) if (number.type === "number") number.hidden = number.disabled = kind.value !== "counts";
  }

  const another = () => {
    const row = addRow();
    show();
    row.querySelectorAll("input")[1].focus();
  };
  const list = element("fieldset", { className: "stack" }, rows, button("Add a class", another, { className: "quiet" }));
  kind.value = isCounts(expect) ? "counts" : expect ? "one" : "any";
  kind.onchange = show;
  for (const [name, count] of isCounts(expect) ? Object.entries(expect) : (expect ?? []).map((each) => [each])) addRow(name, count);
  show();

  function get() {
    const pairs = [...rows.children].map((row) => row.querySelectorAll("input")).map(([number, name]) => [name.value.trim(), number.valueAsNumber]);
    const typed = new Set(pairs.map(([name]) => name));
    if (kind.value === "counts" && typed.size < pairs.length) throw new Error("A class is listed twice.");
    return { any: null, one: [...typed], counts: Object.fromEntries(pairs) }[kind.value];
  }

  return { root: block("stack", element("label", {}, label, kind), list), get };
}
