"""Following blobs from frame to frame, so that each thing is one track."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ..results import Box
from .background import Blob

LOST_SECONDS = 0.4
_LOST_FRAMES = 3
_YOUNG_SECONDS = 0.5
_STILL = 1.5  # pixels of a thumbnail


@dataclass(eq=False)
class Track:
    box: Box
    area: int
    born: float
    seen: float
    moved: float  # when it was last anywhere else
    solid: float  # when it last looked like a thing, and not like the place that one has left
    sightings: int = 1
    misses: int = 0
    is_alone: bool = True  # seen in this frame, and touching no other track
    velocity: tuple[float, float] = (0.0, 0.0)
    resting_box: Box = field(init=False)

    def __post_init__(self) -> None:
        self.resting_box = self.box

    def expected_box(self, time: float) -> Box:
        x, y, width, height = self.box
        dx, dy = (round(speed * min(time - self.seen, 2 * LOST_SECONDS)) for speed in self.velocity)
        return x + dx, y + dy, width, height

    def update(self, blobs: Sequence[Blob], time: float) -> None:
        box, seconds = union([blob.box for blob in blobs]), max(time - self.seen, 1e-3)
        dx, dy = (_centre(box) - _centre(self.box)) / seconds
        share = 1.0 if self.sightings == 1 else 0.5
        self.velocity = (
            self.velocity[0] + share * (dx - self.velocity[0]),
            self.velocity[1] + share * (dy - self.velocity[1]),
        )
        if np.abs(np.subtract(box, self.resting_box)).max() > _STILL:
            self.resting_box, self.moved = box, time
        if not all(blob.is_ghost for blob in blobs):
            self.solid = time
        self.box, self.area, self.seen = box, sum(blob.area for blob in blobs), time
        self.sightings, self.misses, self.is_alone = self.sightings + 1, 0, True

    def pass_behind(self, shared: Box, time: float) -> None:
        """Go on as expected, but within the blob that it shares with another."""
        x, y, width, height = self.expected_box(time)
        x = max(shared[0], min(x, shared[0] + shared[2] - width))
        y = max(shared[1], min(y, shared[1] + shared[3] - height))
        self.box, self.seen, self.misses = (x, y, width, height), time, 0


class Tracker:
    def __init__(self) -> None:
        self.tracks: list[Track] = []  # the oldest first

    def step(self, blobs: Sequence[Blob], time: float) -> list[Track]:
        """Returns the tracks that have ended."""
        owned: dict[Track, list[Blob]] = {track: [] for track in self.tracks}
        hidden: dict[Track, Box] = {}
        fresh: list[Blob] = []
        nearest = {track: _nearest(track, blobs, time) for track in self.tracks}
        for blob in blobs:
            claimants = [track for track in self.tracks if nearest[track] is blob]
            # A young track that runs into an older one was a part of it.
            established = [t for t in claimants[1:] if t.seen - t.born > _YOUNG_SECONDS]
            for part in (track for track in claimants[1:] if track not in established):
                del owned[part]
            if established:
                hidden |= dict.fromkeys([claimants[0], *established], blob.box)
            elif claimants:
                owned[claimants[0]].append(blob)
            else:
                fresh.append(blob)
        for blob in list(fresh):
            wholes = (
                t for t in owned if owned[t] and _covered(blob.box, t.expected_box(time)) > 0.5
            )
            if (whole := next(wholes, None)) and _is_near(blob.box, owned[whole][0].box):
                owned[whole].append(blob)
                fresh.remove(blob)
        for track, found in owned.items():
            track.is_alone = False
            if found:
                track.update(found, time)
            elif track in hidden:
                track.pass_behind(hidden[track], time)
            else:
                track.misses += 1
        ended = [t for t in owned if t.misses >= _LOST_FRAMES and time - t.seen > LOST_SECONDS]
        self.tracks = [track for track in owned if track not in ended]
        self.tracks += [
            Track(b.box, b.area, time, time, time, -np.inf if b.is_ghost else time) for b in fresh
        ]
        return ended


def union(boxes: Sequence[Box]) -> Box:
    left, top = min(box[0] for box in boxes), min(box[1] for box in boxes)
    right, bottom = max(box[0] + box[2] for box in boxes), max(box[1] + box[3] for box in boxes)
    return left, top, right - left, bottom - top


def _centre(box: Box) -> np.ndarray:
    return np.array([box[0] + box[2] / 2, box[1] + box[3] / 2])


def _covered(box: Box, other: Box) -> float:
    """The share of `box` that lies in `other`."""
    across, down = (
        max(0, min(box[n] + box[n + 2], other[n] + other[n + 2]) - max(box[n], other[n]))
        for n in (0, 1)
    )
    return across * down / (box[2] * box[3])


def _is_near(box: Box, other: Box) -> bool:
    """Whether the gap between them is small beside their sizes."""
    gap = max(
        max(box[n], other[n]) - min(box[n] + box[n + 2], other[n] + other[n + 2]) for n in (0, 1)
    )
    return gap <= 0.25 * max(*box[2:], *other[2:])


def _nearest(track: Track, blobs: Sequence[Blob], time: float) -> Blob | None:
    expected = track.expected_box(time)

    def distance(blob: Blob) -> float:
        return float(np.linalg.norm(_centre(blob.box) - _centre(expected)))

    if overlapping := [blob for blob in blobs if _covered(expected, blob.box) > 0]:
        return max(overlapping, key=lambda blob: _covered(expected, blob.box))
    # With no speed measured yet, a quick thing may have moved by more than its own length.
    reach = 2.5 if track.sightings == 1 else 1.0
    near = [blob for blob in blobs if distance(blob) < reach * max(*expected[2:], *blob.box[2:])]
    return (
        min(near, key=distance, default=None) if not track.misses or track.sightings > 1 else None
    )
