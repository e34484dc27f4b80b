"""A result for every picture and frame of files, several at a time."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator

from ...toolkit.data.pictures import read_picture
from ...toolkit.errors import UnreadableError
from ...toolkit.parallel import ordered_map
from ..loaded import LoadedModel
from ..results import Box, Result, SourceChange
from .frames import Failure, Frame, within
from .sources import Clip, Live
from .steps import Mark, Step, stamped, step_of


def answer_frame(model: LoadedModel, frame: Frame, roi: Box | None = None) -> Result:
    try:
        pixels = within(read_picture(frame.picture), roi)
    except UnreadableError as error:
        return Result(status="error", source=frame.source, error=str(error))
    return stamped(model.recognise([pixels]), frame, roi)


def answer_files(
    model: Callable[[], LoadedModel],
    parts: Iterable[Frame | Clip | Live | Failure],
    roi: Box | None,
    stop: threading.Event,
) -> Iterator[Step]:
    """Every picture and frame, decoded while earlier ones are recognised."""

    def items() -> Iterator[Frame | Failure | SourceChange]:
        for part in parts:
            try:
                for item in part.frames(stop) if isinstance(part, Clip | Live) else [part]:
                    if isinstance(item, Frame) and item.index is not None:
                        within(read_picture(item.picture), roi)  # One error for a clip is enough.
                    yield item
            except UnreadableError as error:
                yield Failure(getattr(part, "name", None), str(error))

    def answer(item: Frame | Failure | SourceChange) -> Step:
        if not isinstance(item, Frame):
            return step_of(item)
        result = answer_frame(model(), item, roi)
        return (
            Step(item, [result], [Mark(roi, result)])
            if result.error is None
            else Step(None, [result])
        )

    return ordered_map(answer, items(), model().engine.backend.workers)
