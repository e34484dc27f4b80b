"""Following detections from frame to frame, so that each thing is one track."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..results import Box
from .boxes import Detection, centre, covered_share, grown, is_clear_of_edge, overlap
from .templates import Blob, Search
from .tracks import OTHER_COLOUR, Track

_YOUNG_SECONDS = 0.5
_GROWN = 1.5  # times a thing's area; a blob as large holds something else too
_CLEAR_MATCH = 0.8  # the share of its template that a thing must show to be cropped
_SAME_PLACE = 0.6  # IoU
_SURE_SCORE = 0.5  # of a learnt detector
_JITTER = 0.1  # of a learnt detector's box, in its sides


class Tracker:
    """Tracks blobs. A thing may fall into several, and things that touch make one."""

    def __init__(self) -> None:
        self.tracks: list[Track] = []  # the oldest first
        self.bounds: Box = (0, 0, 0, 0)  # of the picture; a thing that vanishes in it may be hidden

    def step(self, detections: Sequence[Detection], time: float) -> list[Track]:
        """Take one frame's detections, and return the tracks that have ended."""
        for track in self.tracks:
            track.is_clear = track.is_touching = False
        shown = [track for track in self.tracks if not track.is_hidden]
        nearest = {track: _nearest(track, detections, time) for track in shown}
        rests: list[Detection] = []
        for detection in detections:
            claimants = [track for track in shown if nearest[track] is detection]
            rests += self._split(detection, self._without_parts(claimants), time)
        waiting = [track for track in self.tracks if not track.is_touching]
        claims = _claims(waiting, rests, time, self.bounds)
        fresh = [rest for rest in rests if not claims[rest]]
        ended = []
        for rest, claimants in claims.items():
            if len(claimants) > 1:
                self._assign_shared(rest, claimants, time)
            elif claimants and claimants[0].is_unlike(rest):
                ended += claimants
                fresh.append(rest)
            elif claimants and self._has_merged_with_newcomer(claimants[0], rest):
                claimants[0].pass_behind(rest.box, time)
                self.tracks.append(Track(rest, time))
                self.tracks[-1].has_covered = True
            elif claimants:
                parts = [other for other in fresh if _is_part(other, rest, claimants[0], time)]
                fresh = [other for other in fresh if other not in parts]
                self._update(claimants[0], [rest, *parts], time)
        for track in waiting:
            track.misses += not any(track in claimants for claimants in claims.values())
        ended += [track for track in self.tracks if track.is_lost(time, self.bounds)]
        self.tracks = [track for track in self.tracks if track not in ended]
        # Amid things that touch, a rest that no track expects is a shadow or an ill-matched rim.
        for rest in fresh:
            if rest in detections or not is_clear_of_edge(rest.box, self.bounds):
                self.tracks.append(Track(rest, time))
                self.tracks[-1].is_distinct = rest not in detections
        return ended

    def _without_parts(self, claimants: list[Track]) -> list[Track]:
        """Of the tracks that have met in one blob, drop those that were parts of the oldest."""
        parts = [track for track in claimants[1:] if _was_part(track, claimants[0])]
        parts += [t for t in claimants[:1] if t.solid < t.born and len(claimants) > len(parts) + 1]
        self.tracks = [track for track in self.tracks if track not in parts]
        things = [track for track in claimants if track not in parts]
        for track in things[1:]:
            track.is_distinct = True
        return things

    def _split(self, detection: Detection, claimants: list[Track], time: float) -> list[Detection]:
        """If a blob may hold several things, place those that match, and return the rest of it."""
        hidden = [
            track
            for track in self.tracks
            if track.is_hidden and track.may_be_in(detection, time, self.bounds)
        ]
        has_newcomer = any(self._has_merged_with_newcomer(track, detection) for track in claimants)
        if len(claimants + hidden) < 2 and not has_newcomer:
            return [detection]
        searches = {
            track: Search(track.template, track.expected_box(time), track.search_area(time))
            for track in claimants + hidden
            if track.template and covered_share(track.expected_box(time), self.bounds) > 0.85
        }
        blob = Blob(detection)
        left = list(searches)
        while left:
            # The thing that has plainly moved goes first, and pushes its lookalikes along.
            track = min(left, key=lambda t: (t.is_hidden, blob.support(searches[t])))
            left.remove(track)
            if found := blob.take(searches[track]):
                track.update([found], time)
                track.is_touching = True
                track.is_clear = found.score >= _CLEAR_MATCH
        return blob.rest(list(searches.values()))

    def _assign_shared(self, detection: Detection, tracks: Sequence[Track], time: float) -> None:
        """Give a blob to the one thing that fills it, if any, and hide the others behind it."""
        front = max(tracks, key=lambda track: overlap(track.expected_box(time), detection.box))
        is_filled = overlap(front.expected_box(time), detection.box) >= _SAME_PLACE
        for track in tracks:
            if track is front and (is_filled or front.template is None):
                self._update(track, [detection], time)
                track.has_covered = True
            else:
                track.pass_behind(detection.box, time)

    def _has_merged_with_newcomer(self, track: Track, detection: Detection) -> bool:
        """Tell whether something has come in over the picture's edge, and joined the thing."""
        is_grown = track.template is not None and detection.area > _GROWN * track.template.area
        return is_grown and not is_clear_of_edge(detection.box, self.bounds)

    def _update(self, track: Track, parts: list[Detection], time: float) -> None:
        track.update(parts, time)
        track.is_clear = True
        if len(parts) == 1 and track.solid == time and is_clear_of_edge(track.box, self.bounds):
            track.learn_template(parts[0])


