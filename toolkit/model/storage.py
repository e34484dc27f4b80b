"""A model folder: immutable files named by hash, and a manifest that is replaced last."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np
import safetensors.numpy
from pydantic import ValidationError

from ..common.arrays import Arrays
from ..common.errors import FewsightError, UsageError
from ..common.files import PARTIAL, digest, file_digest, write_atomically
from ..common.progress import log
from .changes import Change
from .head import PrototypeHead
from .kernel_head import Head, KernelHead
from .manifest import FORMAT_VERSION, Manifest, StoredFile
from .starting_point import StartingPoint
from .trained import TrainedManifest
from .versions import MANIFEST as MANIFEST
from .versions import (
    NoClasses,
    Version,
    keep_only,
    next_version,
    parse_manifest,
    read_versions,
    record_versions,
    worth_keeping,
    write_record,
)

FILES = "files"
UNFINISHED = "unfinished"  # the state of a training run
INCOMING = "incoming"  # a download that is not installed yet
LOCK = ".fewsight.lock"

_LOCK_SECONDS = 60
_OWN_FILE = re.compile(rf"[0-9a-f]{{64}}\.[a-z]+({re.escape(PARTIAL)})?")
_COPY_AGAIN = "Copy {} again, or adapt again."
_ROLLBACK = "`fewsight rollback` restores the last version of {} that was stored whole."


Kind = TypeVar("Kind", Manifest, TrainedManifest)

_OTHER_KIND = {
    Manifest: "is a trained encoder with no classes yet. Teach it with `fewsight adapt --from`.",
    TrainedManifest: "is an adapted model. Give one that `fewsight pretrain` or `train` made.",
}


@dataclass(frozen=True)
class _Stored(Generic[Kind]):
    """One version of a model. It takes no lock, and verifies each file that it loads."""

    folder: Path
    manifest: Kind

    def path(self, role: str) -> Path:
        """Verify a file's contents, and return its place."""
        file = self.manifest.files[role]
        if not is_sound(path := self._place(file), file):
            cause = f"The {role} file of the model is damaged."
            raise FewsightError(cause, _COPY_AGAIN.format(self.folder))
        return path

    def arrays(self, role: str) -> Arrays:
        return safetensors.numpy.load(self.path(role).read_bytes())

    def _place(self, file: StoredFile) -> Path:
        return self.folder / FILES / file.name


class StoredModel(_Stored[Manifest]):
    """An adapted model."""

    @classmethod
    def open(cls, folder: str | os.PathLike[str]) -> StoredModel:
        return cls(Path(folder), _whole(Path(folder), Manifest))

    def corrections(self) -> frozenset[str]:
        """Return the ids of the changes by which this version has learnt from corrections."""
        has_some = "corrections" in self.manifest.files
        return frozenset(json.loads(self.path("corrections").read_bytes()) if has_some else ())

    def starting_point(self) -> StartingPoint | None:
        """Return the starting point of the Stage-1 model that it came from, if any."""
        has_one = "start" in self.manifest.files
        return StartingPoint.from_arrays(self.arrays("start")) if has_one else None

    def head(self) -> Head:
        scoring = self.manifest.scoring
        arrays = self.arrays("head")
        head: Head = (
            KernelHead.from_arrays(arrays, scoring.temperature)
            if "sharpness" in arrays
            else PrototypeHead.from_arrays(arrays, scoring.temperature, scoring.pool)
        )
        if head.shape != (len(self.manifest.classes), self.manifest.encoder.dimension):
            cause = "The model's manifest does not fit its head."
            raise FewsightError(cause, _COPY_AGAIN.format(self.folder))
        return head


class TrainedModel(_Stored[TrainedManifest]):
    """What `pretrain` or `train` made."""

    @classmethod
    def open(cls, folder: str | os.PathLike[str]) -> TrainedModel:
        return cls(Path(folder), _whole(Path(folder), TrainedManifest))

    def starting_point(self) -> StartingPoint:
        return StartingPoint.from_arrays(self.arrays("start"))

    def require_size(self, size: int | None) -> None:
        if size not in (None, own := self.manifest.preprocessing.size):
            raise UsageError(f"{self.folder} was trained at {own} pixels; leave out --size.")


def open_either(folder: str | os.PathLike[str]) -> StoredModel | TrainedModel:
    is_adapted = isinstance(_read_manifest(Path(folder) / MANIFEST), Manifest)
    return StoredModel.open(folder) if is_adapted else TrainedModel.open(folder)


