// Making and updating elements. Users' text only ever becomes text nodes.

const SVG = "http://www.w3.org/2000/svg";

/** @type {<Id extends keyof PageElements>(id: Id) => PageElements[Id]} */
export const $ = (id) => /** @type {any} */ (document.getElementById(id));
export const pause = (milliseconds) => new Promise((done) => setTimeout(done, milliseconds));

// A child that is false, null or empty is left out.
/** @type {<Tag extends keyof HTMLElementTagNameMap>(tag: Tag, properties?: Partial<HTMLElementTagNameMap[Tag]>, ...children: any[]) => HTMLElementTagNameMap[Tag]} */
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

export const block = (className, ...children) => element("div", { className }, ...children);
export const hint = (...children) => element("p", { className: "hint" }, ...children);
export const button = (content, onclick, more) => element("button", { type: "button", onclick, ...more }, content);
export const svgElement = (tag) => document.createElementNS(SVG, tag);

export function icon(name) {
  const made = svgElement("svg");
  made.ariaHidden = "true";
  made.appendChild(svgElement("use")).setAttribute("href", `#icon-${name}`);
  return made;
}

export const iconButton = (name, ariaLabel, onclick) => button(icon(name), onclick, { ariaLabel, title: ariaLabel, className: "icon" });

// Screen readers repeat a status that is written again.
export function setText(target, text) {
  if (target.textContent !== (text || "")) target.textContent = text || "";
}

// Gives a function that shows a view's fault above it, unless the user has left that view.
export const faultIn = (view) => (text) => view.hidden || setText($("view-fault"), text);

// Keeps the elements of items that stay, and with them focus, scrolling and loaded pictures.
export function fill(list, items, make, keyOf = (item) => JSON.stringify(item)) {
  const old = new Map([...list.children].map((child) => [child.dataset.key, child]));
  const keys = items.map((item) => String(keyOf(item)));
  const wanted = new Set(keys);
  for (const [key, child] of old) if (!wanted.has(key)) child.remove();
  return items.map((item, place) => {
    const child = old.get(keys[place]) ?? make(item);
    child.dataset.key = keys[place];
    if (list.children[place] !== child) list.insertBefore(child, list.children[place] ?? null);
    return child;
  });
}

// Fills a description list from rows of a term, its value and perhaps a class. Empty ones are left out.
export function fillTerms(list, rows) {
  const row = ([term, value, className = ""]) => block(className, element("dt", {}, term), element("dd", {}, value));
  fill(list, rows.filter((each) => each?.[1]), row);
  return list;
}

// An address of null gives a link that leads nowhere just now.
export function fillPager(nav, [backText, back], middle, [onText, on]) {
  const link = (text, href) => element("a", href ? { className: "button", href } : { className: "button", role: "link", ariaDisabled: "true" }, text);
  nav.hidden = !(back || on);
  fill(nav, [[backText, back], [middle], [onText, on]], (part) => (part.length > 1 ? link(...part) : element("span", { className: "hint" }, part[0])));
}

// Marks the steps of a list that are done, and the first that is not.
export function showSteps(list, ...done) {
  const current = done.findIndex((isDone) => !isDone);
  for (const [place, step] of [...list.children].entries()) step.className = done[place] ? "done" : place === current ? "current" : "";
}
