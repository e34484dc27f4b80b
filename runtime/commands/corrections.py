"""`fewsight review` and `fewsight correct`, as text for people."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from ...toolkit.common.text import printable, table
from ..learning.corrections import CorrectionOutcome
from ..learning.reviewing import ReviewGroup

_ROWS = 50


def review_table(groups: Sequence[ReviewGroup]) -> str:
    if not groups:
        return "Nothing waits for review."
    rows = [(g.id, str(len(g.events)), g.suggestion or "", _remark(g)) for g in groups[:_ROWS]]
    text = table([("group", "events", "suggestion", ""), *rows])
    more = len(groups) - _ROWS
    return f"{text}\nAnd {more} smaller group(s), which --json lists." if more > 0 else text


def outcome_summary(outcomes: Sequence[CorrectionOutcome]) -> str:
    counts = Counter((outcome.outcome, outcome.reason or "") for outcome in outcomes)
    lines = [f"{n} {outcome}. {printable(why)}".strip() for (outcome, why), n in counts.items()]
    if any(outcome == "held" for outcome, _ in counts):
        lines.append("What is held waits in `fewsight review`; --force learns it all the same.")
    return "\n".join(lines)


def _remark(group: ReviewGroup) -> str:
    if said := group.correction:
        return f"held as {said.label or said.status}: {said.held}"
    return "perhaps a new thing" if group.looks_new else ""
