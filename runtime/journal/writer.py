"""A stream's side of the journal: adding entries, keeping to the limits, and what is unsent."""

from __future__ import annotations

import json
import shutil
import sqlite3
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from ...toolkit.common.progress import log
from . import clock
from .cursor import Cursor, kind_of, stored_cursors
from .database import JournalError, OwnedDatabase
from .entries import NewEntry
from .losses import Losses
from .messages import parse_message
from .store import Journal, insert, time_of

MAX_TRANSIENT = 10_000  # entries that are only there until they are sent or reach the disk
_DISK_RESERVE = 32e6  # bytes; with less than this free on its disk, a larger journal stops growing
_MAX_DROPS = 1000  # in one transaction, since others wait for it


@dataclass(frozen=True)
class Limits:
    megabytes: float = 1000
    days: float = 90
    keeps_pictures: bool = True


class _Dropped(NamedTuple):
    number: int
    is_published: bool
    is_kept: bool


class JournalWriter(Journal):
    """A folder has one at a time. With no folder, the journal is in memory.

    `losses` counts the entries that were to be kept and are gone, other than by the limits of a
    journal on the disk.
    """

    def __init__(self, folder: Path | None, limits: Limits, losses: Losses | None = None) -> None:
        self.limits = limits
        self.losses = losses or Losses("journal entries")
        self.kept = 0  # how many of its entries are listed
        self.notice: str | None = None  # that it has had to begin again
        self._cursors: dict[str, Cursor] = {}
        self._generation = 0
        self._database: OwnedDatabase = OwnedDatabase(
            folder and folder.absolute(), self._note_file_lost
        )

    def prepare(self) -> None:
        """Make the file, or put a damaged one aside. A fault that lasts shows in `add`."""
        for _ in range(2):  # The second time is for the file that replaces a damaged one.
            with suppress(JournalError), self._database.writing() as connection:
                clock.start(connection)
                return

    def add(self, entries: Sequence[NewEntry]) -> None:
        """Add all or none, and drop what is past the limits. Kept entries are then on the disk."""
        kept = sum(entry.is_kept for entry in entries)
        if not self.limits.keeps_pictures:
            entries = [replace(entry, pictures=(), defect_picture=None) for entry in entries]
        with self._database.lock:
            with self._database.writing("FULL" if kept else "NORMAL") as connection:
                self._store_cursors(connection)
                clock.start(connection)
                max_bytes = self._max_bytes(connection)
                for entry in entries:
                    insert(connection, entry)
                dropped = self._trim(connection, max_bytes)
            self.kept += kept
            for cursor in self._cursors.values():
                cursor.waiting += sum(entry.is_published for entry in entries)
            for cause, rows in dropped.items():
                self._note_dropped(rows, cause)

    def follow(self, address: str, losses: Losses) -> Cursor:
        """Keep a destination's place from now on. The first of its kind gets only new entries."""
        cursor = Cursor(address, losses)
        with self._database.lock, suppress(JournalError):
            self._cursors[address] = cursor
            with self._database.reading() as connection:
                self._recount_if_new_file(connection)
            with self._database.writing() as connection:
                self._store_cursors(connection)
                kind = [kind_of(address)]
                query = "SELECT coalesce(sum(lost), 0) FROM losses WHERE destination = ?"
                (lost,) = connection.execute(query, kind).fetchone()
                connection.execute("DELETE FROM losses WHERE destination = ?", kind)
            losses.add(lost, "a run that did not send them dropped them from the journal")
        return cursor

    def oldest_age(self, cursor: Cursor) -> float | None:
        """Return the age in seconds of the oldest message that waits, if one does."""
        with self._database.reading() as connection:
            self._recount_if_new_file(connection)
            for number in cursor.unsettled(connection, 1):
                query = "SELECT at FROM entries WHERE number = ?"
                (at,) = connection.execute(query, [number]).fetchone()
                return clock.age_in_seconds(connection, number, at)
            cursor.note_all_lost("another program deleted entries from the journal")
        return None

    def offer(self, cursor: Cursor, limit: int, after: int = 0) -> dict[int, dict[str, Any]]:
        """Return the oldest messages that wait, by number. Damaged ones are counted as lost.

        `settle` must follow.
        """
        query = "SELECT CAST(message AS BLOB), checksum FROM entries WHERE number = ?"
        with self._database.reading() as connection:
            self._recount_if_new_file(connection)
            numbers = cursor.unsettled(connection, limit, after)
            found = {n: parse_message(*connection.execute(query, [n]).fetchone()) for n in numbers}
            messages = {number: message for number, message in found.items() if message}
            cursor.give_up(found.keys() - messages, "a message was damaged in the journal")
            cursor.note_offered(messages)
        return messages

    def settle(self, cursor: Cursor, accepted: Collection[int]) -> None:
        """Note which of the offered messages the destination has."""
        with self._database.lock:
            cursor.note_accepted(accepted)
        self._store_progress()

    def give_up(self, cursor: Cursor, number: int, cause: str) -> None:
        """Count a message as lost, if it is still the oldest that waits."""
        with self._database.reading() as connection:
            cursor.give_up({number}.intersection(cursor.unsettled(connection, 1)), cause)
        self._store_progress()

    def move_to(self, other: JournalWriter) -> int:
        """Move the entries of a journal in memory to `other`, and return how many there were."""
        with self._database.writing() as connection:
            rows = connection.execute(
                """SELECT message, is_kept, is_published AND number > ?, at FROM entries
                ORDER BY number""",
                [self._sent_to_all()],
            )
            entries = [
                NewEntry(json.loads(message), (), bool(is_kept), bool(is_unsent), time_of(at))
                for message, is_kept, is_unsent, at in rows
            ]
            other.add(entries)
            connection.execute("DELETE FROM entries")
            self.kept = 0
            for cursor in self._cursors.values():
                cursor.clear()
        return len(entries)

    def _recount_if_new_file(self, connection: sqlite3.Connection) -> None:
        """Count the entries, and find each destination's place, once for each file."""
        generation = self._database.generation
        if self._generation != generation:
            (self.kept,) = connection.execute(
                "SELECT count(*) FROM entries WHERE is_kept"
            ).fetchone()
            self._generation = generation
        for cursor in self._cursors.values():
            if cursor.generation != generation:
                cursor.place(connection, generation)

    def _store_cursors(self, connection: sqlite3.Connection) -> None:
        self._recount_if_new_file(connection)
        for cursor in self._cursors.values():
            cursor.advance(connection)
        connection.executemany(
            """INSERT INTO cursors VALUES (?, ?) ON CONFLICT (destination)
            DO UPDATE SET sent = excluded.sent WHERE sent != excluded.sent""",
            [(address, cursor.sent) for address, cursor in self._cursors.items()],
        )

    def _store_progress(self) -> None:
        # If this fails, the messages are sent once more after a restart.
        with suppress(JournalError), self._database.writing("NORMAL") as connection:
            self._store_cursors(connection)
            choice = "INDEXED BY not_kept WHERE NOT is_kept AND number <= ?"
            self._drop(connection, choice, self._sent_to_all())

    def _sent_to_all(self) -> float:
        return min((cursor.sent for cursor in self._cursors.values()), default=float("inf"))

    def _note_file_lost(self, cause: str) -> None:
        self.notice = f"A new journal has begun, since {cause}."
        log.warning("%s: %s", self.folder, self.notice)
        self.losses.add(self.kept, cause)
        self.kept = 0
        for cursor in self._cursors.values():
            cursor.note_all_lost(cause)

    def _note_dropped(self, rows: Sequence[_Dropped], cause: str) -> None:
        kept = sum(row.is_kept for row in rows)
        self.kept -= kept
        if self.folder is None:
            self.losses.add(kept, cause)
        for cursor in self._cursors.values():
            cursor.note_dropped([row.number for row in rows if row.is_published], cause)

    def _max_bytes(self, connection: sqlite3.Connection) -> float:
        limit = self.limits.megabytes * 1e6
        if self.folder and shutil.disk_usage(self.folder).free < _DISK_RESERVE:
            return min(limit, max(_used_bytes(connection), _DISK_RESERVE))
        return limit

    def _trim(self, connection: sqlite3.Connection, max_bytes: float) -> dict[str, list[_Dropped]]:
        """Drop what is past the limits, and return it by cause."""
        transient = "WHERE NOT is_kept" if self.folder else ""
        choice = f"{transient} ORDER BY number DESC LIMIT -1 OFFSET ?"
        too_many = self._drop(connection, choice, MAX_TRANSIENT)
        too_old = self._drop_expired(connection)
        too_large: list[_Dropped] = []
        while _used_bytes(connection) > max_bytes and len(too_large) < _MAX_DROPS:
            if not (oldest := self._drop(connection, "ORDER BY number LIMIT 1")):
                break
            too_large += oldest
        _shrink(connection, max_bytes)
        return {
            f"more than {MAX_TRANSIENT} were waiting": too_many,
            "the journal's age limit was reached": too_old,
            "the journal was full": too_large,
        }

    def _drop_expired(self, connection: sqlite3.Connection) -> list[_Dropped]:
        """Drop what is too old by both the journal's clock and the device's, and is not unsent."""
        max_age = self.limits.days * clock.DAY
        elapsed = clock.advance(connection, resolution=min(clock.HOUR, max_age / 10))
        return self._drop(
            connection,
            """NOT INDEXED WHERE number <= ? AND is_kept AND abs(at - ?) > ?
            AND (number <= ? OR NOT is_published) LIMIT ?""",
            clock.newest_older_than(connection, elapsed - max_age),
            1000 * time.time(),
            max_age,
            self._sent_to_all(),
            _MAX_DROPS,
        )

    def _drop(self, connection: sqlite3.Connection, choice: str, *values: float) -> list[_Dropped]:
        """Delete the chosen entries. A destination of earlier runs hears of it when it is back."""
        query = f"SELECT number, is_published, is_kept FROM entries {choice}"
        rows = [_Dropped(*row) for row in connection.execute(query, values)]
        connection.executemany("DELETE FROM entries WHERE number = ?", [[r.number] for r in rows])
        for kind, sent in self._absent_destinations(connection).items() if rows else ():
            if lost := sum(row.is_published and row.number > sent for row in rows):
                connection.execute(
                    """INSERT INTO losses VALUES (?, ?)
                    ON CONFLICT (destination) DO UPDATE SET lost = lost + excluded.lost""",
                    [kind, lost],
                )
        return rows

    def _absent_destinations(self, connection: sqlite3.Connection) -> dict[str, int]:
        """Return how far each kind of destination has come that this run does not send to."""
        present = set(map(kind_of, self._cursors))
        stored = sorted(stored_cursors(connection).items(), key=lambda cursor: cursor[1])
        return {kind: sent for address, sent in stored if (kind := kind_of(address)) not in present}


def _shrink(connection: sqlite3.Connection, max_bytes: float) -> None:
    """Give back the free pages of a file that is past its limit. Below that, they are reused."""
    pages, free, page_size = _pages(connection)
    for _ in range(min(free, pages - int(max_bytes // page_size))):
        connection.execute("PRAGMA incremental_vacuum(1)").fetchall()


def _used_bytes(connection: sqlite3.Connection) -> int:
    pages, free, page_size = _pages(connection)
    return (pages - free) * page_size


def _pages(connection: sqlite3.Connection) -> list[int]:
    names = ("page_count", "freelist_count", "page_size")
    return [connection.execute(f"PRAGMA {name}").fetchone()[0] for name in names]