class ModelWriter(Generic[Kind]):
    """Adds files to a locked model folder; none of them counts until `commit`."""

    def __init__(self, folder: Path, kind: type[Kind]) -> None:
        self._folder = folder
        found = _manifest_if_sound(folder / MANIFEST)
        self.current: Kind | None = found if isinstance(found, kind) else None
        self.versions = read_versions(folder)
        self.provisional: Kind | None = None
        self._before_provisional: list[Version] = []

    @property
    def next_class_id(self) -> int:
        """The lowest class id above all that this folder has ever given."""
        manifests = (version.manifest for version in self.versions)
        given = (m.next_class_id for m in manifests if not isinstance(m, TrainedManifest))
        return max(given, default=0)

    def add(self, data: bytes, suffix: str) -> StoredFile:
        file = StoredFile(name=f"{digest(data)}.{suffix}", size=len(data))
        if not is_sound(path := self._folder / FILES / file.name, file):
            write_atomically(path, data)
        return file

    def add_files_of(self, model: StoredModel) -> None:
        """Copy those of another model's files that this folder lacks."""
        for role, file in model.manifest.files.items():
            if not is_sound(path := self._folder / FILES / file.name, file):
                write_atomically(path, model.path(role).read_bytes())

    def add_arrays(self, arrays: Arrays) -> StoredFile:
        # safetensors writes an array's memory as it lies, whatever its strides.
        in_order = {name: np.asarray(array, order="C") for name, array in arrays.items()}
        return self.add(safetensors.numpy.save(in_order), "safetensors")

    def commit(self, manifest: Kind | NoClasses) -> None:
        """Make `manifest` the folder's newest version, in one atomic step."""
        versions = self._before_provisional or record_versions(self._folder)
        if isinstance(manifest, NoClasses):
            (self._folder / MANIFEST).unlink(missing_ok=True)
        else:
            write_atomically(self._folder / MANIFEST, _manifest_bytes(manifest))
        self._before_provisional = []
        if versions:
            warn_of_lost_inspection(self._folder, versions[-1].manifest, manifest)
        with suppress(OSError):  # The change has taken effect; the next one records a manifest.
            if not versions or versions[-1].manifest != manifest:
                versions.append(next_version(versions, datetime.now(timezone.utc), manifest))
                write_record(self._folder, versions[-1])
            keep_only(self._folder, worth_keeping(versions))

    def commit_provisionally(self, manifest: Kind) -> None:
        """Put `manifest` in effect, as a version whose place this writer's `commit` takes."""
        self._before_provisional = record_versions(self._folder)
        write_atomically(self._folder / MANIFEST, _manifest_bytes(manifest))
        self.provisional = manifest

    def holds(self, manifest: Manifest | NoClasses) -> bool:
        """Tell whether the newest version is that model already, however it came about."""
        return self.current is not None and _contents(self.current) == _contents(manifest)

    def commit_again(
        self: ModelWriter[Manifest], manifest: Manifest | NoClasses, change: Change
    ) -> None:
        """Commit a manifest from another version or folder, without freeing any class id."""
        next_id = max(self.next_class_id, manifest.next_class_id)
        self.commit(manifest.model_copy(update={"next_class_id": next_id, "change": change}))


@contextmanager
def writing(folder: Path, kind: type[Kind]) -> Iterator[ModelWriter[Kind]]:
    """Lock the folder for writing. On exit, delete the files that no kept version uses."""
    from filelock import FileLock, Timeout

    require_model_target(folder, kind)
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(folder / LOCK, timeout=_LOCK_SECONDS):
            (folder / FILES).mkdir(exist_ok=True)
            writer = ModelWriter(folder, kind)
            try:
                yield writer
            finally:
                _sweep(folder, writer.provisional)
    except Timeout:
        raise FewsightError("Another process is changing the model. Try again later.") from None


def require_model_target(folder: Path, kind: type[Kind]) -> None:
    """Refuse to write anywhere but to a new or empty folder, or to a model like this one."""
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return
    fields = _manifest_fields(folder / MANIFEST)
    _refuse_newer(folder, fields)
    # The lock file marks a folder whose first write was interrupted.
    if fields.get("format") != "fewsight" and not (
        (folder / LOCK).exists() or read_versions(folder)
    ):
        raise FewsightError(f"{folder} exists and is not a fewsight model. Choose another name.")
    is_training = (folder / UNFINISHED).exists()
    found = "trained" if is_training else fields.get("kind")
    if found not in (None, kind.model_fields["kind"].default):
        raise FewsightError(
            f"{folder} holds a model of another kind ({found}). Choose another name."
        )