class InstanceTracker(Tracker):
    """Tracks a learnt detector's boxes, each of which is one thing. A sure one begins a track."""

    def step(self, detections: Sequence[Detection], time: float) -> list[Track]:
        # What is new probably moves as the others do, on a belt or under a moving camera.
        flow = [track.velocity for track in self.tracks if track.sightings > 1 and not track.misses]
        costs = []
        for track in self.tracks:
            if flow and track.sightings == 1:
                track.velocity = np.median(flow, axis=0)
            costs += [(_cost(track, found, time), track, found) for found in detections]
        free, unseen = list(detections), set(self.tracks)
        for cost, track, found in sorted(costs, key=lambda entry: entry[0]):
            if cost < np.inf and track in unseen and found in free:
                track.jitter = _JITTER * max(found.box[2:])
                track.update([found], time)
                track.is_clear = True
                unseen.remove(track)
                free.remove(found)
        for track in unseen:
            track.misses += 1
            track.is_clear = False
        ended = [track for track in self.tracks if track.is_lost(time, self.bounds)]
        self.tracks = [track for track in self.tracks if track not in ended]
        for found in free:
            # Such as a second box around a part of a thing, or around two things.
            is_double = any(
                max(covered_share(found.box, t.box), covered_share(t.box, found.box)) > 0.8
                for t in self.tracks
                if not t.misses
            )
            if found.score >= _SURE_SCORE and not is_double:
                self.tracks.append(Track(found, time))
        return ended


def _cost(track: Track, detection: Detection, time: float) -> float:
    """Return how unlike its next sighting the detection is, or infinity if it cannot be that."""
    expected, box = track.expected_box(time), detection.box
    distance = _distance(expected, detection) / max(*expected[2:], *box[2:])
    change = np.abs(np.subtract(track.colour, detection.colour)).max(initial=0) / OTHER_COLOUR
    reach = 0.5 if change > 1 else 2.0 if track.sightings == 1 and not track.misses else 0.8
    return 1 - overlap(expected, box) + distance + 0.5 * change if distance < reach else np.inf


def _claims(
    tracks: Sequence[Track], detections: Sequence[Detection], time: float, bounds: Box
) -> dict[Detection, list[Track]]:
    """Return the tracks that are in each detection. Hidden ones take what the others leave."""
    claims: dict[Detection, list[Track]] = {detection: [] for detection in detections}
    hidden = [track for track in tracks if track.is_hidden]
    for track in tracks:
        if not track.is_hidden and (nearest := _nearest(track, detections, time)):
            claims[nearest].append(track)
    pairs = [
        (track, detection)
        for track in hidden
        for detection in detections
        if track.may_be_in(detection, time, bounds)
    ]
    for track, detection in sorted(pairs, key=lambda p: _distance(p[0].expected_box(time), p[1])):
        if track in hidden and not claims[detection]:
            claims[detection].append(track)
            hidden.remove(track)
    for track in hidden:
        covers = [d for d in detections if covered_share(track.expected_box(time), d.box) > 0.4]
        if covers and not track.misses:
            claims[covers[0]].append(track)
    return claims


def _was_part(track: Track, older: Track) -> bool:
    """Tell whether a track is a ghost, or is young and has moved with the one that it joins."""
    speeds = np.linalg.norm(
        [track.velocity - older.velocity, track.velocity, older.velocity], axis=1
    )
    has_approached = track.sightings > 1 and speeds[0] > 0.7 * speeds[1:].max()
    is_young = track.seen - track.born <= _YOUNG_SECONDS and not track.is_distinct
    is_own_thing = has_approached or (track.has_travelled and track.area > older.area / 2)
    return track.solid < track.born or (is_young and not is_own_thing)


def _is_part(detection: Detection, main: Detection, track: Track, time: float) -> bool:
    """Tell whether a new blob is a further piece of the thing that `main` shows."""
    max_gap = max(*detection.box[2:], *main.box[2:]) // 4
    is_near = covered_share(grown(detection.box, max_gap + 1), main.box) > 0
    is_expected = covered_share(detection.box, track.expected_box(time)) > 0.5
    is_cut = track.template is not None and main.area < _CLEAR_MATCH * track.template.area
    return is_expected and (is_near or is_cut)


def _distance(box: Box, detection: Detection) -> float:
    return float(np.linalg.norm(centre(detection.box) - centre(box)))


def _nearest(track: Track, detections: Sequence[Detection], time: float) -> Detection | None:
    expected = track.expected_box(time)
    if overlapping := [found for found in detections if covered_share(expected, found.box)]:
        return max(overlapping, key=lambda found: covered_share(expected, found.box))
    # With no speed measured yet, a quick thing may have moved by more than its own length.
    reach = 2.5 if track.sightings == 1 else 1.0
    near = [
        d for d in detections if _distance(expected, d) < reach * max(*expected[2:], *d.box[2:])
    ]
    return min(near, key=lambda found: _distance(expected, found), default=None)
