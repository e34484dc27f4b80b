"""What an operator reads of one camera: its last answer, its last failure, and how many failed."""

from __future__ import annotations

import time
from collections import Counter
from dataclasses import dataclass

from ..events.steps import Step
from ..results import Check, Cleared, Missed, Result, SourceChange
from .schemas import MessageJson


@dataclass(frozen=True)
class Answer:
    message: MessageJson
    passed: bool | None  # None if the camera only names things
    seconds_ago: float


@dataclass(frozen=True)
class Verdicts:
    last: Answer | None  # None once its thing was taken away, or the camera was lost or set anew
    last_failed: Answer | None
    passed: int  # events since the start
    failed: int
    defective: int


@dataclass(frozen=True)
class _TimedAnswer:
    message: Result | Check | Missed
    passed: bool | None
    at: float

    def answer(self) -> Answer:
        return Answer(self.message.to_dict(), self.passed, round(time.monotonic() - self.at, 1))


class VerdictKeeper:
    """Keeps one camera's verdicts. The loop adds to them, and any thread may read them."""

    def __init__(self) -> None:
        self._last: _TimedAnswer | None = None
        self._last_failed: _TimedAnswer | None = None
        self._counts: Counter[bool | None] = Counter()
        self._defective = 0
        self._is_judging = False  # The last thing had a verdict, so one that is missed fails.

    def add(self, step: Step, expects: bool) -> None:
        answers = []
        for message in step.messages:
            if isinstance(message, Cleared | SourceChange):
                self.forget_last()
            elif isinstance(message, Missed):
                passed = False if expects or self._is_judging else None
                answers.append(_TimedAnswer(message, passed, time.monotonic()))
            elif isinstance(message, Check | Result):
                self._is_judging = message.passed is not None
                answers.append(_TimedAnswer(message, message.passed, time.monotonic()))
        for event in (each for each in answers if each.message.event_id):
            self._counts[event.passed] += 1
            if event.passed is False:
                self._last_failed = event
        self._defective += sum(bool(r.event_id and r.defects) for r in step.results())
        # Of several things in one frame, one that fails is shown.
        self._last = min(answers, key=lambda each: each.passed is not False, default=self._last)

    def forget_last(self) -> None:
        self._last = None

    def verdicts(self) -> Verdicts:
        last, failed = (each.answer() if each else None for each in (self._last, self._last_failed))
        return Verdicts(last, failed, self._counts[True], self._counts[False], self._defective)
