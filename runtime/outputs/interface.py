"""What every output offers, and a queue that keeps a slow one from stalling a live source."""

from __future__ import annotations

import queue
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import suppress
from typing import Generic, Protocol, TypeVar

from ...toolkit.common.progress import log
from ..events.steps import Step

Item = TypeVar("Item")

_POLL_SECONDS = 0.02
_CLOSING_SECONDS = 5.0
_FAILING_SECONDS = 60.0


class Output(Protocol):
    """What the loop sends each step to. A subclass overrides only what it needs."""

    name: str  # of what it writes, in the plural, such as "video frames"
    dropped: int = 0  # how many of those were lost
    is_lossless: bool = False  # A run over files fails if this output dropped anything.
    fault: Exception | None = None  # after which it writes nothing more

    def send(self, step: Step, is_live: bool) -> None:
        """Take what one frame gave. For a live source this must not wait."""
        return

    def close(self) -> None:
        """Write what is waiting, and release everything."""
        return


class QueuedOutput(Output, ABC, Generic[Item]):
    """Writes on a thread of its own. A file waits for room in the queue, until `stop` is set.

    An error ends the output for a file. For a live source it costs that item, and ends the output
    only if nothing more can be written for a minute, or the reader has gone.
    """

    def __init__(self, name: str, max_queued: int, stop: threading.Event) -> None:
        self.name = name
        self._queue = queue.Queue[tuple[Item, bool]](max_queued)
        self._stop = stop
        self._failing_since: float | None = None
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._drain, name=name, daemon=True)
        self._thread.start()

    @abstractmethod
    def items_of(self, step: Step) -> Iterable[Item]:
        """Return what to queue for a step."""

    @abstractmethod
    def write(self, item: Item) -> None:
        """Write one item; this runs on the output's thread."""

    def idle(self) -> None:
        """Do other work. The output's thread calls this again and again while nothing waits."""

    def discard(self, item: Item) -> None:
        """Release an item that is not written because of a fault."""

    def send(self, step: Step, is_live: bool) -> None:
        for item in self.items_of(step):
            self.put(item, is_live)

    def put(self, item: Item, is_live: bool) -> bool:
        """Queue an item, and return whether there was room."""
        while True:
            can_wait = not (is_live or self._stop.is_set())
            with suppress(queue.Full):
                self._queue.put((item, is_live), can_wait, _POLL_SECONDS)
                return True
            if not can_wait:
                self.dropped += 1
                return False

    def close(self) -> None:
        self._closing.set()
        while self._thread.is_alive() and not self._stop.is_set():
            self._thread.join(_POLL_SECONDS)
        self._thread.join(_CLOSING_SECONDS)
        self.dropped += self._queue.qsize()

    def _drain(self) -> None:
        while not (self._closing.is_set() and self._queue.empty()):
            try:
                item, is_live = self._queue.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                self.idle()
                continue
            if self.fault:
                self.discard(item)
                self.dropped += 1
                continue
            try:
                self.write(item)
                self._failing_since = None
            except Exception as error:
                self.dropped += 1
                self._note_failure(error, is_live)

    def _note_failure(self, error: Exception, is_live: bool) -> None:
        if not is_live or isinstance(error, BrokenPipeError):
            self.fault = error
        elif self._failing_since is None:
            self._failing_since = time.monotonic()
            log.warning("Writing %s failed, and is tried again: %r", self.name, error)
        elif time.monotonic() - self._failing_since >= _FAILING_SECONDS:
            self.fault = error
