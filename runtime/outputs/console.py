"""Standard output: JSON Lines for programs, or a table for people."""

from __future__ import annotations

import json
import os
import sys
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from ...toolkit.common.text import percent, printable
from ..events.steps import Step
from ..results import Cleared, Message, Result, SourceChange
from .interface import QueuedOutput
from .journal import JournalOutput

_ROOM = 10_000


class ConsoleOutput(QueuedOutput[tuple[str, threading.Event | None]]):
    """With a journal, a line is printed only when what it reports has been stored."""

    def __init__(
        self,
        as_json: bool,
        labels: Sequence[str],
        stop: threading.Event,
        journal: JournalOutput | None = None,
    ) -> None:
        super().__init__("lines", _ROOM, stop)
        self._table, self._journal = None if as_json else _Table(labels), journal
        if self._table:
            self.put((self._table.header(), None), is_live=False)

    def items_of(self, step: Step) -> Iterator[tuple[str, threading.Event | None]]:
        for message in step.messages:
            lines = self._table.add(message) if self._table else [json.dumps(message.to_dict())]
            yield from ((line, self._journal.kept if self._journal else None) for line in lines)

    def write(self, item: tuple[str, threading.Event | None]) -> None:
        """Write past Python's buffer, whose lock a blocked write would hold against the exit."""
        line, stored = item
        if stored:
            stored.wait()
        data = (line + "\n").encode(sys.stdout.encoding, "backslashreplace")
        while data:
            data = data[os.write(sys.stdout.fileno(), data) :]

    def close(self) -> None:
        for row in self._table.finish() if self._table else ():
            self.put((row, None), is_live=False)
        super().close()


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


class _Table:
    """A row for each picture or thing, and for each stretch of video that gets one answer."""

    def __init__(self, labels: Sequence[str]) -> None:
        self._width = max(len(printable(label)) for label in ["nearest", *labels])
        self._stretch: _Stretch | None = None

    def header(self) -> str:
        return self._row("answer", "confidence", "unknown score", "nearest", "source")

    def add(self, message: Message) -> list[str]:
        source = printable(message.source or "")
        if isinstance(message, SourceChange):
            cause = f": {printable(message.error)}" if message.error else ""
            if message.state == "moved" and not cause:
                cause = ": the camera has moved"
            return [*self.finish(), self._row(message.state, "", "", "", source + cause)]
        if isinstance(message, Cleared):
            return [self._row("empty", "", "", "", f"{source}  {message.time:.1f} s")]
        if message.status == "error":
            return [*self.finish(), self._row("error", "", "", "", f"{source}: {message.error}")]
        if self._stretch and _key(self._stretch.first) == _key(message):
            self._stretch.add(message)
            return []
        rows, stretch = self.finish(), _Stretch(message, message)
        stretch.add(message)
        self._stretch = stretch if message.frame is not None and message.type == "result" else None
        # A live answer is shown when it begins, since nobody knows when it will end.
        return rows if self._stretch and not message.captured_at else [*rows, self._summed(stretch)]

    def finish(self) -> list[str]:
        stretch, self._stretch = self._stretch, None
        return [self._summed(stretch)] if stretch and not stretch.first.captured_at else []

    def _summed(self, stretch: _Stretch) -> str:
        first, place = stretch.first, printable(stretch.first.source or "")
        if first.type == "event" or first.captured_at:
            place += f"  {first.time:.1f} s"
        elif first.frame is not None:
            place += f"  {first.time:.1f}-{stretch.last.time:.1f} s, {stretch.count} frame(s)"
        place += "".join(printable(f"  {key}={value}") for key, value in first.data.items())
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
