// All of the journal, filtered and a page at a time.

import { addressOf, replaceAddress } from "./address.js";
import { SITE_API, ask, queryOf } from "./api.js";
import { classNames, device, readClasses, reloading } from "./device.js";
import { $, faultIn, fill, fillPager, setText } from "./dom.js";
import { anyCamera, eventCard } from "./event.js";
import { suggestNames } from "./names.js";

const PAGE = 24;
const FILTERS = ["show", "label", "days", "day", "camera"];
const SHOWN = { known: { status: "known" }, unknown: { status: "unknown" }, failed: { failed: true }, corrected: { corrected: true } };
const earlierPages = new Map(); // the page before each that was reached by "Older"
let values = {};
let shownKey = null;
let pinned = null; // the end of the first page, which stays so that nothing moves under a finger

const filtersOf = (all) => Object.fromEntries(FILTERS.map((name) => [name, all[name]]));

async function readPage(more) {
  const { show, label, days, day, camera } = values;
  const until = day && new Date(new Date(`${day}T00:00`).setHours(24)).toISOString();
  const query = queryOf({ ...SHOWN[show], label, days, until, camera: camera || anyCamera(), ...more });
  const response = await ask("GET", `journal?${query}`, null, { api: SITE_API, seconds: 60 });
  return { entries: await response.json(), next: response.headers.get("Fewsight-Next") };
}

async function load() {
  const { before } = values;
  const until = !before && pinned;
  const [page, newest] = await Promise.all([readPage({ limit: PAGE, before, ...(until && { until }) }), until && readPage({ limit: 1 })]);
  return { ...page, hasNewer: until && Date.parse(newest.entries[0]?.recorded_at) >= Date.parse(until) };
}

function draw({ entries, next, hasNewer }) {
  const filters = filtersOf(values);
  const { before = "" } = values;
  if (entries.length && !before) pinned ??= new Date(Date.parse(entries[0].recorded_at) + 1).toISOString();
  if (next) earlierPages.set(next, before);
  const focused = [...$("events").children].findIndex((card) => card.contains(document.activeElement));
  const cards = fill($("events"), entries, eventCard);
  cards[focused]?.firstChild.focus({ preventScroll: true }); // A corrected event has a new card.
  setText($("events-hint"), entries.length ? "Open an event to see it large, or to correct it." : "");
  $("newer-events").hidden = !hasNewer;
  $("no-events").hidden = entries.length > 0;
  setText($("no-events-text"), Object.values(filters).some(Boolean) ? "Nothing matches these filters." : "Each thing that a camera sees is kept here, with its picture.");
  const back = before && addressOf("events", { ...filters, before: earlierPages.get(before) });
  fillPager($("event-pages"), [earlierPages.has(before) || !before ? "Newer" : "Newest", back], "", ["Older", next && addressOf("events", { ...filters, before: next })]);
}

const reload = reloading(4, load, draw, faultIn($("events-view")));

$("filters").onchange = () => replaceAddress("events", Object.fromEntries(new FormData($("filters"))));
suggestNames($("filter-label"), () => readClasses().then(classNames, () => []));
$("newer-events").onclick = () => {
  pinned = null;
  $("title").focus();
  reload(shownKey, true);
};

export const events = {
  close() {
    shownKey = null;
  },
  show(address, isUrgent) {
    values = address.values;
    $("camera-filter").hidden = device.cameras.length < 2;
    fill($("filter-camera"), ["", ...device.cameras.map(({ name }) => name).filter(Boolean)], (name) => new Option(name || "Any camera", name));
    if (JSON.stringify(values) !== shownKey) {
      shownKey = JSON.stringify(values);
      pinned = null;
      for (const name of FILTERS) $("filters")[name].value = values[name] ?? "";
      scrollTo(0, 0);
    }
    return reload(shownKey, isUrgent);
  },
};
