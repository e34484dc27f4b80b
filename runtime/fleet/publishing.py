"""`fewsight publish`: make a model the release of a channel."""

from __future__ import annotations

import json
import re
import zlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from ...toolkit.common.errors import FewsightError, UsageError
from ...toolkit.common.files import PARTIAL, digest, write_atomically
from ...toolkit.common.progress import track
from ...toolkit.common.validation import StrPath
from ...toolkit.model.manifest import Manifest, Release
from ...toolkit.model.storage import MANIFEST, StoredModel
from ..adaptation.storing import is_provisional
from .channel import PARTS, POINTER, Channel, Index, Pointer, is_url, part_name
from .parts import cut_into_parts

_LOCK = ".publish.lock"
_OWN_FILE = re.compile(rf"[0-9a-f]{{64}}\.bin({re.escape(PARTIAL)})?")


@dataclass(frozen=True)
class Publication:
    channel: Path
    model: str
    is_new: bool  # False if the channel had this release already
    written_bytes: int

    def __str__(self) -> str:
        if not self.is_new:
            return f"{self.channel} has the model {self.model} already."
        megabytes = self.written_bytes / 1e6
        return f"{self.channel} now has the model {self.model}; {megabytes:.1f} MB are new."


def release_of(manifest: Manifest) -> Release:
    """Name a model by its contents, which are the same after an undo has restored them."""
    contents = manifest.model_dump(mode="json", exclude={"change", "next_class_id", "release"})
    return Release(model=manifest.id, digest=digest(json.dumps(contents, sort_keys=True).encode()))


def open_for_release(folder: StrPath) -> StoredModel:
    """Open a model that other devices are to get. None of them would complete a lesson."""
    if is_provisional((model := StoredModel.open(folder)).manifest):
        raise FewsightError(
            f"The last lesson of {folder} is not complete.",
            "Wait for it, or if it was interrupted, teach it again.",
        )
    return model


def publish(model: Path, folder: str, channel: str) -> Publication:
    """Write the parts that the channel lacks, and then point it at them in one atomic step."""
    stored = open_for_release(model)
    place = _checked_place(folder, channel)
    (place / PARTS).mkdir(parents=True, exist_ok=True)
    with FileLock(place / _LOCK):
        earlier, earlier_parts = _published(place)
        writer = _PartWriter(place)
        manifest = stored.manifest.model_copy(update={"change": None, "release": None})
        files = track(manifest.files.items(), "Publishing", len(manifest.files))
        parts = {
            f.name: list(map(writer.add, cut_into_parts(stored.path(role)))) for role, f in files
        }
        release = release_of(manifest)
        pointer = Pointer(
            format="fewsight channel 1",
            model=release.model,
            format_version=manifest.format_version,
            digest=release.digest,
            index=writer.add(Index(manifest=manifest, parts=parts).model_dump_json().encode()),
        )
        if pointer != earlier:
            write_atomically(place / POINTER, pointer.model_dump_json(indent=2).encode() + b"\n")
            # A device may still be fetching the release before.
            _keep_only(place, writer.hashes | earlier_parts)
    is_new = earlier is None or earlier.digest != pointer.digest
    return Publication(place, release.model, is_new, writer.written_bytes)


class _PartWriter:
    def __init__(self, place: Path) -> None:
        self.hashes: set[str] = set()
        self.written_bytes = 0
        self._place = place
        self._channel = Channel(str(place))

    def add(self, part: bytes) -> tuple[str, int]:
        """Store a part, unless it is there and sound. Returns its hash and its size."""
        self.hashes.add(part_hash := digest(part))
        try:
            self._channel.part(part_hash, len(part))
        except (FileNotFoundError, FewsightError):
            write_atomically(self._place / part_name(part_hash), packed := zlib.compress(part, 1))
            self.written_bytes += len(packed)
        return part_hash, len(part)


def _checked_place(folder: str, channel: str) -> Path:
    if is_url(folder):
        raise UsageError("Publish to a folder, which a web server then serves.")
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}", channel):
        raise UsageError("needs a name of letters, digits, ., _ and -.", option="channel")
    if (Path(folder) / MANIFEST).exists() and (Path(folder) / "files").exists():
        raise UsageError(f"{folder} is a model. Give the folder that holds the channels.")
    place = Path(folder, channel)
    if place.exists() and any(place.iterdir()) and not (place / PARTS).is_dir():
        raise FewsightError(f"{place} exists and is not a channel. Choose another name.")
    return place


def _published(place: Path) -> tuple[Pointer | None, set[str]]:
    """Return the channel's release and the hashes of its parts, if it has a sound one."""
    with suppress(FileNotFoundError, FewsightError):
        channel = Channel(str(place))
        index = channel.index(pointer := channel.pointer())
        hashes = {part_hash for parts in index.parts.values() for part_hash, _ in parts}
        return pointer, hashes | {pointer.index[0]}
    return None, set()


def _keep_only(place: Path, hashes: set[str]) -> None:
    for path in (place / PARTS).iterdir():
        if _OWN_FILE.fullmatch(path.name) and path.stem not in hashes:
            path.unlink()
