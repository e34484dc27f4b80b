"""What the page sets for a camera with no site file. It belongs to this device, not the model."""

from __future__ import annotations

import json
from pathlib import Path

from ...toolkit.common.errors import FewsightError
from ...toolkit.common.files import digest, replace_cached
from ...toolkit.common.progress import log
from ..journal.locations import state_folder
from ..results import Box
from ..sources.resolving import Clip, Live
from ..station.options import parse_roi


class SavedSettings:
    """Stores `roi` and `find` for one model and source.

    `given` is the command line's value, which wins at every start. A write returns a warning if
    the setting will not outlast a restart.
    """

    def __init__(self, model: Path, part: Clip | Live) -> None:
        self._model = model.resolve()
        self._as_typed = part.name
        self._source = str(part.path.resolve()) if isinstance(part, Clip) else part.name

    def read_roi(self) -> Box | None:
        try:
            # Earlier releases filed a clip's region under its path as it was typed.
            for path in map(self._path, (self._source, self._as_typed)):
                if path.exists():
                    return parse_roi(path.read_text() or None)
        except (FewsightError, OSError, ValueError) as error:
            log.warning("No saved region is used: %s", error)
        return None

    def write_roi(self, roi: Box | None, given: Box | None = None) -> str | None:
        if text := ",".join(map(str, roi or ())):
            log.info("To look at this region with run or capture, give them --roi %s.", text)
        cause = None if given in (None, roi) else "the device is started with a region of its own"
        cause = self._store(".txt", text) or cause
        return cause and f"This region lasts only until a restart: {cause}."

    def read_find(self) -> bool:
        try:
            return self._path(self._source, ".find").read_bytes() == b"on"
        except OSError:
            return False

    def write_find(self, find: bool, given: bool) -> str | None:
        text = "on" if find else "off"
        cause = "the device is started with finding on" if given and not find else None
        cause = self._store(".find", text) or cause
        return cause and f"Finding stays {text} only until a restart: {cause}."

    def _store(self, suffix: str, text: str) -> str | None:
        """Write one setting's file, and return the cause if that fails."""
        try:
            replace_cached(self._path(self._source, suffix), text.encode())
        except OSError as error:
            log.warning("The setting will not outlast this run; give it as a flag. %s", error)
            return f"the device cannot store it ({error.strerror or error})"
        return None

    def _path(self, source: str, suffix: str = ".txt") -> Path:
        key = digest(json.dumps([str(self._model), source]).encode())[:32]
        return state_folder() / "regions" / f"{key}{suffix}"
