"""What every output offers, and a queue that keeps a slow one from stalling a live source."""

from __future__ import annotations

import queue
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import suppress
from typing import Generic, Protocol, TypeVar

from ..events.steps import Step

Item = TypeVar("Item")

_POLL, _CLOSING_SECONDS = 0.02, 5.0


class Output(Protocol):
    name: str  # of what it writes, in the plural, such as "video frames"
    dropped: int  # how many of those were lost
    is_lossless: bool  # A run over files fails if this output dropped anything.
    fault: Exception | None  # after which it writes nothing more

    def send(self, step: Step, is_live: bool) -> None:
        """Take what one frame gave. For a live source this must not wait."""

    def close(self) -> None:
        """Write what is waiting, and release everything."""


class QueuedOutput(ABC, Generic[Item]):
    """Writes on a thread of its own. A file waits for room in the queue, until `stop` is set."""

    is_lossless = False

    def __init__(self, name: str, room: int, stop: threading.Event) -> None:
        self.name, self.dropped = name, 0
        self.fault: Exception | None = None
        self._queue, self._stop = queue.Queue[Item](room), stop
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._drain, daemon=True)
        self._thread.start()

    @abstractmethod
    def items_of(self, step: Step) -> Iterable[Item]:
        """What to queue for a step."""

    @abstractmethod
    def write(self, item: Item) -> None:
        """Write one item; this runs on the output's thread."""

    def send(self, step: Step, is_live: bool) -> None:
        for item in self.items_of(step):
            self.put(item, is_live)

    def put(self, item: Item, is_live: bool) -> None:
        while True:
            can_wait = not (is_live or self._stop.is_set())
            with suppress(queue.Full):
                return self._queue.put(item, can_wait, _POLL)
            if not can_wait:
                self.dropped += 1
                return None

    def close(self) -> None:
        self._closing.set()
        while self._thread.is_alive() and not self._stop.is_set():
            self._thread.join(_POLL)
        self._thread.join(_CLOSING_SECONDS)
        self.dropped += self._queue.qsize()

    def _drain(self) -> None:
        while not (self._closing.is_set() and self._queue.empty()):
            try:
                item = self._queue.get(timeout=_POLL)
            except queue.Empty:
                continue
            try:
                if self.fault is None:
                    self.write(item)
            except Exception as error:
                self.fault = error
            self.dropped += self.fault is not None
