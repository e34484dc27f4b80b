"""Choosing, caching and probing the graph that this device runs."""

from __future__ import annotations

import platform
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import onnxruntime

from ..export.backends.backend import Backend
from ..export.backends.onnx_runtime import CpuBackend
from ..export.parity import FP32_TOLERANCE, Agreement, agreement, relative_error
from ..toolkit.arrays import Pixels
from ..toolkit.choices import Precision, require_choice
from ..toolkit.errors import FewsightError
from ..toolkit.files import cache_path, cached
from ..toolkit.model.head import Head
from ..toolkit.model.record import Record
from ..toolkit.model.storage import StoredModel
from ..toolkit.progress import log, working

_REVISION = 1  # raise when the same model would be quantised or judged differently
_REQUIRED_GAIN = 1.1  # INT8 that is no faster than this is not worth its error
_LOAD_PROBES = 2


@dataclass(frozen=True)
class Engine:
    backend: Backend
    graph: Path
    precision: str
    variant: str | None = None

    def __str__(self) -> str:
        variant = f" ({self.variant})" if self.variant else ""
        return f"{self.backend.name}, {self.precision}{variant}"


class _Verdict(Record):
    """What the trial of INT8 on this device found."""

    variant: str | None  # the quickest that agrees with FP32
    error: float = 0.0  # of its embeddings, which later loads must reproduce
    speed_up: float = 0.0
    objection: str = ""


def open_engine(model: StoredModel, head: Head, precision: Precision = "auto") -> Engine:
    """The fastest engine that agrees with FP32, or exactly the one asked for."""
    require_choice("--precision", precision, Precision)
    if precision == "fp16":
        raise FewsightError("The CPU engine has no FP16. Use --precision auto, fp32 or int8.")
    graphs = _Graphs(model, head)
    if precision == "fp32":
        return graphs.fp32()
    try:
        engine = graphs.int8(required_gain=_REQUIRED_GAIN if precision == "auto" else 0.0)
    except OSError as error:
        if precision == "int8":
            raise
        log.warning("Using FP32, since INT8 cannot be cached (%s). Set FEWSIGHT_CACHE.", error)
        engine = None
    if engine is None and precision == "int8":
        raise FewsightError(
            f"INT8 disagrees with FP32 for this model: {graphs.verdict().objection}. "
            "Use --precision auto or fp32."
        )
    return engine or graphs.fp32()


class _Graphs:
    """The graphs of one model on this device."""

    def __init__(self, model: StoredModel, head: Head) -> None:
        self._model, self._head = model, head
        probes = model.arrays("probes")
        self._pixels, self._reference = probes["pixels"], probes["embeddings"]
        files = model.manifest.files
        self._graph_key = [_REVISION, onnxruntime.__version__, files["graph"].name]
        self._probes_key = files["probes"].name
        device = [platform.node(), platform.machine()]
        key = [*self._graph_key, self._probes_key, model.manifest.id, device]
        self._verdict_path = cache_path("verdicts", key, ".json")

    def fp32(self) -> Engine:
        backend = CpuBackend(graph := self._model.path("graph"))
        if not self._reproduces(backend, FP32_TOLERANCE):
            raise FewsightError(
                f"On this device the model {self._model.folder} does not give the results stored "
                "with it. Run it with another version of ONNX Runtime, or adapt again here."
            )
        return Engine(backend, graph, "fp32")

    def int8(self, required_gain: float) -> Engine | None:
        for _ in range(2):
            verdict = self.verdict()
            if verdict.variant is None or verdict.speed_up < required_gain:
                break
            backend = self._load(verdict.variant)
            if self._reproduces(backend, 1.1 * verdict.error + FP32_TOLERANCE):
                return Engine(backend, self._int8_path(verdict.variant), "int8", verdict.variant)
            # The cache was damaged, or has moved to another kind of processor.
            self._int8_path(verdict.variant).unlink(missing_ok=True)
            self._verdict_path.unlink(missing_ok=True)
        return None

    def verdict(self) -> _Verdict:
        path = cached(self._verdict_path, lambda: self._try_int8().model_dump_json().encode())
        return _Verdict.model_validate_json(path.read_bytes())

    def _try_int8(self) -> _Verdict:
        objection = ""
        with working("Finding the fastest graph that agrees with FP32"):
            for variant, backend, found, error in self._candidates():
                if found.holds:
                    speed_up = _speed_ratio(backend, self.fp32().backend, self._pixels[:1])
                    return _Verdict(variant=variant, error=error, speed_up=speed_up)
                objection = str(found)
        return _Verdict(variant=None, objection=objection)

    def _candidates(self) -> Iterator[tuple[str, Backend, Agreement, float]]:
        from ..export.cpu_int8 import variants

        spread = self._model.manifest.operating_point.score_spread
        for variant in variants(self._model.path("graph")):
            backend = self._load(variant)
            embeddings = backend.embed(self._pixels)
            found = agreement(self._head, self._reference, embeddings, spread)
            yield variant, backend, found, relative_error(self._reference, embeddings)

    def _load(self, variant: str) -> Backend:
        def derive() -> bytes:
            from ..export.cpu_int8 import quantize

            # Half of the probes stay unseen, to show whether the ranges hold for other pictures.
            return quantize(self._model.path("graph"), variant, self._pixels[::2])

        path = cached(self._int8_path(variant), derive)
        try:
            return CpuBackend(path)
        except FewsightError:
            path.unlink()
            return CpuBackend(cached(path, derive))

    def _int8_path(self, variant: str) -> Path:
        ranges = self._probes_key if variant.startswith("static") else None
        return cache_path("graphs", [*self._graph_key, variant, ranges], ".onnx")

    def _reproduces(self, backend: Backend, tolerance: float) -> bool:
        embeddings = backend.embed(self._pixels[:_LOAD_PROBES])
        return relative_error(self._reference[:_LOAD_PROBES], embeddings) <= tolerance


def _speed_ratio(backend: Backend, baseline: Backend, pixels: Pixels) -> float:
    def seconds(timed: Backend) -> float:
        start = time.perf_counter()
        timed.embed(pixels)
        return time.perf_counter() - start

    ours, theirs = zip(*[(seconds(backend), seconds(baseline)) for _ in range(4)], strict=True)
    return float(min(theirs) / min(ours))
