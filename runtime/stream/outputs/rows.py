"""Reports as a table for people, a row at a time."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from ....toolkit.text import percent, printable
from ...results import Cleared, Report, Result, SourceChange


@dataclass
class _Stretch:
    """Frames in a row that have one answer."""

    first: Result
    last: Result
    count: int = 0
    confidence: float = 0.0
    score: float = 0.0
    nearest: Counter[str] = field(default_factory=Counter)

    def add(self, result: Result) -> None:
        self.last, self.count = result, self.count + 1
        self.confidence += result.confidence or 0
        self.score += result.unknown_score or 0
        self.nearest[result.candidates[0].label if result.candidates else ""] += 1


class Rows:
    """One for each picture or thing, and for each stretch of video that gets one answer."""

    def __init__(self, labels: Sequence[str]) -> None:
        self._width = max(len(printable(label)) for label in ["nearest", *labels])
        self._stretch: _Stretch | None = None

    def header(self) -> str:
        return self._row("answer", "confidence", "unknown score", "nearest", "source")

    def add(self, report: Report) -> list[str]:
        source = printable(report.source or "")
        if isinstance(report, SourceChange):
            cause = f": {printable(report.error)}" if report.error else ""
            return [*self.finish(), self._row(report.state, "", "", "", source + cause)]
        if isinstance(report, Cleared):
            return [self._row("empty", "", "", "", f"{source}  {report.time:.1f} s")]
        if report.status == "error":
            return [*self.finish(), self._row("error", "", "", "", f"{source}: {report.error}")]
        if self._stretch and _key(self._stretch.first) == _key(report):
            self._stretch.add(report)
            return []
        rows, stretch = self.finish(), _Stretch(report, report)
        stretch.add(report)
        self._stretch = stretch if report.frame is not None and report.type == "result" else None
        # A live answer is shown when it begins, since nobody knows when it will end.
        return rows if self._stretch and not report.captured_at else [*rows, self._summed(stretch)]

    def finish(self) -> list[str]:
        stretch, self._stretch = self._stretch, None
        return [self._summed(stretch)] if stretch and not stretch.first.captured_at else []

    def _summed(self, stretch: _Stretch) -> str:
        first, place = stretch.first, printable(stretch.first.source or "")
        if first.type == "event" or first.captured_at:
            place += f"  {first.time:.1f} s"
        elif first.frame is not None:
            place += f"  {first.time:.1f}-{stretch.last.time:.1f} s, {stretch.count} frame(s)"
        return self._row(
            printable(first.label or first.status),
            percent(stretch.confidence / stretch.count) if first.label else "",
            f"{stretch.score / stretch.count:+.2f}",
            printable(stretch.nearest.most_common(1)[0][0]) if first.status == "unknown" else "",
            place,
        )

    def _row(self, answer: str, confidence: str, score: str, nearest: str, source: str) -> str:
        width = self._width
        return f"{answer:{width}}  {confidence:>10}  {score:>13}  {nearest:{width}}  {source}"


def _key(result: Result) -> object:
    return result.source, result.status, result.class_id, result.frame is None
