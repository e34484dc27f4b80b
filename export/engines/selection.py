"""Choosing the engine that this device runs, and keeping it while a model's graph is the same."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from pathlib import Path
from weakref import WeakValueDictionary

from ...toolkit.choices import EngineName, Precision
from ...toolkit.common.arrays import Floats
from ...toolkit.common.errors import FewsightError, UnavailableError, UsageError
from ...toolkit.common.parallel import release_free_memory
from ...toolkit.common.progress import log
from ...toolkit.common.validation import validated
from ...toolkit.model.head import unit
from ..graph.comparison import FP32_TOLERANCE, relative_error
from ..precision.reference_probes import ReferenceProbes
from ..precision.variants import FP32, graph_size
from . import gpu, open_vino
from .interface import Backend
from .providers import provider_of
from .trial import Candidate, Trial, disagreement

# Within a tier the engines are timed. Torch has its own, so that no other choice imports it.
_GPU_TIERS = (("tensorrt", "cuda"), ("torch",))
# With VNNI, OpenVINO's INT8 is not timed, which would load FP32 beside it. A smaller graph than
# this gains too little for what loading OpenVINO costs.
_OPENVINO_BYTES = 10e6
_LOAD_PROBES = 2
_UNTIMED_PASSES, _TIMED_PASSES = 80, 160


@dataclass(frozen=True)
class Engine:
    backend: Backend
    file: Path
    variant: str
    graph_key: str  # of the canonical graph
    # What it gave for the latest probes, under their key.
    _embeddings: dict[str, Floats] = field(default_factory=dict, compare=False, repr=False)

    def __str__(self) -> str:
        return f"{self.backend.name}, {self.variant}"

    def agrees_with(self, probes: ReferenceProbes) -> bool:
        """Tell whether it also agrees with FP32 through this version's head."""
        return disagreement(probes, self.variant, self._embed_probes(probes)) is None

    def largest_distance(self, probes: ReferenceProbes) -> float:
        """Return the largest cosine distance between its embedding of a probe and FP32's."""
        cosines = (unit(self._embed_probes(probes)) * unit(probes.reference)).sum(axis=1)
        return 1 - float(cosines.min())

    def _embed_probes(self, probes: ReferenceProbes) -> Floats:
        if (embeddings := self._embeddings.get(probes.pixels_key)) is None:
            embeddings = self.backend.embed(probes.pixels)
            self._embeddings.clear()
            self._embeddings[probes.pixels_key] = embeddings
        return embeddings


class _DisagreementError(FewsightError):
    def __init__(self, trial: Trial, detail: str) -> None:
        super().__init__(
            f"The {trial.provider.name} engine does not give the results stored with the model: "
            f"{detail}.",
            f"Use another --precision or --engine for {trial.probes.folder}.",
        )


_in_use: WeakValueDictionary[tuple[str | None, ...], Engine] = WeakValueDictionary()
if hasattr(os, "register_at_fork"):  # An engine's threads do not exist in a forked child.
    os.register_at_fork(after_in_child=_in_use.clear)


def open_engine(
    probes: ReferenceProbes,
    engine: EngineName = "auto",
    precision: Precision = "auto",
    is_always_busy: bool = False,
) -> Engine:
    """Return the fastest engine that agrees with FP32, or exactly the one asked for.

    An engine that this process still holds for the same graph is returned again, as long as it
    agrees through the model's present head. A new one that `is_always_busy` is set up for the most
    pictures a second, and answers a lone picture later.
    """
    validated("--engine", engine, EngineName)
    validated("--precision", precision, Precision)
    key = (probes.graph_key, type(probes).__name__, engine, precision, gpu.gpu_name())
    if (found := _in_use.get(key)) is None or not found.agrees_with(probes):
        found = _in_use[key] = _choose(probes, engine, precision, is_always_busy)
        release_free_memory()  # Deriving a graph takes twice the memory of running it.
    return found


def engine_in_use(graph_key: str) -> Engine | None:
    """Return an engine that this process holds for a graph, however it was chosen."""
    return next((engine for engine in _held() if engine.graph_key == graph_key), None)


def _held() -> list[Engine]:
    # Any other way through the dictionary fails if another thread adds to it meanwhile.
    return [engine for reference in _in_use.valuerefs() if (engine := reference())]


