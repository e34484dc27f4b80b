"""The stream as viewers see it. They only ever read its last frame, so none can hold it up."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Hashable, Mapping
from datetime import datetime
from typing import cast

import cv2

from ...toolkit.common.arrays import Pixels
from ...toolkit.common.errors import UnreadableError
from ...toolkit.common.progress import log
from ...toolkit.data.pictures import read_picture
from ...toolkit.model.preprocessing import fitted
from ..detection.crops import Crop
from ..events.checks import region_pixels
from ..events.steps import Step, Watcher
from ..results import Box, Cleared, Message, Result, SourceChange
from ..sources.frames import Frame, source_change, within
from ..sources.resolving import Clip, Live
from ..station.camera import Camera as WatchedCamera
from ..station.options import WatchOptions
from .errors import NotNowError
from .history import History
from .schemas import Camera, InView, Thing
from .takes import Takes

PREVIEW_SIDE, PREVIEW_SECONDS = 960, 0.1
_RATE_SECONDS = 3.0


class Monitor:
    """The page's output, and a watcher whose region can change while the camera stays open."""

    name, dropped, is_lossless = "previews", 0, False
    fault: Exception | None = None

    def __init__(self, camera: WatchedCamera, part: Clip | Live, history: History) -> None:
        self.watched, self.history, self.takes = camera, history, Takes()
        self.frames = self.stale_frames = self.losses = self.moves = 0
        self.shown: Step | None = None  # at most one in PREVIEW_SECONDS
        self._part = part
        self._watcher: tuple[WatchOptions, Watcher] | None = None
        self._last: Step | None = None
        self._misfit: str | None = None  # why the region does not fit the picture
        self._moved_at: datetime | None = None
        self._owes_empty = False  # A thing on the fixture was reported, and not yet its leaving.
        self._times: deque[float] = deque(maxlen=256)
        self._due, self._encoding = 0.0, threading.Lock()
        self._encoded: tuple[Step | None, bytes] = None, b""
        camera.make_watcher = self._started_anew

    @property
    def options(self) -> WatchOptions:
        return self.watched.options

    def _started_anew(self, *_: object) -> Watcher:
        self._watcher = None
        return self

    def see(self, frame: Frame) -> Step:
        options, ended = self.options, Step()
        if self._watcher and self._watcher[0] != options:
            ended = self._end_region(frame)
        try:
            self._watcher = self._watcher or (
                options,
                self.watched.watcher(lambda: self.watched.models.current, self._part, options),
            )
            step = self._watcher[1].see(frame)
            self.takes.feed(self)
            if self._misfit:
                step.messages.insert(0, source_change(self._part.name, "back"))
            self._misfit = None
        except UnreadableError as error:  # The picture must stay, so that the region can be mended.
            step = Step(frame, fault=str(error))
            if step.fault != self._misfit:
                log.warning("Nothing is recognised in %s: %s.", self._part.name, error)
                step.messages.append(source_change(self._part.name, "lost", step.fault))
            self._misfit = step.fault
        step.messages[:0] = ended.messages
        step.crops |= ended.crops
        return step

    def _end_region(self, frame: Frame) -> Step:
        """Decide what is still in the old region, and report that a fixture's thing is over."""
        step, self._watcher = self._conclude(), None
        if self.options.events and (self._owes_empty or any(map(_is_event, step.messages))):
            step.messages.append(
                Cleared(
                    source=frame.source,
                    frame=frame.index,
                    time=frame.time,
                    captured_at=frame.captured_at,
                )
            )
        return step

    def finish(self) -> Step:
        self._misfit = None  # A source that comes back no better is reported again.
        return self._conclude()

    def _conclude(self) -> Step:
        return self._watcher[1].finish() if self._watcher else Step()

    def crops_in_view(self) -> Mapping[Hashable, Crop]:
        return self._watcher[1].crops_in_view() if self._watcher else {}

    def close(self) -> None:
        """It holds nothing that needs releasing."""

    def send(self, step: Step, is_live: bool) -> None:
        if step.camera != self.watched.name:
            return
        self.history.add(step)
        for message in step.messages:
            if isinstance(message, SourceChange):
                self._note(message)
            elif isinstance(message, Cleared) or _is_event(message):
                self._owes_empty = _is_event(message)
        if step.frame:
            self._times.append(now := time.monotonic())
            self.frames += 1
            self.stale_frames += step.frame.dropped
            self._last = step
            if now >= self._due - PREVIEW_SECONDS / 4:
                self.shown, self._due = step, max(now, self._due + PREVIEW_SECONDS)

    def _note(self, change: SourceChange) -> None:
        if change.state == "lost":
            self.losses += 1
        elif change.state == "moved":
            self._moved_at, self.moves = change.at, self.moves + 1

    def camera(self) -> Camera:
        now = time.monotonic()
        times = [seen for seen in self._times.copy() if now - seen < _RATE_SECONDS]
        rate = (len(times) - 1) / (times[-1] - times[0]) if len(times) > 1 else 0.0
        state, error = self.watched.state, self.watched.fault
        return Camera(self._part.name, state, error, round(rate, 1), self._moved_at)

    def require_in_picture(self, box: Box, name: str | None = None) -> None:
        pixels = _pixels(self._current())
        if name:
            region_pixels(pixels, name, box)
        else:
            within(pixels, box)

    def in_view(self, step: Step | None = None) -> InView:
        step = step or self._current()
        height, width = _pixels(step).shape[:2]
        things = [
            Thing(m.box, m.result.to_dict() if m.result else None, m.region, m.passed)
            for m in step.overlays
        ]
        return InView(number_of(step), width, height, things, self.takes.recordings())

    def preview(self, step: Step) -> bytes:
        """Made only if someone looks, and once for all who do."""
        with self._encoding:
            if self._encoded[0] is not step:
                self._encoded = step, as_jpeg(fitted(_pixels(step), PREVIEW_SIDE))
            return self._encoded[1]

    def still(self) -> bytes:
        """The last frame as a detector would be given it, to draw boxes on."""
        return as_jpeg(within(_pixels(self._current()), self.options.roi), quality=95)

    def _current(self) -> Step:
        if self._last is None or self.watched.state != "live":
            raise NotNowError("The camera gives no picture.")
        return self._last


def number_of(step: Step) -> int:
    return cast(Frame, step.frame).index or 0


def as_jpeg(pixels: Pixels, quality: int = 80) -> bytes:
    settings = [cv2.IMWRITE_JPEG_QUALITY, quality]
    return cv2.imencode(".jpg", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR), settings)[1].tobytes()


def _is_event(message: Message) -> bool:
    return isinstance(message, Result) and message.type == "event"


def _pixels(step: Step) -> Pixels:
    return read_picture(cast(Frame, step.frame).picture)
