"""A stream's side of the journal: adding entries, keeping to the limits, and what is unsent."""

from __future__ import annotations

import json
import shutil
import sqlite3
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from .database import Database, JournalError
from .entries import Filter, NewEntry
from .store import Journal, insert, time_of

ROOM = 10_000  # entries that are not kept, but wait to be sent; past that, the oldest are dropped
_RESERVE = 32e6  # bytes; with less than this free on its disk, a journal above this size stays so
_MOST_DROPS = 1000  # in one go, since others wait for the transaction


@dataclass(frozen=True)
class Limits:
    megabytes: float = 1000
    days: float = 90
    keeps_pictures: bool = True


@dataclass
class _Cursor:
    """A destination's place. It moves on in memory even when the disk cannot take it."""

    opening: int = 0
    sent: int = 0
    offered: int = 0
    lost: int = 0


class TakenError(JournalError):
    """Another run writes to that journal."""


class JournalWriter(Journal):
    """A folder has one at a time. With no folder, the journal is in memory."""

    def __init__(self, folder: Path | None, limits: Limits) -> None:
        self.limits, self._cursors = limits, dict[str, _Cursor]()
        self._database = Database(folder and folder.absolute(), is_owner=True)
        self._claim = FileLock(folder / "writer.lock", thread_local=False) if folder else None
        if folder and self._claim:
            folder.mkdir(parents=True, exist_ok=True)
            try:
                self._claim.acquire(blocking=False)
            except Timeout:
                raise TakenError(
                    f"Another run writes to the journal {folder}. Give each its own."
                ) from None

    def prepare(self) -> None:
        """Make the file, or put a damaged one aside. A fault that lasts shows in `add`."""
        with suppress(JournalError):
            self.page(Filter(), 1)

    def close(self) -> None:
        super().close()
        if self._claim:
            self._claim.release()

    def add(self, entries: Sequence[NewEntry]) -> None:
        """Add all or none, and drop what is past the limits. Kept entries are then on the disk."""
        is_precious = any(entry.is_kept for entry in entries)
        with self._database.writing("FULL" if is_precious else "NORMAL") as connection:
            self._place_cursors(connection)
            most = self._most_bytes(connection)
            for entry in entries:
                insert(connection, entry if self.keeps_pictures else replace(entry, pictures=()))
            lost = self._trim(connection, most)
        for destination, count in lost.items():
            self._cursors[destination].lost += count

    @property
    def keeps_pictures(self) -> bool:
        return self.limits.keeps_pictures

    def follow(self, destination: str) -> None:
        """A destination goes on where it stopped; a new one begins with the next entry."""
        self._cursors = self._cursors | {destination: _Cursor()}

    def unsent(self, destination: str, limit: int) -> list[dict[str, Any]]:
        """The oldest messages that it has not had. They come again until `mark_sent`."""
        with self._database.reading() as connection:
            cursor = self._cursor(connection, destination)
            rows = connection.execute(
                """SELECT number, message FROM entries WHERE number > ? AND is_published
                ORDER BY number LIMIT ?""",
                [cursor.sent, limit],
            ).fetchall()
            cursor.offered = rows[-1][0] if rows else cursor.sent
        return [json.loads(message) for _, message in rows]

    def mark_sent(self, destination: str) -> None:
        """The destination has all that `unsent` last gave."""
        with self._database.reading() as connection:
            cursor = self._cursor(connection, destination)
            cursor.sent = cursor.offered
        # If this is lost, they are sent once more after a restart.
        with suppress(JournalError), self._database.writing("NORMAL") as connection:
            self._place_cursors(connection)
            connection.execute(
                "DELETE FROM entries INDEXED BY not_kept WHERE NOT is_kept AND number <= ?",
                [min(cursor.sent for cursor in self._cursors.values())],
            )

    def count_unsent(self, destination: str, most: int = -1) -> int:
        query = (
            "SELECT count(*) FROM (SELECT 1 FROM entries WHERE number > ? AND is_published LIMIT ?)"
        )
        with self._database.reading() as connection:
            sent = self._cursor(connection, destination).sent
            return int(connection.execute(query, [sent, most]).fetchone()[0])

    def count_lost(self, destination: str) -> int:
        """How many the limits have dropped before they were sent."""
        return self._cursors[destination].lost

    def move_to(self, other: JournalWriter) -> int:
        """Move the messages to `other`, and return how many of them it keeps."""
        with self._database.writing() as connection:
            rows = connection.execute("SELECT message, at FROM entries ORDER BY number")
            messages = [(json.loads(message), time_of(at)) for message, at in rows]
            entries = [NewEntry(m, is_kept=is_worth_keeping(m), at=at) for m, at in messages]
            other.add(entries)
            connection.execute("DELETE FROM entries")
        return sum(entry.is_kept for entry in entries)

    def _cursor(self, connection: sqlite3.Connection, destination: str) -> _Cursor:
        if (cursor := self._cursors[destination]).opening != self._database.openings:
            cursor.sent = cursor.offered = connection.execute(
                """SELECT coalesce((SELECT sent FROM cursors WHERE destination = ?),
                (SELECT max(number) FROM entries), 0)""",
                [destination],
            ).fetchone()[0]
            cursor.opening = self._database.openings
        return cursor

    def _place_cursors(self, connection: sqlite3.Connection) -> None:
        connection.executemany(
            """INSERT INTO cursors VALUES (?, ?) ON CONFLICT (destination)
            DO UPDATE SET sent = excluded.sent WHERE sent != excluded.sent""",
            [(name, self._cursor(connection, name).sent) for name in self._cursors],
        )

    def _most_bytes(self, connection: sqlite3.Connection) -> float:
        most = self.limits.megabytes * 1e6
        if self.folder and shutil.disk_usage(self.folder).free < _RESERVE:
            return min(most, max(_used_bytes(connection), _RESERVE))
        return most

    def _trim(self, connection: sqlite3.Connection, most_bytes: float) -> dict[str, int]:
        lost = dict.fromkeys(self._cursors, 0)

        def drop(choice: str, *values: float) -> int:
            rows = connection.execute(f"SELECT number, is_published FROM entries {choice}", values)
            chosen = rows.fetchall()
            connection.executemany("DELETE FROM entries WHERE number = ?", [r[:1] for r in chosen])
            for name in lost:
                offered = self._cursors[name].offered
                lost[name] += sum(number > offered and goes_out for number, goes_out in chosen)
            return len(chosen)

        drop("WHERE NOT is_kept ORDER BY number DESC LIMIT -1 OFFSET ?", ROOM)
        # Age spares what is unsent: a device without a clock starts in 1970, and then jumps.
        drop(
            """INDEXED BY by_time WHERE is_kept AND at < ? AND (number <= ? OR NOT is_published)
            LIMIT ?""",
            1000 * (time.time() - 86400 * self.limits.days),
            min((cursor.sent for cursor in self._cursors.values()), default=float("inf")),
            _MOST_DROPS,
        )
        for _ in range(_MOST_DROPS):
            if _used_bytes(connection) <= most_bytes or not drop("ORDER BY number LIMIT 1"):
                break
        return lost


def is_worth_keeping(message: dict[str, Any]) -> bool:
    """Everything is, except the answer for one more frame of video."""
    return "event_id" in message or message["type"] != "result" or "frame" not in message


def _used_bytes(connection: sqlite3.Connection) -> int:
    pages, free, size = (
        int(connection.execute(f"PRAGMA {name}").fetchone()[0])
        for name in ("page_count", "freelist_count", "page_size")
    )
    return (pages - free) * size
