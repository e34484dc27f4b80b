"""What people said of events, and which of it holds for the model as it is now.

The journal keeps every statement. One that changed a model names that change, and holds only while
the model's version includes it. So a correction takes effect with the model's commit, and ends
with its undo. A withdrawal is a statement too, which ends those before it while it holds. The
correction columns of `entries` are an index of the statements that hold.
"""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import NamedTuple

from ...toolkit.common.errors import FewsightError
from ...toolkit.model.storage import MANIFEST, StoredModel
from ...toolkit.model.versions import has_no_classes
from .entries import Correction

_WITHDRAWN = "withdrawn"  # as a statement's status
_SINCE_WITHDRAWAL = f"""c.rowid > (SELECT coalesce(max(rowid), 0) FROM corrections
    WHERE entry = c.entry AND holds AND status = '{_WITHDRAWN}')"""


@dataclass(frozen=True)
class ModelReference:
    """What a correction depends on."""

    folder: Path
    change: str | None = None  # the id of the change that learns it, which is not yet stored
    class_uid: str | None = None


class _Statement(NamedTuple):
    status: str
    label: str | None
    present_label: str | None
    held: str | None
    change: str | None
    is_confirmation: bool


def record(
    connection: sqlite3.Connection,
    journal: Path,
    said: Sequence[tuple[int, Correction | None]],
    reference: ModelReference | None,
) -> None:
    """Add a statement for each of some entries. None withdraws what was said before."""
    model = change = class_uid = None
    if reference:
        change = reference.change
        class_uid = reference.class_uid
        folder = reference.folder.resolve()
        with suppress(ValueError):  # Relative, the two can be moved together; but not to a drive.
            folder = Path(os.path.relpath(folder, journal.resolve()))
        model = os.fsencode(folder)
        connection.execute("INSERT OR REPLACE INTO models VALUES (?, NULL)", [model])
    for entry, correction in said:
        # An earlier release kept only the index, to which an undo must be able to return.
        connection.execute(
            """INSERT INTO corrections (entry, status, label, held, holds, present_label)
            SELECT number, true_status, true_label, held, 1, true_label FROM entries
            WHERE number = ? AND true_status NOT NULL
            AND number NOT IN (SELECT entry FROM corrections)""",
            [entry],
        )
        status, label, held = astuple(correction) if correction else (_WITHDRAWN, None, None)
        connection.execute(
            "INSERT INTO corrections VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            [entry, status, label, held, model, change, class_uid, change is None, label],
        )
    _index(connection, (entry for entry, _ in said))


def changed_models(connection: sqlite3.Connection, journal: Path) -> dict[bytes, str]:
    """Return a new stamp for each model that has changed since its corrections were indexed."""
    changed = {}
    for model, indexed in connection.execute("SELECT folder, stamp FROM models").fetchall():
        stamp = "absent"
        with suppress(OSError):
            status = (journal / os.fsdecode(model) / MANIFEST).stat()
            stamp = f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        if stamp != indexed:
            changed[model] = stamp
    return changed


def follow_models(connection: sqlite3.Connection, journal: Path) -> None:
    """Index the statements anew for each model that has changed. Call it in a transaction."""
    for model, stamp in changed_models(connection, journal).items():
        try:
            stored = StoredModel.open(folder := journal / os.fsdecode(model))
            changes = stored.corrections()
            names = {uid: entry.name for entry in stored.manifest.classes for uid in entry.uids}
        except (FewsightError, OSError):
            if not has_no_classes(folder):
                continue  # A model that is moved or damaged is ignored, so the index stays.
            changes, names = frozenset(), {}
        rows = connection.execute(
            """SELECT rowid, entry, change, class_uid, label, holds, present_label
            FROM corrections WHERE model = ?""",
            [model],
        )
        stale = []
        for rowid, entry, change, uid, label, *before in rows.fetchall():
            now = [change is None or change in changes, names.get(uid) if uid else label]
            if now != before:
                query = "UPDATE corrections SET holds = ?, present_label = ? WHERE rowid = ?"
                connection.execute(query, [*now, rowid])
                stale.append(entry)
        _index(connection, stale)
        connection.execute("UPDATE models SET stamp = ? WHERE folder = ?", [stamp, model])


def is_in_model(connection: sqlite3.Connection, entry: int) -> bool:
    """Tell whether the model's version includes a correction of the entry."""
    query = f"""SELECT 1 FROM corrections c WHERE entry = ? AND holds
        AND change NOT NULL AND held IS NULL AND {_SINCE_WITHDRAWAL}"""
    return connection.execute(query, [entry]).fetchone() is not None


def _index(connection: sqlite3.Connection, entries: Iterable[int]) -> None:
    """Give each entry its last statement that holds, or none if that one's class has gone.

    Unless the last waits for review, what the model has learnt outranks what only the journal has.
    """
    query = f"""
        SELECT c.status, c.label, present_label, c.held, change, c.label IS e.label
        FROM corrections c JOIN entries e ON number = entry WHERE entry = ? AND holds
        AND NOT (c.held NOT NULL AND c.label NOT NULL AND present_label IS NULL)
        AND {_SINCE_WITHDRAWAL}
        ORDER BY c.rowid DESC
    """
    for entry in set(entries):
        said: Sequence[str | None] = None, None, None
        if rows := list(map(_Statement._make, connection.execute(query, [entry]))):
            learnt = (row for row in rows if row.change and not row.held)
            last = rows[0] if rows[0].held else next(learnt, rows[0])
            # A confirmation keeps the answer's own name, or a rename would make it a mistake.
            label = last.label if last.is_confirmation and not last.held else last.present_label
            if last.present_label or not last.label:
                said = last.status, label, last.held
        connection.execute(
            "UPDATE entries SET true_status = ?, true_label = ?, held = ? WHERE number = ?",
            [*said, entry],
        )
