"""From the options of `run` and `serve` to their outputs. A new output is added here."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path

from ...toolkit.common.errors import UsageError
from ...toolkit.common.progress import log
from ..outputs.console import ConsoleOutput
from ..outputs.interface import Output
from ..outputs.unknown_pictures import UnknownPicturesOutput
from ..sources.resolving import Clip, Source, as_live, parts_of
from .options import RunOptions


def open_outputs(
    options: RunOptions, labels: Sequence[str], sources: Sequence[Source], stop: threading.Event
) -> Iterator[Output]:
    """Open one at a time, so that the caller can close the earlier ones if a later one fails."""
    if options.save:
        from ..outputs.video import VideoOutput

        yield VideoOutput(_video_path(Path(options.save), sources), stop)
    if options.save_unknown:
        yield UnknownPicturesOutput(Path(options.save_unknown), options.unknown_limit, stop)
    if options.mqtt:
        from ..outputs.mqtt import MqttOutput

        yield MqttOutput(options.mqtt, options.device_id, options.mqtt_ca)
    yield ConsoleOutput(options.json, labels, stop)


def _video_path(video: Path, sources: Sequence[Source]) -> Path:
    if video.is_file() and as_live(sources[-1]):
        # What a camera showed cannot be made again, and a service may just have restarted.
        names = (video.with_stem(f"{video.stem}-{number}") for number in count(2))
        log.info(
            "%s exists; recording to %s.", video, video := next(n for n in names if not n.exists())
        )
    if video.exists() and any(
        isinstance(part, Clip) and part.path.samefile(video) for part in parts_of(sources)
    ):
        raise UsageError(f"--save would overwrite the source {video}. Choose another name.")
    return video
