// Telling the device what events really were, and taking that back. Each returns what to say of it.

import { API, ask, post } from "./api.js";
import { button, element } from "./dom.js";
import { meantName, nameInput, wasInsistedOn } from "./names.js";
import { claimText, plural } from "./words.js";

// The device refuses if someone has since corrected one of them to something other than `seen`.
export async function takeBack(ids, { status = "known", label = null }, api = API) {
  await ask("POST", "corrections/withdraw", { ids, seen: { status, label } }, { api });
  return `Took back ${ids.length > 1 ? `${ids.length} corrections` : "the correction"}.`;
}

// `claim` has a `label`, or a `status`. The device skips events with a correction that is not in `seen`.
export async function correct(ids, claim, { force = false, seen = [], api = API } = {}) {
  if (!ids.length) throw new Error("Every picture is left out.");
  const outcomes = await post("corrections", { ids, ...claim, force, seen }, api);
  const [learnt, noted, held, skipped] = ["learnt", "noted", "held", "skipped"].map((kind) => outcomes.filter(({ outcome }) => outcome === kind));
  const idsOf = (those) => those.map(({ event_id }) => event_id);
  const sentences = [
    held.length && `Not learnt: ${plural(held.length, "picture is", "pictures are")} held for review. ${held[0].reason}`,
    skipped.length && `Left ${skipped.length} alone. ${skipped[0].reason}`,
    learnt.length && `Learnt ${plural(learnt.length, "picture")} as ${claimText(claim)}. ${learnt[0].reason ?? ""}`.trim(),
    noted.length && (learnt.length ? `Noted ${noted.length} more.` : `Noted as ${claimText(claim)}. ${noted[0].reason}`),
  ];
  const own = idsOf([...learnt, ...noted, ...held]);
  const action = own.length ? { text: "Take back", work: () => takeBack(own, claim, api) } : null;
  return [sentences.filter(Boolean).join(" "), held.length || skipped.length ? "warn" : "good", action];
}

// A field for any name, old or new. `submit` gets its button, the claim, and whether to force it.
export function nameForm(names, submit, autofocus = false) {
  const input = nameInput("Its name", { placeholder: "Type a name, old or new", autofocus }, () => names);
  const learn = button("Learn", null, { type: "submit" });
  const onsubmit = async () => {
    const label = await meantName(input.value, names);
    if (label) submit(learn, { label }, wasInsistedOn(label, names));
  };
  return element("form", { className: "row", onsubmit }, input, learn);
}

export const OTHER_CLAIMS = /** @type {const} */ ([
  ["Not one of my classes", { status: "unknown" }],
  ["Nothing there", { status: "empty" }],
]);
