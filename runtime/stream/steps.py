"""What watching makes of one frame."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ...toolkit.arrays import Pixels
from ...toolkit.parallel import ordered_map
from ..loaded import LoadedModel
from ..results import Box, Report, Result
from .frames import Frame
from .views import View

CurrentModel = Callable[[], LoadedModel]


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
    crops: dict[str, Pixels] = field(default_factory=dict)  # the best view of each event, by its id

    def add_event(self, event: Result, view: View) -> None:
        self.reports.append(event)
        self.crops[str(event.event_id)] = view.pixels


def stamped(result: Result, frame: Frame, box: Box | None) -> Result:
    when = {"frame": frame.index, "time": frame.time, "captured_at": frame.captured_at}
    return replace(result, source=frame.source, box=box, **when)  # type: ignore[arg-type]


def decide(model: LoadedModel, views: Sequence[View]) -> Result:
    """One event from several views; its place and time are those of the first."""
    pictures = [view.pixels for view in views]
    embeddings = np.concatenate(
        list(ordered_map(model.embed, pictures, model.engine.backend.workers))
    )
    event = replace(model.answer(embeddings), type="event", event_id=uuid.uuid4().hex)
    return stamped(event, views[0].frame, views[0].box)
