"""The stream's figures, for Prometheus."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from prometheus_client.core import Metric

from .health import health_of, is_healthy
from .model_editor import ModelEditor
from .monitor import Monitor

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
    "frame_rate": ("gauge", "Frames looked at in a second."),
    "classes": ("gauge", "Classes of the model."),
    "training": ("gauge", "Whether a job is running."),
    "model": ("info", "The model in use."),
}
_SUFFIXES = {"counter": "_total", "gauge": "", "info": "_info"}


class Metrics:
    """The samples of a site's cameras have the label `camera`."""

    def __init__(self, cameras: Sequence[tuple[Monitor, ModelEditor]]) -> None:
        self._cameras = cameras

    def collect(self) -> Iterator[Metric]:
        families = {
            name: Metric(f"fewsight_{name}", about, kind)
            for name, (kind, about) in _FAMILIES.items()
        }
        for monitor, editor in self._cameras:
            own = {"camera": monitor.watched.name} if monitor.watched.name else {}
            for name, labels, value in _samples(monitor, editor):
                family = families[name]
                family.add_sample(family.name + _SUFFIXES[family.type], own | labels, float(value))
        return iter(families.values())


def _samples(monitor: Monitor, editor: ModelEditor) -> Iterator[tuple[str, dict[str, str], float]]:
    model, job, history = editor.model, editor.job, monitor.history
    camera, health = monitor.camera(), health_of(monitor, editor)
    values = {
        "frames": monitor.frames,
        "stale_frames": monitor.stale_frames,
        "camera_losses": monitor.losses,
        "camera_moves": monitor.moves,
        "missed": history.missed,
        "healthy": is_healthy(health),
        "model_error": bool(health.model_error),
        "camera_up": camera.state == "live",
        "frame_rate": camera.frame_rate,
        "classes": len(model.manifest.classes) if model else 0,
        "training": job is not None and job.state == "running",
    }
    yield from ((name, {}, value) for name, value in values.items())
    for (status, label), count in dict.copy(history.answers).items():
        yield "answers", {"status": status, "label": label}, count
    for passed, count in dict.copy(history.checks).items():
        yield "checks", {"outcome": "passed" if passed else "failed"}, count
    if model:
        yield "model", {"model": model.id, "engine": str(model.engine)}, 1
