"""The routes that list a model's versions, and go back to one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from fastapi import APIRouter, Depends

from ....toolkit.model.history import KeptVersion, list_versions, rollback
from ....toolkit.model.manifest import Manifest
from ....toolkit.model.versions import read_versions
from ...station.camera import WatchedCamera
from ..errors import GoneError, NotNowError
from ..model_editor import ModelEditor
from ..schemas import StrictBody


@dataclass(frozen=True)
class Rollback(StrictBody):
    to: int | None = None  # None for the previous version
    newest: int | None = None  # Refuse unless this is still the newest version.


def version_routes(editor: ModelEditor, cameras: Sequence[WatchedCamera]) -> APIRouter:
    """Make the routes for a model, which all the `cameras` use."""
    routes = APIRouter(prefix="/api", tags=["model"])

    @routes.get("/history")
    def history() -> list[KeptVersion]:
        """The model's kept versions, the newest first, and what each changed."""
        return list_versions(editor.path)

    @routes.get("/history/{version}/warnings")
    def version_warnings(version: int) -> list[str]:
        """Say what this version lacks that the one in use has: inspection, or what cameras need."""
        kept = {each.number: each.manifest for each in read_versions(editor.path)}
        if version not in kept:
            raise GoneError("That version is no longer kept.")
        in_use = model.manifest if (model := editor.model) else None
        wanted = kept[version]
        already = set(_lacks(in_use, cameras))
        warnings = [text for text in _lacks(wanted, cameras) if text not in already]
        if in_use and in_use.inspection and isinstance(wanted, Manifest) and not wanted.inspection:
            warnings.append("That version does not inspect, so defective parts would pass.")
        return warnings

    @routes.post(
        "/rollback", status_code=204, name="rollback", dependencies=[Depends(editor.admit_edit)]
    )
    def roll_back(body: Rollback | None = None) -> None:
        """Undo the last change, or go back to the version `to`."""
        if not list_versions(editor.path):
            raise NotNowError("There is no model yet. Teach a thing first.")
        with editor.changing():
            rollback(editor.path, **vars(body or Rollback()))

    return routes


def _lacks(version: object, cameras: Sequence[WatchedCamera]) -> Iterator[str]:
    manifest = version if isinstance(version, Manifest) else None
    labels = manifest.labels if manifest else []
    for camera in cameras:
        options = camera.options
        who = f"The camera {camera.name}" if camera.name else "The camera"
        if options.needs_detector and not (manifest and manifest.detector):
            yield f"{who} would stop: it finds things, and that version has not learnt to."
        expected = [options.expect, *(region.expect for region in options.regions.values())]
        for name in dict.fromkeys(name for each in expected for name in each or ()):
            if name not in (*labels, "empty"):
                yield f"{who} expects {name}, which that version does not know."
