"""`--objects`: one event for each thing that a camera sees, from its best few views."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field, replace
from functools import partial

from ..detection.boxes import covered_share
from ..detection.crops import Crop
from ..detection.scene import Scene
from ..detection.tracker import Track
from ..results import Crossing, Line, Missed, Result
from ..sources.frames import Frame
from .crossings import Trajectory
from .steps import CurrentModel, Overlay, Step, decide, reconsidered

VIEWS = 3
WHOLE_SECONDS = 0.5  # in full view, after which a thing is decided
AT_EDGE_SECONDS = 2.0  # at rest, for one that is cut by the edge
LEAST_SIGHTINGS, LEAST_SECONDS = 3, 0.15  # to be judged; anything briefer may be a flicker
BACKLOG = 32  # things that may wait for the encoder
OVERDUE_SECONDS = 8.0  # after which a thing's wait for the encoder is a fault
_APART_SECONDS = 0.09  # Closer frames are the same view.
_GAP_SECONDS = 2.0
_GROWTH = 1.15
_SLIVER = 0.005  # of the picture


@dataclass(eq=False)
class _Thing:
    trajectory: Trajectory | None  # if there is a line
    views: list[Crop] = field(default_factory=list)  # the best first
    steady_since: float | None = None  # whole, and no longer growing
    steady_area: int = 0
    pending: Future[Result] | None = None  # while the model is being asked
    asked: float = 0.0  # when that began
    result: Result | None = None
    earlier: Result | None = None  # from before a gap in the frames
    has_left: bool = False
    was_missed: bool = False

    @property
    def is_undecided(self) -> bool:
        return self.result is None and self.pending is None

    @property
    def crossing(self) -> Crossing | None:
        return self.trajectory.crossing if self.trajectory else None

    def collect(self) -> None:
        """Take the model's answer, if it has come."""
        if self.pending and self.pending.done():
            self.result, self.pending = self.pending.result(), None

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
    """With a line, a thing's event waits until it has crossed, or has left without crossing."""

    def __init__(
        self, model: CurrentModel, scene: Scene, line: Line | None = None, latency: float = 0
    ) -> None:
        self._model, self._scene, self._line, self._latency = model, scene, line, latency
        self._things: dict[Track, _Thing] = {}
        self._unreported: list[_Thing] = []  # in the order in which the model was asked
        self._encoder = ThreadPoolExecutor(1)
        self._last_seen = 0.0

    def see(self, frame: Frame) -> Step:
        scene, step = self._scene, Step(frame)
        self._conclude(scene.see(frame), step)
        self._report(step)
        step.messages += scene.changes
        step.is_blind = scene.is_blind
        if any(t.pending and scene.time - t.asked > OVERDUE_SECONDS for t in self._unreported):
            step.fault = f"the encoder is more than {OVERDUE_SECONDS:g} s behind"
        if scene.is_blind:
            return step
        before, is_after_gap = self._things, scene.time - self._last_seen > _GAP_SECONDS
        self._last_seen, self._things = scene.time, {}
        for track in scene.tracks:
            old = before.get(track)
            # Unseen for so long, any of them may have been swapped for another.
            thing = old if old and not is_after_gap else self._new_thing(old)
            self._things[track] = thing
            self._follow(track, thing)
        for track, thing in before.items():
            thing.has_left |= self._things.get(track) is not thing
        self._report(step)
        for track, thing in self._things.items():
            is_empty = thing.result and thing.result.status == "empty"
            if thing.views and not (track.misses or is_empty):
                step.overlays.append(Overlay(scene.in_frame(track.box), thing.result))
        return step

    def finish(self) -> Step:
        self._conclude(self._scene.tracks, step := Step())
        wait([thing.pending for thing in self._unreported if thing.pending])
        self._report(step)
        return step

    def crops_in_view(self) -> Mapping[Hashable, Crop]:
        return dict(self._scene.examples().items())

    def _new_thing(self, old: _Thing | None) -> _Thing:
        trajectory = Trajectory(self._line, self._latency) if self._line else None
        return _Thing(trajectory, earlier=(old.result or old.earlier) if old else None)

    def _follow(self, track: Track, thing: _Thing) -> None:
        scene = self._scene
        thing.collect()
        if thing.trajectory and not track.misses:
            thing.trajectory.add(scene.in_frame(track.box), scene.is_whole(track), scene.frame)
        if thing.is_undecided and (view := scene.crop(track)):
            thing.offer(view, track.area, scene.time)
            since = thing.steady_since
            is_due = (
                (since is not None and scene.time - since >= WHOLE_SECONDS)
                or scene.time - track.moved > AT_EDGE_SECONDS
                or (thing.crossing and thing.views[0].is_whole)
            )
            if is_due and _is_real(track) and self._has_room():
                self._decide(thing)
        elif thing.result and not thing.pending and thing.result.model != self._model().id:
            self._ask(thing, partial(reconsidered, self._model(), thing.result, thing.views))

    def _conclude(self, tracks: list[Track], step: Step) -> None:
        for track in tracks:
            if (thing := self._things.get(track)) is None:
                continue
            if not (thing.is_undecided and thing.views) or self._is_scrap(track, thing):
                thing.has_left = True
            elif not _is_real(track):
                self._miss(thing, "it was in view too briefly", step)
            elif not self._has_room():
                self._miss(thing, "the encoder is too far behind", step)
            else:
                thing.has_left = True
                self._decide(thing)

    def _is_scrap(self, track: Track, thing: _Thing) -> bool:
        """Whether it was the first sliver of a thing that has since come in as another track."""
        is_sliver = track.area < _SLIVER * self._scene.small[..., 0].size
        later = (other.first_box for other in self._scene.tracks if other.born > track.born)
        is_followed = any(covered_share(track.box, box) for box in later)
        return is_sliver and is_followed and not (_is_real(track) or thing.views[0].is_whole)

    def _has_room(self) -> bool:
        return sum(bool(thing.pending) for thing in self._unreported) < BACKLOG

    def _decide(self, thing: _Thing) -> None:
        self._unreported.append(thing)
        self._ask(thing, partial(decide, self._model(), thing.views))

    def _ask(self, thing: _Thing, question: Callable[[], Result]) -> None:
        """A live source goes on being tracked meanwhile. A file can wait."""
        if self._scene.frame.captured_at:
            thing.pending, thing.asked = self._encoder.submit(question), self._scene.time
        else:
            thing.result = question()

    def _report(self, step: Step) -> None:
        for thing in list(self._unreported):
            thing.collect()
            is_before_line = thing.trajectory and not (thing.crossing or thing.has_left)
            if thing.result is None or is_before_line:
                continue
            self._unreported.remove(thing)
            is_same = thing.earlier is not None and thing.earlier.class_id == thing.result.class_id
            if thing.result.status != "empty" and (thing.crossing or not is_same):
                step.add_event(replace(thing.result, crossing=thing.crossing), thing.views)

    def _miss(self, thing: _Thing, reason: str, step: Step) -> None:
        if thing.was_missed or thing.earlier:
            return
        thing.was_missed, frame = True, thing.views[0].frame
        missed = Missed(
            source=frame.source,
            reason=reason,
            frame=frame.index,
            time=frame.time,
            captured_at=frame.captured_at,
            event_id=uuid.uuid4().hex,
            box=thing.views[0].box,
            crossing=thing.crossing,
        )
        step.add_event(missed, thing.views)


def _is_real(track: Track) -> bool:
    has_lasted = track.solid - track.born >= LEAST_SECONDS or track.has_travelled
    return track.sightings >= LEAST_SIGHTINGS and has_lasted
