"""Choosing, caching and probing the engine that this device runs."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ...toolkit.choices import EngineName, Precision
from ...toolkit.common.arrays import Pixels
from ...toolkit.common.errors import FewsightError, UnavailableError, UsageError
from ...toolkit.common.files import cache_path, cached
from ...toolkit.common.progress import log, working
from ...toolkit.common.validation import validated
from ...toolkit.model.record import Record
from ..graph.comparison import FP32_TOLERANCE, relative_error
from ..precision.reference_probes import ReferenceProbes
from ..precision.variants import FP32, REVISION, FallbackOrder
from . import gpu
from .interface import Backend, EngineProvider
from .providers import provider_of

# Within a tier the engines are timed. Torch has its own, so that no other choice imports it.
_GPU_TIERS = (("tensorrt", "cuda"), ("torch",))
_REQUIRED_GAIN = 1.1  # A lower precision that is no faster than this is not worth its error.
_LOAD_PROBES = 2
_TIMINGS = 12


@dataclass(frozen=True)
class Engine:
    backend: Backend
    file: Path
    variant: str

    def __str__(self) -> str:
        return f"{self.backend.name}, {self.variant}"


class _TrialResult(Record):
    """What the trial of one engine on this device found."""

    variant: str | None = None  # the quickest that agrees with FP32
    error: float = 0.0  # of its embeddings, which later loads must reproduce
    seconds: float = 0.0
    disagreement: str = ""


def open_engine(
    probes: ReferenceProbes, engine: EngineName = "auto", precision: Precision = "auto"
) -> Engine:
    """The fastest engine that agrees with FP32, or exactly the one asked for."""
    validated("--engine", engine, EngineName)
    validated("--precision", precision, Precision)
    if engine != "auto":
        return _Trial(probes, provider_of(engine, probes), precision).engine()
    for tier in _GPU_TIERS if gpu.gpu_name() else ():
        if found := _fastest(probes, tier, precision):
            return found
    return _Trial(probes, provider_of("cpu", probes), precision).engine()


def _fastest(probes: ReferenceProbes, tier: tuple[str, ...], precision: str) -> Engine | None:
    ranked = []
    for name in tier:
        try:
            trial = _Trial(probes, provider_of(name, probes), precision)
            ranked.append((trial.trial_result().seconds, name, trial))
        except UnavailableError as error:
            log.debug("No %s engine. %s", name, error)
        except (FewsightError, OSError) as error:
            log.warning("The %s engine is passed over. %s", name, error)
    for _, name, trial in sorted(ranked):
        try:
            return trial.engine()
        except (FewsightError, OSError) as error:
            log.warning("The %s engine is passed over. %s", name, error)
    return None


class _Trial:
    """One engine, for one model, on this device."""

    def __init__(self, probes: ReferenceProbes, provider: EngineProvider, precision: str) -> None:
        self._probes, self._provider, self._precision = probes, provider, precision
        key = [REVISION, provider.name, provider.device, precision, probes.judged_key]
        self._path = cache_path("verdicts", [*key, probes.calibration_key], ".json")

    def engine(self) -> Engine:
        """Whatever was cached, the engine shows again that it gives the stored results."""
        if self._precision == FP32 and self._provider.name == "cpu":
            return self._verified(_TrialResult(variant=FP32))
        try:
            result = self.trial_result()
        except OSError as error:
            if (self._provider.name, self._precision) != ("cpu", "auto"):
                raise
            log.warning("Using FP32, since INT8 cannot be cached (%s). Set FEWSIGHT_CACHE.", error)
            return self._verified(_TrialResult(variant=FP32))
        if result.variant is not None:
            with suppress(FewsightError):
                return self._verified(result)
            # The cache was damaged, or has moved to other hardware.
            self._provider.forget(result.variant)
            self._path.unlink(missing_ok=True)
        return self._verified(self.trial_result())

    def trial_result(self) -> _TrialResult:
        """A disagreement is remembered. An error is not, since it may pass."""
        if self._path.exists():
            with suppress(ValueError):
                return _TrialResult.model_validate_json(self._path.read_bytes())
            self._path.unlink()
        path = cached(self._path, lambda: self._run_trial().model_dump_json().encode())
        return _TrialResult.model_validate_json(path.read_bytes())

    def _verified(self, result: _TrialResult) -> Engine:
        probes, provider = self._probes, self._provider
        if result.variant is None:
            raise FewsightError(
                f"The {provider.name} engine does not give the results stored with "
                f"{probes.folder}: {result.disagreement}.\nUse another --precision or --engine."
            )
        backend = provider.load(result.variant)
        embeddings = backend.embed(probes.pixels[:_LOAD_PROBES])
        error = relative_error(probes.reference[:_LOAD_PROBES], embeddings)
        if not error <= 1.1 * result.error + FP32_TOLERANCE:
            return self._verified(
                _TrialResult(disagreement=f"in {result.variant} it is {error:.1%} off")
            )
        return Engine(backend, provider.file(result.variant), result.variant)

    def _run_trial(self) -> _TrialResult:
        name, precision = self._provider.name, self._precision
        if not (fallback_orders := self._provider.fallback_orders(precision)):
            raise UnavailableError(
                f"The {name} engine has no {precision.upper()} here. Use --precision auto."
            )
        with working(f"Finding the fastest {name} graph that agrees with FP32"):
            first = self._first_agreeing(fallback_orders[0])
            if first.variant is None:
                return first
            rivals = {first.variant: first}
            for order in fallback_orders[1:]:
                try:
                    rival = self._first_agreeing(order)
                except UsageError:  # It has no pictures to calibrate with.
                    continue
                except FewsightError as error:
                    log.warning("%s is passed over. %s", order[0], error)
                    continue
                if rival.variant:
                    rivals[rival.variant] = rival
            # Loaded again, so that none is held in memory while another is made.
            times = _seconds([self._load(variant) for variant in rivals], self._probes.pixels)
        best, *others = (
            rival.model_copy(update={"seconds": seconds})
            for rival, seconds in zip(rivals.values(), times, strict=True)
        )
        for rival in others:
            if _REQUIRED_GAIN * rival.seconds < best.seconds:
                best = rival
        return best

    def _first_agreeing(self, order: FallbackOrder) -> _TrialResult:
        probes, disagreement = self._probes, ""
        for variant in order:
            try:
                embeddings = self._load(variant).embed(probes.pixels)
            except FewsightError as fault:
                if variant == order[-1]:
                    raise
                log.warning("%s is passed over. %s", variant, fault)
                continue
            error, found = relative_error(probes.reference, embeddings), probes.judge(embeddings)
            if found.holds and (variant != FP32 or error <= FP32_TOLERANCE):
                return _TrialResult(variant=variant, error=error)
            disagreement = f"in {variant}, embeddings are {error:.1%} off, {found}"
        return _TrialResult(disagreement=disagreement)

    def _load(self, variant: str) -> Backend:
        was_cached = self._provider.is_cached(variant)
        try:
            return self._provider.load(variant)
        except FewsightError:
            if not was_cached:
                raise
        self._provider.forget(variant)
        return self._provider.load(variant)


def _seconds(backends: Sequence[Backend], pixels: Pixels) -> list[float]:
    """The least of a few tries each. They take turns, so that other work slows them alike."""
    least = [math.inf] * len(backends)
    for _ in range(_TIMINGS):
        for place, backend in enumerate(backends):
            start = time.perf_counter()
            backend.embed(pixels[:1])
            least[place] = min(least[place], time.perf_counter() - start)
    return least
