"""Choosing, caching and probing the engine that this device runs."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ..export.backends import gpu
from ..export.backends.backend import Backend
from ..export.parity import FP32_TOLERANCE, relative_error
from ..export.subject import Subject
from ..export.suppliers import Supplier, supplier_of
from ..export.variants import FP32, REVISION, Ladder
from ..toolkit.arrays import Pixels
from ..toolkit.choices import EngineName, Precision, require_choice
from ..toolkit.errors import FewsightError, UnavailableError, UsageError
from ..toolkit.files import cache_path, cached
from ..toolkit.model.record import Record
from ..toolkit.progress import log, working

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


class _Verdict(Record):
    """What the trial of one engine on this device found."""

    variant: str | None = None  # the quickest that agrees with FP32
    error: float = 0.0  # of its embeddings, which later loads must reproduce
    seconds: float = 0.0
    objection: str = ""


def open_engine(
    subject: Subject, engine: EngineName = "auto", precision: Precision = "auto"
) -> Engine:
    """The fastest engine that agrees with FP32, or exactly the one asked for."""
    require_choice("--engine", engine, EngineName)
    require_choice("--precision", precision, Precision)
    if engine != "auto":
        return _Trial(subject, supplier_of(engine, subject), precision).engine()
    for tier in _GPU_TIERS if gpu.gpu_name() else ():
        if found := _fastest(subject, tier, precision):
            return found
    return _Trial(subject, supplier_of("cpu", subject), precision).engine()


def _fastest(subject: Subject, tier: tuple[str, ...], precision: str) -> Engine | None:
    ranked = []
    for name in tier:
        try:
            trial = _Trial(subject, supplier_of(name, subject), precision)
            ranked.append((trial.verdict().seconds, name, trial))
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

    def __init__(self, subject: Subject, supplier: Supplier, precision: str) -> None:
        self._subject, self._supplier, self._precision = subject, supplier, precision
        key = [REVISION, supplier.name, supplier.device, precision, subject.judged_key]
        self._path = cache_path("verdicts", [*key, subject.calibration_key], ".json")

    def engine(self) -> Engine:
        """Whatever was cached, the engine shows again that it gives the stored results."""
        if self._precision == FP32 and self._supplier.name == "cpu":
            return self._verified(_Verdict(variant=FP32))
        try:
            verdict = self.verdict()
        except OSError as error:
            if (self._supplier.name, self._precision) != ("cpu", "auto"):
                raise
            log.warning("Using FP32, since INT8 cannot be cached (%s). Set FEWSIGHT_CACHE.", error)
            return self._verified(_Verdict(variant=FP32))
        if verdict.variant is not None:
            with suppress(FewsightError):
                return self._verified(verdict)
            # The cache was damaged, or has moved to other hardware.
            self._supplier.forget(verdict.variant)
            self._path.unlink(missing_ok=True)
        return self._verified(self.verdict())

    def verdict(self) -> _Verdict:
        """A disagreement is remembered. An error is not, since it may pass."""
        if self._path.exists():
            with suppress(ValueError):
                return _Verdict.model_validate_json(self._path.read_bytes())
            self._path.unlink()
        path = cached(self._path, lambda: self._hold().model_dump_json().encode())
        return _Verdict.model_validate_json(path.read_bytes())

    def _verified(self, verdict: _Verdict) -> Engine:
        subject, supplier = self._subject, self._supplier
        if verdict.variant is None:
            raise FewsightError(
                f"The {supplier.name} engine does not give the results stored with "
                f"{subject.folder}: {verdict.objection}.\nUse another --precision or --engine."
            )
        backend = supplier.load(verdict.variant)
        embeddings = backend.embed(subject.pixels[:_LOAD_PROBES])
        error = relative_error(subject.reference[:_LOAD_PROBES], embeddings)
        if not error <= 1.1 * verdict.error + FP32_TOLERANCE:
            return self._verified(_Verdict(objection=f"in {verdict.variant} it is {error:.1%} off"))
        return Engine(backend, supplier.file(verdict.variant), verdict.variant)

    def _hold(self) -> _Verdict:
        name, precision = self._supplier.name, self._precision
        if not (ladders := self._supplier.ladders(precision)):
            raise UnavailableError(
                f"The {name} engine has no {precision.upper()} here. Use --precision auto."
            )
        with working(f"Finding the fastest {name} graph that agrees with FP32"):
            first = self._climb(ladders[0])
            if first.variant is None:
                return first
            rivals = {first.variant: first}
            for ladder in ladders[1:]:
                try:
                    rival = self._climb(ladder)
                except UsageError:  # It has no pictures to calibrate with.
                    continue
                except FewsightError as error:
                    log.warning("%s is passed over. %s", ladder[0], error)
                    continue
                if rival.variant:
                    rivals[rival.variant] = rival
            # Loaded again, so that none is held in memory while another is made.
            times = _seconds([self._load(variant) for variant in rivals], self._subject.pixels)
        best, *others = (
            rival.model_copy(update={"seconds": seconds})
            for rival, seconds in zip(rivals.values(), times, strict=True)
        )
        for rival in others:
            if _REQUIRED_GAIN * rival.seconds < best.seconds:
                best = rival
        return best

    def _climb(self, ladder: Ladder) -> _Verdict:
        subject, objection = self._subject, ""
        for variant in ladder:
            try:
                embeddings = self._load(variant).embed(subject.pixels)
            except FewsightError as fault:
                if variant == ladder[-1]:
                    raise
                log.warning("%s is passed over. %s", variant, fault)
                continue
            error, found = relative_error(subject.reference, embeddings), subject.judge(embeddings)
            if found.holds and (variant != FP32 or error <= FP32_TOLERANCE):
                return _Verdict(variant=variant, error=error)
            objection = f"in {variant}, embeddings are {error:.1%} off, {found}"
        return _Verdict(objection=objection)

    def _load(self, variant: str) -> Backend:
        was_cached = self._supplier.is_cached(variant)
        try:
            return self._supplier.load(variant)
        except FewsightError:
            if not was_cached:
                raise
        self._supplier.forget(variant)
        return self._supplier.load(variant)


def _seconds(backends: Sequence[Backend], pixels: Pixels) -> list[float]:
    """The least of a few tries each. They take turns, so that other work slows them alike."""
    least = [math.inf] * len(backends)
    for _ in range(_TIMINGS):
        for place, backend in enumerate(backends):
            start = time.perf_counter()
            backend.embed(pixels[:1])
            least[place] = min(least[place], time.perf_counter() - start)
    return least
