"""A live source: always its newest frame, and reconnected whenever it is lost."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import replace
from datetime import datetime, timezone
from itertools import count

from ...toolkit.common.errors import UnreadableError
from ..results import SourceChange
from .cameras import Capture
from .frames import Frame

Connect = Callable[[], Generator[Capture, None, None]]

FIRST_RETRY, LONGEST_RETRY = 0.25, 2.0  # seconds
_POLL = 0.1
_KEPT_CHANGES = 64


def live_frames(
    name: str, connect: Connect, stop: threading.Event
) -> Generator[Frame | SourceChange, None, None]:
    reader = _Reader(name, connect)
    reader.start()
    try:
        while not stop.is_set():
            is_over = not reader.is_alive()
            if item := reader.take(0 if is_over else _POLL):
                yield item
            elif reader.fault:
                raise reader.fault
            elif is_over:
                return
    finally:
        reader.close()


class _Reader(threading.Thread):
    def __init__(self, name: str, connect: Connect) -> None:
        super().__init__(daemon=True)
        self.fault: Exception | None = None  # one that no reconnection can mend
        self._source, self._connect = name, connect
        self._items: deque[Frame | SourceChange] = deque(maxlen=_KEPT_CHANGES)
        self._changed, self._closing = threading.Condition(), threading.Event()
        self._indices = count()
        self._first_time: float | None = None
        self._is_lost, self._delay = False, FIRST_RETRY

    def take(self, patience: float) -> Frame | SourceChange | None:
        with self._changed:
            if not self._changed.wait_for(lambda: self._items, patience):
                return None
            self._changed.notify_all()
            return self._items.popleft()

    def close(self) -> None:
        self._closing.set()
        self.join(1.0)  # A dead camera holds it until its timeout, which nobody should wait for.

    def run(self) -> None:
        while not self._closing.is_set():
            try:
                if self._read():
                    return
                cause = "the stream ended"
            except UnreadableError as error:
                cause = str(error)
            except Exception as error:
                self.fault = error
                return
            if not self._is_lost:
                self._report(cause)
            self._closing.wait(self._delay)
            self._delay = min(2 * self._delay, LONGEST_RETRY)

    def _read(self) -> bool:
        """Whether there is nothing more to read, ever."""
        is_recording = False
        try:
            with closing(self._connect()) as captures:
                for capture in captures:
                    if self._closing.is_set():
                        return True
                    is_recording = capture.recorded_time is not None
                    if self._is_lost:
                        self._report(None)
                    self._deliver(capture)
        except UnreadableError as error:
            if not is_recording:
                raise
            self.fault = error  # Starting it again would report its things twice.
        return is_recording

    def _deliver(self, capture: Capture) -> None:
        is_live = capture.recorded_time is None
        now = time.monotonic() if capture.recorded_time is None else capture.recorded_time
        self._first_time = now if self._first_time is None else self._first_time
        self._delay = FIRST_RETRY
        seconds = round(now - self._first_time, 6)
        frame = Frame(
            self._source, capture.pixels, next(self._indices), seconds, _now() if is_live else None
        )
        with self._changed:
            while not is_live and self._items and not self._closing.is_set():
                self._changed.wait(_POLL)
            if stale := next((item for item in self._items if isinstance(item, Frame)), None):
                self._items = deque((i for i in self._items if i is not stale), _KEPT_CHANGES)
                frame = replace(frame, dropped=stale.dropped + 1)
            self._items.append(frame)
            self._changed.notify_all()

    def _report(self, error: str | None) -> None:
        self._is_lost = error is not None
        change = SourceChange(
            source=self._source, state="lost" if error else "back", at=_now(), error=error
        )
        with self._changed:
            self._items.append(change)
            self._changed.notify_all()


def _now() -> datetime:
    return datetime.now(timezone.utc)
