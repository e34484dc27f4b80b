"""Examples that are collected from the camera while someone holds a button."""

from __future__ import annotations

import math
import threading
import time
import uuid
from collections.abc import Hashable, Mapping
from itertools import chain, count

from ..detection.crops import Crop
from ..detection.example_selection import ExampleSelector, Shot
from ..events.steps import Watcher
from .errors import GoneError
from .schemas import Recording

EXAMPLES = 10
LONGEST_SECONDS = 30.0
_KEPT_TAKES = 12
_KEPT_THINGS = 3  # of one take, besides those in view
_MIN_AREA_SHARE = 0.1  # of the largest thing's area; a smaller thing is ranked last
_FIRST_FRAME_SECONDS = 1.0
_GONE = "That recording is no longer there. Hold the button again."


class _ThingCrops:
    """Collects the best crops of one thing."""

    def __init__(self, name: str) -> None:
        self.frames = self.area = 0  # The area is its largest.
        self._name = name
        # A thing in a hand is always cut by the edge; such crops serve if there are no others.
        self._whole, self._cut = ExampleSelector(EXAMPLES), ExampleSelector(EXAMPLES)

    def add(self, crop: Crop) -> None:
        self.frames += 1
        self.area = max(self.area, math.prod(crop.box[2:]))
        name = f"{self._name}-frame{crop.frame.index:06}"
        (self._whole if crop.is_whole else self._cut).offer(name, crop.pixels, crop.shown_in)

    def chosen(self) -> list[Shot]:
        return self._whole.chosen() or self._cut.chosen()


class _Take:
    def __init__(self, region: str | None) -> None:
        self._region = region
        self.id = uuid.uuid4().hex[:12]
        self.end = time.monotonic() + LONGEST_SECONDS
        self.has_seen = threading.Event()
        self.shots: list[list[Shot]] = [[]]  # by thing; until the end, only the likeliest
        self.recording = Recording(self.id, None, 0, [])
        self._things: dict[Hashable, _ThingCrops] = {}
        self._numbers = count(1)

    def feed(self, in_view: Mapping[Hashable, Crop]) -> None:
        in_view = {key: crop for key, crop in in_view.items() if self._region in (None, key)}
        for key, crop in in_view.items():
            if key not in self._things:
                self._things[key] = _ThingCrops(f"take-{self.id}-{next(self._numbers)}")
            self._things[key].add(crop)
        if not (ranked := self._ranked()):
            return
        self.shots = [shots := self._things[ranked[0]].chosen()]
        box = seen.box if (seen := in_view.get(ranked[0])) else None
        self.recording = Recording(self.id, box, len(shots), [shot.name for shot in shots])
        self.has_seen.set()
        for key in [key for key in ranked if key not in in_view][_KEPT_THINGS:]:
            del self._things[key]

    def finish(self) -> None:
        self.end = 0
        if ranked := self._ranked():
            self.shots = [self._things[key].chosen() for key in ranked[:_KEPT_THINGS]]
            self._things = {}

    def _ranked(self) -> list[Hashable]:
        """Rank first the thing that was in view longest, unless it is tiny beside another."""
        largest = max((thing.area for thing in self._things.values()), default=0)

        def rank(key: Hashable) -> tuple[bool, int, int]:
            thing = self._things[key]
            return thing.area < _MIN_AREA_SHARE * largest, -thing.frames, -thing.area

        return sorted(self._things, key=rank)


class Takes:
    """Holds one camera's latest takes. The camera's thread feeds those that are recording."""

    def __init__(self) -> None:
        self._takes: dict[str, _Take] = {}  # It is replaced whole, so reading needs no lock.
        self._lock = threading.Lock()

    def start(self, region: str | None = None) -> str:
        with self._lock:
            take = _Take(region)
            self._takes = dict([*self._takes.items(), (take.id, take)][-_KEPT_TAKES:])
            return take.id

    def feed(self, watcher: Watcher) -> None:
        with self._lock:
            if running := self._running():
                in_view = watcher.crops_in_view()
                for take in running:
                    take.feed(in_view)

    def recordings(self) -> list[Recording]:
        return [take.recording for take in self._running()]

    def finish(self, take_id: str) -> list[list[Shot]]:
        """Stop recording, and return each thing's pictures, the likeliest to be meant first."""
        if (take := self._takes.get(take_id)) is None:
            raise GoneError(_GONE)
        take.has_seen.wait(_FIRST_FRAME_SECONDS)
        with self._lock:
            take.finish()
        return take.shots

    def shot(self, name: str) -> Shot:
        for take in self._takes.values():
            for shot in chain.from_iterable(take.shots):
                if shot.name == name:
                    return shot
        raise GoneError(_GONE)

    def forget(self, take_id: str) -> None:
        with self._lock:
            self._takes = {key: take for key, take in self._takes.items() if key != take_id}

    def _running(self) -> list[_Take]:
        return [take for take in self._takes.values() if time.monotonic() < take.end]
