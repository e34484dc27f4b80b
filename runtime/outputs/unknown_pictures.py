"""`--save-unknown`: a picture of each unknown thing, to teach from later."""

from __future__ import annotations

import threading
import time
from pathlib import Path

from ...toolkit.common.arrays import Pixels
from ...toolkit.common.files import write_atomically
from ...toolkit.common.progress import log
from ...toolkit.model.examples import compressed
from ..events.steps import Step
from .interface import QueuedOutput

_MAX_QUEUED = 32
_RECOUNT_SECONDS = 10.0


class UnknownPicturesOutput(QueuedOutput[tuple[str, Pixels]]):
    """Saves pictures up to a limit, and more when someone makes room. It never deletes."""

    def __init__(self, folder: Path, megabytes: float, stop: threading.Event) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder
        self._limit = megabytes * 1e6
        self._count()
        super().__init__("unknown pictures", _MAX_QUEUED, stop)

    def items_of(self, step: Step) -> list[tuple[str, Pixels]]:
        unknown = (result for result in step.results() if result.status == "unknown")
        return [(m.event_id, step.crops[m.event_id][0]) for m in unknown if m.event_id]

    def write(self, item: tuple[str, Pixels]) -> None:
        try:
            self._folder.mkdir(parents=True, exist_ok=True)  # It may have been moved to teach from.
            self._save(*item)
        except OSError as error:
            log.warning("An unknown thing's picture is lost: %s", error)
            self.dropped += 1

    def _save(self, event_id: str, pixels: Pixels) -> None:
        data = compressed(pixels)
        if self._used + len(data) > self._limit and time.monotonic() > self._recount_at:
            self._count()
        if self._used + len(data) > self._limit:
            if not self.dropped:
                log.warning("%s is at --unknown-limit; no more are saved there.", self._folder)
            self.dropped += 1
            return
        write_atomically(self._folder / f"{time.strftime('%Y%m%d-%H%M%S')}-{event_id}.jpg", data)
        self._used += len(data)

    def _count(self) -> None:
        self._used = sum(path.stat().st_size for path in self._folder.iterdir() if path.is_file())
        self._recount_at = time.monotonic() + _RECOUNT_SECONDS
