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
function teach(name, fields, onLearnt = () => {}) {
  return change(`Learning ${name}…`, async () => {
    const form = new FormData();
    for (const pair of [["name", name], ...(await fields())]) form.append(...pair);
    const { added, unreadable, duplicates } = await (await ask("POST", "classes", form)).json();
    onLearnt();
    const [done, others] = [`Learnt ${plural(added, "picture")} of ${name}.`, [...unreadable, ...duplicates]];
    if (others.length) throw new Error([`${done} Left out ${others.length}:`, ...others].join("\n"));
    return added < 3 ? `${done} Show it from more sides.` : done;
  });
}

function press() {
  const name = !holding && wantedName();
  if (!name) return;
  const take = ask("POST", "takes").then((response) => response.json());
  const hold = (holding = { name, take, id: null, hasBegun: false });
  take.then(({ id }) => (hold.id = id), release);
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

// Returns the recording of this page's hold. When the device ends it, so does the page.
export function showRecording(recordings) {
  const own = recordings.find(({ take }) => take === holding?.id);
  if (own) {
    holding.hasBegun = true;
    setText($("hold"), own.views ? plural(own.views, "view") : "Nothing in view");
  } else if (holding?.hasBegun) release();
  return own;
}

function teachFiles(files, name) {
  if (files.length && name) teach(name, () => files.map((file) => ["pictures", file]));
}

function unknownTile({ id }) {
  const button = element("button", {}, element("img", { src: `api/unknowns/${id}`, alt: "" }));
  button.onclick = async () => {
    const name = wantedName();
    if (!name) return;
    // The tile keeps its place, so that its neighbours do not move.
    await teach(name, () => [["unknown", id]], () => (button.disabled = true));
    $("name").focus({ preventScroll: true });
  };
  return element("li", {}, button);
}

const fillUnknowns = () => fill($("unknowns"), unknowns, ({ id }) => id, unknownTile);

export function showUnknowns(latest = unknowns) {
  unknowns = latest;
  const [list, name] = [$("unknowns"), $("name").value.trim()];
  // With a name typed, a tap teaches, and a list that moved would teach the wrong thing.
  if (!name || !list.querySelector("button:enabled")) fillUnknowns();
  const shown = new Set([...list.children].map((tile) => tile.dataset.key));
  const newer = unknowns.filter(({ id }) => !shown.has(id)).length;
  Object.assign($("newer"), { hidden: !newer, textContent: `Show ${newer} newer` });
  for (const [place, button] of [...list.querySelectorAll("button")].entries()) {
    button.ariaLabel = `Teach unknown ${place + 1} as ${name || "the name above"}`;
  }
  const how = name ? `Click one to teach it as ${name}.` : "Type a name above, then click one to teach it.";
  setText($("unknowns-hint"), list.children.length ? how : "Things that it cannot name appear here.");
}

$("newer").onclick = () => {
  fillUnknowns();
  showUnknowns();
};
$("hold").onpointerdown = (event) => {
  $("hold").setPointerCapture(event.pointerId);
  if (event.button === 0) press();
};
$("hold").onpointerup = $("hold").onpointercancel = $("hold").onblur = release;
$("hold").oncontextmenu = (event) => event.preventDefault();
$("hold").onkeydown = (event) => {
  // Enter leads here from the name, so a second one must not teach.
  if (event.key === "Enter") say("Hold Space to teach.");
  if (event.key !== " ") return;
  event.preventDefault();
  if (!event.repeat) press();
};
$("hold").onkeyup = (event) => event.key === " " && release();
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
