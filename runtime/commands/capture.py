"""`fewsight capture`: sharp, varied examples, cropped as `run` will crop them."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from ...toolkit.common.arrays import Pixels
from ...toolkit.common.errors import FewsightError, UnreadableError, UsageError
from ...toolkit.common.progress import log, track
from ...toolkit.data.pictures import read_picture
from ...toolkit.model.boxed_frames import BoxedFrame
from ..detection.example_selection import ExampleSelector, Shot
from ..detection.tracks import Track
from ..results import SourceChange
from ..sources.frames import Failure, within
from ..sources.resolving import Clip, Live, parts_of, with_ca
from ..station.options import CaptureOptions, parse_roi
from ..station.watching import scene_of

LIVE_SECONDS = 10.0

_Offer = tuple[str, Pixels, BoxedFrame | None]  # a name, a crop, and what it was cropped from


def capture(
    source: str, folder: Path, options: CaptureOptions, stop: threading.Event
) -> list[Path]:
    """Add examples to `folder`, replace nothing in it, and return the new files."""
    if folder.exists() and not folder.is_dir():
        raise FewsightError(f"{folder} is a file.", "Give a folder, such as examples/apple.")
    selector = ExampleSelector(options.count)
    try:
        for shot in track(_offers(source, options, stop), "Looking for examples"):
            selector.offer(*shot)
    except FewsightError:
        if chosen := selector.chosen():
            log.info("Saved %d picture(s) from before the fault.", len(_save(chosen, folder)))
        raise
    if not (chosen := selector.chosen()):
        wanted = "no whole thing against the background" if options.objects else "no frame"
        raise FewsightError(f"There is {wanted} in that time.", "Check --start, --end and --roi.")
    if len(chosen) < options.count:
        log.info("Only %d of the pictures are sharp and differ from each other.", len(chosen))
    return _save(chosen, folder)


def _save(chosen: list[Shot], folder: Path) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    return [candidate.save(folder) for candidate in chosen]


def _offers(source: str, options: CaptureOptions, stop: threading.Event) -> Iterator[_Offer]:
    for part in parts_of(with_ca([source], options.camera_ca)):
        try:
            if isinstance(part, Failure):
                raise UnreadableError(part.error)
            if isinstance(part, Clip | Live):
                yield from _video_offers(part, options, stop)
            elif options.objects:
                raise UsageError("needs a clip or a camera.", option="objects")
            else:
                pixels = within(read_picture(part.picture), parse_roi(options.roi))
                yield Path(str(part.source)).stem, pixels, None
        except UnreadableError as error:
            name = part.name if isinstance(part, Clip | Live) else part.source
            raise FewsightError(f"{name}: {error}.") from None


def _video_offers(
    part: Clip | Live, options: CaptureOptions, stop: threading.Event
) -> Iterator[_Offer]:
    roi = parse_roi(options.roi)
    end = options.end
    if isinstance(part, Clip):
        stem = part.path.stem
    else:
        stem = time.strftime("camera-%Y%m%d-%H%M%S")
        end = options.start + LIVE_SECONDS if end is None else end
        first = "Keep the view empty for a second, then show" if options.objects else "Show"
        log.info("%s the thing from several sides. This ends after %g s, or at Ctrl-C.", first, end)
    # The background is learnt from the source's start, whatever the time asked for.
    scene = scene_of(part, roi) if options.objects else None
    things: set[Track] = set()
    with closing(part.frames(stop)) as frames:
        for frame in frames:
            if isinstance(frame, Failure | SourceChange):
                raise UnreadableError(str(frame.error))
            if end is not None and (frame.time or 0) > end:
                break
            if scene:
                scene.see(frame)
            if (frame.time or 0) < options.start:
                continue
            name = f"{stem}-frame{frame.index:06}"
            if scene is None:
                yield name, within(read_picture(frame.picture), roi), None
            for thing, crop in scene.examples().items() if scene else ():
                if crop.is_whole:
                    things.add(thing)
                    yield name, crop.pixels, crop.shown_in
    if len(things) > 1:
        log.warning("%d things were in view. Check that the pictures show only yours.", len(things))
