"""The one setup of `run` and `serve`: cameras, journal and outputs. A new output is added here."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from ...toolkit.common.errors import FewsightError, UsageError, user_message
from ...toolkit.common.progress import log
from ..inference.loaded_model import LoadedModel
from ..journal.database import TakenError
from ..journal.locations import default_folder
from ..journal.writer import Limits
from ..outputs.console import ConsoleOutput
from ..outputs.interface import Output
from ..outputs.journal import JournalOutput
from ..outputs.unknown_pictures import UnknownPicturesOutput
from ..sources.frames import Frame
from ..sources.resolving import Clip, Live, Source, as_live, parts_of
from .camera import WatchedCamera
from .channels import open_followers, polling_channels
from .models import StoredModels, open_models, unmatched_limits, unmet_expectations
from .site import CameraSettings, Options, Site
from .status import DeviceStatus

_TEMPORARY_MEGABYTES = 100


@contextmanager
def open_cameras(
    site: Site[Options], open_model: Callable[[Path], StoredModels]
) -> Iterator[list[WatchedCamera]]:
    """Open each camera's model, and follow its channel until the exit."""
    has_journal = site.is_served or bool(site.options.journal)
    followers = open_followers(site)
    cameras = []
    for settings, models in zip(site.cameras, open_models(site, open_model), strict=True):
        follower = followers.get(settings.model.resolve())
        cameras.append(WatchedCamera(settings, models, site.is_served, has_journal, follower))
    _check_settings(site, cameras)
    _prepare(site, cameras)
    with polling_channels(followers, site.options.follow_seconds):
        yield cameras


def _check_settings(site: Site[Options], cameras: Sequence[WatchedCamera]) -> None:
    """Refuse settings that do not fit a model, unless the page or a channel may yet mend it."""
    fixed = [camera for camera in cameras if not (site.is_served or camera.follower)]
    if faults := [fault for camera in fixed for fault in _setting_faults(camera)]:
        place = f"{site.file}: " if site.file else ""
        raise UsageError("\n".join(f"{place}{fault}" for fault in faults))
    for camera in cameras:
        camera.compare_with_model()  # to log what does not fit


def _setting_faults(camera: WatchedCamera) -> Iterator[FewsightError]:
    for model in _loaded([camera]):
        # A class that has been removed is no typing mistake, and must not stop a restart.
        ever_held = [*model.manifest.classes, *model.manifest.removed_classes]
        yield from unmatched_limits(camera.name, camera.options.only, ever_held)
    yield from unmet_expectations(camera.name, camera.options, camera.models.current)


def _prepare(site: Site[Options], cameras: Sequence[WatchedCamera]) -> None:
    """Name the engines, and open the detectors that are needed, so that no frame waits."""
    for engine in dict.fromkeys(str(model.engine) for model in _loaded(cameras)):
        log.info("Engine: %s.", engine)
    for model in _loaded(camera for camera in cameras if camera.options.needs_detector):
        if model.detector.exists:
            log.info("Detector: %s.", model.detector.open())
    if not (site.is_served or site.options.mqtt or site.modbus):
        for name in (camera.name for camera in cameras if camera.is_triggered and camera.is_live):
            log.warning("Nothing can trigger %s. Add mqtt or [modbus], or use serve.", name)


def _loaded(cameras: Iterable[WatchedCamera]) -> list[LoadedModel]:
    models = (camera.models.current for camera in cameras)
    return [model for model in models if isinstance(model, LoadedModel)]


class OpenJournal(NamedTuple):
    output: JournalOutput
    folder: Path | None  # None if it is in memory
    warning: str | None = None  # why it will not outlast a restart


@contextmanager
def open_journal(site: Site[Options], stop: threading.Event) -> Iterator[OpenJournal | None]:
    """Open that of `--journal`; else a served site's own; else one in memory, if it is needed."""
    options = site.options
    limits = Limits(options.journal_limit, options.journal_days, options.journal_pictures)
    with ExitStack() as stack:

        def open_at(folder: Path | None, limits: Limits = limits) -> OpenJournal:
            output = stack.enter_context(closing(JournalOutput(folder, limits, stop)))
            return OpenJournal(output, folder)

        if options.journal:
            yield open_at(Path(options.journal))
        elif not site.is_served:
            yield open_at(None) if options.mqtt or options.webhook else None
        elif journal := _open_default(site, open_at):
            yield journal
        else:
            folder = Path(stack.enter_context(TemporaryDirectory()))
            small = replace(limits, megabytes=min(limits.megabytes, _TEMPORARY_MEGABYTES))
            warning = "The journal lasts only until a restart: the device cannot store it."
            yield open_at(folder, small)._replace(warning=warning)


def _open_default(
    site: Site[Options], open_at: Callable[[Path], OpenJournal]
) -> OpenJournal | None:
    """Open this device's journal for the model and what it watches, if the disk takes one."""
    camera = site.cameras[0]
    origin = site.file or (camera.played.path if isinstance(camera.played, Clip) else None)
    watched = str(origin.resolve()) if origin else camera.played.name
    try:
        for run in count(1):
            with suppress(TakenError):
                return open_at(default_folder(camera.model, watched, run))
    except OSError as error:
        cause = user_message(error)
        log.warning("The journal will not outlast this run; give --journal. %s", cause)
    return None


def open_outputs(
    site: Site[Options],
    cameras: Sequence[WatchedCamera],
    opened: OpenJournal | None,
    stop: threading.Event,
) -> Iterator[Output]:
    """Open the outputs one by one, so that the caller can close them if a later one fails."""
    options = site.options
    if journal := opened.output if opened else None:
        yield journal  # first, since later outputs wait until it has stored what they tell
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
        from ..outputs.mqtt_status import MqttStatus

        triggers = {str(camera.name): camera.triggers for camera in cameras if camera.is_triggered}
        broker = MqttDestination(options.mqtt, options.device_id, options.mqtt_ca, triggers)
        yield journal.deliver_to(broker)
        status = DeviceStatus(cameras, journal)
        yield MqttStatus(options.mqtt, options.device_id, options.mqtt_ca, status.to_dict, broker)
    if journal and options.webhook:
        from ..outputs.webhook import WebhookDestination

        yield journal.deliver_to(WebhookDestination(options.webhook, options.device_id))
    labels = [label for model in _loaded(cameras) for label in model.manifest.labels]
    yield ConsoleOutput(options.json, labels, stop, journal)


def _pictures_output(
    camera: CameraSettings, sources: Sequence[Source], stop: threading.Event
) -> Output | None:
    """Return an output if `save` names a picture or a folder, and the sources are stills."""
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
        unused = next(name for name in names if not name.exists())
        log.info("%s exists; recording to %s.", video, unused)
        return unused
    if video.exists() and any(
        isinstance(part, Clip) and part.path.samefile(video) for part in parts_of(sources)
    ):
        raise UsageError(f"--save would overwrite the source {video}. Choose another name.")
    return video
