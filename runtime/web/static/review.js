// Unknown and doubtful events in groups, and corrections that are held. One tap names a group.

import { act } from "./actions.js";
import { read } from "./api.js";
import { OTHER_CLAIMS, correct, nameForm, takeBack } from "./corrections.js";
import { classNames, device, readClasses, reloading } from "./device.js";
import { openDialog } from "./dialogs.js";
import { $, block, button, element, faultIn, hint, setText } from "./dom.js";
import { eventPictureAddress } from "./event.js";
import { steadyList } from "./steady.js";
import { strikableTile } from "./tiles.js";
import { claimText, plural } from "./words.js";

const GROUPS_AT_ONCE = 6;
const TYPICAL = 4; // pictures of a large group
const UNTYPICAL = 3; // A stray would be among these.
const fillGroups = steadyList($("groups"));
const leftOut = new Set(); // It outlasts a group's card, which new events replace, but not its naming.
let groups = [];
let wanted = GROUPS_AT_ONCE;

function tiles(events) {
  const tile = (key) => strikableTile({ key, name: `picture ${events.indexOf(key) + 1}`, small: eventPictureAddress(key, true), large: eventPictureAddress(key, false) }, leftOut);
  const some = events.filter((id, place) => place < TYPICAL || place >= events.length - UNTYPICAL || leftOut.has(id));
  const list = element("ul", { className: "tiles" }, ...some.map(tile));
  const showAll = () => {
    list.replaceChildren(...events.map(tile));
    list.querySelector("button").focus({ preventScroll: true });
  };
  if (some.length < events.length) list.append(element("li", {}, button(`+${events.length - some.length}`, showAll, { className: "more", ariaLabel: `Show all ${events.length} pictures` })));
  return list;
}

function groupCard({ events, suggestion, alternatives, looks_new, correction }) {
  // What was left out returns as a group of its own, and there it counts again.
  const withChosen = async (work) => {
    const message = await work(events.filter((id) => !leftOut.has(id)));
    for (const id of events) leftOut.delete(id);
    return message;
  };
  const name = (claim, force) => () => withChosen((ids) => correct(ids, claim, { force, seen: correction ? [correction] : [] }));
  const offer = (text, work, className = "") => button(text, (event) => act(event.currentTarget, "Learning…", work), { className });
  const askName = async () => {
    await readClasses().catch(() => {}); // They are only suggestions.
    openDialog(events.length > 1 ? "What are these?" : "What is this?", ({ attempt }) => {
      const submit = (control, claim, force) => attempt(control, "Learning…", name(claim, force));
      return [nameForm(classNames(), submit, true), block("row choices", ...OTHER_CLAIMS.map(([text, claim]) => button(text, (event) => submit(event.currentTarget, claim))))];
    });
  };
  const labels = [suggestion, ...alternatives].filter(Boolean).slice(0, 2);
  const suggested = labels.map((label, place) => offer(label, name({ label }), place || looks_new ? "" : "primary"));
  let title = looks_new ? "Perhaps something new" : `Probably ${suggestion}`;
  let actions = looks_new ? [button("Name it…", askName, { className: "primary" }), ...suggested] : [...suggested, button("Other…", askName)];
  if (correction) {
    const { label, status } = correction;
    title = `Held, not learnt: ${claimText(correction)}`;
    actions = [offer("Learn it anyway", name({ label, status }, true)), offer("Take back", () => withChosen((ids) => takeBack(ids, correction))), button("Other…", askName)];
  }
  const heading = block("row between", element("h2", {}, title), hint(plural(events.length, "event")));
  return element("li", { className: "card" }, heading, correction && element("p", { className: "note warn" }, correction.held), tiles(events), block("row choices", ...actions));
}

function showGroups(isWanted) {
  const isShown = fillGroups(groups.slice(0, wanted), groupCard, isWanted);
  const more = groups.length - wanted;
  Object.assign($("more-groups"), { hidden: more <= 0, textContent: `Show more of ${plural(more, "other group")}` });
  return isShown;
}

function draw({ groups: latest, pending }, isUrgent) {
  groups = latest;
  const isShown = showGroups(isUrgent);
  const how = $("groups").children.length ? "Say what a group is, and it learns them all. Strike out any picture that does not belong." : "";
  setText($("review-hint"), pending ? `Comparing ${plural(pending, "more event")}…` : how);
  $("no-groups").hidden = Boolean(how || pending);
  return !isShown || pending > 0;
}

const reload = reloading(4, () => read("review"), draw, faultIn($("review-view")));

$("more-groups").onclick = () => {
  wanted += GROUPS_AT_ONCE;
  showGroups(true);
};

export const review = {
  close() {
    leftOut.clear();
    $("groups").replaceChildren();
  },
  show: (_, isUrgent) => reload(device.camera.model, isUrgent),
};
