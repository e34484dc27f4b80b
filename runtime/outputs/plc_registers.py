"""What a PLC sees of each camera: its registers, and the handshake that hands results over."""

from __future__ import annotations

import threading
import time
from collections import deque
from concurrent.futures import Future
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from enum import IntEnum
from functools import partial
from typing import Protocol

from ...toolkit.common.progress import log
from ..events.triggers import Triggers
from ..results import Check, Message, Missed, Result

NO_CLASS = _LARGEST = 0xFFFF
ROOM = 1000  # results of one camera that wait for the PLC
_BEATS = 10  # a second
_DIRECTIONS = {"left": 1, "right": 2, "up": 3, "down": 4}


class Register(IntEnum):
    HEARTBEAT = 0
    READY = 1
    BUSY = 2
    NUMBER = 3
    STATUS = 4
    CLASS_ID = 5
    PASSED = 6
    FAILED_REGIONS = 7
    TRIGGER_ID = 8
    AGE = 9
    SPEED = 10
    DIRECTION = 11
    WAITING = 12
    LOST = 13
    ACKNOWLEDGE = 14  # This one and the next are the PLC's to write.
    NEXT_TRIGGER_ID = 15


class Status(IntEnum):
    NONE = 0
    KNOWN = 1
    UNKNOWN = 2
    EMPTY = 3
    MISSED = 4
    ERROR = 5


class PlcCamera(Protocol):
    name: str | None
    triggers: Triggers

    @property
    def is_ready(self) -> bool: ...
    @property
    def is_triggered(self) -> bool: ...
    @property
    def answers_every_frame(self) -> bool: ...


@dataclass(frozen=True)
class _Answer:
    status: Status = Status.NONE
    class_id: int = NO_CLASS
    passed: bool = False
    failed_regions: int = 0
    trigger_id: int = 0
    speed: int = 0
    direction: int = 0
    since: float | None = None  # its crossing, or else its frame, on the monotonic clock
    number: int = 0


class CameraRegisters:
    """A result stays until it is acknowledged, and later ones wait behind it."""

    def __init__(self, camera: PlcCamera) -> None:
        self.camera, self.coil, self.lost = camera, False, 0
        self._answers: deque[_Answer] = deque()  # The first is in the registers.
        self._last_number = self._open_triggers = self._acknowledged = self._next_trigger_id = 0
        self._lock = threading.Lock()

    def read(self) -> list[int]:
        """All registers as they are at one moment, in the order of `Register`."""
        is_ready, now = self.camera.is_ready, time.monotonic()
        with self._lock:
            shown = self._answers[0] if self._answers else _Answer(number=self._last_number)
            waiting = max(0, len(self._answers) - 1)
            # A PLC that waits for the end of "busy" must not then read an earlier result.
            is_busy = self.camera.is_triggered and bool(self._open_triggers or waiting)
            age = 0 if shown.since is None else max(0, round(1000 * (now - shown.since)))
            values = {
                Register.HEARTBEAT: int(now * _BEATS) & _LARGEST,
                Register.READY: is_ready,
                Register.BUSY: is_busy,
                Register.NUMBER: shown.number,
                Register.STATUS: shown.status,
                Register.CLASS_ID: shown.class_id,
                Register.PASSED: shown.passed and is_ready,
                Register.FAILED_REGIONS: shown.failed_regions,
                Register.TRIGGER_ID: shown.trigger_id,
                Register.AGE: age,
                Register.SPEED: shown.speed,
                Register.DIRECTION: shown.direction,
                Register.WAITING: waiting,
                Register.LOST: self.lost,
                Register.ACKNOWLEDGE: self._acknowledged,
                Register.NEXT_TRIGGER_ID: self._next_trigger_id,
            }
        return [min(int(values[register]), _LARGEST) for register in Register]

    def write(self, register: Register, value: int) -> None:
        with self._lock:
            if register == Register.NEXT_TRIGGER_ID:
                self._next_trigger_id = value
                return
            # A PLC may write its outputs in every cycle. After a restart here, the number that it
            # keeps writing must not acknowledge the new result that comes to have that number.
            is_new, self._acknowledged = value != self._acknowledged, value
            if is_new and self._answers and self._answers[0].number == value:
                self._answers.popleft()

    def set_coil(self, value: bool) -> None:
        """A rising edge is a trigger."""
        with self._lock:
            is_rising, self.coil = value and not self.coil, value
            self._open_triggers += is_rising
            trigger_id = self._next_trigger_id
        if is_rising:
            answer = self.camera.triggers.fire(str(trigger_id))
            answer.add_done_callback(partial(self._add_triggered, trigger_id))

    def add(self, message: Message) -> None:
        """Checks that others have triggered are left out: they would put the PLC out of step."""
        if isinstance(message, Result | Missed | Check) and not self.camera.is_triggered:
            with self._lock:
                self._append(_answer_to(message))

    def _add_triggered(self, trigger_id: int, check: Future[Check]) -> None:
        with self._lock:
            self._append(replace(_answer_to(check.result()), trigger_id=trigger_id))
            self._open_triggers -= 1

    def _append(self, answer: _Answer) -> None:
        self._last_number = self._last_number % _LARGEST + 1
        if self._last_number == self._acknowledged:  # The PLC could not acknowledge it anew.
            self._last_number = self._last_number % _LARGEST + 1
        if self.camera.answers_every_frame:
            self._answers.clear()
        elif len(self._answers) > ROOM:
            if not self.lost:
                log.warning("The PLC does not acknowledge the results of %s.", self.camera.name)
            del self._answers[1]
            self.lost += 1
        self._answers.append(replace(answer, number=self._last_number))


def _answer_to(message: Result | Missed | Check) -> _Answer:
    crossing = None if isinstance(message, Check) else message.crossing
    when, now = crossing.at if crossing else message.captured_at, datetime.now(timezone.utc)
    answer = _Answer(
        since=time.monotonic() - (now - (when or now)).total_seconds(),
        speed=round(crossing.speed) if crossing else 0,
        direction=_DIRECTIONS[crossing.direction] if crossing else 0,
    )
    if isinstance(message, Missed):
        return replace(answer, status=Status.MISSED)
    if isinstance(message, Result):
        passed = message.status == "known" if message.passed is None else message.passed
        return replace(_with_result(answer, message), passed=passed)
    if not (regions := list(message.regions.values())):
        return replace(answer, status=Status.ERROR, failed_regions=_LARGEST)
    # The last bit also stands for every region after the sixteenth.
    bits = {1 << min(place, 15) for place, found in enumerate(regions) if not found.passed}
    first = next((found for found in regions if not found.passed), regions[0])
    answer = _with_result(answer, first.result)
    return replace(answer, passed=message.passed, failed_regions=sum(bits))


def _with_result(answer: _Answer, result: Result) -> _Answer:
    class_id = NO_CLASS if result.class_id is None else result.class_id
    return replace(answer, status=Status[result.status.upper()], class_id=class_id)
