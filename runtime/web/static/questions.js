// Asking the user: to choose among answers, and about a name that is probably a slip.

import { $, element } from "./common.js";

const meant = new Set(); // doubtful names that the user has insisted on
const folded = (name) => name.normalize("NFKC").toUpperCase().toLowerCase().replace(/\s/g, "");

// Gives the key of the chosen one of `answers`, or "" for Cancel. Enter chooses the first, and only
// that needs the `body` to be filled in.
export function choose(text, answers, ...body) {
  const buttons = Object.entries({ ...answers, "": "Cancel" }).map(([value, textContent], place) =>
    element("button", { value, textContent, formNoValidate: place > 0 }),
  );
  $("question-text").textContent = text;
  $("question-body").replaceChildren(...body);
  $("answers").replaceChildren(...buttons);
  $("question").returnValue = "";
  $("question").showModal();
  return new Promise((done) => ($("question").onclose = () => done($("question").returnValue)));
}

// The same rule as the device's, since a hold cannot wait for its answer.
function doubtAbout(name, replaced) {
  const names = [...$("names").options].map(({ value }) => value).filter((other) => other !== replaced);
  if (names.includes(name)) return null;
  const rival = names.find((other) => folded(other) === folded(name));
  if (rival) return { rival, text: `"${name}" differs from the class "${rival}" only by case or spacing.` };
  const isAnswer = ["unknown", "empty"].includes(folded(name));
  return isAnswer ? { text: `A class "${name}" would be mistaken for the answer "${folded(name)}".` } : null;
}

export const isDoubtful = (name) => !meant.has(name) && Boolean(doubtAbout(name));
export const wasInsistedOn = (name) => meant.has(name) && Boolean(doubtAbout(name));

// The name that the user means, or null if they think again. `replaced` is being renamed.
export async function meantName(name, replaced) {
  const doubt = !meant.has(name) && doubtAbout(name, replaced);
  if (!doubt) return name;
  const answers = { ...(doubt.rival && { rival: `Use "${doubt.rival}"` }), own: `Keep "${name}" as a class of its own` };
  const answer = await choose(doubt.text, answers);
  if (answer === "own") meant.add(name);
  return { rival: doubt.rival, own: name }[answer] ?? null;
}
