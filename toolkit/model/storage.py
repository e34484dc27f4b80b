"""A model folder: immutable files named by hash, and a manifest that is replaced last."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy
from pydantic import ValidationError

from ..arrays import Arrays
from ..errors import FewsightError
from ..files import PARTIAL, digest, file_digest, write_atomically
from .head import Head
from .manifest import FORMAT_VERSION, Manifest, StoredFile

MANIFEST = "manifest.json"
PREVIOUS = "previous.json"
FILES = "files"
LOCK = ".fewsight.lock"

_LOCK_SECONDS = 60
_OWN_FILE = re.compile(rf"[0-9a-f]{{64}}\.[a-z]+({re.escape(PARTIAL)})?")
_REMEDY = "Copy the folder again, or adapt again."


@dataclass(frozen=True)
class StoredModel:
    """One version of a model. It takes no lock, and verifies each file that it loads."""

    folder: Path
    manifest: Manifest

    @classmethod
    def open(cls, folder: str | os.PathLike[str]) -> StoredModel:
        model = cls(Path(folder), _read_manifest(Path(folder) / MANIFEST))
        for role, file in model.manifest.files.items():
            path = model.folder / FILES / file.name
            if not path.is_file() or path.stat().st_size != file.size:
                raise FewsightError(
                    f"The model {folder} is incomplete: its {role} file is missing or cut short. "
                    + _REMEDY
                )
        return model

    def path(self, role: str) -> Path:
        """The place of a file whose contents have just been verified."""
        file = self.manifest.files[role]
        path = self.folder / FILES / file.name
        if file_digest(path) != file.digest:
            raise FewsightError(f"The {role} file of the model {self.folder} is damaged. {_REMEDY}")
        return path

    def arrays(self, role: str) -> Arrays:
        return safetensors.numpy.load(self.path(role).read_bytes())

    def head(self) -> Head:
        scoring = self.manifest.scoring
        head = Head.from_arrays(self.arrays("head"), scoring.temperature, scoring.pool)
        if head.prototypes.shape != (len(self.manifest.classes), self.manifest.encoder.dimension):
            raise FewsightError(f"The manifest of {self.folder} does not fit its head. {_REMEDY}")
        return head


class ModelWriter:
    """Adds files to a locked model folder; none of them counts until `commit`."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.current = _manifest_if_sound(folder / MANIFEST)

    def add(self, data: bytes, suffix: str) -> StoredFile:
        file = StoredFile(name=f"{digest(data)}.{suffix}", size=len(data))
        path = self._folder / FILES / file.name
        if not path.exists() or file_digest(path) != file.digest:
            write_atomically(path, data)
        return file

    def add_arrays(self, arrays: Arrays) -> StoredFile:
        # safetensors writes an array's memory as it lies, whatever its strides.
        in_order = {name: np.asarray(array, order="C") for name, array in arrays.items()}
        return self.add(safetensors.numpy.save(in_order), "safetensors")

    def commit(self, manifest: Manifest) -> StoredModel:
        if self.current is not None and self.current != manifest:
            write_atomically(self._folder / PREVIOUS, _manifest_bytes(self.current))
        write_atomically(self._folder / MANIFEST, _manifest_bytes(manifest))
        return StoredModel(self._folder, manifest)


@contextmanager
def writing(folder: Path) -> Iterator[ModelWriter]:
    """Be the folder's one writer; afterwards only the last two versions' files remain."""
    from filelock import FileLock, Timeout

    require_model_target(folder)
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(folder / LOCK, timeout=_LOCK_SECONDS):
            (folder / FILES).mkdir(exist_ok=True)
            try:
                yield ModelWriter(folder)
            finally:
                _sweep(folder)
    except Timeout:
        raise FewsightError(f"Another process is writing {folder}; try again later.") from None


def require_model_target(folder: Path) -> None:
    """Refuse to write anywhere but to a new or empty folder, or to a model of this format."""
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return
    fields = _manifest_fields(folder / MANIFEST)
    _refuse_newer(folder, fields)
    # The lock file marks a folder whose first write was interrupted.
    if fields.get("format") != "fewsight" and not (folder / LOCK).exists():
        raise FewsightError(f"{folder} exists and is not a fewsight model. Choose another name.")


def _manifest_bytes(manifest: Manifest) -> bytes:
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
            f"The model {folder} has format {version}, and this fewsight reads up to "
            f"{FORMAT_VERSION}. Upgrade fewsight."
        )


def _read_manifest(path: Path) -> Manifest:
    folder = path.parent
    if not path.is_file():
        cause = f"it has no {MANIFEST}" if folder.is_dir() else "there is no such folder"
        raise FewsightError(f"{folder} is not a model: {cause}. Make one with `fewsight adapt`.")
    fields = _manifest_fields(path)
    _refuse_newer(folder, fields)
    if not fields:
        raise FewsightError(f"{path} is damaged: it is not a JSON object. {_REMEDY}")
    try:
        return Manifest.model_validate(fields)
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"])) or "manifest"
        raise FewsightError(f"{path} is damaged ({place}: {fault['msg']}). {_REMEDY}") from error


def _manifest_if_sound(path: Path) -> Manifest | None:
    try:
        return _read_manifest(path)
    except FewsightError:
        return None


def _sweep(folder: Path) -> None:
    paths = [path for name in (MANIFEST, PREVIOUS) if (path := folder / name).exists()]
    manifests = [_manifest_if_sound(path) for path in paths]
    if paths and manifests[0] is None:
        return  # A damaged manifest may yet be mended, and would need its files.
    kept = {file.name for manifest in manifests if manifest for file in manifest.files.values()}
    for path in (folder / FILES).iterdir():
        if path.name not in kept and _OWN_FILE.fullmatch(path.name):
            path.unlink()
