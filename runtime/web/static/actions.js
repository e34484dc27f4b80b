// Doing what a button says once, and telling how it went.

import { $, setText } from "./dom.js";

const SECONDS = { good: 6, bad: 12 }; // Other messages stay until they are closed or replaced.
let fading;
let showChanges;

export function afterEachChange(refresh) {
  showChanges = refresh;
}

// `action` is the text of a button beside the message, and the work that it does.
export function say(text, tone = "good", action = null) {
  clearTimeout(fading);
  $("notice").textContent = text;
  $("toast").className = text ? tone : "";
  $("dismiss").hidden = !text || tone === "busy";
  $("notice-action").hidden = !action;
  if (action) {
    setText($("notice-action"), action.text);
    $("notice-action").onclick = () => act(null, "Working…", action.work);
  }
  if (text && SECONDS[tone]) fading = setTimeout(say, 1000 * SECONDS[tone] * (action ? 2 : 1), "");
}

export const setEnabled = (control, isEnabled) => control.setAttribute("aria-disabled", String(!isEnabled));

// `work` changes something, and returns a text or the arguments of `say`. A refusal is written into
// `faultPlace`, if there is one. Returns whether it worked, once the page shows the result.
export async function act(control, doing, work, faultPlace = null) {
  if (control?.classList.contains("busy")) return false;
  control?.classList.add("busy");
  if (faultPlace) setText(faultPlace, "");
  say(doing, "busy");
  let message;
  let hasWorked = true;
  try {
    message = [(await work()) ?? ""].flat();
  } catch (error) {
    hasWorked = false;
    if (faultPlace) setText(faultPlace, error.message);
    message = [faultPlace ? "" : error.message, "bad"];
  }
  await showChanges();
  say(message[0], message[1], message[2]);
  control?.classList.remove("busy");
  return hasWorked;
}

// The second click of a double click would act on whatever the first has put in its place.
// `aria-disabled` stands in for `disabled`, which would drop the keyboard's focus.
document.addEventListener(
  "click",
  (event) => {
    const pressed = event.target instanceof Element && event.target.closest("button");
    if (!pressed) return;
    const isRepeat = event.detail > 1 && !pressed.hasAttribute("data-repeats");
    if (!(isRepeat || pressed.matches("[aria-disabled='true'], .busy"))) return;
    event.preventDefault();
    event.stopPropagation();
  },
  true,
);
document.addEventListener("submit", (event) => event.preventDefault()); // Scripts send every form.
$("dismiss").onclick = () => say("");
