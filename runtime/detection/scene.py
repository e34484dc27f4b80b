"""A camera's scene: from frames to tracks, and from tracks to crops."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...toolkit.common.arrays import Pixels
from ...toolkit.data.pictures import read_picture
from ...toolkit.model.boxed_frames import BoxedFrame
from ..results import Box, SourceChange
from ..sources.frames import Frame, source_change, within
from .background import Background, changed_share, thumbnail
from .boxes import Detection, centre, corners_of, covered_share, is_clear_of_edge, moved, slices
from .crops import Crop, sharpness, square_crop
from .settings import DEFAULTS, DetectionSettings
from .tracker import Tracker
from .tracks import Track

LEARNING_SECONDS = 1.0  # of a source that cannot be read ahead
_IDLE_SECONDS = 0.5
_GHOST_SECONDS = 0.25
_SEARCH_DELAYS = (0.0, 0.25, 0.75, 2.0)  # seconds after something new has appeared
_KNOCK_SECONDS = 0.3  # Tracks that begin so near a move may be of its making.
_SETTLED_SECONDS = 2.0  # Moves that follow each other more closely are one.
_COVERED_SHARE = 0.6  # of the picture; more than that is no thing
_RELEARN_SECONDS = 3.0  # of a covered or unrecognisable scene
_TOUCHING_QUALITY = 0.4  # A crop with its neighbours painted out is a last resort.
_NO_PIXELS = np.zeros((0, 0, 3), np.uint8)


class Scene(ABC):
    """Holds one camera's tracks. A subclass is a detector, which feeds the tracker in `_track`."""

    def __init__(self, roi: Box | None) -> None:
        self._roi = roi
        self._tracker = Tracker()
        self.frame = Frame(None, _NO_PIXELS, time=0.0)
        self.region = self.small = _NO_PIXELS  # Detections and tracks are in the pixels of `small`.
        self.is_blind = True  # while it can find nothing
        self.changes: list[SourceChange] = []  # to report with this frame

    @abstractmethod
    def _track(self) -> list[Track]:
        """Set `small` and `is_blind` from `region`, and return what `_advance` returns."""

    @property
    def tracks(self) -> list[Track]:
        return self._tracker.tracks

    @property
    def time(self) -> float:
        return self.frame.time or 0.0

    def see(self, frame: Frame) -> list[Track]:
        """Take the next frame, and return the tracks that have ended."""
        self.frame = frame
        self.changes = []
        self.region = within(read_picture(frame.picture), self._roi)
        return self._track()

    def crop(self, track: Track) -> Crop | None:
        """Crop the thing from this frame, unless it is hidden or a ghost."""
        if not track.is_clear or track.solid < self.time:
            return None
        crop = square_crop(self.region, self._in_region(track.box), self._neighbours(track))
        quality = track.area * (1 + sharpness(crop)) ** 0.5
        quality *= _TOUCHING_QUALITY if track.is_touching else 1
        return Crop(crop, self.in_frame(track.box), self.stamp(), self.is_whole(track), quality)

    def is_whole(self, track: Track) -> bool:
        """Tell whether it is clear of the picture's edge."""
        return is_clear_of_edge(track.box, self._tracker.bounds)

    def stamp(self) -> Frame:
        """Return this frame without its picture."""
        return replace(self.frame, picture=_NO_PIXELS)

    def in_frame(self, box: Box) -> Box:
        return moved(self._in_region(box), self._roi)

    def examples(self) -> dict[Track, Crop]:
        """Return this frame's crops, each with the frame and its boxes, to teach a detector."""
        if not (crops := {track: crop for track in self.tracks if (crop := self.crop(track))}):
            return {}
        seen = (track for track in self.tracks if track.solid >= self.time or not track.is_clear)
        frame = BoxedFrame.of(
            self.region, [corners_of(t.box, self.small) for t in seen if not t.misses]
        )
        return {track: replace(crop, shown_in=frame) for track, crop in crops.items()}

    def _neighbours(self, track: Track) -> list[Box]:
        """Return the boxes that are painted out of its crop."""
        others = (other for other in self.tracks if other is not track and not other.is_hidden)
        return [other.box for other in others if track.is_touching or other.is_touching]

    def _advance(self, detections: Sequence[Detection]) -> list[Track]:
        """Give this frame's detections to the tracker, and return the tracks that have ended."""
        coloured = [replace(d, colour=_middle_colour(self.small, d.box)) for d in detections]
        self._tracker.bounds = 0, 0, self.small.shape[1], self.small.shape[0]
        return self._tracker.step(coloured, self.time)

    def _in_region(self, box: Box) -> Box:
        down, across = np.divide(self.region.shape[:2], self.small.shape[:2]).tolist()
        x, y = round(box[0] * across), round(box[1] * down)
        return x, y, round((box[0] + box[2]) * across) - x, round((box[1] + box[3]) * down) - y


