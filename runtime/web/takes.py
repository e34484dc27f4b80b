"""Examples that are collected from the camera while someone holds a button."""

from __future__ import annotations

import math
import threading
import time
import uuid
from collections.abc import Hashable

from ..detection.example_selection import ExampleSelector, Shot
from ..events.steps import Watcher
from .errors import GoneError

EXAMPLES = 10
LONGEST_SECONDS = 30.0
_KEPT = 8
_FIRST_FRAME_SECONDS = 1.0


class _Take:
    def __init__(self) -> None:
        self.id, self.end = uuid.uuid4().hex[:12], time.monotonic() + LONGEST_SECONDS
        self.has_seen = threading.Event()
        # A thing in a hand is always cut by the edge; such views serve if there are no others.
        self.whole, self.cut = ExampleSelector(EXAMPLES), ExampleSelector(EXAMPLES)
        self.thing: list[Hashable] = []


class Takes:
    def __init__(self) -> None:
        self._takes: dict[str, _Take] = {}
        self._lock = threading.Lock()

    def start(self) -> str:
        with self._lock:
            take = _Take()
            self._takes = dict([*self._takes.items(), (take.id, take)][-_KEPT:])
            return take.id

    def feed(self, watcher: Watcher) -> None:
        """Each take stays with the largest thing that it saw first."""
        with self._lock:
            running = [take for take in self._takes.values() if time.monotonic() < take.end]
            if not (crops_in_view := watcher.crops_in_view() if running else None):
                return
            largest = max(crops_in_view, key=lambda key: math.prod(crops_in_view[key].box[2:]))
            for take in running:
                take.thing = take.thing or [largest]
                if view := crops_in_view.get(take.thing[0]):
                    picker = take.whole if view.is_whole else take.cut
                    picker.offer(f"take-{take.id}-frame{view.frame.index:06}", view.pixels)
                    take.has_seen.set()

    def finish(self, take_id: str) -> list[Shot]:
        if (take := self._takes.get(take_id)) is None:
            raise GoneError("That take is no longer there. Hold the button again.")
        take.has_seen.wait(_FIRST_FRAME_SECONDS)
        with self._lock:
            take.end = 0
        return take.whole.chosen() or take.cut.chosen()

    def forget(self, take_id: str) -> None:
        with self._lock:
            self._takes.pop(take_id, None)
