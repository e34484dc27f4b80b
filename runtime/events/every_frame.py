"""A result for each frame; while nothing changes, the same one, without the encoder."""

from __future__ import annotations

from collections.abc import Hashable, Mapping

from ...toolkit.common.arrays import Pixels
from ...toolkit.data.pictures import read_picture
from ..detection.background import changed_share, thumbnail
from ..detection.crops import Crop
from ..results import Box, Result
from ..sources.frames import Frame, within
from .steps import CurrentModel, Overlay, Step, stamped


class FrameWatcher:
    def __init__(self, model: CurrentModel, roi: Box | None) -> None:
        self._model, self._roi = model, roi
        self._last: tuple[Pixels, Result] | None = None
        self._crops_in_view: dict[Hashable, Crop] = {}

    def see(self, frame: Frame) -> Step:
        model, region = self._model(), within(read_picture(frame.picture), self._roi)
        small = thumbnail(region)
        if (
            self._last is None
            or self._last[1].model != model.id
            or changed_share(small, self._last[0])
        ):
            self._last = small, model.recognise([region])
        box = self._roi or (0, 0, region.shape[1], region.shape[0])
        self._crops_in_view = {None: Crop(region, box, frame, True, 0)}
        result = stamped(self._last[1], frame, self._roi)
        return Step(frame, [result], [Overlay(self._roi, result)])

    def finish(self) -> Step:
        return Step()

    def crops_in_view(self) -> Mapping[Hashable, Crop]:
        return self._crops_in_view
