"""The files in which miniImageNet, tieredImageNet, CIFAR-FS and CUB are passed around."""

from __future__ import annotations

import csv
import io
import json
import shutil
import zipfile
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from ..common.arrays import Pixels
from ..common.errors import FewsightError
from ..common.files import cache_path, cached, read_text
from ..common.progress import working
from .picture_bank import require_room
from .plain_pickle import load_plain
from .splits import Split, files_identity


def read_csv(path: Path) -> Split:
    """Read miniImageNet's columns `filename` and `label`. The pictures are in `images/`."""
    text = read_text(path)
    separator = max(",;\t", key=text.partition("\n")[0].count)  # as the spreadsheet's locale has it
    rows = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    header = [column.strip().lower() for column in next(rows, [])]
    if not {"filename", "label"} <= set(header):
        raise FewsightError(f"{path} needs a first line with filename and label, and has {header}.")
    pairs = []
    for row in rows:
        fields = dict(zip(header, map(str.strip, row), strict=False))
        if fields.get("filename") and fields.get("label"):
            pairs.append((fields["label"], path.parent / "images" / fields["filename"]))
        elif any(fields.values()):
            raise FewsightError(f"Line {rows.line_num} of {path} lacks its filename or label.")
    return _split_of_files(path, pairs)


def read_json(path: Path) -> Split:
    """Read CUB's `image_names` and `image_labels`. Its paths are of the machine that made it."""
    try:
        contents = json.loads(path.read_bytes())
    except ValueError as error:
        raise FewsightError(f"{path} is not JSON: {error}.") from error
    names, labels = _fields(path, contents, "image_names", "image_labels")
    pictures = [_relocated(name, path.parent) for name in names]
    return _split_of_files(path, zip(_class_names(path, labels, len(names)), pictures, strict=True))


def read_pickled(path: Path) -> Split:
    """Read the `data` and `labels` that RFS and MetaOptNet pickle."""
    pixels, labels = _fields(path, load_plain(path), "data", "labels")
    return _split_of_array(path, np.asarray(pixels), labels, files_identity([path]))


def read_tiered(path: Path) -> Split:
    """Unpack tieredImageNet's 16 GB of pictures to the cache, and map them from there."""
    labels_path = path.with_name(path.name.removesuffix("_images.npz") + "_labels.pkl")
    (labels,) = _fields(labels_path, load_plain(labels_path), "labels")
    identity = files_identity([path])
    marker = cache_path("pictures", identity, ".unpacked")
    unpacked = marker.with_suffix(".npy")
    if not unpacked.exists():
        marker.unlink(missing_ok=True)
    try:
        cached(marker, lambda: _unpack(path, unpacked))
        return _split_of_array(path, np.load(unpacked, mmap_mode="r"), labels, identity)
    except (zipfile.BadZipFile, KeyError, ValueError) as error:
        raise FewsightError(f"{path} holds no sound array called images ({error}).") from error


def _unpack(path: Path, target: Path) -> bytes:
    with zipfile.ZipFile(path) as archive, working(f"Unpacking {path.name}, once"):
        require_room(target.parent, archive.getinfo("images.npy").file_size)
        with archive.open("images.npy") as source, target.open("wb") as copy:
            shutil.copyfileobj(source, copy)
    return b""


def _fields(path: Path, contents: object, *keys: str) -> list[Any]:
    if not isinstance(contents, dict) or not set(keys) <= contents.keys():
        raise FewsightError(f"{path} must be a dictionary with {' and '.join(keys)}.")
    return [contents[key] for key in keys]


def _class_names(path: Path, labels: Any, count: int) -> list[str]:
    """Name each class by its file and number, since each tieredImageNet split starts at 0."""
    if np.shape(labels) != (count,) or not count:
        raise FewsightError(f"{path} has {count} pictures and {np.size(labels)} labels.")
    return [f"{path.stem}/{label}" for label in labels]


def _split_of_array(path: Path, pixels: Pixels, labels: Any, identity: str) -> Split:
    if pixels.dtype != np.uint8 or pixels.ndim != 4 or pixels.shape[3] != 3:
        found = f"{pixels.shape} of {pixels.dtype}"
        raise FewsightError(f"{path} must hold N x height x width x 3 bytes, not {found}.")
    return Split.of_array(pixels, _class_names(path, labels, len(pixels)), identity)


def _split_of_files(path: Path, pairs: Iterable[tuple[str, Path]]) -> Split:
    classes: dict[str, list[Path]] = {}
    for name, picture in pairs:
        if not picture.is_file():
            raise FewsightError(f"{path} lists {picture}, which does not exist.")
        classes.setdefault(name, []).append(picture)
    if not classes:
        raise FewsightError(f"{path} lists no pictures.")
    return Split.of_files(classes)


def _relocated(name: str, root: Path) -> Path:
    """Return the longest ending of the path that exists below `root`, or the path as given."""
    parts = PureWindowsPath(name).parts  # It splits at either kind of slash.
    endings = (root.joinpath(*parts[start:]) for start in range(1, len(parts) - 1))
    return next((path for path in (root / name, *endings) if path.is_file()), root / name)
