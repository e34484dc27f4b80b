"""What has happened lately: events for people and followers, and unknown things to teach from."""

from __future__ import annotations

import threading
import uuid
from collections import Counter, deque
from dataclasses import dataclass
from itertools import islice
from typing import Any

from ...toolkit.common.arrays import Pixels
from ...toolkit.data.pictures import read_picture
from ...toolkit.model.preprocessing import fitted
from ..detection.background import changed_share, thumbnail
from ..detection.example_selection import ExampleSelector, Shot
from ..events.steps import Step
from ..results import Message, Result
from ..sources.frames import within
from .errors import GoneError
from .schemas import Unknown

KEPT_EVENTS, KEPT_UNKNOWNS = 1000, 12
LASTING_SECONDS = 0.4  # An answer for every frame counts as news when it has held for so long.
_SAMPLE_SECONDS = 1.0
_OTHER_SCENE = 0.02  # of the picture
_LARGEST_SIDE = 640


@dataclass(frozen=True)
class _UnknownThing:
    picks: list[Shot]
    nearest: str | None
    small: Pixels


class History:
    def __init__(self) -> None:
        self.answers: Counter[tuple[str, str]] = Counter()  # by status and label
        self.count = 0  # of events, ever
        self._events: deque[dict[str, Any]] = deque(maxlen=KEPT_EVENTS)
        self._unknowns: dict[str, _UnknownThing] = {}
        self._lock = threading.Lock()
        self._holding: Result | None = None
        self._told: object = None
        self._sampled = 0.0

    def add(self, step: Step) -> None:
        for message in step.messages:
            if isinstance(message, Result):
                self.answers[message.status, message.label or ""] += 1
            if isinstance(message, Result) and message.type == "result":
                self._add_frame(message, step)
                continue
            self._tell(message)
            if isinstance(message, Result) and message.status == "unknown":
                self._keep(message, step.crops[str(message.event_id)])

    def since(self, count: int) -> list[tuple[int, dict[str, Any]]]:
        """Numbered from 1. A follower that is too far behind misses the oldest."""
        with self._lock:
            skipped = max(0, len(self._events) - (self.count - count))
            first = self.count - len(self._events) + skipped + 1
            return list(enumerate(islice(self._events, skipped, None), first))

    def unknowns(self) -> list[Unknown]:
        with self._lock:
            return [Unknown(id, len(s.picks), s.nearest) for id, s in self._unknowns.items()][::-1]

    def pictures_of(self, unknown_id: str) -> list[Shot]:
        if (unknown := self._unknowns.get(unknown_id)) is None:
            raise GoneError("That unknown thing is no longer kept. Show it again.")
        return unknown.picks

    def forget(self, unknown_id: str) -> None:
        with self._lock:
            self._unknowns.pop(unknown_id, None)

    def _add_frame(self, result: Result, step: Step) -> None:
        answer, now = (result.status, result.class_id), result.time or 0
        if self._holding is None or (self._holding.status, self._holding.class_id) != answer:
            self._holding = result
        if step.frame is None or now - (self._holding.time or 0) < LASTING_SECONDS:
            return
        if answer != self._told:
            self._told = answer
            self._tell(result)
        # Nothing tells where one unknown thing ends and the next begins, so each is one picture.
        if result.status == "unknown" and now - self._sampled >= _SAMPLE_SECONDS:
            self._sampled, region = now, within(read_picture(step.frame.picture), result.box)
            small = thumbnail(region)
            with self._lock:
                held = [s.small for s in self._unknowns.values() if s.small.shape == small.shape]
            if all(changed_share(small, other) > _OTHER_SCENE for other in held):
                self._keep(result, [region])

    def _tell(self, message: Message) -> None:
        with self._lock:
            self._events.append(message.to_dict())
            self.count += 1

    def _keep(self, result: Result, views: list[Pixels]) -> None:
        key, picker = result.event_id or uuid.uuid4().hex, ExampleSelector(len(views))
        for number, view in enumerate(views):
            picker.offer(f"unknown-{key[:12]}-frame{number}", fitted(view, _LARGEST_SIDE))
        nearest = result.candidates[0].label if result.candidates else None
        unknown = _UnknownThing(picker.chosen(), nearest, thumbnail(views[0]))
        with self._lock:
            self._unknowns = dict([*self._unknowns.items(), (key, unknown)][-KEPT_UNKNOWNS:])
