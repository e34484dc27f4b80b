"""A model's examples, kept so that its classes can change and it can be taught again."""

from __future__ import annotations

import io
import json
import re
import zipfile
from dataclasses import dataclass

import numpy as np
from PIL import Image

from ..common.arrays import Floats, Integers, Mask, Pixels
from ..common.files import digest
from .manifest import Manifest, StoredFile
from .storage import ModelWriter, StoredModel

UNKNOWN, EMPTY = -1, -2  # the labels of pictures that belong to no class
_ARRAYS = ("labels", "embeddings", "as_known", "as_unknown", "predicted")


@dataclass(frozen=True)
class Examples:
    """A row for each picture. Held-out scores are `Head.unbiased`, or NaN where there is none."""

    labels: Integers  # rows of the head, or UNKNOWN or EMPTY
    embeddings: Floats  # before the projection
    as_known: Floats  # its unknown score with the example left out
    as_unknown: Floats  # with its whole class left out
    predicted: Integers  # its nearest class with the example left out, or -1
    pictures: list[bytes]  # JPEG, at encoder size
    sources: list[str]  # file names; empty for pictures that were not files

    @classmethod
    def unscored(
        cls, labels: Integers, embeddings: Floats, pictures: list[bytes], sources: list[str]
    ) -> Examples:
        as_known, as_unknown = np.full((2, len(labels)), np.nan, np.float32)
        return cls(
            labels, embeddings, as_known, as_unknown, np.full(len(labels), -1), pictures, sources
        )

    @classmethod
    def read(cls, model: StoredModel) -> Examples:
        with zipfile.ZipFile(model.path("pictures")) as archive:
            sources = json.loads(archive.read("sources.json"))
            pictures = [archive.read(f"{row}.jpg") for row in range(len(sources))]
        arrays = model.arrays("examples")
        return cls(**{name: arrays[name] for name in _ARRAYS}, pictures=pictures, sources=sources)

    def write(self, writer: ModelWriter[Manifest]) -> dict[str, StoredFile]:
        with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
            # With no times in it, the same pictures give the same bytes.
            archive.writestr(zipfile.ZipInfo("sources.json"), json.dumps(self.sources))
            for row, picture in enumerate(self.pictures):
                archive.writestr(zipfile.ZipInfo(f"{row}.jpg"), picture)
        return {
            "examples": writer.add_arrays({name: getattr(self, name) for name in _ARRAYS}),
            "pictures": writer.add(packed.getvalue(), "zip"),
        }

    def keeping(self, wanted: Mask) -> Examples:
        rows = np.flatnonzero(wanted)
        return Examples(
            **{name: getattr(self, name)[rows] for name in _ARRAYS},
            pictures=[self.pictures[row] for row in rows],
            sources=[self.sources[row] for row in rows],
        )

    def plus(self, more: Examples) -> Examples:
        return Examples(
            **{n: np.concatenate([getattr(self, n), getattr(more, n)]) for n in _ARRAYS},
            pictures=self.pictures + more.pictures,
            sources=self.sources + more.sources,
        )

    def pixels(self) -> Pixels:
        return np.stack(list(map(decoded, self.pictures)))

    def clips(self) -> list[str | None]:
        """The clip that each picture is a frame of, by the names that `capture` gives."""
        matches = (re.fullmatch(r"(.*)-frame\d+(-\d+)?\.\w+", source) for source in self.sources)
        return [match and match[1] + (match[2] or "") for match in matches]

    def are_frames(self) -> bool:
        """Whether most examples of the classes are frames of clips."""
        clips = self.keeping(self.labels >= 0).clips()
        return 2 * clips.count(None) < len(clips)


def picture_key(stored: bytes) -> str:
    """Names an example whatever else is added or removed."""
    return digest(stored)[:16]


def picture_hash(stored: bytes) -> int:
    """The start of `picture_key`, as a number that fits an array."""
    return int(picture_key(stored)[:15], 16)


def decoded(stored: bytes) -> Pixels:
    return np.asarray(Image.open(io.BytesIO(stored)))


def compressed(picture: Pixels) -> bytes:
    Image.fromarray(picture).save(packed := io.BytesIO(), "JPEG", quality=95, subsampling=0)
    return packed.getvalue()
