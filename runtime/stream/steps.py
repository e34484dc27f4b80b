"""What watching makes of one frame."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

from ...toolkit.arrays import Pixels
from ..results import Box, Report, Result, SourceChange
from .frames import Failure, Frame
from .views import View


class Judge(Protocol):
    """What watching needs of a model."""

    @property
    def id(self) -> str | None: ...
    @property
    def knows_empty(self) -> bool: ...
    def recognise(self, views: Sequence[Pixels]) -> Result: ...


CurrentModel = Callable[[], Judge]


@dataclass(frozen=True)
class Mark:
    """Something to draw on the frame."""

    box: Box | None  # None for the whole picture
    result: Result | None  # None while undecided


@dataclass
class Step:
    frame: Frame | None = None
    reports: list[Report] = field(default_factory=list)
    marks: list[Mark] = field(default_factory=list)
    crops: dict[str, list[Pixels]] = field(default_factory=dict)  # by event id, the best first

    def add_event(self, event: Result, views: Sequence[View]) -> None:
        self.reports.append(event)
        self.crops[str(event.event_id)] = [view.pixels for view in views]


class Watcher(Protocol):
    def see(self, frame: Frame) -> Step: ...

    def finish(self) -> Step:
        """Decide what is still in view."""

    def sights(self) -> Mapping[Hashable, View]:
        """Each thing in the last frame as the model would be shown it, under a key that lasts."""


def step_of(item: Failure | SourceChange) -> Step:
    if isinstance(item, SourceChange):
        return Step(reports=[item])
    return Step(reports=[Result(status="error", source=item.source, error=item.error)])


def stamped(result: Result, frame: Frame, box: Box | None) -> Result:
    when = {"frame": frame.index, "time": frame.time, "captured_at": frame.captured_at}
    return replace(result, source=frame.source, box=box, **when)  # type: ignore[arg-type]


def decide(model: Judge, views: Sequence[View]) -> Result:
    """One event from several views; its place and time are those of the first."""
    result = model.recognise([view.pixels for view in views])
    event = replace(result, type="event", event_id=uuid.uuid4().hex)
    return stamped(event, views[0].frame, views[0].box)


def reconsidered(model: Judge, event: Result, views: Sequence[View]) -> Result:
    """What the model says now of a thing that was reported. It is no new event."""
    if event.model == model.id:
        return event
    return replace(decide(model, views), event_id=event.event_id)
