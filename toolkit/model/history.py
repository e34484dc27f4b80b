"""A model's history: listing its versions, going back to one, and erasing the earlier ones."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from ..common.errors import FewsightError
from .manifest import Manifest
from .storage import StoredModel, has_sound_manifest, writing
from .versions import keep_only, read_versions, record_versions, write_record


class OutdatedError(FewsightError):
    """The model has changed since the caller looked."""


@dataclass(frozen=True)
class KeptVersion:
    version: int
    at: datetime
    change: str
    model: str
    is_current: bool


def list_versions(folder: Path) -> list[KeptVersion]:
    """The newest first. None is current if the manifest is torn, or the last class was removed."""
    versions, has_current = read_versions(folder), has_sound_manifest(folder)
    return [
        KeptVersion(v.number, v.at, v.change, v.manifest.id, has_current and v is versions[-1])
        for v in reversed(versions)
        if isinstance(v.manifest, Manifest)
    ]


def rollback(folder: Path, to: int | None = None, newest: int | None = None) -> StoredModel:
    """Restore the version `to`, or else the previous one, as a new version.

    A second call without `to` thus restores the newer one. With `newest`, nothing happens unless
    that is still the newest version.
    """
    StoredModel.open_previous(folder, to)  # Taking the lock would make a folder that is not there.
    with writing(folder, Manifest) as writer:
        versions = read_versions(folder)
        if newest not in (None, (last := versions[-1]).number):
            raise OutdatedError(f"The model was changed meanwhile. {last.change}")
        wanted = StoredModel.open_previous(folder, to)
        for role in wanted.manifest.files:
            wanted.path(role)
        next_id = max(m.next_class_id for v in versions if isinstance(m := v.manifest, Manifest))
        writer.commit(wanted.manifest.model_copy(update={"next_class_id": next_id}))
        return StoredModel.open(folder)


def erase_earlier_versions(folder: Path) -> None:
    """Delete every version but the current one, and the files that only they use."""
    with writing(folder, Manifest) as writer:
        versions = record_versions(folder)
        change = {"change": "Erased a class, and all earlier versions."}
        kept = [versions[-1].model_copy(update=change)] if writer.current else []
        for version in kept:
            write_record(folder, version)
        keep_only(folder, kept)
