"""The versions that a model folder keeps: a numbered record of each, in `history/`.

A record is written after its manifest, so no fault can cost an earlier one. A manifest without a
record, such as one that an older release wrote, counts as the newest version all the same.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path

from pydantic import AwareDatetime, Field, PositiveInt

from ..common.files import PARTIAL, write_atomically
from .changes import describe_change
from .manifest import FORMAT_VERSION, Manifest
from .record import Record
from .trained import TrainedManifest

MANIFEST = "manifest.json"
HISTORY = "history"
PREVIOUS = "previous.json"  # the one earlier manifest that older releases kept

KEPT_NEWEST, KEPT_DAYS, KEPT_BYTES = 20, 30, 500e6

AnyManifest = Manifest | TrainedManifest


class Version(Record):
    number: PositiveInt
    at: AwareDatetime
    change: str
    manifest: AnyManifest = Field(discriminator="kind")


def parse_manifest(fields: object) -> AnyManifest:
    is_trained = isinstance(fields, dict) and fields.get("kind") == "trained"
    return (TrainedManifest if is_trained else Manifest).model_validate(fields)


def read_versions(folder: Path) -> list[Version]:
    """The oldest first. The last is the folder's model, unless its manifest is torn or gone."""
    versions = sorted(_records(folder), key=lambda version: version.number)
    for path in (folder / PREVIOUS, folder / MANIFEST):
        with suppress(FileNotFoundError, NotADirectoryError, ValueError):
            found = parse_manifest(json.loads(path.read_bytes()))
            is_new = not versions or versions[-1].manifest != found
            if is_new and found.format_version <= FORMAT_VERSION:
                at = datetime.fromtimestamp(path.stat().st_mtime, timezone.utc)
                number = versions[-1].number + 1 if versions else 1
                change = _described(versions, found)
                versions.append(Version(number=number, at=at, change=change, manifest=found))
    return versions


def record_versions(folder: Path) -> list[Version]:
    """Write the records that are lacking, and return all versions. The caller holds the lock."""
    versions, recorded = read_versions(folder), {version.number for version in _records(folder)}
    for version in versions:
        if version.number not in recorded:
            write_record(folder, version)
            (folder / PREVIOUS).unlink(missing_ok=True)  # If it was sound, it came first.
    (folder / PREVIOUS).unlink(missing_ok=True)
    return versions


def write_record(folder: Path, version: Version) -> None:
    (folder / HISTORY).mkdir(exist_ok=True)
    write_atomically(_path(folder, version), version.model_dump_json().encode())


def keep_only(folder: Path, versions: Sequence[Version]) -> None:
    """Delete the records of all others."""
    kept = {_path(folder, version) for version in versions}
    for suffix in ("", PARTIAL):
        for path in (folder / HISTORY).glob(f"[0-9]*.json{suffix}"):
            if path not in kept:
                path.unlink()


def worth_keeping(versions: Sequence[Version]) -> list[Version]:
    """The last two always; then the newest, and the last of each day, while their files fit."""
    kept, older = list(versions[-2:]), versions[-3::-1] if len(versions) > 2 else []
    if not (kept and isinstance(kept[-1].manifest, Manifest)):
        return kept
    last_of_day = {version.at.astimezone().date(): version.number for version in versions}
    daily = sorted(last_of_day.values())[-KEPT_DAYS:]
    held, extra = {file for v in kept for file in v.manifest.files.values()}, 0
    for version in older:
        files = set(version.manifest.files.values()) - held
        size = sum(file.size for file in files)
        if (len(kept) < KEPT_NEWEST or version.number in daily) and extra + size <= KEPT_BYTES:
            kept, held, extra = [version, *kept], held | files, extra + size
    return kept


def _records(folder: Path) -> Iterator[Version]:
    for path in (folder / HISTORY).glob("[0-9]*.json"):
        with suppress(FileNotFoundError, ValueError):  # It was just dropped, or is damaged.
            yield Version.model_validate_json(path.read_bytes())


def _path(folder: Path, version: Version) -> Path:
    return folder / HISTORY / f"{version.number}.json"


def _described(earlier: Sequence[Version], manifest: AnyManifest) -> str:
    if not isinstance(manifest, Manifest):
        return "Trained."
    before = earlier[-1].manifest if earlier else None
    change = describe_change(before if isinstance(before, Manifest) else None, manifest)
    # A rollback keeps the newer `next_class_id`, so that no id is used again.
    restored = {"next_class_id": manifest.next_class_id}
    for version in reversed(earlier):
        if version.manifest.model_copy(update=restored) == manifest:
            return f"Back to version {version.number}: {change[0].lower()}{change[1:]}"
    return change
