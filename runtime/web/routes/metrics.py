"""The station's figures, for Prometheus."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from typing import TYPE_CHECKING, get_args

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import Metric

from ....toolkit.common.errors import FewsightError
from ...journal.entries import Filter
from ...learning.reviewing import MOST_EVENTS
from ...station.camera import CameraState
from ...station.health import camera_health, site_health

if TYPE_CHECKING:
    from ..app import ServedCamera

Sample = tuple[str, dict[str, str], float]  # the family, the labels and the value

_FAMILIES = {
    "frames": ("counter", "Frames that were looked at."),
    "stale_frames": ("counter", "Frames that a newer one overtook."),
    "camera_losses": ("counter", "Times that the camera was lost."),
    "camera_moves": ("counter", "Times that a fixed camera was knocked."),
    "missed": ("counter", "Things that were seen but could not be judged."),
    "answers": ("counter", "Events, or answers for frames and regions."),
    "checks": ("counter", "Checks of named regions, and answers to triggers."),
    "healthy": ("gauge", "Whether the health route answers 200."),
    "model_error": ("gauge", "Whether the stored model fails to load."),
    "camera_up": ("gauge", "Whether the camera gives pictures."),
    "camera_state": ("gauge", "Whether the camera is in this state."),
    "frame_rate": ("gauge", "Frames looked at in a second."),
    "classes": ("gauge", "Classes of the model."),
    "training": ("gauge", "Whether a job is running."),
    "model": ("info", "The model in use."),
    "release": ("info", "The published model that the one in use comes from."),
    "channel_up": ("gauge", "Whether following the channel has no error."),
    "warnings": ("gauge", "Warnings in the camera's health."),
    "drift": ("gauge", "Whether recent things look much less like the examples than they should."),
    "corrections_held": ("gauge", "Corrections that wait in the review."),
    "last_day_events": ("gauge", "Known and unknown events of the last day."),
    "last_day_corrections": ("gauge", "Those of them whose answer was corrected."),
    "site_healthy": ("gauge", "Whether the site's health route answers 200."),
    "journal_up": ("gauge", "Whether the journal can be written."),
    "journal_lost": ("counter", "Entries that did not reach the journal, or went with its file."),
    "delivery_up": ("gauge", "Whether the destination has no error."),
    "delivery_waiting": ("gauge", "Messages that wait for the destination."),
    "delivery_oldest_seconds": ("gauge", "The age of the oldest message that waits, or 0."),
    "delivery_lost": ("counter", "Messages that the destination will never get."),
}
_SUFFIXES = {"counter": "_total", "gauge": "", "info": "_info"}


def metrics_routes(cameras: Sequence[ServedCamera], with_site: bool) -> APIRouter:
    routes = APIRouter(tags=["station"])

    @routes.get("/metrics", response_class=Response)
    async def metrics() -> Response:
        """Give the figures for Prometheus."""
        # Not in the routes' own threads, which may all be waiting to change the model.
        text = await asyncio.to_thread(generate_latest, _Collector(cameras, with_site))
        return Response(text, media_type=CONTENT_TYPE_LATEST)

    return routes


class _Collector:
    """Gathers the samples. Those of a site's cameras have the label `camera`."""

    def __init__(self, cameras: Sequence[ServedCamera], with_site: bool) -> None:
        self._cameras = cameras
        self._with_site = with_site

    def collect(self) -> Iterator[Metric]:
        families = {
            name: Metric(f"fewsight_{name}", about, kind)
            for name, (kind, about) in _FAMILIES.items()
        }
        samples = list(_site_samples(self._cameras)) if self._with_site else []
        for camera in self._cameras:
            own = {"camera": camera.monitor.watched.name} if camera.monitor.watched.name else {}
            for name, labels, value in _camera_samples(camera):
                samples.append((name, own | labels, value))
        for name, labels, value in samples:
            family = families[name]
            family.add_sample(family.name + _SUFFIXES[family.type], labels, float(value))
        return iter(families.values())


def _site_samples(cameras: Sequence[ServedCamera]) -> Iterator[Sample]:
    journal = cameras[0].journal
    site = site_health([camera.monitor.watched for camera in cameras], journal.output)
    yield "site_healthy", {}, site.healthy
    yield "journal_up", {}, not site.journal.error
    yield "journal_lost", {}, site.journal.lost
    for delivery in site.deliveries:
        labels = {"destination": delivery.destination}
        yield "delivery_up", labels, not delivery.error
        yield "delivery_waiting", labels, delivery.waiting
        yield "delivery_oldest_seconds", labels, delivery.oldest_seconds or 0
        yield "delivery_lost", labels, delivery.lost
    with suppress(FewsightError):  # A journal that cannot be read must not hide the other figures.
        periods = journal.reader.periods(datetime.now(timezone.utc) - timedelta(days=1))
        yield "last_day_events", {}, sum(period.events for period in periods)
        yield "last_day_corrections", {}, sum(period.corrected for period in periods)


def _camera_samples(camera: ServedCamera) -> Iterator[Sample]:
    monitor = camera.monitor
    editor = camera.editor
    model = editor.model
    health = camera_health(monitor.watched)
    values = {
        "frames": monitor.frames,
        "stale_frames": monitor.stale_frames,
        "camera_losses": monitor.losses,
        "camera_moves": monitor.moves,
        "missed": monitor.recent.missed,
        "healthy": health.healthy,
        "warnings": len(health.warnings),
        "model_error": bool(editor.load_error),
        "camera_up": health.state == "live",
        "frame_rate": monitor.camera().frame_rate,
        "classes": len(model.manifest.classes) if model else 0,
        "training": (job := editor.job) is not None and job.state == "running",
    }
    yield from ((name, {}, value) for name, value in values.items())
    for state in get_args(CameraState):
        yield "camera_state", {"state": state}, health.state == state
    for (status, label), count in dict.copy(monitor.recent.answers).items():
        yield "answers", {"status": status, "label": label}, count
    for passed, count in dict.copy(monitor.recent.checks).items():
        yield "checks", {"outcome": "passed" if passed else "failed"}, count
    if model:
        yield "model", {"model": model.id, "engine": str(model.engine)}, 1
    if model and model.manifest.release:
        yield "release", {"release": model.manifest.release.model}, 1
    if health.following:
        yield "channel_up", {"channel": health.following.channel}, not health.following.error
    with suppress(FewsightError, OSError):  # The journal's and the model's faults are told above.
        held = camera.journal.reader.page(Filter(is_held=True), MOST_EVENTS)
        yield "corrections_held", {}, len(held)
        yield "drift", {}, bool(camera.reviewer.drift_warnings())
