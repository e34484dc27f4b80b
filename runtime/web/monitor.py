"""The stream as viewers see it. They only ever read its last frame, so none can hold it up."""

from __future__ import annotations

import threading
import time
from collections import deque
from datetime import datetime
from typing import cast

import cv2

from ...toolkit.common.arrays import Pixels
from ...toolkit.data.pictures import read_picture
from ...toolkit.model.preprocessing import fitted
from ..events.checks import region_pixels
from ..events.steps import Step
from ..outputs.interface import Output
from ..outputs.journal import JournalOutput
from ..results import Box, Line, SourceChange
from ..sources.frames import Frame, within
from ..station.camera import WatchedCamera
from ..station.options import WatchOptions
from .errors import NotNowError, RequestError
from .recent_events import RecentEvents
from .schemas import Camera, InView, Thing
from .takes import Takes
from .verdicts import VerdictKeeper

PREVIEW_SIDE = 960
PREVIEW_SECONDS = 0.1
_RATE_SECONDS = 3.0


class Monitor(Output):
    """Keeps one camera's last frame and its figures for the page, as one of the outputs."""

    name = "previews"

    def __init__(self, camera: WatchedCamera, journal: JournalOutput) -> None:
        self.watched = camera
        self.recent = RecentEvents(journal)
        self.takes = Takes()
        self.verdicts = VerdictKeeper()
        self._judged_by = camera.options  # those of the last verdict
        self.frames = self.stale_frames = self.losses = self.moves = 0
        self.shown: Step | None = None  # at most one in PREVIEW_SECONDS
        self._shown_due = 0.0
        self._last: Step | None = None
        self._moved_at: datetime | None = None
        self._times: deque[float] = deque(maxlen=256)
        self._encoding = threading.Lock()
        self._encoded: tuple[Step | None, bytes] = None, b""

    @property
    def options(self) -> WatchOptions:
        return self.watched.options

    def send(self, step: Step, is_live: bool) -> None:
        if step.camera != self.watched.name:
            return
        self.recent.add(step)
        if self._judged_by is not (options := self.options):
            self._judged_by = options
            self.verdicts.forget_last()
        self.verdicts.add(step, expects=bool(options.expect))
        for message in step.messages:
            if isinstance(message, SourceChange):
                self._note(message)
        if step.frame:
            self._times.append(now := time.monotonic())
            self.frames += 1
            self.stale_frames += step.frame.dropped
            self._last = step
            if now >= self._shown_due - PREVIEW_SECONDS / 4:
                self.shown = step
                self._shown_due = max(now, self._shown_due + PREVIEW_SECONDS)

    def _note(self, change: SourceChange) -> None:
        if change.state == "lost":
            self.losses += 1
        elif change.state == "moved":
            self._moved_at = change.at
            self.moves += 1

    def camera(self) -> Camera:
        now = time.monotonic()
        times = [seen for seen in self._times.copy() if now - seen < _RATE_SECONDS]
        rate = (len(times) - 1) / (times[-1] - times[0]) if len(times) > 1 else 0.0
        camera = self.watched
        return Camera(camera.source, camera.state, camera.fault, round(rate, 1), self._moved_at)

    def require_in_picture(self, box: Box, name: str | None = None) -> None:
        pixels = _pixels(self.live_step())
        if name:
            region_pixels(pixels, name, box)
        else:
            within(pixels, box)

    def require_line_in_picture(self, line: Line) -> None:
        height, width = _pixels(self.live_step()).shape[:2]
        if max(line[0::2]) > width or max(line[1::2]) > height:
            raise RequestError(
                f"The line reaches outside the picture of {width} x {height} pixels."
            )

    def in_view(self, step: Step | None = None) -> InView:
        step = step or self.live_step()
        height, width = _pixels(step).shape[:2]
        things = [
            Thing(m.box, m.result.to_dict() if m.result else None, m.region, m.passed)
            for m in step.overlays
        ]
        return InView(frame_number(step), width, height, things, self.takes.recordings())

    def preview(self, step: Step) -> bytes:
        """Return the frame as a small JPEG, which is made once for all who look."""
        with self._encoding:
            if self._encoded[0] is not step:
                self._encoded = step, as_jpeg(fitted(_pixels(step), PREVIEW_SIDE))
            return self._encoded[1]

    def still(self) -> bytes:
        """Return the last frame as a detector would be given it, to draw boxes on."""
        return as_jpeg(within(_pixels(self.live_step()), self.options.roi), quality=95)

    def live_step(self) -> Step:
        """Return the last step that had a frame. Raises `NotNowError` unless it is live."""
        if self._last is None or self.watched.state != "live":
            raise NotNowError("The camera gives no picture.")
        return self._last


def frame_number(step: Step) -> int:
    return cast(Frame, step.frame).index or 0


def as_jpeg(pixels: Pixels, quality: int = 80) -> bytes:
    settings = [cv2.IMWRITE_JPEG_QUALITY, quality]
    return cv2.imencode(".jpg", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR), settings)[1].tobytes()


def _pixels(step: Step) -> Pixels:
    return read_picture(cast(Frame, step.frame).picture)
