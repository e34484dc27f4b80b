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
from ..sources.frames import Frame
from ..sources.resolving import Clip, Live, Source, as_live, parts_of
from .camera import Camera
from .options import RunOptions
from .site import CameraSettings, Options, Site


def open_journal(
    options: RunOptions, stop: threading.Event, default: Path | None = None
) -> JournalOutput | None:
    """The output for `--journal`, or else for `default`, or in memory if a destination needs it."""
    folder = Path(options.journal) if options.journal else default
    limits = Limits(options.journal_limit, options.journal_days, options.journal_pictures)
    return (
        JournalOutput(folder, limits, stop) if folder or options.mqtt or options.webhook else None
    )


def open_outputs(
    site: Site[Options],
    cameras: Sequence[Camera],
    labels: Sequence[str],
    stop: threading.Event,
    journal: JournalOutput | None = None,
) -> Iterator[Output]:
    """Open one at a time, so that the caller can close the earlier ones if a later one fails.

    A caller that uses the journal itself passes what `open_journal` gave it.
    """
    options = site.options
    if journal := journal or open_journal(options, stop):
        yield journal
    if site.modbus:
        from ..outputs.modbus import ModbusOutput

        yield ModbusOutput(site.modbus, cameras)
    sources = [source for camera in site.cameras for source in camera.sources]
    for camera in site.cameras:
        if camera.save and (output := _pictures_output(camera, sources, stop)):
            yield output
        elif camera.save:
            from ..outputs.video import VideoOutput

            path = _video_path(camera.save, bool(as_live(camera.sources[-1])), sources)
            yield VideoOutput(path, stop, camera=camera.name)
    if options.save_unknown:
        yield UnknownPicturesOutput(Path(options.save_unknown), options.unknown_limit, stop)
    if journal and options.mqtt:
        from ..outputs.mqtt import MqttDestination

        triggers = {str(camera.name): camera.triggers for camera in cameras if camera.is_triggered}
        broker = MqttDestination(options.mqtt, options.device_id, options.mqtt_ca, triggers)
        yield Delivery(broker, journal)
    if journal and options.webhook:
        from ..outputs.webhook import WebhookDestination

        yield Delivery(WebhookDestination(options.webhook, options.device_id), journal)
    yield ConsoleOutput(options.json, labels, stop, journal)


def _pictures_output(
    camera: CameraSettings, sources: Sequence[Source], stop: threading.Event
) -> Output | None:
    """For a `save` that names a picture or a folder, and sources that are stills."""
    from ..outputs.annotated_pictures import AnnotatedPicturesOutput, is_for_pictures

    if not (camera.save and is_for_pictures(camera.save)):
        return None
    if any(isinstance(part, Clip | Live) for part in parts_of(camera.sources)):
        return None
    stills = {Path(str(p.source)).resolve() for p in parts_of(sources) if isinstance(p, Frame)}
    if (target := camera.save.resolve()) in stills or any(p.parent == target for p in stills):
        raise UsageError(f"--save would write among the sources, at {camera.save}. Choose another.")
    return AnnotatedPicturesOutput(camera.save, stills, stop, camera.name)


def _video_path(video: Path, is_live: bool, sources: Sequence[Source]) -> Path:
    if video.is_file() and is_live:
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
