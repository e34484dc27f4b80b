"""A loaded model: pictures in, results out."""

from __future__ import annotations

import os
import threading
from collections.abc import Generator, Sequence
from contextlib import closing
from pathlib import Path
from typing import overload

import numpy as np
from PIL import Image

from ..toolkit.choices import EngineName, Precision
from ..toolkit.data.pictures import Picture, path_of
from ..toolkit.errors import UnreadableError
from ..toolkit.parallel import ordered_map
from .following import ModelFolder
from .results import Box, Report, Result
from .stream.files import answer_frame
from .stream.frames import Frame
from .stream.options import WatchOptions
from .stream.sources import Source
from .stream.watching import watch


class Recognizer:
    """Names what it was taught and says "unknown" to the rest. Threads may share one."""

    def __init__(self, folder: ModelFolder) -> None:
        """Use `load`."""
        self._folder = folder

    @classmethod
    def load(
        cls,
        model: str | os.PathLike[str],
        *,
        engine: EngineName = "auto",
        precision: Precision = "auto",
    ) -> Recognizer:
        """Open a model folder. This needs neither Torch nor the network."""
        return cls(ModelFolder(Path(model), engine, precision))

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(self._folder.current.manifest.labels)

    @property
    def engine(self) -> str:
        """The back end and precision in use, for people to read."""
        return str(self._folder.current.engine)

    @overload
    def predict(self, pictures: Picture) -> Result: ...  # type: ignore[overload-overlap]
    @overload
    def predict(self, pictures: Sequence[Picture]) -> list[Result]: ...
    def predict(self, pictures: Picture | Sequence[Picture]) -> Result | list[Result]:
        """A result for a path, Pillow image or RGB array; a list of them for a sequence.

        Raises `FewsightError` if a picture cannot be read.
        """
        model = self._folder.current

        def predict_one(picture: Picture) -> Result:
            result = answer_frame(model, Frame(path_of(picture), picture))
            if result.status == "error":
                raise UnreadableError(f"{result.source or 'The picture'}: {result.error}")
            return result

        if isinstance(pictures, str | os.PathLike | Image.Image) or (
            isinstance(pictures, np.ndarray) and pictures.ndim != 4
        ):
            return predict_one(pictures)
        return list(ordered_map(predict_one, pictures, model.engine.backend.workers))

    def stream(
        self,
        *sources: Source,
        roi: Box | None = None,
        events: bool = False,
        objects: bool = False,
        stop: threading.Event | None = None,
    ) -> Generator[Report, None, None]:
        """What `fewsight run` reports, for pictures, folders, globs, clips and cameras.

        What cannot be read gives a result with the status "error", and the rest goes on. A live
        source ends when `stop` is set or the generator is closed. A model that changes on disk
        is picked up between frames.
        """
        options = WatchOptions(roi=roi, events=events, objects=objects)
        with closing(watch(self._folder, sources, options, stop or threading.Event())) as steps:
            for step in steps:
                yield from step.reports
