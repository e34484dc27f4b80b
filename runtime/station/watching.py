"""From sources to steps: a result for each picture and frame, or an event for each thing."""

from __future__ import annotations

import threading
from collections.abc import Generator, Sequence
from contextlib import closing
from functools import partial
from itertools import groupby, takewhile
from pathlib import Path
from typing import Protocol

from ...toolkit.common.arrays import Pixels
from ...toolkit.common.errors import UnreadableError
from ...toolkit.data.pictures import read_picture
from ..detection.background import thumbnail
from ..detection.learnt_scene import LearntScene
from ..detection.scene import BackgroundScene
from ..detection.settings import DEFAULTS, DetectionSettings
from ..events.checks import CheckWatcher, RestingCheckWatcher, TriggeredCheckWatcher
from ..events.every_frame import FrameWatcher
from ..events.fixture import FixtureWatcher
from ..events.objects import ObjectWatcher
from ..events.steps import Classifier, CurrentModel, Step, Watcher, step_of
from ..events.triggers import Triggers
from ..inference.answering import answer_files
from ..inference.hot_reload import polling
from ..results import Box
from ..sources.frames import Failure, Frame, within
from ..sources.resolving import Clip, Live, LoopedClip, Source, parts_of, require_reachable_order
from .feeding import Controls, FrameFeeder
from .options import WatchOptions

PREVIEW_SECONDS = 3.0
_PREVIEW_FRAMES = 15


class Models(Protocol):
    """A model that may be replaced while a stream runs."""

    @property
    def current(self) -> Classifier: ...

    def refresh(self) -> None:
        """Load what is stored now, if that has changed."""


def watch(
    models: Models,
    sources: Sequence[Source],
    options: WatchOptions,
    stop: threading.Event,
    controls: Controls | None = None,
) -> Generator[Step, None, None]:
    """Yield a step for each picture and frame of `sources`, until they end or `stop` is set."""
    require_reachable_order(sources)
    controls = controls or Controls(options)

    def model() -> Classifier:
        return models.current

    regions = options.checked_regions
    needs_watcher = bool(options.events or options.objects or regions)
    parts = takewhile(lambda _: not stop.is_set(), parts_of(sources))
    with polling(models.refresh):
        for is_alone, group in groupby(parts, lambda part: needs_watcher or isinstance(part, Live)):
            if not is_alone:
                yield from answer_files(model, group, options.roi, stop, options.find)
                continue
            for part in group:
                if isinstance(part, Frame) and regions:
                    yield _check_still(CheckWatcher(model, regions), part)
                elif isinstance(part, Frame):
                    yield step_of(
                        Failure(part.source, "--events and --objects need a clip or a camera")
                    )
                elif isinstance(part, Failure):
                    yield step_of(part)
                else:
                    new_watcher = partial(watcher_for, model, part, triggers=controls.triggers)
                    yield from FrameFeeder(part, controls, new_watcher).steps(stop)


def _check_still(watcher: CheckWatcher, still: Frame) -> Step:
    try:
        return watcher.see(still)
    except UnreadableError as error:
        return step_of(Failure(still.source, str(error)))


def unlooped(part: Clip | Live) -> Clip | Live:
    """Return the clip behind a loop, or else the source itself."""
    return Clip(Path(part.address)) if isinstance(part, LoopedClip) else part


def scene_of(
    part: Clip | Live | None,
    roi: Box | None,
    is_filled: bool = False,
    settings: DetectionSettings = DEFAULTS,
) -> BackgroundScene:
    """Return a new scene. A clip is read ahead, so that even its first frames have a background."""
    preview: list[Pixels] = []
    if part and isinstance(clip := unlooped(part), Clip):
        with closing(clip.frames(threading.Event())) as frames:
            for frame in frames:
                if not isinstance(frame, Frame) or (frame.time or 0) > PREVIEW_SECONDS:
                    break
                if (frame.time or 0) >= len(preview) * PREVIEW_SECONDS / _PREVIEW_FRAMES:
                    preview.append(thumbnail(within(read_picture(frame.picture), roi)))
    # What is put on a fixture stays, so there the first frame is likelier to be empty than most.
    alike = [small for small in preview if small.shape == preview[0].shape]
    return BackgroundScene(roi, alike[:1] if is_filled else alike, is_filled, settings)


def watcher_for(
    model: CurrentModel,
    part: Clip | Live | None,
    options: WatchOptions,
    triggers: Triggers | None = None,
) -> Watcher:
    if triggers and options.triggered:
        return TriggeredCheckWatcher(model, options.checked_regions, triggers)
    if regions := options.checked_regions:
        return (RestingCheckWatcher if options.events else CheckWatcher)(model, regions)
    settings = options.detection or DEFAULTS
    if options.objects:
        scene = (
            LearntScene(options.roi, lambda picture: model().find(picture))
            if options.find
            else scene_of(part, options.roi, settings=settings)
        )
        return ObjectWatcher(model, scene, options.line, options.latency)
    if options.events:
        background = scene_of(part, options.roi, is_filled=True, settings=settings)
        return FixtureWatcher(model, background, options.roi)
    return FrameWatcher(model, options.roi, options.find)
