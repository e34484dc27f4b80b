"""A device's lessons: what it was taught or corrected, apart from the model that it was given."""

from __future__ import annotations

import io
import json
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import Field, ValidationError

from ...toolkit.common.arrays import Mask
from ...toolkit.common.errors import FewsightError, UnreadableError
from ...toolkit.common.files import require_file_target, write_output
from ...toolkit.data.pictures import read_picture
from ...toolkit.model.classes import ClassEntry
from ...toolkit.model.examples import EMPTY, Examples, compressed, decoded, read_pictures
from ...toolkit.model.preprocessing import Preprocessing
from ...toolkit.model.provenance import Provenance
from ...toolkit.model.record import Record
from ...toolkit.model.storage import StoredModel
from ..adaptation.names import checked_fields
from ..adaptation.reading import MAX_CLASSES, MAX_EXAMPLES, checked_name

_INDEX = "lessons.json"
_MAX_UNPACKED_BYTES = 2 * 10**9
_FAULTS = (zipfile.BadZipFile, zlib.error, KeyError, ValueError, RuntimeError, EOFError)


class _Lesson(Record):
    label: int = Field(ge=EMPTY)
    source: str
    origin: str | None
    file_hash: str | None


class _Index(Record):
    """A file of lessons is a ZIP of this index and the lessons' pictures."""

    format: Literal["fewsight lessons 1"]
    classes: list[ClassEntry] = Field(max_length=MAX_CLASSES)
    lessons: list[_Lesson] = Field(max_length=MAX_EXAMPLES)
    corrections: list[str]


@dataclass(frozen=True)
class Lessons:
    source: Path  # the model or the file that they are from
    classes: Sequence[ClassEntry]
    examples: Examples  # A label is a row of `classes`.
    corrections: frozenset[str]  # the ids by which the device's journal knows them
    is_own: Mask  # False for what came with a whole model
    is_whole: bool = False  # a model's examples, and not only its own

    @classmethod
    def of(cls, model: StoredModel) -> Lessons:
        """Return a model's own lessons."""
        whole = cls.of_whole(model)
        return whole.keeping(whole.is_own)

    @classmethod
    def of_whole(cls, model: StoredModel) -> Lessons:
        """Return all of a model's examples."""
        examples = Examples.read(model)
        is_own = Provenance.read(model).is_own(examples)
        classes = model.manifest.classes
        return cls(model.folder, classes, examples, model.corrections(), is_own, is_whole=True)

    @classmethod
    def read(cls, path: Path) -> Lessons:
        try:
            index, pictures, details = _unpacked(path)
            for entry in index.classes:
                checked_name(entry.name)
                checked_fields({}, entry.data)
        except _FAULTS as error:
            fault = error.errors()[0]["msg"] if isinstance(error, ValidationError) else error
            raise FewsightError(
                f"{path} is not a whole file of lessons ({fault}).",
                "Make it again with `fewsight lessons`.",
            ) from error
        lessons = index.lessons
        examples = Examples.unscored(
            np.array([lesson.label for lesson in lessons], np.int64),
            np.empty((len(lessons), 0), np.float32),
            pictures,
            [lesson.source for lesson in lessons],
            origins=[lesson.origin for lesson in lessons],
            file_hashes=[lesson.file_hash for lesson in lessons],
            details=details,
        )
        is_own = np.ones(len(lessons), bool)
        return cls(path, index.classes, examples, frozenset(index.corrections), is_own)

    def claims(self) -> list[str]:
        """Return a key for each lesson and its class. Correcting an event again changes it."""
        pairs = zip(self.examples.identities(), self.examples.labels.tolist(), strict=True)
        return [f"{name} {self.classes[row].uid if row >= 0 else row}" for name, row in pairs]

    def keeping(self, wanted: Mask) -> Lessons:
        kept = self.examples.keeping(wanted)
        # A renamed class is listed too, so that a new one with its old name is told from it.
        rows = [r for r, entry in enumerate(self.classes) if r in kept.labels or entry.former_names]
        labels = np.where(kept.labels >= 0, np.searchsorted(rows, kept.labels), kept.labels)
        classes = [self.classes[row] for row in rows]
        examples = replace(kept, labels=labels)
        return Lessons(self.source, classes, examples, self.corrections, self.is_own[wanted])

    def plus(self, more: Lessons) -> Lessons:
        """Return these and `more`, with no embeddings."""
        own, other = (
            replace(e, embeddings=e.embeddings[:, :0]) for e in (self.examples, more.examples)
        )
        labels = np.where(other.labels >= 0, other.labels + len(self.classes), other.labels)
        return Lessons(
            self.source,
            [*self.classes, *more.classes],
            own.plus(replace(other, labels=labels)),
            self.corrections | more.corrections,
            np.concatenate([self.is_own, more.is_own]),
        )

    def to_bytes(self) -> bytes:
        rows = self.examples
        columns = rows.labels.tolist(), rows.sources, rows.origins, rows.file_hashes
        index = _Index(
            format="fewsight lessons 1",
            classes=list(self.classes),
            lessons=[
                _Lesson(label=label, source=source, origin=origin, file_hash=file_hash)
                for label, source, origin, file_hash in zip(*columns, strict=True)
            ],
            corrections=sorted(self.corrections),
        )
        with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
            archive.writestr(zipfile.ZipInfo(_INDEX), json.dumps(index.model_dump()))
            rows.write_pictures(archive)
        return packed.getvalue()

    def sized_for(self, preprocessing: Preprocessing) -> Examples:
        """Return the examples at another model's size, with no embeddings and no scores."""

        def sized(stored: bytes) -> bytes:
            pixels = read_picture(stored)
            is_right = decoded(stored).shape == (preprocessing.size, preprocessing.size, 3)
            return stored if is_right else compressed(preprocessing.resize(pixels))

        rows = self.examples
        try:
            pictures = list(map(sized, rows.pictures))
        except UnreadableError as error:
            raise FewsightError(f"A lesson in {self.source} is unreadable: {error}.") from error
        unembedded = np.empty((len(pictures), 0), np.float32)
        lists = rows.sources, rows.frames, rows.origins, rows.file_hashes, rows.details
        return Examples.unscored(rows.labels, unembedded, pictures, *lists)


def save_lessons(model: Path, file: Path) -> int:
    """Write a model's own lessons, and return their number."""
    require_file_target(file)
    lessons = Lessons.of(StoredModel.open(model))
    write_output(file, lessons.to_bytes())
    return len(lessons.examples.labels)


def _unpacked(path: Path) -> tuple[_Index, list[bytes], list[bytes | None]]:
    with zipfile.ZipFile(path) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > _MAX_UNPACKED_BYTES:
            raise ValueError(f"it is past the limit of {_MAX_UNPACKED_BYTES // 10**9} GB")
        index = _Index.model_validate(json.loads(archive.read(_INDEX)))
        if any(lesson.label >= len(index.classes) for lesson in index.lessons):
            raise ValueError("a lesson has no class")
        return index, *read_pictures(archive, len(index.lessons))
