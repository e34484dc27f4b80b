"""`fewsight bench`: every engine and precision that this device has, for one model."""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, cycle
from typing import get_args

import numpy as np

from ...export.engines.interface import Backend, EngineProvider
from ...export.engines.providers import provider_of
from ...export.engines.trial import CPU_ENGINES
from ...export.graph.comparison import relative_error
from ...export.precision.reference_probes import ReferenceProbes
from ...toolkit.choices import EngineName, Precision
from ...toolkit.common.arrays import Pixels
from ...toolkit.common.errors import FewsightError
from ...toolkit.common.parallel import ordered_map
from ...toolkit.common.progress import working
from ...toolkit.common.text import percent, table

_MIN_TIMINGS = 20
_ROW = "{:8}  {:31}  {:>6}  {:6}  {:>11}  {:>8}  {:>8}  {:>7}"  # wide enough for rows to come


@dataclass(frozen=True, kw_only=True)
class Measurement:
    engine: str
    precision: str
    megabytes: float
    agrees: bool
    embedding_error: float | None  # None if its output is not finite
    score_error: float | None
    timings: int
    p50_ms: float  # of one picture, from resized pixels to its embedding
    p99_ms: float
    pictures_per_second: float  # with as many workers as `run` has


@dataclass(frozen=True)
class Bench:
    measurements: list[Measurement]
    unavailable: dict[str, str]  # with the reason


def bench(probes: ReferenceProbes, seconds: float) -> Bench:
    """Measure every variant, spending `seconds` on each latency and on each throughput."""
    unavailable: dict[str, str] = {}
    return Bench(list(_measure_all(probes, seconds, unavailable)), unavailable)


def bench_lines(probes: ReferenceProbes, seconds: float) -> Iterator[str]:
    """Yield the table of `bench`, with each row as soon as it is measured."""
    unavailable: dict[str, str] = {}
    header = ("engine", "precision", "MB", "agrees", "score error", "p50 ms", "p99 ms", "per s")
    yield _ROW.format(*header)
    for m in _measure_all(probes, seconds, unavailable):
        yield _ROW.format(
            *(m.engine, m.precision, f"{m.megabytes:.1f}", "yes" if m.agrees else "no"),
            percent(m.score_error, 1),
            *(f"{m.p50_ms:.2f}", f"{m.p99_ms:.2f}", f"{m.pictures_per_second:.1f}"),
        )
    if unavailable:
        yield f"\n{table(list(unavailable.items()))}"


def _measure_all(
    probes: ReferenceProbes, seconds: float, unavailable: dict[str, str]
) -> Iterator[Measurement]:
    """Yield each measurement, and add what cannot be measured to `unavailable`."""
    for name in get_args(EngineName)[1:]:
        try:
            provider = provider_of(name, probes)
        except FewsightError as error:
            unavailable[name] = str(error)
            continue
        orders = chain.from_iterable(map(provider.fallback_orders, get_args(Precision)[1:]))
        for variant in chain.from_iterable(orders):
            try:
                with working(f"Timing {name}, {variant}"):
                    measurement = _measure(probes, provider, variant, seconds)
            except FewsightError as error:
                unavailable[f"{name}, {variant}"] = str(error)
            else:
                yield measurement


def _measure(
    probes: ReferenceProbes, provider: EngineProvider, variant: str, seconds: float
) -> Measurement:
    backend = provider.load(variant)
    embeddings = backend.embed(probes.pixels)
    agreement = probes.judge(embeddings)
    is_finite = np.isfinite(embeddings).all()
    milliseconds = []
    for picture in _pictures_for(probes.pixels, seconds):
        start = time.perf_counter()
        backend.embed(picture)
        milliseconds.append(1000 * (time.perf_counter() - start))
    if provider.name in CPU_ENGINES:  # `run` sets them up in another way for many pictures.
        backend = provider_of(provider.name, probes, is_always_busy=True).load(variant)
        backend.embed(probes.pixels[:1])
    return Measurement(
        engine=provider.name,
        precision=variant,
        megabytes=provider.file(variant).stat().st_size / 1e6,
        agrees=agreement.holds,
        embedding_error=relative_error(probes.reference, embeddings) if is_finite else None,
        score_error=agreement.score_error if is_finite else None,
        timings=len(milliseconds),
        p50_ms=float(np.percentile(milliseconds, 50)),
        p99_ms=float(np.percentile(milliseconds, 99)),
        pictures_per_second=_throughput(backend, probes.pixels, seconds),
    )


def _throughput(backend: Backend, pixels: Pixels, seconds: float) -> float:
    start = time.perf_counter()
    rows = ordered_map(backend.embed, _pictures_for(pixels, seconds), backend.workers)
    return sum(map(len, rows)) / (time.perf_counter() - start)


def _pictures_for(pixels: Pixels, seconds: float) -> Iterator[Pixels]:
    end = time.perf_counter() + seconds
    for count, picture in enumerate(cycle(pixels[:, None])):
        if count >= _MIN_TIMINGS and time.perf_counter() > end:
            return
        yield picture
