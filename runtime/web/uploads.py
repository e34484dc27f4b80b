"""The pictures of one lesson: which can be taught, and what is wrong with each of the others."""

from __future__ import annotations

import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from fastapi import UploadFile

from ...toolkit.common.arrays import Pixels
from ...toolkit.common.errors import UnreadableError
from ...toolkit.common.files import digest
from ...toolkit.data.captured import save_example
from ...toolkit.data.pictures import read_picture, read_picture_file
from ...toolkit.model.boxed_frames import BoxedFrame
from ...toolkit.model.examples import EMPTY, UNKNOWN, Examples, compressed
from ...toolkit.model.storage import StoredModel
from ..adaptation.reading import checked_name
from ..detection.boxes import box_within, corners_of
from ..detection.crops import crop_among
from ..detection.example_selection import Shot
from .errors import RequestError
from .schemas import DrawnThing

PictureFiles = dict[Path, str]  # each picture's file, and what the user calls it

_WITHOUT_CLASS = {UNKNOWN: "an unknown thing", EMPTY: "the empty scene"}


@dataclass
class Uploads:
    """The pictures that can be taught, and a sentence for each of the others."""

    new: list[Path] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)
    duplicates: list[str] = field(default_factory=list)


def read_upload(upload: UploadFile) -> Pixels:
    try:
        return read_picture_file(upload.file)
    except UnreadableError as error:
        raise RequestError(f"{upload.filename}: {error}.") from None


def save_uploads(
    uploads: Sequence[UploadFile], shots: Sequence[Shot], folder: Path
) -> PictureFiles:
    files = {}
    for number, upload in enumerate(uploads):
        name = re.sub(r"[^\w. -]", "_", upload.filename or "")[-50:].lstrip(". ") or "picture"
        (path := folder / str(number) / name).parent.mkdir()
        with path.open("wb") as file:
            shutil.copyfileobj(upload.file, file)
        files[path] = upload.filename or f"Picture {number + 1}"
    return files | {shot.save(folder): f"Recorded picture {n}" for n, shot in enumerate(shots, 1)}


def save_boxes(
    pixels: Pixels, things: Sequence[DrawnThing], folder: Path
) -> dict[str, PictureFiles]:
    """Save a lesson for each name. Its examples keep the whole picture, with all its boxes."""
    boxes = [box_within(thing.box, pixels) for thing in things]
    frame = BoxedFrame.of(pixels, [corners_of(box, pixels) for box in boxes])
    lessons: dict[str, PictureFiles] = {}
    for row, thing in enumerate(things):
        save_example(path := folder / f"box-{row + 1}.png", crop_among(pixels, boxes, row), frame)
        lessons.setdefault(checked_name(thing.name).strip(), {})[path] = f"Box {row + 1}"
    return lessons


def split_uploads(files: PictureFiles, model: StoredModel | None) -> Uploads:
    uploads = Uploads()
    seen = _held(model) if model else {}
    for path, name in files.items():
        try:
            pixels = read_picture(path)
        except UnreadableError as error:
            uploads.unreadable.append(f"{name}: {error}.")
            continue
        stored = compressed(model.manifest.preprocessing.resize(pixels)) if model else None
        if (key := digest(stored or pixels.tobytes())) in seen:
            uploads.duplicates.append(f"{name} is {seen[key]}.")
        else:
            seen[key] = f"a copy of {name}"
            uploads.new.append(path)
    return uploads


def _held(model: StoredModel) -> dict[str, str]:
    examples = Examples.read(model)
    kinds = dict(enumerate(map(repr, model.manifest.labels))) | _WITHOUT_CLASS
    return {
        digest(picture): f"already an example of {kinds[label]}"
        for picture, label in zip(examples.pictures, examples.labels.tolist(), strict=True)
    }
