"""The embeddings that a head is fitted to, and the exact ones of its probes."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np

from ...export.engines.interface import Backend
from ...export.engines.onnx_runtime import CpuBackend
from ...export.engines.selection import Engine, engine_in_use, open_engine, passes_to_choose
from ...export.graph.exported_encoder import ExportedEncoder
from ...export.precision.reference_probes import ReferenceProbes, TeachingProbes
from ...toolkit.common.arrays import Floats, Pixels
from ...toolkit.common.errors import FewsightError
from ...toolkit.common.parallel import ordered_map
from ...toolkit.common.progress import track
from ...toolkit.model.examples import Examples
from ...toolkit.model.storage import StoredModel
from .probes import make_probes


class Embedder:
    """Embeds in FP32, and with the device's fastest engine that agrees once that saves time.

    Without `probes` to judge an engine by, it stays in FP32. Nothing is loaded before it is needed.
    """

    def __init__(
        self,
        graph: bytes | Path | Callable[[], Path],
        probes: Callable[[], ReferenceProbes] | None = None,
        engine: Engine | None = None,
    ) -> None:
        self._graph, self._probes, self._engine = graph, probes, engine
        self._exact: CpuBackend | None = None
        self._asked = 0

    @classmethod
    def of_model(cls, model: StoredModel) -> Embedder:
        """Start with the engine that answers by this model, if this process has one."""
        engine = engine_in_use(model.manifest.files["graph"].digest)
        return cls(lambda: model.path("graph"), lambda: ReferenceProbes.of(model), engine)

    def __call__(self, pictures: Iterable[Pixels], count: int, description: str) -> Floats:
        """Embed `pictures`, which may be made as they are read."""
        self._asked += count
        if self._engine is None and self._probes and self._asked >= passes_to_choose():
            probes = self._probes()
            self._exact = None
            with suppress(FewsightError, OSError):  # Loading the model reports what is wrong.
                self._engine = open_engine(probes, is_always_busy=True)
        if self._engine is None:
            return self.exactly(pictures, count, description)
        return _embed(self._engine.backend, pictures, count, description)

    def exactly(self, pictures: Iterable[Pixels], count: int, description: str) -> Floats:
        """Embed in FP32 with the canonical graph, as probes must be."""
        if self._exact is None:
            graph = self._graph() if callable(self._graph) else self._graph
            self._exact = CpuBackend(graph, is_always_busy=True)
        return _embed(self._exact, pictures, count, description)

    def unload(self) -> None:
        self._exact = self._engine = None


class Embedders:
    """Embeds the examples and probes of one `adapt`, each only once with each encoder."""

    def __init__(self, examples: Examples, pixels: Pixels, seed: int) -> None:
        self._pixels = dict(zip(examples.pictures, pixels, strict=True))
        self.probes = make_probes(pixels[examples.labels >= 0], seed)
        # All are by graph, and the examples also by their stored picture.
        self._embedders: dict[bytes, Embedder] = {}
        self._of_probes: dict[bytes, Floats] = {}
        self._of_examples: dict[bytes, dict[bytes, Floats]] = {}

    def of(self, encoder: ExportedEncoder) -> Embedder:
        def probes() -> TeachingProbes:
            return TeachingProbes.make(encoder, self.probes, self.embed_probes(encoder))

        return self._embedders.setdefault(encoder.graph, Embedder(encoder.graph, probes))

    def embed_examples(self, encoder: ExportedEncoder, some: Examples, description: str) -> Floats:
        """Return the embeddings of some or all of the examples, as they were read."""
        known = self._of_examples.setdefault(encoder.graph, {})
        if new := [picture for picture in some.pictures if picture not in known]:
            pixels = (self._pixels[picture] for picture in new)
            known.update(zip(new, self.of(encoder)(pixels, len(new), description), strict=True))
        return np.stack([known[picture] for picture in some.pictures])

    def embed_probes(self, encoder: ExportedEncoder) -> Floats:
        if encoder.graph not in self._of_probes:
            found = self.of(encoder).exactly(self.probes, len(self.probes), "Embedding probes")
            self._of_probes[encoder.graph] = found
        return self._of_probes[encoder.graph]

    def unload(self, but: ExportedEncoder | None = None) -> None:
        """Free the memory of the encoders. Each is loaded again when it is needed."""
        for graph, embedder in self._embedders.items():
            if but is None or graph != but.graph:
                embedder.unload()


def embed_exactly(graph: bytes | Path, pixels: Pixels, description: str) -> Floats:
    return Embedder(graph).exactly(pixels, len(pixels), description)


def _embed(backend: Backend, pictures: Iterable[Pixels], count: int, description: str) -> Floats:
    rest = iter(pictures)
    batches = iter(lambda: list(islice(rest, backend.largest_batch)), [])
    done = ordered_map(backend.embed, map(np.stack, batches), backend.workers)
    return np.stack(list(track((row for rows in done for row in rows), description, count)))
