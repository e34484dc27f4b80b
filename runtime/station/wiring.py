"""From the options of `run` and `serve` to their outputs. A new output is added here."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path

from ...toolkit.common.errors import UsageError
from ...toolkit.common.progress import log
from ..journal.writer import Limits
from ..outputs.console import ConsoleOutput
from ..outputs.delivery import Delivery
from ..outputs.interface import Output
from ..outputs.journal import JournalOutput
from ..outputs.unknown_pictures import UnknownPicturesOutput
from ..sources.resolving import Clip, Source, as_live, parts_of
from .options import RunOptions


def open_journal(
    options: RunOptions, stop: threading.Event, default: Path | None = None
) -> JournalOutput | None:
    """The output for `--journal`, or else for `default`, or in memory if a destination needs it."""
    folder = Path(options.journal) if options.journal else default
    limits = Limits(options.journal_limit, options.journal_days, options.journal_pictures)
    return JournalOutput(folder, limits, stop) if folder or options.mqtt else None


def open_outputs(
    options: RunOptions,
    labels: Sequence[str],
    sources: Sequence[Source],
    stop: threading.Event,
    journal: JournalOutput | None = None,
) -> Iterator[Output]:
    """Open one at a time, so that the caller can close the earlier ones if a later one fails.

    A caller that uses the journal itself passes what `open_journal` gave it.
    """
    if journal := journal or open_journal(options, stop):
        yield journal
    if options.save:
        from ..outputs.video import VideoOutput

        yield VideoOutput(_video_path(Path(options.save), sources), stop)
    if options.save_unknown:
        yield UnknownPicturesOutput(Path(options.save_unknown), options.unknown_limit, stop)
    if journal and options.mqtt:
        from ..outputs.mqtt import MqttDestination

        yield Delivery(MqttDestination(options.mqtt, options.device_id, options.mqtt_ca), journal)
    yield ConsoleOutput(options.json, labels, stop, journal)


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
