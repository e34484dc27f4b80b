"""Telling that a camera which still sends frames shows nothing: its picture is black or frozen."""

from __future__ import annotations

import math

import cv2
import numpy as np

from ...toolkit.common.arrays import Pixels
from .cameras import Capture

BLACK_SECONDS = 3.0
FROZEN_SECONDS = 5.0
_LOOK_SECONDS = 0.25  # Most frames are never converted, so few are looked at while all is well.
_FRAME_SECONDS = 0.04  # At 25 frames a second or more, a trigger waits for no second frame.
_MAX_BLACK_LEVEL = 20  # grey levels; video's black is 16 if its range is tagged wrongly
_MAX_LIT_SHARE = 0.02  # of a black picture: a clock that the camera writes into it
_THING_SHARE = 0.002  # of the picture
_CODING_ERROR = 24  # grey levels between two codings of one picture


class PictureCheck:
    """Judges the frames of one camera, across its connections.

    A sensor's noise makes every picture differ from the last. H.264 and its like hide that between
    key frames, so only key frames that are equal to the last bit show a frozen camera.
    """

    def __init__(self) -> None:
        self._fault: str | None = None
        self._looked = {True: -math.inf, False: -math.inf}  # at a key frame, and at another
        self._dark: tuple[float, float] | None = None  # since when, and the share that was lit
        self._key_frame: tuple[float, Pixels] | None = None  # since when, and the picture
        self._is_repeated = False  # The last two key frames were equal, and nothing has moved.
        self.saw_repeat = False  # The last frame was looked at, and showed such a picture.

    def fault(self, capture: Capture, time: float) -> str | None:
        """Return what is wrong with the picture, if that has lasted long enough to be sure."""
        is_due = time - self._looked[capture.is_key] >= _LOOK_SECONDS
        self.saw_repeat = False
        # Frames that refine a repeated key frame differ from each other, yet show nothing new.
        if is_due or self._fault or (self._is_repeated and not capture.is_key):
            self._looked[capture.is_key] = time
            pixels = capture.pixels()
            is_black = self._seconds_black(pixels, time) >= BLACK_SECONDS
            is_frozen = self._seconds_frozen(pixels, capture.is_key, time) >= FROZEN_SECONDS
            state = "black" if is_black else "frozen" if is_frozen else None
            self._fault = state and f"its picture is {state}"
            self.saw_repeat = self._is_repeated
        return self._fault

    def _seconds_black(self, pixels: Pixels, time: float) -> float:
        black = cv2.inRange(_sample(pixels), (0, 0, 0), (_MAX_BLACK_LEVEL,) * 3)
        lit = 1 - np.count_nonzero(black) / black.size
        if lit > _MAX_LIT_SHARE:
            self._dark = None
        elif self._dark is None or abs(lit - self._dark[1]) > _THING_SHARE:  # A thing came or went.
            self._dark = time, lit
        return time - self._dark[0] if self._dark else 0.0

    def _seconds_frozen(self, pixels: Pixels, is_key: bool, time: float) -> float:
        if self._key_frame is None or self._key_frame[1].shape != pixels.shape:
            is_same = False
        elif is_key:
            is_same = self._is_repeated = np.array_equal(pixels, self._key_frame[1])
        else:
            differences = cv2.absdiff(_sample(pixels), _sample(self._key_frame[1]))
            is_same = bool((differences > _CODING_ERROR).mean() < _THING_SHARE / 2)
        if not is_same:
            self._key_frame = (time, pixels) if is_key else None
            self._is_repeated = False
        return time - self._key_frame[0] if self._key_frame and self._is_repeated else 0.0


class ChangeTracker:
    """Works out `Frame.changed_after` from the frames that are taken from one camera."""

    def __init__(self) -> None:
        self._last: Pixels | None = None
        self._last_arrival = -math.inf
        self._changed_after = -math.inf

    def add(self, pixels: Pixels, arrival: float, is_repeat: bool) -> float:
        """Return the moment after which the picture is known to have changed.

        With `is_repeat`, the frame is known to show nothing new, whatever its pixels.
        """
        if not (is_repeat or self._last is None or _are_equal(pixels, self._last)):
            # After a pause, a loss or dropped frames, it may have frozen one frame past the last.
            self._changed_after = min(arrival, self._last_arrival + _FRAME_SECONDS)
        self._last = pixels
        self._last_arrival = arrival
        return self._changed_after


def _are_equal(first: Pixels, second: Pixels) -> bool:
    # A few rows tell most frames apart, at a fraction of the cost.
    return np.array_equal(first[::64], second[::64]) and np.array_equal(first, second)


def _sample(pixels: Pixels) -> Pixels:
    step = max(1, max(pixels.shape) // 160)
    return np.ascontiguousarray(pixels[::step, ::step])
