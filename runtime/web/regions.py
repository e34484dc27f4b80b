"""The region drawn on the page. It belongs to this device and camera, not to the model."""

from __future__ import annotations

import json
from pathlib import Path

from platformdirs import user_state_path

from ...toolkit.common.errors import FewsightError
from ...toolkit.common.files import digest, replace_cached
from ...toolkit.common.progress import log
from ..results import Box
from ..station.options import parse_roi


class SavedRegion:
    def __init__(self, model: Path, source: str) -> None:
        key = digest(json.dumps([str(model.resolve()), source]).encode())[:32]
        self._path = user_state_path("fewsight") / "regions" / f"{key}.txt"

    def read(self) -> Box | None:
        try:
            return parse_roi(self._path.read_text() or None) if self._path.exists() else None
        except (FewsightError, OSError, ValueError) as error:
            log.warning("The region in %s is passed over: %s", self._path, error)
            return None

    def write(self, roi: Box | None) -> None:
        if text := ",".join(map(str, roi or ())):
            log.info("To look at this region with run or capture, give them --roi %s.", text)
        try:
            replace_cached(self._path, text.encode())
        except OSError as error:
            log.warning("The region will not outlast this run; give --roi. %s", error)
