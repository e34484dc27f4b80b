"""One camera of a running station: its steps, its state and its counts."""

from __future__ import annotations

import threading
import time
from collections import Counter
from collections.abc import Callable, Generator
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Literal

from ...toolkit.common.errors import cause_of
from ...toolkit.common.progress import log
from ..events.event_ids import EventIds
from ..events.steps import Classifier, Step, step_of
from ..events.triggers import Triggers
from ..fleet.following import ChannelFollower
from ..results import (
    Check,
    Message,
    Missed,
    Recrossed,
    Result,
    SourceChange,
    answer_of,
    is_expected,
)
from ..sources.frames import Failure, source_change
from ..sources.resolving import as_live
from .class_limit import LimitedModels
from .feeding import Controls
from .models import Comparison, Expectations, StoredModels
from .options import WatchOptions
from .site import CameraSettings
from .watching import watch

CameraState = Literal["starting", "live", "lost"]

STALL_SECONDS = 8.0
RESTART_SECONDS = 2.0


class WatchedCamera:
    """Runs on a thread of its own. Other threads read its state, and use its `controls`."""

    def __init__(
        self,
        settings: CameraSettings,
        models: StoredModels,
        is_served: bool = False,
        has_journal: bool = False,
        follower: ChannelFollower | None = None,
    ) -> None:
        self.settings = settings
        self.models = models
        self.follower = follower
        self._limited = LimitedModels(models, settings.watching.only)
        self.name = settings.name
        live = as_live(settings.sources[-1])
        self.is_live = bool(live)
        self.source = live.name if live else str(settings.sources[-1])
        options = settings.watching
        self.triggers = Triggers(self.name, self.source, options.deadline, options.latency)
        self.controls = Controls(options, self.triggers, is_served)
        self._expectations = Expectations(self.name)
        self._event_ids = EventIds() if has_journal else None
        self.state: CameraState = "starting"
        self.counts: Counter[str] = Counter()  # things by answer, and checks by outcome
        self.net_counts: Counter[str] = Counter()  # crossings by answer; left and up count -1
        self._why_lost: str | None = None
        self._last_frame = time.monotonic()
        self._last_fault: str | None = None
        self._is_blind = True

    @property
    def options(self) -> WatchOptions:
        return self.controls.options

    @property
    def model(self) -> Classifier:
        """Return the current model, as far as this camera may answer with its classes."""
        return self._limited.current

    @property
    def is_triggered(self) -> bool:
        return self.options.triggered

    @property
    def answers_every_frame(self) -> bool:
        return self.options.mode == "frames"

    @property
    def fault(self) -> str | None:
        """Return why nothing is recognised, or else why something expected can never be."""
        fault = self._stream_fault or self.compare_with_model().fault
        return fault and fault.rstrip(".")

    def compare_with_model(self) -> Comparison:
        """Return what the options ask that the model lacks, and log what is new of it."""
        return self._expectations.compare(self.options, self.models.current)

    @property
    def is_stalled(self) -> bool:
        """Tell whether the camera hangs, in an engine or an output. It then sends no message."""
        return self.state == "live" and time.monotonic() - self._last_frame > STALL_SECONDS

    @property
    def _stream_fault(self) -> str | None:
        """Return why nothing is being recognised, unless the camera is only starting."""
        if self.state != "live":
            return self._why_lost if self.state == "lost" else None
        if self.is_stalled:
            return f"no picture has been looked at for {time.monotonic() - self._last_frame:.0f} s"
        return self._last_fault

    @property
    def is_ready(self) -> bool:
        """Tell whether a thing that came now would be judged."""
        is_seeing = self.state == "live" and not (self._stream_fault or self._is_blind)
        return is_seeing and self.models.current.id is not None

    def run(self, report: Callable[[Step], None], stop: threading.Event, restarts: bool) -> None:
        """Report every step, until the sources end or `stop` is set.

        With `restarts`, an error is reported as this camera's own, and a live one begins again.
        """
        with ExitStack() as stack:
            if self.is_triggered:
                stack.enter_context(self.triggers.accepting(lambda s: report(self._tagged(s))))
            with closing(self._steps(stop, restarts)) as steps:
                for step in steps:
                    report(self._process(step))
            self._mark_lost(self._why_lost or "its source has ended")
            if self.is_triggered and self.is_live and restarts:
                stop.wait()  # Its triggers are still owed their failures.

    def _process(self, step: Step) -> Step:
        """Update the camera's state from a step, and return the step ready for the outputs."""
        for message in step.messages:
            if isinstance(message, SourceChange) and message.state == "lost":
                if not step.frame:  # With a picture, it stays live, and the step has the fault.
                    self._mark_lost(message.error)
            elif isinstance(message, SourceChange) and message.state == "back":
                self.state, self._why_lost = "starting", None  # until its first frame
                self.triggers.fault = None
            elif isinstance(message, Result) and message.error and self.state != "lost":
                self._why_lost = message.error  # in case the source ends with it
        if step.frame and self.state != "lost":
            self._last_frame = time.monotonic()
            self._last_fault = step.fault
            self._is_blind = step.is_blind
            self.triggers.fault = step.fault
            self.state = "live"
        self.compare_with_model()  # so that it is logged, even if nobody asks for the state
        if self._event_ids:
            self._event_ids.assign(step)
        return self._tagged(step)

    def _mark_lost(self, cause: str | None) -> None:
        self.state = "lost"
        self._why_lost = cause
        self.triggers.fault = f"the camera is lost: {cause}"

    def _tagged(self, step: Step) -> Step:
        """Count the step's answers, and add the camera's name, the verdicts and the counts."""
        step.camera = self.name
        step.messages = list(map(self._tagged_message, step.messages))
        step.overlays = [
            replace(o, passed=self._verdict(o.result)) if o.result and o.passed is None else o
            for o in step.overlays
        ]
        return step

    def _tagged_message(self, message: Message) -> Message:
        if isinstance(message, Check) and message.event_id:
            self.counts["passed" if message.passed else "failed"] += 1
        elif isinstance(message, Missed | Result) and message.type != "result":
            self.counts[key := _counted_as(message)] += 1
            message = replace(message, count=self.counts[key] if self.name else None)
        if isinstance(message, Missed | Recrossed | Result) and message.crossing:
            key = _counted_as(message)
            self.net_counts[key] += 1 if message.crossing.direction in ("right", "down") else -1
            message = replace(message, net_count=self.net_counts[key])
        if isinstance(message, Result):
            message = replace(message, passed=self._verdict(message))
        return replace(message, camera=self.name) if self.name else message

    def _verdict(self, result: Result) -> bool | None:
        """Tell whether a thing passes. Without an `expect`, only a model that inspects judges."""
        expect = self.options.expect or None
        is_judged = expect is not None or result.defect_score is not None
        return is_expected(result, expect) if is_judged else None

    def _steps(self, stop: threading.Event, restarts: bool) -> Generator[Step, None, None]:
        is_down = False
        while not stop.is_set():
            steps = watch(self._limited, self.settings.sources, self.options, stop, self.controls)
            try:
                with closing(steps):
                    for step in steps:
                        if is_down and step.frame:
                            is_down = False
                            yield step_of(source_change(self.source, "back"))
                        yield step
                return
            except Exception as error:
                if not restarts:
                    raise
                cause = cause_of(error)
            if not self.is_live:
                yield step_of(Failure(self.source, cause))
                return
            if not is_down:
                log.warning("The camera %s failed, and is started again: %s", self.name, cause)
                yield step_of(source_change(self.source, "lost", cause))
            is_down = True
            stop.wait(RESTART_SECONDS)


def _counted_as(message: Missed | Recrossed | Result) -> str:
    if isinstance(message, Recrossed):
        return message.answer
    return "missed" if isinstance(message, Missed) else answer_of(message)
