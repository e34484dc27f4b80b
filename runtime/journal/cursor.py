"""A destination's place among a journal's messages, and the count of those that wait for it."""

from __future__ import annotations

import sqlite3
from collections.abc import Collection, Iterable
from contextlib import suppress

from .losses import Losses


def kind_of(address: str) -> str:
    """Return "mqtt" or "webhook". A run has at most one destination of each kind."""
    return address.partition(":")[0]


class Cursor:
    """Every published entry either waits, or is settled: delivered, or counted in `losses`.

    Only `sent` is stored, so what was settled out of turn is sent again after a restart. The
    journal's lock guards all of it, but `waiting` may be read from any thread.
    """

    def __init__(self, address: str, losses: Losses) -> None:
        self.address = address
        self.losses = losses
        self.generation = 0  # of the database, at which it was placed
        self.sent = 0  # All entries up to this number are settled.
        self.waiting = 0
        self.last_accepted = 0
        self.last_offered = 0  # the highest number that was offered since one was accepted
        self._settled_ahead: set[int] = set()
        self._offered: set[int] = set()  # being sent just now
        self._dropped_while_offered: dict[int, str] = {}  # with the cause

    def place(self, connection: sqlite3.Connection, generation: int) -> None:
        """Go on where this address stopped, or else where another of its kind did."""
        stored = stored_cursors(connection)
        kind = kind_of(self.address)
        others = [sent for address, sent in stored.items() if kind_of(address) == kind]
        (newest,) = connection.execute("SELECT coalesce(max(number), 0) FROM entries").fetchone()
        self.sent = stored.get(self.address, max(others, default=newest))
        query = "SELECT count(*) FROM entries WHERE number > ? AND is_published"
        (self.waiting,) = connection.execute(query, [self.sent]).fetchone()
        self._forget_numbers()
        self.generation = generation

    def unsettled(self, connection: sqlite3.Connection, limit: int, after: int = 0) -> list[int]:
        """Return the numbers of the oldest entries that wait."""
        rows = connection.execute(
            "SELECT number FROM entries WHERE number > ? AND is_published ORDER BY number LIMIT ?",
            [max(self.sent, after), limit + len(self._settled_ahead)],
        )
        return [number for (number,) in rows if number not in self._settled_ahead][:limit]

    def note_offered(self, numbers: Collection[int]) -> None:
        self._offered = set(numbers)
        self.last_offered = max([self.last_offered, *numbers])

    def note_accepted(self, numbers: Collection[int]) -> None:
        """End an offer. What was not accepted waits on, unless it has been dropped meanwhile."""
        self.count_dropped_offers(but=numbers)
        if accepted := self._offered.intersection(numbers):
            self.last_accepted = self.last_offered = max(accepted)
            self._settle(accepted)
        self._offered.clear()

    def count_dropped_offers(self, but: Collection[int] = ()) -> None:
        """Count as lost what was dropped while it was being sent. This needs no lock."""
        with suppress(KeyError):
            while True:
                number, cause = self._dropped_while_offered.popitem()
                self.losses.add(number not in but, cause)

    def give_up(self, numbers: set[int], cause: str) -> None:
        """Count waiting entries as lost, though they stay in the journal."""
        self.losses.add(len(numbers), cause)
        self._settle(numbers)

    def note_dropped(self, numbers: Iterable[int], cause: str) -> None:
        """Count those of the deleted, published entries as lost that were still waiting."""
        lost = {n for n in numbers if n > self.sent and n not in self._settled_ahead}
        self._dropped_while_offered |= dict.fromkeys(lost & self._offered, cause)
        self.losses.add(len(lost - self._offered), cause)
        self._offered -= lost
        self.waiting -= len(lost)

    def note_all_lost(self, cause: str) -> None:
        """Count all that waits as lost, since the journal's entries have gone."""
        self._dropped_while_offered |= dict.fromkeys(self._offered, cause)
        self.losses.add(self.waiting - len(self._offered), cause)
        self.clear()

    def clear(self) -> None:
        """Note that the journal's entries have all gone."""
        self.waiting = 0
        self._forget_numbers()

    def advance(self, connection: sqlite3.Connection) -> None:
        """Move `sent` up to the first entry that waits."""
        if self._settled_ahead:
            first = self.unsettled(connection, 1) if self.waiting else []
            self.sent = first[0] - 1 if first else max(self._settled_ahead)
            self._settled_ahead = {number for number in self._settled_ahead if number > self.sent}

    def _settle(self, numbers: set[int]) -> None:
        self._settled_ahead |= numbers
        self.waiting -= len(numbers)

    def _forget_numbers(self) -> None:
        self.last_accepted = self.last_offered = 0
        self._settled_ahead.clear()
        self._offered.clear()


def stored_cursors(connection: sqlite3.Connection) -> dict[str, int]:
    return dict(connection.execute("SELECT destination, sent FROM cursors").fetchall())
