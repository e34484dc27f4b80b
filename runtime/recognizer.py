"""A loaded model: pictures in, results out."""

from __future__ import annotations

import io
import os
import threading
from collections.abc import Generator, Iterable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import cast, overload

import numpy as np

from ..toolkit.choices import EngineName, Precision
from ..toolkit.common.errors import UnreadableError
from ..toolkit.common.parallel import ordered_map
from ..toolkit.data.pictures import Picture, path_of
from .inference.batching import answer_frame
from .inference.hot_reload import ModelFolder
from .journal.writer import Limits
from .outputs.journal import JournalOutput
from .results import Box, Message, Result
from .sources.frames import Frame
from .sources.resolving import Source
from .station.options import WatchOptions
from .station.watching import watch


class Recognizer:
    """Names what it was taught and says "unknown" to the rest. Threads may share one.

    Example:
        recognizer = Recognizer.load("shop")
        print(recognizer.predict("photo.jpg").label)
    """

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
        """Open a model folder. This needs neither Torch nor the network.

        Args:
            model: A folder that `adapt` wrote.
            engine: What executes the encoder; "auto" takes the fastest that works here.
            precision: "auto" takes the fastest that agrees with FP32.

        Raises:
            FewsightError: If the model is damaged, or the engine that was named does not work.
        """
        return cls(ModelFolder(Path(model), engine, precision))

    @property
    def labels(self) -> tuple[str, ...]:
        """The names of the classes."""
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
        """Recognise one picture, or each of several.

        Args:
            pictures: A path, the bytes of a picture file, a Pillow image or an RGB array of
                uint8; or a sequence of those.

        Returns:
            A result, or for a sequence a list of them in its order.

        Raises:
            FewsightError: If a picture cannot be read.

        Example:
            for result in recognizer.predict(["a.jpg", "b.jpg"]):
                print(result.status, result.label)
        """
        model = self._folder.current

        def predict_one(picture: Picture) -> Result:
            result = answer_frame(model, Frame(path_of(picture), picture))
            if result.status == "error":
                raise UnreadableError(f"{result.source or 'The picture'}: {result.error}")
            return result

        if not _is_several(pictures):
            return predict_one(cast(Picture, pictures))
        return list(ordered_map(predict_one, cast(Sequence[Picture], pictures), model.workers))

    def stream(
        self,
        *sources: Source,
        roi: Box | None = None,
        events: bool = False,
        objects: bool = False,
        stop: threading.Event | None = None,
        journal: str | os.PathLike[str] | None = None,
    ) -> Generator[Message, None, None]:
        """Yield what `fewsight run` prints. A model that changes on disk is reloaded meanwhile.

        Args:
            sources: Pictures, folders, globs and clips, and as the last one a camera.
            roi: Look only at this x, y, width and height.
            events: Give one event for each thing that is put on a scale or a fixture.
            objects: Give one event for each thing that a fixed camera sees.
            stop: Ends a live source when set, as closing the generator does.
            journal: Keep every event and its pictures in this folder, for `correct` and `review`.

        Yields:
            A `Result`, `Cleared` or `SourceChange`. What cannot be read gives a result with the
            status "error", and the rest goes on.

        Example:
            for message in recognizer.stream("belt.mp4", objects=True):
                print(message.to_dict())
        """
        options = WatchOptions(roi=roi, events=events, objects=objects)
        stop = stop or threading.Event()
        with ExitStack() as stack:
            output = None
            if journal is not None:
                output = stack.enter_context(closing(JournalOutput(Path(journal), Limits(), stop)))
            for step in stack.enter_context(closing(watch(self._folder, sources, options, stop))):
                if output:
                    output.send(step, is_live=False)
                    output.kept.wait()  # The caller may correct an event as soon as it has it.
                yield from step.messages


def _is_several(pictures: object) -> bool:
    if isinstance(pictures, np.ndarray):
        return pictures.ndim == 4
    is_one = isinstance(pictures, str | bytes | bytearray | memoryview | io.IOBase)
    return isinstance(pictures, Iterable) and not is_one
