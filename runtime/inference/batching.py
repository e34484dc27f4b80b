"""A result for every picture and frame of files, several at a time."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator

from ...toolkit.common.arrays import Pixels
from ...toolkit.common.errors import UnreadableError
from ...toolkit.common.parallel import ordered_map
from ...toolkit.data.pictures import read_picture
from ...toolkit.model.preprocessing import fitted
from ..events.steps import Classifier, CurrentModel, Overlay, Step, stamped, step_of
from ..journal.entries import SIDE, STILL
from ..results import Box, Result, SourceChange
from ..sources.frames import Failure, Frame, within
from ..sources.resolving import Clip, Live


def answer_frame(model: Classifier, frame: Frame, roi: Box | None = None) -> Result:
    return _answered(model, frame, roi)[0]


def _answered(model: Classifier, frame: Frame, roi: Box | None) -> tuple[Result, Pixels | None]:
    try:
        pixels = within(read_picture(frame.picture), roi)
    except UnreadableError as error:
        return Result(status="error", source=frame.source, error=str(error)), None
    return stamped(model.recognise([pixels]), frame, roi), pixels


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
        result, pixels = _answered(model(), item, roi)
        if pixels is None:
            return Step(None, [result])
        step = Step(item, [result], [Overlay(roi, result)])
        if item.index is None:  # The journal need not decode the file again.
            step.crops[STILL] = [fitted(pixels, SIDE) if max(pixels.shape) > SIDE else pixels]
        return step

    return ordered_map(answer, items(), model().workers)