class BackgroundScene(Scene):
    """Finds things by how they differ from the empty scene."""

    def __init__(
        self,
        roi: Box | None,
        preview: Sequence[Pixels],
        is_filled: bool = False,
        settings: DetectionSettings = DEFAULTS,
    ) -> None:
        """Start from thumbnails of the first seconds. With `is_filled`, a thing may fill it."""
        super().__init__(roi)
        self._is_filled = is_filled
        self._last_uncovered = self._last_recognisable = 0.0
        self.settings = settings
        self._background = Background(preview, settings) if preview else None
        self._samples: list[tuple[float, Pixels]] = []
        self.detections: list[Detection] = []
        self._examined = 0.0, _NO_PIXELS
        self.has_moved = False  # the camera, in this frame
        self._last_move = -np.inf
        self._shaken_since = np.inf  # since when edges have been out of their place
        self._searches: list[float] = []  # when to look for a move of the camera

    def _track(self) -> list[Track]:
        self.has_moved = False
        self.small = small = thumbnail(self.region)
        if self._background is None or self._background.shape != small.shape:
            return self._relearn()
        self.small = small = self._background.without_bands(small)
        if self._is_idle():
            return []
        elapsed = max(0, self.time - self._examined[0])
        self._examined = self.time, small
        self.is_blind = True
        if self._background.is_blacked_out(small):
            self._last_uncovered = self._last_recognisable = self.time
            return []
        earlier, self.detections = self.detections, self._background.find(small)
        self._correct_background(self._background, earlier)
        # A thing that may fill the picture cannot be told from a change of the whole scene.
        is_covered = (
            not self._is_filled and _area(self.detections) >= _COVERED_SHARE * small.size / 3
        )
        if not is_covered:
            self._last_uncovered = self.time
        if self._is_filled or not (self.detections and self._background.is_unlike(small)):
            self._last_recognisable = self.time
        if self.time - min(self._last_uncovered, self._last_recognisable) > _RELEARN_SECONDS:
            self._note_move()
            return self._relearn()
        if is_covered:
            return []  # The lens may be covered, and what was tracked may return.
        self.is_blind = False
        ended = self._advance(self.detections)
        for track in list(self.tracks):
            if track.is_clear and self._is_ghost(track):
                self._background.absorb(small, track.box)
                self.tracks.remove(track)
        occupied = [track.box for track in self.tracks]
        occupied += [blob.box for blob in self.detections if not blob.is_ghost]
        self._background.learn(small, occupied, elapsed)
        return ended

    def differs_from(self, earlier: Pixels, things: float = 1) -> bool:
        """Tell whether more has changed since a thumbnail than so many of the smallest things."""
        changed = changed_share(self.small, earlier, self.settings.min_contrast)
        return changed > things * self.settings.min_area

    def take_as_empty(self) -> None:
        self._reset(Background([self.small], self.settings))

    def _reset(self, background: Background | None) -> None:
        self._background = background
        self._tracker = Tracker()
        self.detections = []

    def _is_ghost(self, track: Track) -> bool:
        """Tell whether it is the place that a thing has left, or a place that a move has spoilt."""
        is_from_move = 0 <= track.born - self._last_move <= _KNOCK_SECONDS
        # On a fixture, it may be the thing itself that knocked the camera.
        is_leftover = is_from_move and track.moved == track.born and not self._is_filled
        last_alive = track.moved if is_leftover else max(track.moved, track.solid)
        return self.time - last_alive > _GHOST_SECONDS

    def _correct_background(self, background: Background, before: Sequence[Detection]) -> None:
        """Mend the background if the camera has moved, or else things that were learnt with it."""
        blobs = self.detections
        cleared = None if self._is_filled else background.without_moved_things(self.small, blobs)
        self._shaken_since = min(self._shaken_since, self.time) if background.is_shaken else np.inf
        # Edges that tremble come back to their place, and those of a knocked camera do not.
        is_displaced = self.time - self._shaken_since > _GHOST_SECONDS
        has_grown = len(blobs) > len(before) or _area(blobs) > 1.5 * _area(before)
        if cleared or is_displaced or has_grown:
            # A knock blurs its first frames, so they are not the only ones to be searched.
            self._searches = [self.time + delay for delay in _SEARCH_DELAYS]
        if (blobs or is_displaced) and self._searches and self._searches[0] <= self.time:
            self._searches = [due for due in self._searches if due > self.time]
            self._follow_camera(background, is_displaced)
        if is_displaced:
            self._shaken_since = np.inf
        if cleared and self.time - self._last_move > _KNOCK_SECONDS:
            self._background = cleared
            self.detections = cleared.find(self.small)
            # All that was tracked of such a thing were its front and the place behind it.
            stale = {blob.box for blob in blobs} - {blob.box for blob in self.detections}
            self._tracker.tracks = [
                track
                for track in self.tracks
                if track.has_travelled or not any(covered_share(track.box, box) for box in stale)
            ]

    def _follow_camera(self, background: Background, is_displaced: bool) -> None:
        """If a move of the camera explains what differs, move the background and the tracks."""
        if (followed := background.after_camera_motion(self.small)) is None:
            return
        background, motion = followed
        blobs = background.find(self.small)
        is_mended = len(blobs) < len(self.detections) or _area(blobs) < 0.8 * _area(self.detections)
        if not (is_mended or is_displaced):
            return
        self._background = background
        self.detections = blobs
        self._searches = [self.time + delay for delay in _SEARCH_DELAYS]  # It may still swing.
        self._note_move()
        self._tracker.tracks = [t for t in self.tracks if self.time - t.born > _KNOCK_SECONDS]
        for track in self.tracks:
            x, y = np.round(motion @ [*centre(track.box), 1] - centre(track.box)).astype(int)
            track.box = (track.box[0] + int(x), track.box[1] + int(y), *track.box[2:])

    def _note_move(self) -> None:
        if self.time - self._last_move > _SETTLED_SECONDS:
            self.changes = [source_change(self.frame.source or "", "moved")]
        self.has_moved = True
        self._last_move = self.time

    def _is_idle(self) -> bool:
        """Tell whether to skip the frame. An empty, still scene is only learnt now and then."""
        time, small = self._examined
        is_recent = not (self.is_blind or self.tracks) and self.time - time < _IDLE_SECONDS
        return is_recent and self._shaken_since == np.inf and not self.differs_from(small, 0.5)

    def _relearn(self) -> list[Track]:
        ended = self.tracks
        self._reset(None)
        self.is_blind = True
        self._samples = [seen for seen in self._samples[-60:] if seen[1].shape == self.small.shape]
        self._samples.append((self.time, self.small))
        if self.time - self._samples[0][0] >= LEARNING_SECONDS or len(self._samples) > 60:
            self._background = Background([small for _, small in self._samples], self.settings)
            self._samples = []
            self._last_uncovered = self._last_recognisable = self.time
        return ended


def _middle_colour(pixels: Pixels, box: Box) -> tuple[float, ...]:
    x, y, width, height = box
    middle = x + width // 4, y + height // 4, width - width // 4 * 2, height - height // 4 * 2
    return tuple(pixels[slices(middle)].mean(axis=(0, 1)))


def _area(detections: Sequence[Detection]) -> int:
    return sum(detection.area for detection in detections)
