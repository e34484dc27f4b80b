"""A model's history: listing its versions, going back to one, and erasing the earlier ones."""

from __future__ import annotations

import shutil
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from ..common.errors import FewsightError
from ..common.progress import log
from ..common.validation import StrPath
from .changes import Action, Change
from .classes import ClassEntry
from .manifest import Manifest
from .provenance import SET_ASIDE
from .storage import INCOMING, StoredModel, has_sound_manifest, writing
from .trained import TrainedManifest
from .versions import NoClasses, Version, has_no_classes, keep_only, read_versions, record_versions

_REPLACING_ACTIONS = ("adapt", "import", "update")


class OutdatedError(FewsightError):
    """The model has changed since the caller looked."""


@dataclass(frozen=True)
class KeptVersion:
    version: int
    at: datetime
    change: str
    model: str | None  # None if the change removed the last class
    is_current: bool
    action: Action | None  # These two are None for a version of an earlier release.
    by: str | None
    summary: str  # `change`; for an undo or a redo, the change that was undone or redone


def list_versions(folder: Path) -> list[KeptVersion]:
    """List the kept versions, the newest first. None is current if the manifest is torn."""
    versions = read_versions(folder)
    current = versions[-1] if versions and _has_current_version(folder) else None
    return [
        KeptVersion(
            version=version.number,
            at=version.at,
            change=version.change,
            model=manifest.id if isinstance(manifest, Manifest) else None,
            is_current=version is current,
            action=manifest.change.action if manifest.change else None,
            by=manifest.change.by if manifest.change else None,
            summary=manifest.change.summary if manifest.change else version.change,
        )
        for version in reversed(versions)
        if not isinstance(manifest := version.manifest, TrainedManifest)
    ]


def rollback(model: StrPath, to: int | None = None, *, newest: int | None = None) -> None:
    """Undo the last change, or go back to the version `to` of `fewsight history`.

    Either makes a new version, so a second undo is a redo. But a whole model that was undone (an
    update, an import or an adaptation) comes back only if `to` or `newest` is given, since a
    script may merely be trying again. With `newest`, it is refused unless that is still the newest
    version.
    """
    if not list_versions(folder := Path(model)):
        StoredModel.open(folder)  # It says what the folder is instead.
    with writing(folder, Manifest) as writer:
        last, *earlier = list_versions(folder)
        if newest not in (None, last.version):
            raise OutdatedError(f"The model was changed meanwhile. {last.change}")
        wanted = _target_version(writer.versions, to, last.is_current)
        assert not isinstance(wanted.manifest, TrainedManifest)
        if isinstance(wanted.manifest, Manifest):
            for role in wanted.manifest.files:
                StoredModel(folder, wanted.manifest).path(role)
        if wanted.number == last.version:  # It only mends a torn manifest.
            writer.commit(wanted.manifest)
            return
        if to is not None and writer.holds(wanted.manifest):
            return
        change = Change(action="restore", summary=f"Went back to version {wanted.number}.")
        if to is None and wanted.number == last.version - 1:
            if newest is None and last.action == "undo" and earlier[0].action in _REPLACING_ACTIONS:
                log.info("That is undone already. To redo it, give --to %d.", wanted.number)
                return
            change = Change(
                action="redo" if last.action == "undo" else "undo", summary=last.summary
            )
        writer.commit_again(wanted.manifest, change)


def erase_earlier_versions(folder: Path, change: Change) -> None:
    """Delete every earlier version, and the files that only they use. Only `change` is left."""
    with writing(folder, Manifest) as writer:
        if writer.current is None:
            writer.commit(NoClasses(next_class_id=writer.next_class_id, change=change))
        elif (erased := _without_removed_classes(writer.current, change)) != writer.current:
            writer.commit_again(erased, change)
        shutil.rmtree(folder / INCOMING, ignore_errors=True)
        keep_only(folder, record_versions(folder)[-1:])


def _without_removed_classes(manifest: Manifest, change: Change) -> Manifest:
    """Keep of each removed class only what stops a device's lessons from bringing it back."""
    removed = tuple(
        ClassEntry(id=entry.id, uid=entry.uid, name=entry.uid, merged_uids=entry.merged_uids)
        for entry in manifest.removed_classes
    )
    files = {role: file for role, file in manifest.files.items() if role != SET_ASIDE}
    return manifest.model_copy(
        update={"removed_classes": removed, "files": files, "change": change}
    )


def _has_current_version(folder: Path) -> bool:
    return has_sound_manifest(folder) or has_no_classes(folder)


def _target_version(versions: list[Version], number: int | None, is_last_current: bool) -> Version:
    if number is not None:
        if found := [version for version in versions if version.number == number]:
            return found[0]
        remedy = "`fewsight history` lists those that it does."
        raise FewsightError(f"The model keeps no version {number}.", remedy)
    if is_last_current and len(versions) == 1:
        raise FewsightError("The model has no earlier version to go back to.")
    return versions[-2 if is_last_current else -1]
