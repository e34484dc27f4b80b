// Teaching: by holding the button, from files, and from recent unknowns.

import { $, ask, change, element, fill, plural, say, setText } from "./common.js";

let holding = null;
let unknowns = [];

function wantedName() {
  const name = $("name").value.trim();
  if (!name) {
    say("Type the thing's name first.", "error");
    setTimeout(() => $("name").focus());
  }
  return name;
}

// `fields` gives the pairs of the form.
function teach(name, fields) {
  return change(`Learning ${name}…`, async () => {
    const form = new FormData();
    for (const pair of [["name", name], ...(await fields())]) form.append(...pair);
    const { added, unreadable } = await (await ask("POST", "classes", form)).json();
    const done = `Learnt ${plural(added, "picture")} of ${name}.`;
    if (unreadable.length) throw new Error(`${done} Left out: ${unreadable.join(" ")}`);
    return added < 3 ? `${done} Show it from more sides.` : done;
  });
}

function press() {
  const name = !holding && wantedName();
  if (!name) return;
  const take = ask("POST", "takes").then((response) => response.json());
  take.catch(release);
  holding = { name, take };
  $("hold").textContent = "Recording…";
  document.body.classList.add("holding");
}

function release() {
  if (!holding) return;
  const { name, take } = holding;
  holding = null;
  $("hold").textContent = "Hold to teach";
  document.body.classList.remove("holding");
  teach(name, async () => [["take", (await take).id]]);
}

function teachFiles(files, name) {
  if (files.length && name) teach(name, () => files.map((file) => ["pictures", file]));
}

function unknownTile({ id }) {
  const button = element("button", {}, element("img", { src: `api/unknowns/${id}`, alt: "" }));
  button.onclick = async () => {
    const name = wantedName();
    if (!name) return;
    await teach(name, () => [["unknown", id]]);
    $("name").focus({ preventScroll: true });
    button.closest("li").remove();
  };
  return element("li", {}, button);
}

export function showUnknowns(latest = unknowns) {
  unknowns = latest;
  const [list, name] = [$("unknowns"), $("name").value.trim()];
  // A list that moved under the pointer would teach the wrong thing.
  const isAimedAt = matchMedia("(hover: hover)").matches && list.matches(":hover");
  if (!isAimedAt && !list.querySelector(":focus-visible")) {
    fill(list, unknowns, ({ id }) => id, unknownTile);
  }
  for (const [place, button] of [...list.querySelectorAll("button")].entries()) {
    button.ariaLabel = `Teach unknown ${place + 1} as ${name || "the name above"}`;
  }
  const how = name ? `Click one to teach it as ${name}.` : "Type a name above, then click one to teach it.";
  setText($("unknowns-hint"), list.children.length ? how : "Things that it cannot name appear here.");
}

const isHoldKey = (event) => event.key === " " || event.key === "Enter";
$("hold").onpointerdown = (event) => {
  $("hold").setPointerCapture(event.pointerId);
  if (event.button === 0) press();
};
$("hold").onpointerup = $("hold").onpointercancel = $("hold").onblur = release;
$("hold").oncontextmenu = (event) => event.preventDefault();
$("hold").onkeydown = (event) => {
  if (!isHoldKey(event)) return;
  event.preventDefault();
  if (!event.repeat) press();
};
$("hold").onkeyup = (event) => isHoldKey(event) && release();
$("name").oninput = () => showUnknowns();
$("name").onkeyup = (event) => event.key === "Enter" && $("hold").focus();
$("choose").onclick = () => wantedName() && $("files").click();
$("files").onchange = ({ target }) => {
  teachFiles([...target.files], wantedName());
  target.value = "";
};
document.ondragover = (event) => event.preventDefault();
document.ondrop = (event) => {
  event.preventDefault();
  const files = [...event.dataTransfer.files];
  const onClass = event.target.closest?.("#classes > li")?.querySelector("input").defaultValue;
  if (files.length) teachFiles(files, onClass ?? wantedName());
};
