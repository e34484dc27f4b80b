// How it is doing over time.

import { addressOf, replaceAddress } from "./address.js";
import { read } from "./api.js";
import { device, reloading } from "./device.js";
import { $, element, faultIn, fill, fillTerms, setText } from "./dom.js";
import { percent, plural } from "./words.js";

const HOUR = 3600e3;
const CLASSES_AT_ONCE = 10;
const MOMENT = new Intl.DateTimeFormat([], { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" });
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const eventsOf = ({ by_label, unknown }) => sum(Object.values(by_label)) + unknown;
let days = 1;
let ranked = [];
let wanted = CLASSES_AT_ONCE;

const hoursOfColumn = () => (days === 1 ? 1 : 24);

function bar(tone, side, share) {
  const made = element("span", { className: `bar ${tone}` });
  made.style[side] = `${100 * share}%`;
  return made;
}

// Periods begin on the hour, so the present hour is in one more, which joins the last column.
function showPeriods(periods, since) {
  const length = hoursOfColumn() * HOUR;
  const first = Math.floor(since / HOUR) * HOUR;
  const columns = Array.from({ length: (days * 24) / hoursOfColumn() }, (_, place) => ({ start: first + place * length, events: 0, unknown: 0, corrected: 0 }));
  for (const period of periods) {
    const column = columns[Math.min((Date.parse(period.start) - first) / length, columns.length - 1)];
    column.events += eventsOf(period);
    column.unknown += period.unknown;
    column.corrected += period.corrected;
  }
  const most = Math.max(...columns.map(({ events }) => events));
  const column = ({ start, events, unknown, corrected }) => {
    const title = `From ${MOMENT.format(start)}: ${plural(events, "event")}, ${unknown} unknown, ${corrected} corrected`;
    return element("li", { title, ariaLabel: title }, bar("unknown", "height", unknown / most), bar("named", "height", (events - unknown) / most), bar("corrected", "height", corrected / most));
  };
  $("periods").replaceChildren(...columns.map(column));
  setText($("first-period"), MOMENT.format(since));
}

function showByClass() {
  const link = (label) => element("a", { href: addressOf("events", { label, days }) }, label);
  const row = ([label, count, share]) => element("li", {}, link(label), bar("named", "width", share), element("span", {}, count.toLocaleString()));
  fill($("by-class"), ranked.slice(0, wanted).map(([label, count]) => [label, count, count / ranked[0][1], days]), row);
  Object.assign($("more-by-class"), { hidden: ranked.length <= wanted, textContent: `Show all ${ranked.length} classes` });
}

function draw({ periods, since }) {
  const events = sum(periods.map(eventsOf));
  $("no-figures").hidden = events > 0;
  $("figures").hidden = !events;
  if (!events) return;
  const share = (kind) => percent(sum(periods.map((period) => period[kind])) / events);
  fillTerms($("totals"), [["Events", events.toLocaleString(), "key named"], ["Unknown", share("unknown"), "key unknown"], ["Corrected", share("corrected"), "key corrected"]]);
  showPeriods(periods, Date.parse(since));
  const counts = new Map();
  for (const [label, count] of periods.flatMap(({ by_label }) => Object.entries(by_label))) counts.set(label, (counts.get(label) ?? 0) + count);
  ranked = [...counts].sort((a, b) => b[1] - a[1]);
  showByClass();
}

const reload = reloading(10, () => read(`figures?days=${days}&hours=${hoursOfColumn()}`), draw, faultIn($("figures-view")));

$("span").onchange = () => replaceAddress("figures", { days: $("span").value });
$("more-by-class").onclick = () => {
  wanted = Infinity;
  showByClass();
};

export const figures = {
  show({ values }, isUrgent) {
    days = ["7", "30"].includes(values.days) ? Number(values.days) : 1;
    if (isUrgent) $("span").value = `${days}`;
    $("figures-scope").hidden = device.cameras.length < 2;
    return reload(days, isUrgent);
  },
};
