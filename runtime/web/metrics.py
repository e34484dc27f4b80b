"""The stream's figures, for Prometheus."""

from __future__ import annotations

from collections.abc import Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, InfoMetricFamily, Metric

from .health import health_of, is_healthy
from .model_editor import ModelEditor
from .monitor import Monitor


class Metrics:
    def __init__(self, monitor: Monitor, editor: ModelEditor) -> None:
        self._monitor, self._editor = monitor, editor

    def collect(self) -> Iterator[Metric]:
        monitor, model, job = self._monitor, self._editor.model, self._editor.job
        camera, health = monitor.camera(), health_of(monitor, self._editor)
        for name, about, count in [
            ("frames", "Frames that were looked at.", monitor.frames),
            ("stale_frames", "Frames that a newer one overtook.", monitor.stale_frames),
            ("camera_losses", "Times that the camera was lost.", monitor.losses),
            ("camera_moves", "Times that a fixed camera was knocked.", monitor.moves),
        ]:
            yield CounterMetricFamily(f"fewsight_{name}", about, count)
        for name, about, value in [
            ("healthy", "Whether the health route answers 200.", is_healthy(health)),
            ("model_error", "Whether the stored model fails to load.", bool(health.model_error)),
            ("camera_up", "Whether the camera gives pictures.", camera.state == "live"),
            ("frame_rate", "Frames looked at in a second.", camera.frame_rate),
            ("classes", "Classes of the model.", len(model.manifest.classes) if model else 0),
            ("training", "Whether a job is running.", job is not None and job.state == "running"),
        ]:
            yield GaugeMetricFamily(f"fewsight_{name}", about, float(value))
        answers = CounterMetricFamily(
            "fewsight_answers", "Events, or answers for frames.", labels=["status", "label"]
        )
        for labels, count in dict.copy(monitor.history.answers).items():
            answers.add_metric(labels, count)
        yield answers
        if model:
            described = {"model": model.id, "engine": str(model.engine)}
            yield InfoMetricFamily("fewsight_model", "The model in use.", described)
