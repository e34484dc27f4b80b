"""Feeding a clip or live source to a watcher, a frame at a time, so that no frame goes stale."""

from __future__ import annotations

import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass

from ...toolkit.common.errors import UnreadableError
from ...toolkit.common.parallel import read_ahead
from ...toolkit.common.progress import log
from ..events.steps import Step, Watcher, step_of
from ..events.triggers import Triggers
from ..inference.detector import TooManyThingsError
from ..results import Cleared, Result
from ..sources.frames import Failure, Frame, source_change
from ..sources.resolving import Clip, Live
from .options import WatchOptions

_FRAMES_AHEAD = 4  # of a clip


@dataclass(eq=False)
class Controls:
    """What other threads may change, or ask for, while a source is watched."""

    options: WatchOptions  # New ones are in effect from the next frame.
    triggers: Triggers | None = None
    is_served: bool = False  # Someone sees the picture, and can mend a region that does not fit.
    on_frame: Callable[[Watcher], None] | None = None  # It is called on the camera's thread.


class FrameFeeder:
    """Shows a source's frames to a watcher, and replaces the watcher when the options change."""

    def __init__(
        self, part: Clip | Live, controls: Controls, new_watcher: Callable[[WatchOptions], Watcher]
    ) -> None:
        self._part, self._controls, self._new_watcher = part, controls, new_watcher
        self._options = controls.options  # those of the watcher
        self._watcher: Watcher | None = None
        self._fault: str | None = None  # why the watcher cannot use the picture
        self._has_fitted = False  # The region has fitted an earlier frame.
        self._holds_thing = False  # A thing was reported, and not yet its leaving.

    def steps(self, stop: threading.Event) -> Generator[Step, None, None]:
        frames = self._part.frames(stop)
        if isinstance(self._part, Clip):
            frames = read_ahead(frames, _FRAMES_AHEAD)
        try:
            with closing(frames):
                for item in frames:
                    if isinstance(item, Frame):
                        yield from self._see(item)
                    # With no page to show the picture, a fault is reported as a loss already.
                    elif isinstance(item, Failure) or self._controls.is_served or not self._fault:
                        self._fault = None
                        yield from (self._finish(), step_of(item))
            yield self._finish()
        except UnreadableError as error:
            yield step_of(Failure(self._part.name, str(error)))

    def _see(self, frame: Frame) -> Iterator[Step]:
        if (options := self._controls.options) != self._options:
            yield self._end_region(frame)
            self._options, self._watcher = options, None
        try:
            self._watcher = self._watcher or self._new_watcher(options)
            step = self._note_thing(self._watcher.see(frame))
        except UnreadableError as error:
            # A camera that is back at a size too small for the region may mend itself.
            may_mend = self._has_fitted or self._controls.is_served
            if not (may_mend or isinstance(error, TooManyThingsError)):
                raise
            yield from self._report_fault(frame, error)
            return
        if self._controls.on_frame:
            self._controls.on_frame(self._watcher)
        if self._fault and (frame.captured_at or self._controls.is_served):
            step.messages.insert(0, source_change(self._part.name, "back"))
        self._has_fitted, self._fault = True, None
        yield step

    def _report_fault(self, frame: Frame, error: UnreadableError) -> Iterator[Step]:
        is_news = error.cause != self._fault
        self._fault = error.cause
        lost = source_change(self._part.name, "lost", error.cause)
        if is_news:
            yield self._finish()
        if self._controls.is_served:
            if is_news:
                log.warning("Nothing is recognised in %s: %s", self._part.name, error)
            yield Step(frame, [lost] if is_news else [], fault=error.cause)
        elif is_news:
            yield step_of(Failure(self._part.name, str(error)))
            if frame.captured_at:
                yield step_of(lost)

    def _end_region(self, frame: Frame) -> Step:
        """Decide what is still in the old region, and report that a fixture's thing is over."""
        step = self._finish()
        if self._options.events and self._holds_thing:
            when = {"frame": frame.index, "time": frame.time, "captured_at": frame.captured_at}
            step.messages.append(Cleared(source=frame.source, **when))  # type: ignore[arg-type]
        return self._note_thing(step)

    def _finish(self) -> Step:
        return self._note_thing(self._watcher.finish()) if self._watcher else Step()

    def _note_thing(self, step: Step) -> Step:
        """Note whether a reported thing is still in view, and return the step."""
        for message in step.messages:
            if isinstance(message, Cleared | Result):
                self._holds_thing = message.type == "event"
        return step
