// The threshold with what to expect of it, and training.

import { $, ask, change, element, percent, setText } from "./common.js";

const TRUST = { measured: "Estimated", rough: "Roughly estimated", guess: "Guessed" };
const MODES = { instant: "Not trained yet.", head: "The head is trained.", full: "The encoder is tuned." };
const JOBS = { encoder: "Fetching the encoder", instant: "Making the model", head: "Training", full: "Tuning" };
let quality = null;

function expect({ known_kept, unknown_rejected }) {
  $("kept").textContent = percent(known_kept);
  $("rejected").textContent = percent(unknown_rejected);
  $("keep").ariaValueText = `${percent(known_kept)} kept, ${percent(unknown_rejected)} rejected`;
}

export function showQuality(latest) {
  quality = latest;
  $("threshold-card").hidden = !quality;
  if (!quality) return;
  const { target, tradeoffs, known_kept, notes, findings } = quality;
  const keep = target?.aim === "keep" ? target.share : (known_kept ?? 0.75);
  Object.assign($("keep"), { disabled: !tradeoffs.length, value: Math.round(100 * keep) });
  $("balance").hidden = !target;
  $("accuracy").textContent = percent(quality.accuracy);
  expect(quality);
  $("trust").textContent = `${TRUST[quality.trust]} from the examples, for pictures like them.`;
  const texts = [...findings.slice(0, 8).map(({ text }) => text), ...notes];
  $("findings").replaceChildren(...texts.map((textContent) => element("li", { textContent })));
}

export function showJob(job) {
  const [isRunning, hasFailed] = ["running", "failed"].map((state) => job?.state === state);
  const hadFocus = $("training-card").contains(document.activeElement);
  $("training-card").hidden = !(quality || isRunning || hasFailed);
  $("train").hidden = isRunning || !quality;
  $("running").hidden = !isRunning;
  if (hadFocus && document.activeElement.closest("[hidden]")) {
    (isRunning ? $("cancel") : $("train").firstElementChild).focus({ preventScroll: true });
  }
  let text = `${MODES[quality?.mode] ?? ""} Recognition goes on while it trains.`;
  if (isRunning) text = `${JOBS[job.kind]}: ${job.step}…`;
  if (hasFailed) text = `${JOBS[job.kind]} failed. ${job.error}`;
  if (job?.state === "cancelled") text = `Cancelled. ${MODES[quality?.mode] ?? ""}`;
  setText($("job"), text);
  $("job").classList.toggle("failed", hasFailed);
  if (job?.total) $("progress").value = job.done / job.total;
  else $("progress").removeAttribute("value");
}

function aim(target, done) {
  change("Moving the threshold…", async () => {
    await ask("PUT", "threshold", { target });
    return done;
  });
}

let settling;
$("keep").oninput = () => expect(quality.tradeoffs[$("keep").value - $("keep").min]);
$("keep").onchange = () => {
  const share = $("keep").value / 100;
  clearTimeout(settling); // Each arrow key is a change.
  settling = setTimeout(aim, 500, { aim: "keep", share }, `Aiming to keep ${percent(share)}.`);
};
$("balance").onclick = () => aim(null, "The threshold is balanced.");
$("cancel").onclick = () => change("Cancelling…", async () => void (await ask("DELETE", "training")));
for (const button of $("train").children) {
  const body = { mode: button.dataset.mode };
  button.onclick = () => change("Starting…", async () => void (await ask("POST", "training", body)));
}
