"""From the journal to a destination, in order and at least once."""

from __future__ import annotations

import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Protocol

from ...toolkit.common.progress import log
from ..events.steps import Step
from ..journal.database import JournalError
from .journal import JournalOutput

_POLL, _RETRY_SECONDS, _CLOSING_SECONDS = 0.1, 1.0, 3.0


class Destination(Protocol):
    name: str  # of what it is sent, in the plural
    address: str  # without secrets; its cursor is stored under this
    batch: int  # how many messages it takes at once

    @property
    def is_connected(self) -> bool: ...

    def send(self, messages: Sequence[dict[str, Any]]) -> None:
        """Return when all have been acknowledged. After an error they are offered again."""

    def close(self) -> None:
        """Release everything, and end a `send` that is waiting."""


class Delivery:
    """An output that reads the journal, on a thread of its own, and never gives up."""

    is_lossless = True
    fault: Exception | None = None

    def __init__(self, destination: Destination, source: JournalOutput) -> None:
        self.name, self.dropped = destination.name, 0
        self._destination, self._source = destination, source
        self._closed, self._progressed = threading.Event(), 0.0
        self._is_failing = False
        for journal in source.journals:
            journal.follow(destination.address)
        source.is_behind.append(self._is_behind)
        self._thread = threading.Thread(target=self._deliver, name=self.name, daemon=True)
        self._thread.start()

    def send(self, step: Step, is_live: bool) -> None:
        """The step reaches it through the journal."""

    def close(self) -> None:
        """Waits for as long as the destination keeps taking messages."""
        self._source.flush()
        self._progressed = time.monotonic()
        while any(self._unsent(1)) and time.monotonic() < self._progressed + _CLOSING_SECONDS:
            time.sleep(_POLL / 10)
        self._closed.set()
        self._destination.close()
        with self._source.changed:
            self._source.changed.notify_all()
        self._thread.join(_CLOSING_SECONDS)
        *stored, in_memory = self._unsent()
        if waiting := sum(stored):
            log.warning("%d %s wait in the journal for the next run.", waiting, self.name)
        address = self._destination.address
        self.dropped = in_memory + sum(j.count_lost(address) for j in self._source.journals)

    def _unsent(self, most: int = -1) -> list[int]:
        """For each journal. The newer one is asked first, so that nothing can overtake."""
        counts = [0] * len(self._source.journals)
        for place, journal in reversed(list(enumerate(self._source.journals))):
            with suppress(JournalError):  # The journal's own output reports that.
                counts[place] = journal.count_unsent(self._destination.address, most)
        return counts

    def _is_behind(self, most: int) -> bool:
        is_working = self._destination.is_connected and not self._is_failing
        return is_working and sum(self._unsent(most + 1)) > most

    def _deliver(self) -> None:
        while not self._closed.is_set():
            try:
                has_sent = self._destination.is_connected and self._send_batch()
            except Exception as error:
                if not (self._is_failing or self._closed.is_set()):
                    log.warning("Sending %s failed, and is tried again: %s", self.name, error)
                self._is_failing = True
                self._closed.wait(_RETRY_SECONDS)
                continue
            self._is_failing = False
            with self._source.changed:
                if not (has_sent or (self._destination.is_connected and any(self._unsent(1)))):
                    self._source.changed.wait(_POLL)

    def _send_batch(self) -> bool:
        destination = self._destination
        for journal, count in zip(self._source.journals, self._unsent(1), strict=True):
            if count:
                destination.send(journal.unsent(destination.address, destination.batch))
                journal.mark_sent(destination.address)
                self._progressed = time.monotonic()
                return True
        return False
