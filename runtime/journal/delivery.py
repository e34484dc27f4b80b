"""From the journal to a destination, in order and at least once.

A refusal does not say whose fault it is: a receiver answers 400 to a wrong secret as it does to a
message that it cannot parse. So a refused message is offered again, and after several refusals a
later one is tried. If that is refused too, the destination is at fault and everything waits. If it
is accepted and the first is still refused, that one is given up and counted as lost.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol

from ...toolkit.common.progress import log
from .cursor import Cursor, kind_of
from .database import JournalError
from .losses import Losses
from .outbox import Outbox
from .writer import JournalWriter

# In a row, before a later message is tried, and again before the refused one is given up. Fewer
# would lose messages to a receiver that fails at random.
MAX_REFUSALS = 7
_FIRST_RETRY_SECONDS = 0.01  # It doubles with each failure.
_RETRY_SECONDS = 1.0  # at most, unless the destination asks for more
_POLL_SECONDS = 0.1
_PATIENCE_SECONDS = 3.0  # without progress, after which neither a file nor the exit waits
_MAX_AWAITED_PAUSE = 60.0  # A file and the exit also sit out one such pause, if it is asked for.


class Destination(Protocol):
    name: str  # of what it is sent, in the plural
    address: str  # KIND://PLACE, without secrets; its cursor is stored under this

    @property
    def batch(self) -> int:
        """How many messages it takes at once."""

    @property
    def is_connected(self) -> bool: ...

    @property
    def error(self) -> str | None:
        """A sentence on what is wrong with the connection itself."""

    def send(self, messages: Sequence[dict[str, Any]]) -> Sequence[str | None]:
        """Return for each message why it was refused, or None if it was acknowledged.

        Raise an error if the destination takes nothing just now.
        """

    def close(self) -> None:
        """Release everything, and end a `send` that is waiting."""


class TryLaterError(ConnectionError):
    """The destination has asked for a pause."""

    def __init__(self, cause: str, seconds: float) -> None:
        super().__init__(cause)
        self.seconds = seconds


@dataclass(frozen=True)
class DeliveryState:
    destination: str  # "mqtt" or "webhook"
    waiting: int  # messages
    oldest_seconds: float | None  # the age of the oldest that waits
    lost: int  # since the start
    error: str | None  # what is wrong just now


class Delivery:
    """An output that reads the outbox, on a thread of its own.

    `flush` waits until the outbox has all of the run's messages so far.
    """

    is_lossless = True
    fault: Exception | None = None

    def __init__(
        self,
        destination: Destination,
        outbox: Outbox,
        flush: Callable[[], None],
        stop: threading.Event,
    ) -> None:
        self.name = destination.name
        self.dropped = 0  # It is set by `close`.
        self.losses = Losses(destination.name)
        self._destination = destination
        self._outbox = outbox
        self._flush = flush
        self._stop = stop
        self._cursors = outbox.follow(destination.address, self.losses)
        self._error: str | None = None
        self._failures = 0  # in a row
        self._refusals = 0  # in a row, of the oldest message
        self._tries_later_message = False
        self._progressed_at = time.monotonic()
        self._paused_until = 0.0  # by the destination's first request since it made progress
        self._oldest_since: float | None = None  # on the monotonic clock
        self._closed = threading.Event()
        if self.waiting:
            log.info("%d %s of earlier runs wait in the journal.", self.waiting, self.name)
        self._thread = threading.Thread(target=self._deliver, name=self.name, daemon=True)
        self._thread.start()

    @property
    def waiting(self) -> int:
        return sum(cursor.waiting for cursor in self._cursors.values())

    @property
    def is_working(self) -> bool:
        """Whether the destination is worth waiting for."""
        is_sound = self._destination.is_connected and not self._failures
        return is_sound or self._has_patience()

    @property
    def warnings(self) -> list[str | None]:
        state = self.state()
        backlog = f"{state.waiting} {self.name} wait." if state.error and state.waiting else None
        return [state.error, backlog, self.losses.warning]

    def state(self) -> DeliveryState:
        """Return the present figures. This waits for no lock."""
        waiting = self.waiting
        now = time.monotonic()
        age = round(now - (self._oldest_since or now), 1) if waiting else None
        error = self._destination.error or self._error
        kind = kind_of(self._destination.address)
        return DeliveryState(kind, waiting, age, self.losses.count, error)

    def send(self, step: object, is_live: bool) -> None:
        """Do nothing, since the step's messages come through the journal."""

    def close(self) -> None:
        """Wait for as long as the destination keeps taking messages, and count what is lost."""
        self._flush()
        self._progressed_at = time.monotonic()
        while self.waiting and self._has_patience():
            time.sleep(_POLL_SECONDS / 10)
        self._closed.set()
        self._destination.close()
        with self._outbox.changed:
            self._outbox.changed.notify_all()
        self._thread.join(_PATIENCE_SECONDS)
        for cursor in self._cursors.values():  # The last attempt may still be unanswered.
            cursor.count_dropped_offers()
        in_memory = self._cursors[self._outbox.memory].waiting
        self.losses.add(in_memory, "the run ended before they were sent")
        self.dropped = self.losses.count
        if on_disk := self.waiting - in_memory:
            log.warning("%d %s wait in the journal for the next run.", on_disk, self.name)

    def _has_patience(self) -> bool:
        paused_until = 0.0 if self._stop.is_set() else self._paused_until
        return time.monotonic() < max(self._progressed_at, paused_until) + _PATIENCE_SECONDS

    def _deliver(self) -> None:
        while not self._closed.is_set():
            journal = self._find_oldest()
            if journal and self._destination.is_connected:
                self._closed.wait(self._attempt(journal, self._cursors[journal]))
                continue
            is_idle = not self.waiting
            if is_idle:
                self._error = None
            with self._outbox.changed:
                if not (is_idle and self.waiting):
                    self._outbox.changed.wait(_POLL_SECONDS)

    def _find_oldest(self) -> JournalWriter | None:
        """Return the journal that has the oldest message, and note that message's age."""
        # The newer journal is asked first, so that nothing can overtake.
        ages = {}
        for journal, cursor in reversed(self._cursors.items()):
            with suppress(JournalError):  # The outbox reports that.
                if cursor.waiting and (age := journal.oldest_age(cursor)) is not None:
                    ages[journal] = age
        oldest = next(reversed(ages), None)
        if oldest or not self.waiting:
            self._oldest_since = time.monotonic() - ages[oldest] if oldest else None
        return oldest

    def _attempt(self, journal: JournalWriter, cursor: Cursor) -> float:
        """Make one attempt, and return the seconds to wait before the next."""
        try:
            if self._tries_later_message:
                self._tries_later_message = False
                return self._try_later_message(journal, cursor)
            return self._try_oldest(journal, cursor)
        except Exception as error:
            self._refusals = 0
            self._note_failure(str(error) or type(error).__name__)
            if not isinstance(error, TryLaterError):
                return self._backoff()
            if self._paused_until <= self._progressed_at and error.seconds <= _MAX_AWAITED_PAUSE:
                self._paused_until = time.monotonic() + error.seconds
            return max(error.seconds, self._backoff())

    def _try_oldest(self, journal: JournalWriter, cursor: Cursor) -> float:
        refused = self._send(journal, cursor, 1 if self._failures else self._destination.batch)
        if not refused:
            self._failures = 0
            self._error = None
            return 0.0
        number, cause = next(iter(refused.items()))
        self._refusals += 1
        self._note_failure(cause)
        if self._refusals < MAX_REFUSALS:
            return self._backoff()
        if cursor.last_accepted > number:
            journal.give_up(cursor, number, f"one was refused while others were accepted: {cause}")
            self._progressed_at = time.monotonic()
        else:
            self._tries_later_message = True
        return 0.0

    def _try_later_message(self, journal: JournalWriter, cursor: Cursor) -> float:
        """Offer the next of the messages behind the refused one. They take turns."""
        last_offered = cursor.last_offered
        self._send(journal, cursor, 1, after=last_offered)
        if cursor.last_offered == last_offered:
            cursor.last_offered = 0
        return self._backoff()

    def _send(
        self, journal: JournalWriter, cursor: Cursor, limit: int, after: int = 0
    ) -> dict[int, str]:
        """Send some messages, and return the cause for each number that was refused."""
        messages = journal.offer(cursor, limit, after)
        accepted = []
        try:
            answers = self._destination.send(list(messages.values())) if messages else []
            refused = {n: cause for n, cause in zip(messages, answers, strict=True) if cause}
            accepted = [number for number in messages if number not in refused]
        finally:
            journal.settle(cursor, accepted)
        if accepted:
            self._refusals = 0
            self._failures = min(self._failures, 1)
            self._progressed_at = time.monotonic()
        return refused

    def _note_failure(self, cause: str) -> None:
        self._failures += 1
        if not (self._error or self._closed.is_set()):
            log.warning("Sending %s failed, and is tried again: %s", self.name, cause)
        self._error = f"Sending {self.name} fails: {cause.rstrip('.')}."

    def _backoff(self) -> float:
        return min(_FIRST_RETRY_SECONDS * 2.0 ** min(self._failures - 1, 20), _RETRY_SECONDS)
