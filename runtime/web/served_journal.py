"""The journal behind the page: where it is kept, and what the routes read from it."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from pathlib import Path

from ..journal.database import JournalError
from ..journal.entries import Entry, Filter
from ..journal.store import Journal
from ..outputs.journal import JournalOutput
from .errors import RequestError
from .schemas import Unknown

ALL_CAMERAS = "*"
_SHOWN_UNKNOWNS = 12


class _CameraJournal(Journal):
    """Lists one camera's entries by default, and refuses to correct another model's events."""

    def __init__(self, folder: Path, camera: str, foreign: Collection[str]) -> None:
        super().__init__(folder)
        self._camera = camera
        self._foreign = foreign

    def page(self, wanted: Filter, limit: int, before: Entry | None = None) -> list[Entry]:
        camera = None if wanted.camera == ALL_CAMERAS else wanted.camera or self._camera
        return super().page(replace(wanted, camera=camera), limit, before)

    def events(self, ids: Sequence[str]) -> list[Entry]:
        entries = super().events(ids)
        for camera in (entry.message.get("camera") for entry in entries):
            if camera in self._foreign:
                raise RequestError(f"That event is of another model. Ask below /cameras/{camera}.")
        return entries


class ServedJournal:
    """`reader` has a connection of its own, so that no request holds up the stream's writing."""

    def __init__(self, output: JournalOutput, folder: Path, warning: str | None = None) -> None:
        self.output = output
        self.folder = folder
        self.reader = Journal(folder.absolute())
        self._warning = warning

    def of_camera(self, name: str, foreign: Collection[str]) -> ServedJournal:
        """Return the journal as one camera sees it. `foreign` names those of other models."""
        own = copy(self)
        own.reader = _CameraJournal(self.folder.absolute(), name, foreign)
        return own

    @property
    def warning(self) -> str | None:
        """Why events may be lost, and which have been."""
        of_deliveries = (text for each in self.output.deliveries for text in each.warnings)
        sentences = [*self.output.outbox.warnings, *of_deliveries, self._warning]
        return " ".join(filter(None, sentences)) or None

    def unknowns(self) -> list[Unknown]:
        """Return the newest unknown events that can still be taught from."""
        with suppress(JournalError):
            entries = self.reader.page(Filter(status="unknown"), 2 * _SHOWN_UNKNOWNS)
            teachable = [entry for entry in entries if entry.pictures and not entry.correction]
            return list(map(_unknown, teachable[:_SHOWN_UNKNOWNS]))
        return []


def _unknown(entry: Entry) -> Unknown:
    candidates = entry.message.get("candidates")
    return Unknown(entry.event_id, entry.pictures, candidates[0]["label"] if candidates else None)
