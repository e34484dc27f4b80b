"""`--objects`: one event for each thing that a fixed camera sees, from its best few views."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field

from ..detection.crops import Crop
from ..detection.scene import Scene
from ..detection.tracker import Track
from ..results import Result
from ..sources.frames import Frame
from .steps import CurrentModel, Overlay, Step, decide, reconsidered

VIEWS = 3
WHOLE_SECONDS = 0.5  # in full view, after which a thing is decided
AT_EDGE_SECONDS = 2.0  # at rest, for one that is cut by the edge
LEAST_SIGHTINGS, LEAST_SECONDS = 3, 0.15  # Anything briefer is a flicker.
_APART_SECONDS = 0.09  # Closer frames are the same view.
_GAP_SECONDS = 2.0
_GROWTH = 1.15


@dataclass
class _Thing:
    views: list[Crop] = field(default_factory=list)  # the best first
    steady_since: float | None = None  # whole, and no longer growing
    steady_area: int = 0
    result: Result | None = None
    earlier: Result | None = None  # from before a gap in the frames

    def offer(self, view: Crop, area: int, time: float) -> None:
        if not view.is_whole:
            self.steady_since = None
        elif self.steady_since is None or area > _GROWTH * self.steady_area:
            self.steady_since, self.steady_area = time, area
        ranked = sorted([*self.views, view], key=lambda v: (v.is_whole, v.quality), reverse=True)
        self.views = []
        for candidate in ranked:
            gaps = (abs((candidate.frame.time or 0) - (v.frame.time or 0)) for v in self.views)
            is_like_best = (
                candidate.is_whole == ranked[0].is_whole
                and candidate.quality > ranked[0].quality / 2
            )
            if len(self.views) < VIEWS and is_like_best and min(gaps, default=1) >= _APART_SECONDS:
                self.views.append(candidate)


class ObjectWatcher:
    def __init__(self, model: CurrentModel, scene: Scene) -> None:
        self._model, self._scene = model, scene
        self._things: dict[Track, _Thing] = {}
        self._last_seen = 0.0

    def see(self, frame: Frame) -> Step:
        scene, step = self._scene, Step(frame)
        self._conclude(scene.see(frame), step)
        step.messages += scene.changes
        if scene.is_blind:
            return step
        if scene.time - self._last_seen > _GAP_SECONDS:
            # Unseen for so long, any of them may have been swapped for another.
            self._things = {
                t: _Thing(earlier=old.result or old.earlier) for t, old in self._things.items()
            }
        self._last_seen = scene.time
        self._things = {track: self._things.get(track) or _Thing() for track in scene.tracks}
        for track, thing in self._things.items():
            if thing.result is None and (view := scene.crop(track)):
                thing.offer(view, track.area, scene.time)
                is_steady = (
                    thing.steady_since is not None
                    and scene.time - thing.steady_since >= WHOLE_SECONDS
                )
                if (is_steady or scene.time - track.moved > AT_EDGE_SECONDS) and _is_real(track):
                    self._decide(thing, step)
            elif thing.result:
                thing.result = reconsidered(self._model(), thing.result, thing.views)
            if (
                not track.misses
                and thing.views
                and not (thing.result and thing.result.status == "empty")
            ):
                step.overlays.append(Overlay(scene.in_frame(track.box), thing.result))
        return step

    def finish(self) -> Step:
        self._conclude(self._scene.tracks, step := Step())
        return step

    def crops_in_view(self) -> Mapping[Hashable, Crop]:
        return {track: view for track in self._scene.tracks if (view := self._scene.crop(track))}

    def _conclude(self, tracks: list[Track], step: Step) -> None:
        for track in tracks:
            thing = self._things.get(track)
            if thing and thing.views and thing.result is None and _is_real(track):
                self._decide(thing, step)

    def _decide(self, thing: _Thing, step: Step) -> None:
        thing.result = decide(self._model(), thing.views)
        is_same = thing.earlier is not None and thing.earlier.class_id == thing.result.class_id
        if thing.result.status != "empty" and not is_same:
            step.add_event(thing.result, thing.views)


def _is_real(track: Track) -> bool:
    return track.sightings >= LEAST_SIGHTINGS and track.solid - track.born >= LEAST_SECONDS
