"""Fetching a release: only the parts that a device lacks, and from where an earlier try stopped."""

from __future__ import annotations

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from ...toolkit.common.errors import FewsightError
from ...toolkit.common.files import digest
from ...toolkit.common.progress import track
from ...toolkit.model.manifest import Manifest, StoredFile
from ...toolkit.model.storage import FILES, INCOMING, StoredModel, is_sound, writing
from ...toolkit.model.versions import read_versions
from .channel import Channel, Index
from .parts import cut_into_parts

_LOCK = ".update.lock"
_SEARCHED_VERSIONS = 2  # the newest, in whose files parts are looked for


class _IncomingModel(StoredModel):
    """A release in a model's folder: the files that were fetched, and those that were there."""

    def _place(self, file: StoredFile) -> Path:
        fetched = self.folder / INCOMING / file.name
        return fetched if fetched.exists() else super()._place(file)


@contextmanager
def downloaded(channel: Channel, index: Index, folder: Path) -> Iterator[StoredModel]:
    """Fetch a release beside the model in `folder`, and yield it. A failed try can be resumed."""
    with writing(folder, Manifest):
        pass  # It marks a new folder as a model's.
    incoming = folder / INCOMING
    with FileLock(folder / _LOCK):
        incoming.mkdir(exist_ok=True)
        lacking = {
            role: file
            for role, file in index.manifest.files.items()
            if not is_sound(folder / FILES / file.name, file)
        }
        for stale in set(incoming.iterdir()) - {incoming / f.name for f in lacking.values()}:
            stale.unlink()
        _require_room(incoming, set(lacking.values()))
        for role, file in lacking.items():
            if not is_sound(path := incoming / file.name, file):
                _assemble(path, index.parts.get(file.name, ()), _held_parts(folder, role), channel)
        yield _IncomingModel(folder, index.manifest)
        shutil.rmtree(incoming)


def _require_room(incoming: Path, files: set[StoredFile]) -> None:
    """Refuse to fill the disk that the journal needs. Installing copies each file once more."""
    fetched = sum(path.stat().st_size for path in incoming.iterdir())
    needed = 2 * sum(file.size for file in files) - fetched
    if needed > (free := shutil.disk_usage(incoming).free):
        raise FewsightError(
            f"The release needs {needed / 1e6:.0f} MB, and the disk has {free / 1e6:.0f} MB free."
        )


def _held_parts(folder: Path, role: str) -> dict[str, tuple[Path, int]]:
    """Return, by its hash, the file and the offset of each part that the device has for a role."""
    places = {}
    newest = (version.manifest.files for version in read_versions(folder)[-_SEARCHED_VERSIONS:])
    for path in {folder / FILES / files[role].name for files in newest if role in files}:
        offset = 0
        for part in cut_into_parts(path) if path.is_file() else ():
            places[digest(part)] = path, offset
            offset += len(part)
    return places


def _assemble(
    path: Path,
    parts: Sequence[tuple[str, int]],
    held: dict[str, tuple[Path, int]],
    channel: Channel,
) -> None:
    """Write those of a file's parts that it does not have yet."""
    path.touch()
    with path.open("r+b") as file:
        for part_hash, size in track(parts, "Fetching", len(parts)):
            start = file.tell()
            if digest(file.read(size)) != part_hash:
                part = _slice(*held[part_hash], size) if part_hash in held else None
                file.seek(start)
                file.write(part or channel.part(part_hash, size))
                file.flush()
        file.truncate()


def _slice(path: Path, offset: int, size: int) -> bytes:
    with path.open("rb") as file:
        file.seek(offset)
        return file.read(size)