def warn_of_lost_inspection(folder: Path, old: object, new: object, verb: str = "loses") -> None:
    """Warn if the manifest `new` still names things, but no longer inspects them as `old` does."""
    inspected = isinstance(old, Manifest) and old.inspection
    if inspected and isinstance(new, Manifest) and not new.inspection:
        log.warning("%s %s its inspection, so that defective parts pass.", folder, verb)


def is_sound(path: Path, file: StoredFile) -> bool:
    return path.is_file() and file_digest(path) == file.digest


def has_sound_manifest(folder: Path) -> bool:
    return _manifest_if_sound(folder / MANIFEST) is not None


def _whole(folder: Path, kind: type[Kind]) -> Kind:
    manifest = _read_manifest(folder / MANIFEST)
    if not isinstance(manifest, kind):
        raise FewsightError(f"{folder} {_OTHER_KIND[kind]}")
    for role, file in manifest.files.items():
        path = folder / FILES / file.name
        if not path.is_file() or path.stat().st_size != file.size:
            cause = f"The model is incomplete: its {role} file is missing or cut short."
            raise FewsightError(cause, _COPY_AGAIN.format(folder))
    return manifest


def _contents(manifest: Manifest | TrainedManifest | NoClasses) -> dict[str, object]:
    return manifest.model_dump(exclude={"change", "next_class_id"})


def _manifest_bytes(manifest: Manifest | TrainedManifest) -> bytes:
    return manifest.model_dump_json(indent=2).encode() + b"\n"


def _manifest_fields(path: Path) -> dict[str, object]:
    with suppress(FileNotFoundError, NotADirectoryError, ValueError):
        if isinstance(fields := json.loads(path.read_bytes()), dict):
            return fields
    return {}


def _refuse_newer(folder: Path, fields: dict[str, object]) -> None:
    version = fields.get("format_version")
    if fields.get("format") == "fewsight" and isinstance(version, int) and version > FORMAT_VERSION:
        raise FewsightError(
            f"The model has format {version}, and this fewsight reads up to {FORMAT_VERSION}.",
            f"Upgrade fewsight to use {folder}.",
        )


def _read_manifest(path: Path) -> Manifest | TrainedManifest:
    folder = path.parent
    if not path.is_file() and (folder / UNFINISHED).exists():
        raise FewsightError(f"{folder} is still in training.", "Repeat its command to finish it.")
    if not path.is_file():
        lack = f"it has no {MANIFEST}" if folder.is_dir() else "there is no such folder"
        remedy = _remedy(folder, "Make one with `fewsight adapt`.")
        raise FewsightError(f"{folder} is not a model: {lack}.", remedy)
    fields = _manifest_fields(path)
    _refuse_newer(folder, fields)
    try:
        return parse_manifest(fields)
    except ValidationError as error:
        first = error.errors()[0]
        fault = f"{'.'.join(map(str, first['loc'])) or 'manifest'}: {first['msg']}"
        cause = f"The model's {MANIFEST} is damaged ({fault if fields else 'no JSON object'})."
        raise FewsightError(cause, _remedy(folder, _COPY_AGAIN)) from error


def _remedy(folder: Path, otherwise: str) -> str:
    can_roll_back = any(isinstance(v.manifest, Manifest) for v in read_versions(folder))
    return (_ROLLBACK if can_roll_back else otherwise).format(folder)


def _manifest_if_sound(path: Path) -> Manifest | TrainedManifest | None:
    try:
        return _read_manifest(path)
    except FewsightError:
        return None


def _sweep(folder: Path, provisional: Manifest | TrainedManifest | None) -> None:
    """Delete unused files. A reader may still be loading `provisional`, so its files go later."""
    if (folder / MANIFEST).exists() and not has_sound_manifest(folder):
        return  # A damaged manifest may yet be mended, and would need its files.
    kept = {file.name for v in read_versions(folder) for file in v.manifest.files.values()}
    kept |= {file.name for file in provisional.files.values()} if provisional else set()
    for path in (folder / FILES).iterdir():
        if path.name not in kept and _OWN_FILE.fullmatch(path.name):
            path.unlink()
