"""A loaded model: pictures in, results out."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import overload

import numpy as np
from PIL import Image

from ..export.subject import Subject
from ..toolkit.choices import EngineName, Precision
from ..toolkit.data.pictures import Picture, path_of, read_picture
from ..toolkit.errors import UnreadableError
from ..toolkit.model.head import Head
from ..toolkit.model.manifest import Manifest
from ..toolkit.model.storage import StoredModel
from ..toolkit.parallel import ordered_map
from .engine import Engine, open_engine
from .results import Candidate, Result
from .stream.sources import Failure, Frame, frames_of

CANDIDATES = 5


class Recognizer:
    """Names what it was taught and says "unknown" to the rest. Threads may share one."""

    def __init__(self, manifest: Manifest, head: Head, engine: Engine) -> None:
        """Use `load`."""
        self._manifest, self._head, self._engine = manifest, head, engine
        self._model_id = manifest.id

    @classmethod
    def load(
        cls,
        model: str | os.PathLike[str],
        *,
        engine: EngineName = "auto",
        precision: Precision = "auto",
    ) -> Recognizer:
        """Open a model folder. This needs neither Torch nor the network."""
        stored = StoredModel.open(model)
        subject = Subject.of(stored)
        return cls(stored.manifest, subject.head, open_engine(subject, engine, precision))

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(entry.name for entry in self._manifest.classes)

    @property
    def engine(self) -> str:
        """The back end and precision in use, for people to read."""
        return str(self._engine)

    @overload
    def predict(self, pictures: Picture) -> Result: ...  # type: ignore[overload-overlap]
    @overload
    def predict(self, pictures: Sequence[Picture]) -> list[Result]: ...
    def predict(self, pictures: Picture | Sequence[Picture]) -> Result | list[Result]:
        """A result for a path, Pillow image or RGB array; a list of them for a sequence.

        Raises `FewsightError` if a picture cannot be read.
        """
        if isinstance(pictures, str | os.PathLike | Image.Image) or (
            isinstance(pictures, np.ndarray) and pictures.ndim != 4
        ):
            return self._predict_one(pictures)
        return list(ordered_map(self._predict_one, pictures, self._engine.backend.workers))

    def stream(self, *sources: Picture) -> Iterator[Result]:
        """Results in order for pictures, folders, globs and clips, while the next are decoded.

        What cannot be read gives a result with the status "error", and the rest goes on.
        """
        return ordered_map(self._answer, frames_of(sources), self._engine.backend.workers)

    def _predict_one(self, picture: Picture) -> Result:
        result = self._answer(Frame(path_of(picture), picture))
        if result.status == "error":
            raise UnreadableError(f"{result.source or 'The picture'}: {result.error}")
        return result

    def _answer(self, frame: Frame | Failure) -> Result:
        if isinstance(frame, Failure):
            return Result(status="error", source=frame.source, error=frame.error)
        try:
            pixels = self._manifest.preprocessing.resize(read_picture(frame.picture))
        except UnreadableError as error:
            return Result(status="error", source=frame.source, error=str(error))
        scores = self._head.score(self._engine.backend.embed(pixels[None]))
        probabilities, classes = scores.probabilities[0], self._manifest.classes
        candidates = tuple(
            Candidate(classes[row].name, classes[row].id, round(float(probabilities[row]), 6))
            for row in np.argsort(-scores.classes[0], kind="stable")[:CANDIDATES]
        )
        unknown_score = round(float(scores.unknown_score[0]), 6)
        best = candidates[0] if unknown_score <= 0 else None
        return Result(
            status="known" if best else "unknown",
            source=frame.source,
            label=best.label if best else None,
            class_id=best.class_id if best else None,
            confidence=best.probability if best else None,
            unknown_score=unknown_score,
            model=self._model_id,
            candidates=candidates,
            frame=frame.index,
            time=frame.time,
        )
