// How the page words numbers, times, answers and expectations.

const STATUSES = { unknown: "Unknown", empty: "Empty", error: "Error" };
const CLAIMS = { unknown: "none of your classes", empty: "nothing there" };
const SOURCE_CHANGES = { lost: "Camera lost", back: "Camera back", moved: "Camera moved" };

export const percent = (share) => (share == null ? "–" : `${Math.round(100 * share)}%`);
export const plural = (count, one, many = `${one}s`) => `${count.toLocaleString()} ${count === 1 ? one : many}`;
const sentence = (text) => text && `${text[0].toUpperCase()}${text.slice(1).replace(/\.$/, "")}.`;
export const joined = (...parts) => parts.filter(Boolean).join(" · ");
export const fieldsText = (data) => joined(...Object.entries(data ?? {}).map(([key, value]) => `${key}: ${value}`));
export const claimText = ({ label, status }) => label ?? CLAIMS[status];

const CLOCK = new Intl.DateTimeFormat([], { timeStyle: "medium" });
const DAY_AND_CLOCK = new Intl.DateTimeFormat([], { dateStyle: "medium", timeStyle: "short" });

export function when(time) {
  const date = new Date(time);
  return (date.toDateString() === new Date().toDateString() ? CLOCK : DAY_AND_CLOCK).format(date);
}

export function ago(seconds) {
  if (seconds < 3) return "just now";
  if (seconds < 60) return `${Math.floor(seconds)} s ago`;
  return seconds < 3600 ? `${Math.floor(seconds / 60)} min ago` : `${Math.floor(seconds / 3600)} h ago`;
}

const countsText = (counts) => Object.entries(counts).map(([name, count]) => `${count} × ${name}`).join(", ");

// An expectation is null for any class, a list of classes, or a count for each of some.
export const isCounts = (expect) => Boolean(expect) && !Array.isArray(expect);
export const expectedText = (expect) => (Array.isArray(expect) ? expect.join(" or ") : expect ? countsText(expect) : "any class");
export const expectedNames = (expect) => (Array.isArray(expect) ? expect : Object.keys(expect ?? {}));

// What the device answered, for any kind of message.
export function answerText(message) {
  const { type, counts, label, status, state, passed } = message;
  if (counts) return countsText(counts) || "Empty";
  if (type === "check") return passed ? "Check passed" : "Check failed";
  if (type === "source") return SOURCE_CHANGES[state];
  if (type === "crossing") return `${message.answer} crossed again`;
  return type === "missed" ? "Missed" : (label ?? STATUSES[status]);
}

export const seenText = (message) => (message.defects?.length ? `${plural(message.defects.length, "defect")} in ${message.label ? `“${message.label}”` : "an unknown thing"}` : answerText(message));

// What went wrong, in a check or with a thing that could not be judged.
export function troubleText({ error, reason, regions = {} }) {
  const failed = Object.entries(regions).filter(([, found]) => !found.passed);
  return sentence(error ?? reason) ?? failed.map(([name, found]) => (name === "all" ? seenText(found) : `${name}: ${seenText(found)}`)).join("; ");
}

// Green and red are kept for verdicts, so a thing that is only named has a colour of its own.
export function toneOf(message, passed = message?.passed) {
  if (passed != null) return passed ? "pass" : "fail";
  if (message?.defects?.length) return "fail";
  if (message?.status === "known") return "named";
  return message?.status === "unknown" || message?.type === "missed" ? "unknown" : "idle";
}
