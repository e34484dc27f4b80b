"""A queue and a thread before an output, so that a slow output never stalls a live source."""

from __future__ import annotations

import queue
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Generic, TypeVar

Item = TypeVar("Item")

_POLL, _CLOSING_SECONDS = 0.02, 5.0


class Outlet(Generic[Item]):
    """A file waits for its output, and so loses nothing, until `stop` is set."""

    def __init__(
        self, name: str, write: Callable[[Item], None], room: int, stop: threading.Event
    ) -> None:
        self.name, self.dropped = name, 0
        self.fault: Exception | None = None  # after which everything is dropped
        self._write, self._queue, self._stop = write, queue.Queue[Item](room), stop
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._drain, daemon=True)
        self._thread.start()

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
                    self._write(item)
            except Exception as error:
                self.fault = error
            self.dropped += self.fault is not None
