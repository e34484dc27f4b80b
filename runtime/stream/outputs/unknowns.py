"""`--save-unknown`: a picture of each unknown thing, to teach from later."""

from __future__ import annotations

import time
from pathlib import Path

from ....toolkit.arrays import Pixels
from ....toolkit.files import write_atomically
from ....toolkit.model.examples import compressed
from ....toolkit.progress import log

_RECOUNT_SECONDS = 10.0


class UnknownFolder:
    """At its limit it saves no more until someone makes room; it never deletes."""

    def __init__(self, folder: Path, megabytes: float) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder, self._limit, self.refused = folder, megabytes * 1e6, 0
        self._count()

    def add(self, named: tuple[str, Pixels]) -> None:
        try:
            self._folder.mkdir(parents=True, exist_ok=True)  # It may have been moved to teach from.
            self._save(*named)
        except OSError as error:
            log.warning("An unknown thing's picture is lost: %s", error)
            self.refused += 1

    def _save(self, event_id: str, pixels: Pixels) -> None:
        data = compressed(pixels)
        if self._used + len(data) > self._limit and time.monotonic() > self._recount_at:
            self._count()
        if self._used + len(data) > self._limit:
            if not self.refused:
                log.warning("%s is at --unknown-limit; no more are saved there.", self._folder)
            self.refused += 1
            return
        write_atomically(self._folder / f"{time.strftime('%Y%m%d-%H%M%S')}-{event_id}.jpg", data)
        self._used += len(data)

    def _count(self) -> None:
        self._used = sum(path.stat().st_size for path in self._folder.iterdir() if path.is_file())
        self._recount_at = time.monotonic() + _RECOUNT_SECONDS
