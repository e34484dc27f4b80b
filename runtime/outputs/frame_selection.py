"""Which frames of a video the journal keeps, when every frame gets an answer."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable

from ...toolkit.common.arrays import Pixels
from ..detection.background import changed_share, thumbnail
from ..results import Result

LASTING_SECONDS = 0.4
_OTHER_SCENE = 0.02  # of the picture
_REMEMBERED_SCENES = 12


class FrameSelector:
    """One frame for each new answer that has lasted, and for each unknown scene that is at rest."""

    def __init__(self) -> None:
        self._holding: tuple[object, float] = None, 0.0
        self._kept_answer: object = None
        self._sample: tuple[float, Pixels] | None = None
        self._unknown_scenes: deque[Pixels] = deque(maxlen=_REMEMBERED_SCENES)

    def is_worth_keeping(self, result: Result, picture: Callable[[], Pixels]) -> bool:
        answer, now = (result.source, result.status, result.class_id), result.time or 0
        if self._holding[0] != answer or now < self._holding[1]:
            self._holding, self._sample = (answer, now), None
        if now - self._holding[1] < LASTING_SECONDS:
            return False
        is_new, self._kept_answer = answer != self._kept_answer, answer
        is_due = self._sample is None or abs(now - self._sample[0]) >= LASTING_SECONDS
        if result.status != "unknown" or not is_due:
            return is_new
        # The answer does not tell where one unknown thing ends and the next begins.
        before, self._sample = self._sample, (now, scene := thumbnail(picture()))
        is_at_rest = before is not None and _is_alike(scene, before[1])
        if is_new or (is_at_rest and not any(_is_alike(scene, s) for s in self._unknown_scenes)):
            self._unknown_scenes.append(scene)
            return True
        return False


def _is_alike(first: Pixels, second: Pixels) -> bool:
    return changed_share(first, second) <= _OTHER_SCENE
