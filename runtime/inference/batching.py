"""A result for every picture and frame of files, several at a time."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator

from ...toolkit.common.errors import UnreadableError
from ...toolkit.common.parallel import ordered_map
from ...toolkit.data.pictures import read_picture
from ..events.steps import Classifier, CurrentModel, Overlay, Step, stamped, step_of
from ..results import Box, Result, SourceChange
from ..sources.frames import Failure, Frame, within
from ..sources.resolving import Clip, Live


def answer_frame(model: Classifier, frame: Frame, roi: Box | None = None) -> Result:
    try:
        pixels = within(read_picture(frame.picture), roi)
    except UnreadableError as error:
        return Result(status="error", source=frame.source, error=str(error))
    return stamped(model.recognise([pixels]), frame, roi)


def answer_files(
    model: CurrentModel,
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
            Step(item, [result], [Overlay(roi, result)])
            if result.error is None
            else Step(None, [result])
        )

    return ordered_map(answer, items(), model().workers)
