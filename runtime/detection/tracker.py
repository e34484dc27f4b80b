"""Following detections from frame to frame, so that each thing is one track."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ..results import Box
from .boxes import Detection, centre, covered_share, overlap, union

LOST_SECONDS = 0.4
_LOST_FRAMES = 3
_YOUNG_SECONDS = 0.5
_STILL = 1.5  # pixels of a thumbnail
_FEW_SIGHTINGS, _OTHER_COLOUR = 4, 40  # grey levels in any channel
_SURE_SCORE, _JITTER = 0.5, 0.1  # of a learnt detector; the second in sides of a box


@dataclass(eq=False)
class Track:
    box: Box
    area: int
    born: float
    seen: float
    moved: float  # when it was last anywhere else
    solid: float  # when it last looked like a thing, and not like the place that one has left
    colour: tuple[float, ...] = ()
    sightings: int = 1
    misses: int = 0
    is_alone: bool = True  # seen in this frame, and touching no other track
    velocity: tuple[float, float] = (0.0, 0.0)
    jitter: float = _STILL  # A box that changes by no more has not moved.
    resting_box: Box = field(init=False)
    first_box: Box = field(init=False)

    def __post_init__(self) -> None:
        self.resting_box = self.first_box = self.box

    @property
    def has_travelled(self) -> bool:
        """Whether it has left the place where it appeared."""
        return covered_share(self.box, self.first_box) == 0

    def is_lost(self, time: float) -> bool:
        return self.misses >= _LOST_FRAMES and time - self.seen > LOST_SECONDS

    def is_unlike(self, detection: Detection) -> bool:
        """Things that move further than their spacing in one frame are easily mixed up."""
        if self.sightings > _FEW_SIGHTINGS or not (self.colour and detection.colour):
            return False
        box, other = self.box, detection.box
        has_jumped = min(covered_share(box, other), covered_share(other, box)) < 0.5
        # A sliver at the edge tells little of the colour of the thing that it grows into.
        has_grown = covered_share(box, other) > 0.9
        is_comparable = 1 / 3 < self.area / detection.area < 3 and not has_grown
        change = float(np.abs(np.subtract(self.colour, detection.colour)).max())
        return has_jumped and is_comparable and change > _OTHER_COLOUR

    def expected_box(self, time: float) -> Box:
        x, y, width, height = self.box
        dx, dy = (round(speed * min(time - self.seen, 2 * LOST_SECONDS)) for speed in self.velocity)
        return x + dx, y + dy, width, height

    def update(self, detections: Sequence[Detection], time: float) -> None:
        box, seconds = (
            union([detection.box for detection in detections]),
            max(time - self.seen, 1e-3),
        )
        dx, dy = (centre(box) - centre(self.box)) / seconds
        share = 1.0 if self.sightings == 1 else 0.5
        self.velocity = (
            self.velocity[0] + share * (dx - self.velocity[0]),
            self.velocity[1] + share * (dy - self.velocity[1]),
        )
        if np.abs(np.subtract(box, self.resting_box)).max() > self.jitter:
            self.resting_box, self.moved = box, time
        if not all(detection.is_ghost for detection in detections):
            self.solid = time
        self.box, self.area, self.seen = box, sum(detection.area for detection in detections), time
        self.sightings, self.misses, self.is_alone = self.sightings + 1, 0, True
        self.colour = detections[0].colour

    def pass_behind(self, shared: Box, time: float) -> None:
        """Go on as expected, but within the detection that it shares with another."""
        x, y, width, height = self.expected_box(time)
        x = max(shared[0], min(x, shared[0] + shared[2] - width))
        y = max(shared[1], min(y, shared[1] + shared[3] - height))
        self.box, self.seen, self.misses = (x, y, width, height), time, 0


class Tracker:
    """For blobs: a thing may fall into several, and things that touch make one."""

    def __init__(self) -> None:
        self.tracks: list[Track] = []  # the oldest first

    def step(self, detections: Sequence[Detection], time: float) -> list[Track]:
        """Returns the tracks that have ended."""
        owned: dict[Track, list[Detection]] = {track: [] for track in self.tracks}
        hidden: dict[Track, Box] = {}
        fresh: list[Detection] = []
        nearest = {track: _nearest(track, detections, time) for track in self.tracks}
        for detection in detections:
            claimants = [track for track in self.tracks if nearest[track] is detection]
            # A young track that runs into an older one was a part of it.
            established = [t for t in claimants[1:] if t.seen - t.born > _YOUNG_SECONDS]
            for part in (track for track in claimants[1:] if track not in established):
                del owned[part]
            if established:
                hidden |= dict.fromkeys([claimants[0], *established], detection.box)
            elif claimants:
                owned[claimants[0]].append(detection)
            else:
                fresh.append(detection)
        for detection in list(fresh):
            wholes = (
                t
                for t in owned
                if owned[t] and covered_share(detection.box, t.expected_box(time)) > 0.5
            )
            if (whole := next(wholes, None)) and _is_near(detection.box, owned[whole][0].box):
                owned[whole].append(detection)
                fresh.remove(detection)
        ended = []
        for track, found in owned.items():
            track.is_alone = False
            if found and track.is_unlike(found[0]):
                ended.append(track)
                fresh += found
            elif found:
                track.update(found, time)
            elif track in hidden:
                track.pass_behind(hidden[track], time)
            else:
                track.misses += 1
        ended += [track for track in owned if track.is_lost(time)]
        self.tracks = [track for track in owned if track not in ended]
        self.tracks += [
            Track(b.box, b.area, time, time, time, -np.inf if b.is_ghost else time, b.colour)
            for b in fresh
        ]
        return ended


class InstanceTracker(Tracker):
    """For a learnt detector, each of whose boxes is one thing. Only a sure box begins a track."""

    def step(self, detections: Sequence[Detection], time: float) -> list[Track]:
        # What is new probably moves as the others do, on a belt or under a moving camera.
        flow = [track.velocity for track in self.tracks if track.sightings > 1 and not track.misses]
        costs = []
        for track in self.tracks:
            if flow and track.sightings == 1:
                track.velocity = tuple(np.median(flow, axis=0).tolist())
            costs += [(_cost(track, found, time), track, found) for found in detections]
        free, unseen = list(detections), set(self.tracks)
        for cost, track, found in sorted(costs, key=lambda entry: entry[0]):
            if cost < np.inf and track in unseen and found in free:
                track.jitter = _JITTER * max(found.box[2:])
                track.update([found], time)
                unseen.remove(track)
                free.remove(found)
        for track in unseen:
            track.misses, track.is_alone = track.misses + 1, False
        ended = [track for track in self.tracks if track.is_lost(time)]
        self.tracks = [track for track in self.tracks if track not in ended]
        for found in free:
            # Such as a second box around a part of a thing, or around two things.
            is_double = any(
                max(covered_share(found.box, t.box), covered_share(t.box, found.box)) > 0.8
                for t in self.tracks
                if not t.misses
            )
            if found.score >= _SURE_SCORE and not is_double:
                self.tracks.append(
                    Track(found.box, found.area, time, time, time, time, found.colour)
                )
        return ended


def _cost(track: Track, detection: Detection, time: float) -> float:
    """How unlike its next sighting the detection is; infinite if it cannot be that."""
    expected, box = track.expected_box(time), detection.box
    distance = float(np.linalg.norm(centre(box) - centre(expected))) / max(*expected[2:], *box[2:])
    change = np.abs(np.subtract(track.colour, detection.colour)).max(initial=0) / _OTHER_COLOUR
    reach = 0.5 if change > 1 else 2.0 if track.sightings == 1 and not track.misses else 0.8
    return 1 - overlap(expected, box) + distance + 0.5 * change if distance < reach else np.inf


def _is_near(box: Box, other: Box) -> bool:
    """Whether the gap between them is small beside their sizes."""
    gap = max(
        max(box[n], other[n]) - min(box[n] + box[n + 2], other[n] + other[n + 2]) for n in (0, 1)
    )
    return gap <= 0.25 * max(*box[2:], *other[2:])


def _nearest(track: Track, detections: Sequence[Detection], time: float) -> Detection | None:
    expected = track.expected_box(time)

    def distance(detection: Detection) -> float:
        return float(np.linalg.norm(centre(detection.box) - centre(expected)))

    if overlapping := [
        detection for detection in detections if covered_share(expected, detection.box) > 0
    ]:
        return max(overlapping, key=lambda detection: covered_share(expected, detection.box))
    # With no speed measured yet, a quick thing may have moved by more than its own length.
    reach = 2.5 if track.sightings == 1 else 1.0
    near = [
        detection
        for detection in detections
        if distance(detection) < reach * max(*expected[2:], *detection.box[2:])
    ]
    return (
        min(near, key=distance, default=None) if not track.misses or track.sightings > 1 else None
    )
