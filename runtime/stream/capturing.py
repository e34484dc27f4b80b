"""`fewsight capture`: sharp, varied examples, cropped as `run` will crop them."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np
from PIL import Image

from ...toolkit.arrays import Floats, Pixels
from ...toolkit.data.pictures import read_picture
from ...toolkit.errors import FewsightError, UnreadableError, UsageError
from ...toolkit.model.preprocessing import shrink
from ...toolkit.progress import log, track
from ..results import SourceChange
from .frames import Failure, within
from .options import CaptureOptions, parse_roi
from .sources import Clip, Live, parts_of
from .tracking import Track
from .views import sharpness
from .watching import scene_of

LIVE_SECONDS = 10.0
SAME_PICTURE = 2.0  # grey levels, root mean square, between two pictures at 32 x 32
BLURRED = 0.5  # of the sharpness that a quarter of the candidates reach
_POOL = 4  # candidates kept for each picture wanted


@dataclass(frozen=True, eq=False)
class _Candidate:
    pixels: Pixels
    name: str
    look: Floats
    sharpness: float


def capture(
    source: str, folder: Path, options: CaptureOptions, stop: threading.Event
) -> list[Path]:
    """Adds to `folder`, and replaces nothing in it."""
    if folder.exists() and not folder.is_dir():
        raise FewsightError(f"{folder} is a file. Give a folder, such as examples/apple.")
    pool: list[_Candidate] = []
    for name, pixels in track(_pictures(source, options, stop), "Looking for examples"):
        _offer(pool, _candidate(name, pixels), _POOL * options.count)
    if not pool:
        wanted = "no whole thing against the background" if options.objects else "no frame"
        raise FewsightError(f"There is {wanted} in that time. Check --start, --end and --roi.")
    chosen = _most_varied(pool, options.count)
    if len(chosen) < options.count:
        log.info("Only %d of the pictures are sharp and differ from each other.", len(chosen))
    folder.mkdir(parents=True, exist_ok=True)
    return [_save(folder, candidate) for candidate in chosen]


def _pictures(
    source: str, options: CaptureOptions, stop: threading.Event
) -> Iterator[tuple[str, Pixels]]:
    for part in parts_of([source]):
        try:
            if isinstance(part, Failure):
                raise UnreadableError(part.error)
            if isinstance(part, Clip | Live):
                yield from _moving_pictures(part, options, stop)
            elif options.objects:
                raise UsageError("--objects needs a clip or a camera.")
            else:
                yield (
                    Path(str(part.source)).stem,
                    within(read_picture(part.picture), parse_roi(options.roi)),
                )
        except UnreadableError as error:
            name = part.name if isinstance(part, Clip | Live) else part.source
            raise FewsightError(f"{name}: {error}.") from None


def _moving_pictures(
    part: Clip | Live, options: CaptureOptions, stop: threading.Event
) -> Iterator[tuple[str, Pixels]]:
    roi, end, stem = parse_roi(options.roi), options.end, "camera"
    if isinstance(part, Clip):
        stem = part.path.stem
    else:
        end = options.start + LIVE_SECONDS if end is None else end
        first = "Keep the view empty for a second, then show" if options.objects else "Show"
        log.info("%s the thing from several sides. This ends after %g s, or at Ctrl-C.", first, end)
    # The background is learnt from the source's start, whatever the time asked for.
    scene = scene_of(part, roi) if options.objects else None
    things: set[Track] = set()
    with closing(part.frames(stop)) as frames:
        for frame in frames:
            if isinstance(frame, Failure | SourceChange):
                raise UnreadableError(frame.error)
            if end is not None and (frame.time or 0) > end:
                break
            if scene:
                scene.see(frame)
            if (frame.time or 0) < options.start:
                continue
            name = f"{stem}-frame{frame.index:06}"
            if scene is None:
                yield name, within(read_picture(frame.picture), roi)
            for thing in scene.tracks if scene else ():
                if scene and (view := scene.view(thing)) and view.is_whole:
                    things.add(thing)
                    yield name, view.pixels
    if len(things) > 1:
        log.warning("%d things were in view. Check that the pictures show only yours.", len(things))


def _candidate(name: str, pixels: Pixels) -> _Candidate:
    look = shrink(pixels, 32, 32).astype(np.float32).ravel()
    return _Candidate(pixels.copy(), name, look, sharpness(pixels))


def _distances(pool: list[_Candidate], candidate: _Candidate) -> Floats:
    differences = np.array([other.look for other in pool]) - candidate.look
    distances: Floats = np.sqrt(np.square(differences).mean(axis=1))
    return distances


def _offer(pool: list[_Candidate], candidate: _Candidate, room: int) -> None:
    """Of two that are alike, or the two most alike in a full pool, the sharper stays."""
    if pool and (distances := _distances(pool, candidate)).min() < SAME_PICTURE:
        twin = int(distances.argmin())
        pool[twin] = max(pool[twin], candidate, key=lambda c: c.sharpness)
        return
    pool.append(candidate)
    if len(pool) > room:
        looks = np.array([member.look for member in pool])
        lengths = np.square(looks).sum(axis=1)
        apart = (
            lengths[:, None] + lengths - 2 * looks @ looks.T + np.diag(np.full(len(pool), np.inf))
        )
        pool.remove(
            min(
                (pool[n] for n in divmod(int(apart.argmin()), len(pool))), key=lambda c: c.sharpness
            )
        )


def _most_varied(pool: list[_Candidate], wanted: int) -> list[_Candidate]:
    floor = BLURRED * np.quantile([candidate.sharpness for candidate in pool], 0.75)
    sharp = [candidate for candidate in pool if candidate.sharpness >= floor]
    chosen = [max(sharp, key=lambda candidate: candidate.sharpness)]
    apart = _distances(sharp, chosen[0])
    while len(chosen) < wanted and apart.max() >= SAME_PICTURE:
        chosen.append(sharp[int(apart.argmax())])
        apart = np.minimum(apart, _distances(sharp, chosen[-1]))
    return sorted(chosen, key=lambda candidate: candidate.name)


def _save(folder: Path, candidate: _Candidate) -> Path:
    stem = candidate.name.lstrip(".")  # A hidden file would be no example.
    names = (f"{stem}{f'-{number}' * (number > 1)}.png" for number in count(1))
    path = next(folder / name for name in names if not (folder / name).exists())
    Image.fromarray(candidate.pixels).save(path, compress_level=3)
    return path
