"""A queue and a thread before an output, so that a slow output never stalls a live source."""

from __future__ import annotations

import queue
import threading
from collections.abc import Callable
from typing import Generic, TypeVar

Item = TypeVar("Item")

_CLOSING_SECONDS = 5.0


class Outlet(Generic[Item]):
    def __init__(self, name: str, write: Callable[[Item], None], room: int) -> None:
        self.name, self.dropped = name, 0
        self.fault: Exception | None = None  # after which everything is dropped
        self._write, self._queue = write, queue.Queue[Item | None](room)
        self._has_live_source = False
        self._thread = threading.Thread(target=self._drain, daemon=True)
        self._thread.start()

    def put(self, item: Item, is_live: bool) -> None:
        """A file can wait for its output, and so loses nothing."""
        self._has_live_source |= is_live
        try:
            self._queue.put(item, block=not is_live)
        except queue.Full:
            self.dropped += 1

    def close(self) -> None:
        patience = _CLOSING_SECONDS if self._has_live_source else None
        try:
            self._queue.put(None, timeout=patience)
        except queue.Full:
            self.dropped += self._queue.qsize()
            return
        self._thread.join(patience)
        self.dropped += max(0, self._queue.qsize() - 1)

    def _drain(self) -> None:
        while (item := self._queue.get()) is not None:
            try:
                if self.fault is None:
                    self._write(item)
            except Exception as error:
                self.fault = error
            self.dropped += self.fault is not None