def passes_to_choose() -> int:
    """Return the number of pictures from which choosing an engine costs less than it saves."""
    return _UNTIMED_PASSES if open_vino.may_be_faster() and not gpu.gpu_name() else _TIMED_PASSES


def _choose(probes: ReferenceProbes, engine: str, precision: str, is_always_busy: bool) -> Engine:
    if engine == "auto":
        for tier in _GPU_TIERS if gpu.gpu_name() else ():
            if found := _fastest(probes, tier, precision):
                return found
        prefers_openvino = precision in ("auto", "int8") and open_vino.may_be_faster()
        if prefers_openvino and (found := _openvino_int8(probes, is_always_busy)):
            return found
    provider = provider_of("cpu" if engine == "auto" else engine, probes, is_always_busy)
    trial = Trial(probes, provider, precision)
    exact = Candidate(FP32, probes.reference, None)
    if (trial.provider.name, precision) == ("cpu", FP32):
        return _verified(trial, exact)
    try:
        return _load(trial, trial.best())
    except OSError as error:
        if (trial.provider.name, precision) != ("cpu", "auto"):
            raise
        log.warning("Using FP32, since INT8 cannot be cached (%s). Set FEWSIGHT_CACHE.", str(error))
        return _verified(trial, exact)


def _openvino_int8(probes: ReferenceProbes, is_always_busy: bool) -> Engine | None:
    try:
        if graph_size(probes) >= _OPENVINO_BYTES:
            trial = Trial(probes, provider_of("openvino", probes, is_always_busy), "int8")
            return _load(trial, trial.best())
    except (_DisagreementError, UsageError, OSError) as error:  # The next engine copes or says why.
        log.debug("No openvino engine. %s", str(error))
    except FewsightError as error:
        log.warning("The openvino engine is passed over. %s", str(error))
    return None


def _fastest(probes: ReferenceProbes, tier: tuple[str, ...], precision: str) -> Engine | None:
    # A log record that held the error would hold these frames, and so keep the engine loaded.
    ranked = []
    for name in tier:
        try:
            trial = Trial(probes, provider_of(name, probes), precision)
            ranked.append((trial, trial.best()))
        except UnavailableError as error:
            log.debug("No %s engine. %s", name, str(error))
        except (FewsightError, OSError) as error:
            log.warning("The %s engine is passed over. %s", name, str(error))
    for trial, candidate in sorted(ranked, key=lambda pair: pair[1].seconds):
        try:
            return _load(trial, candidate)
        except (FewsightError, OSError) as error:
            log.warning("The %s engine is passed over. %s", trial.provider.name, str(error))
    return None


def _load(trial: Trial, candidate: Candidate) -> Engine:
    """Load a candidate, and try it anew if its results are wrong. Other faults spare the cache."""
    try:
        engine = _verified(trial, candidate)
    except _DisagreementError:
        if candidate.disagreement:
            raise
        trial.forget(candidate.variant)  # The cache has moved to other hardware.
        candidate = trial.best()
        engine = _verified(trial, candidate)
    engine._embeddings[trial.probes.pixels_key] = candidate.embeddings
    return engine


def _verified(trial: Trial, candidate: Candidate) -> Engine:
    """Load a candidate and check its results again, whatever was cached."""
    probes, provider, variant = trial.probes, trial.provider, candidate.variant
    if candidate.disagreement:
        raise _DisagreementError(trial, candidate.disagreement)
    file = provider.file(variant)
    held = {(e.backend.name, e.variant, e.file): e.backend for e in _held()}
    backend = held.get((provider.name, variant, file)) or trial.load(variant)
    allowed = 1.1 * relative_error(probes.reference, candidate.embeddings) + FP32_TOLERANCE
    # A GPU computes a lone picture in another way than a batch.
    for count in (1, _LOAD_PROBES) if backend.largest_batch > 1 else (_LOAD_PROBES,):
        error = relative_error(probes.reference[:count], backend.embed(probes.pixels[:count]))
        if not error <= allowed:
            raise _DisagreementError(trial, f"in {variant} it is {error:.1%} off")
    return Engine(backend, file, variant, probes.graph_key)
