// Boxes over a picture, with labels that never cover each other.

import { block, element } from "./dom.js";

const LABEL_HEIGHT = 22; // pixels on the screen; the style sheet has the same
const LABEL_PADDING = 14;
const ruler = new OffscreenCanvas(1, 1).getContext("2d");

export function place(target, [x, y, width, height], [fullWidth, fullHeight]) {
  const share = (pixels, side) => `${(100 * pixels) / side}%`;
  Object.assign(target.style, { left: share(x, fullWidth), top: share(y, fullHeight), width: share(width, fullWidth), height: share(height, fullHeight) });
  return target;
}

const overlap = ([x, y, width, height], [otherX, otherY, otherWidth, otherHeight]) => x < otherX + otherWidth && otherX < x + width && y < otherY + otherHeight && otherY < y + height;

// The first free place that touches the box: above it, below it, or row by row within it.
function freePlace([x, y, width, height], labelWidth, [fullWidth, fullHeight], taken) {
  const rows = Array.from({ length: Math.max(1, Math.floor(height / LABEL_HEIGHT)) }, (_, row) => y + row * LABEL_HEIGHT);
  const tops = [y - LABEL_HEIGHT, rows[0], y + height, ...rows.slice(1)].filter((top) => top >= 0 && top + LABEL_HEIGHT <= fullHeight);
  const lefts = [x, x + width - labelWidth].map((left) => Math.max(0, Math.min(left, fullWidth - labelWidth)));
  /** @type {[number, number, number, number][]} */
  const places = tops.flatMap((top) => lefts.map((left) => [left, top, labelWidth, LABEL_HEIGHT]));
  return places.find((wanted) => !taken.some((other) => overlap(wanted, other)));
}

// Each mark has a `box` in a picture of `size`, a `tone` and perhaps a `text`. Failures are labelled
// first, since in a crowd some labels find no room.
export function drawMarks(layer, marks, size) {
  /** @type {[number, number]} */
  const screen = [layer.clientWidth, layer.clientHeight];
  const { fontSize, fontFamily } = getComputedStyle(layer);
  ruler.font = `600 ${fontSize} ${fontFamily}`;
  const taken = [];
  const labels = [];
  for (const { box, tone, text } of marks.toSorted((a, b) => Number(b.tone === "fail") - Number(a.tone === "fail"))) {
    const width = text && Math.min(Math.ceil(ruler.measureText(text).width) + LABEL_PADDING, screen[0]);
    const found = text && freePlace(box.map((pixels) => Math.round((pixels * screen[0]) / size[0])), width, screen, taken);
    if (!found) continue;
    taken.push(found);
    labels.push(place(element("span", { className: `label ${tone}` }, text), found, screen));
  }
  layer.replaceChildren(...marks.map(({ box, tone }) => place(block(`mark ${tone}`), box, size)), ...labels);
}
