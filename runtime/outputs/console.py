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
from ..events.checks import verdicts_of
from ..events.steps import Step
from ..results import (
    Check,
    Cleared,
    Expected,
    Message,
    Missed,
    Recrossed,
    RegionResult,
    Result,
    SourceChange,
    answer_of,
    counted,
)
from .interface import QueuedOutput
from .journal import JournalOutput

_MAX_QUEUED = 10_000


class ConsoleOutput(QueuedOutput[tuple[str, threading.Event | None]]):
    """Prints a line for each message; with a journal, only once the message is stored."""

    def __init__(
        self,
        as_json: bool,
        labels: Sequence[str],
        stop: threading.Event,
        journal: JournalOutput | None = None,
    ) -> None:
        super().__init__("lines", _MAX_QUEUED, stop)
        self._table = None if as_json else _Table(labels)
        self._journal = journal
        if self._table:
            self.put((self._table.header(), None), is_live=False)

    def items_of(self, step: Step) -> Iterator[tuple[str, threading.Event | None]]:
        if self._table and self._table.is_repeated(step):
            return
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
        self.last = result
        self.count += 1
        self.confidence += result.confidence or 0
        self.score += result.unknown_score or 0
        self.nearest[result.candidates[0].label if result.candidates else ""] += 1


class _Table:
    """Makes a row for each picture or thing, and for each stretch of video with one answer."""

    def __init__(self, labels: Sequence[str]) -> None:
        self._width = max(len(printable(label)) for label in ["nearest", *labels])
        self._stretches: dict[str | None, _Stretch] = {}  # by camera
        self._checked: dict[str | None, object] = {}  # the verdicts of its last check
        self._found: dict[str | None, object] = {}  # the answers in its last frame

    def header(self) -> str:
        return self._row("answer", "source", "confidence", "unknown score", "nearest")

    def is_repeated(self, step: Step) -> bool:
        """Tell whether it is a frame with the same found things as the one before."""
        found = (m for m in step.messages if isinstance(m, Result) and m.box_score)
        things = sorted((answer_of(thing), bool(thing.defects)) for thing in found)
        before = self._found.get(step.camera)
        self._found[step.camera] = things
        return bool(things and step.frame and step.frame.index) and things == before

    def add(self, message: Message) -> list[str]:
        camera = message.camera
        source = _origin(message)
        if isinstance(message, SourceChange):
            cause = f": {printable(message.error)}" if message.error else ""
            if message.state == "moved" and not cause:
                cause = ": the camera has moved"
            return [*self._end(camera), self._row(message.state, source + cause)]
        if isinstance(message, Cleared):
            return [self._row("empty", f"{source}  {message.time:.1f} s")]
        if isinstance(message, Missed):
            place = f"{source}  {message.time:.1f} s: {message.reason}"
            return [self._row("missed", place)]
        if isinstance(message, Recrossed):
            place = f"{source}  {message.crossing.time:.1f} s: {printable(message.answer)}"
            return [self._row("crossing", f"{place}, {message.crossing.direction}")]
        if isinstance(message, Check):
            return self._check_rows(message)
        if message.status == "error":
            return [*self._end(camera), self._row("error", f"{source}: {message.error}")]
        stretch = None if message.box_score else self._stretches.get(camera)
        if stretch and _answer_key(stretch.first) == _answer_key(message):
            stretch.add(message)
            return []
        rows = self._end(camera)
        stretch = _Stretch(message, message)
        stretch.add(message)
        is_open = message.frame is not None and message.type == "result" and not message.box_score
        if is_open:
            self._stretches[camera] = stretch
        # A live answer is shown when it begins, since nobody knows when it will end.
        return rows if is_open and not message.captured_at else [*rows, self._stretch_row(stretch)]

    def finish(self) -> list[str]:
        return [row for camera in list(self._stretches) for row in self._end(camera)]

    def _end(self, camera: str | None) -> list[str]:
        """End a camera's stretch, and return its row unless that was shown when it began."""
        stretch = self._stretches.pop(camera, None)
        return [self._stretch_row(stretch)] if stretch and not stretch.first.captured_at else []

    def _check_rows(self, check: Check) -> list[str]:
        """Return a check's row. A check of every frame has one only if its answers changed."""
        if not check.event_id and self._checked.get(check.camera) == verdicts_of(check):
            return []
        self._checked[check.camera] = verdicts_of(check)
        faults = [f"{name}: {_fault(f)}" for name, f in check.regions.items() if not f.passed]
        parts = [_origin(check), None if check.time is None else f"{check.time:.1f} s"]
        parts += [check.trigger_id and f"trigger {check.trigger_id}", check.error, *faults]
        place = printable("  ".join(filter(None, parts)))
        return [self._row("pass" if check.passed else "fail", place)]

    def _stretch_row(self, stretch: _Stretch) -> str:
        first = stretch.first
        place = _origin(first)
        if crossing := first.crossing:
            place += f"  {crossing.time:.2f} s, {crossing.direction} at {crossing.speed:.0f} px/s"
        elif (
            first.type == "event"
            or first.captured_at
            or (first.box_score and first.time is not None)
        ):
            place += f"  {first.time:.1f} s"
        elif first.frame is not None:
            place += f"  {first.time:.1f}-{stretch.last.time:.1f} s, {stretch.count} frame(s)"
        place += f"  box {','.join(map(str, first.box))}" if first.box and first.box_score else ""
        place += "".join(printable(f"  {key}={value}") for key, value in first.data.items())
        place += f"  {_inspection(first)}" if first.defect_score is not None else ""
        place += {True: "  pass", False: "  fail", None: ""}[first.passed]
        nearest = stretch.nearest.most_common(1)[0][0]
        return self._row(
            "defect" if first.label and first.defects else printable(answer_of(first)),
            place,
            percent(stretch.confidence / stretch.count) if first.label else "",
            f"{stretch.score / stretch.count:+.2f}",
            printable(nearest) if first.status == "unknown" or first.defects else "",
        )

    def _row(
        self, answer: str, source: str, confidence: str = "", score: str = "", nearest: str = ""
    ) -> str:
        width = self._width
        return f"{answer:{width}}  {confidence:>10}  {score:>13}  {nearest:{width}}  {source}"


def _fault(found: RegionResult) -> str:
    """Say why a region has failed."""
    if found.result.label and found.result.defects:
        return f"{found.answer}, {_inspection(found.result)}"
    return f"{found.answer}, not {_wanted(found.expected)}"


def _inspection(result: Result) -> str:
    text = f"defect score {result.defect_score:+.2f}"
    return f"{text} at {','.join(map(str, result.defects[0].box))}" if result.defects else text


def _wanted(expected: Expected) -> str:
    return counted(expected) if isinstance(expected, dict) else " or ".join(expected or ["a class"])


def _origin(message: Message) -> str:
    return printable(": ".join(filter(None, [message.camera, message.source])))


def _answer_key(result: Result) -> object:
    return result.source, result.status, result.class_id, bool(result.defects), result.frame is None
