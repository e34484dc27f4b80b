"""How a camera is set up on the page: it is in effect at once, and saved for the next start."""

from __future__ import annotations

import threading
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...toolkit.common.errors import UsageError, cause_of
from ...toolkit.common.progress import log
from ..inference.loaded_model import LoadedModel
from ..results import Box, Expected, Line, NamedRegion
from ..station.camera import WatchedCamera
from ..station.models import unmet_expectations
from ..station.options import WatchOptions
from ..station.site_keys import MOST_REGIONS
from ..station.site_saving import KeyChanges, WouldNotStartError, save_camera_keys
from .errors import GoneError, RequestError
from .saved_settings import SavedSettings
from .wording import without_keys


class Layout:
    """Changes a running camera's options, and saves them in the site file.

    Without a site file only `roi` and `find` can be changed, and `SavedSettings` keeps them.
    A change that the model cannot meet, or with which the site file would not start, is refused.
    """

    def __init__(self, camera: WatchedCamera, site_file: Path | None) -> None:
        self._camera = camera
        self._file = site_file
        self._saved = SavedSettings(camera.settings.model, camera.settings.played)
        self._lock = threading.Lock()
        self._unsaved: list[KeyChanges] = []  # in order, since that is the order of the regions
        self._warnings: dict[str, str | None] = {}  # by what will not outlast a restart
        if not (camera.options.regions or camera.options.roi) and (roi := self._saved.read_roi()):
            camera.controls.options = replace(camera.options, roi=roi)
            if site_file:
                log.info("%s has the region %s from an earlier run.", camera.name, list(roi))
        if not site_file and self._saved.read_find():
            with suppress(UsageError):  # This run's flags may not go with it.
                camera.controls.options = replace(camera.options, find=True)

    @property
    def warning(self) -> str | None:
        """Why something will not outlast a restart."""
        return " ".join(filter(None, dict.copy(self._warnings).values())) or None

    def set_roi(self, roi: Box | None) -> None:
        with self._lock:
            self._change({("roi",): roi and list(roi)}, roi=roi)
            if not self._file:
                given = self._camera.settings.watching.roi
                self._warnings["roi"] = self._saved.write_roi(roi, given)

    def set_find(self, find: bool) -> None:
        with self._lock:
            self._change({("find",): find or None}, find=find)
            if not self._file:
                given = self._camera.settings.watching.find
                self._warnings["find"] = self._saved.write_find(find, given)

    def set_line(self, line: Line | None) -> None:
        self._require_site()
        with self._lock:
            self._change({("line",): line and list(line)}, line=line)

    def set_expect(self, expect: Expected) -> None:
        self._require_site()
        with self._lock:
            self._change({("expect",): _as_key(expect)}, expect=expect)

    def set_region(self, name: str, region: NamedRegion) -> None:
        """Add or change a named region. The first takes the place of a `roi` and an `expect`."""
        self._require_site()
        with self._lock:
            if len(regions := {**self._camera.options.regions, name: region}) > MOST_REGIONS:
                raise RequestError(f"A camera may have {MOST_REGIONS} regions.")
            table = {"box": list(region.box or ()), "expect": _as_key(region.expect)}
            table = {key: value for key, value in table.items() if value}
            keys: KeyChanges = {("roi",): None, ("expect",): None, ("regions", name): table}
            self._change(keys, regions=regions, roi=None, expect=None)

    def remove_region(self, name: str) -> None:
        with self._lock:
            if (regions := dict(self._camera.options.regions)).pop(name, None) is None:
                raise GoneError("That region is no longer there.")
            self._change({("regions", name): None}, regions=regions)

    def _change(self, keys: KeyChanges, **fields: Any) -> None:
        """Make one change, given both as `keys` of the site file and as `fields` of the options."""
        options = replace(self._camera.options, **fields)
        if new_faults := self._unmet(options) - self._unmet(self._camera.options):
            raise RequestError(without_keys(min(new_faults)))
        model = self._camera.models.current
        if options.needs_detector and isinstance(model, LoadedModel) and model.detector.exists:
            model.detector.open()  # Its engine may take long to build, so not in the camera.
        if self._file:
            self._save(self._file, keys)
            if not (self._unsaved or options.roi or options.regions) and self._saved.read_roi():
                self._saved.write_roi(None)  # The next start would take it up.
        self._camera.controls.options = options

    def _unmet(self, options: WatchOptions) -> set[str]:
        faults = unmet_expectations(self._camera.name, options, self._camera.models.current)
        return {fault.cause for fault in faults}

    def _require_site(self) -> None:
        if self._file is None:
            raise RequestError("Named regions, lines and expectations need a site file.")

    def _save(self, file: Path, keys: KeyChanges) -> None:
        pending = [*self._unsaved, keys]
        try:
            save_camera_keys(file, str(self._camera.name), *pending)
        except Exception as error:  # Whatever the cause, the page must say that it is not saved.
            if isinstance(error, WouldNotStartError) and not self._unsaved:
                raise
            cause = (isinstance(error, OSError) and error.strerror) or cause_of(error)
            log.warning("The change is not saved in %s: %s", file, cause)
            self._unsaved = pending
            self._warnings["file"] = (
                f"This lasts only until a restart: the site file cannot take it ({cause})."
            )
            return
        self._unsaved = []
        self._warnings["file"] = None


def _as_key(expect: Expected) -> object:
    """Return an expectation as a person would write it in the site file."""
    if isinstance(expect, tuple):
        return expect[0] if len(expect) == 1 else list(expect)
    return expect
