"""A model's graph, with the probe pictures and FP32 results that every engine must reproduce."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ...toolkit.common.arrays import Floats, Pixels
from ...toolkit.common.files import cache_path, cached, digest
from ...toolkit.model.kernel_head import Head
from ...toolkit.model.manifest import BaseManifest
from ...toolkit.model.storage import StoredModel, TrainedModel
from .parity import Agreement, agreement

if TYPE_CHECKING:
    from ...toolkit.encoders.encoder import Encoder

_STAND_IN_CLASSES = 4  # every fourth probe of a model that has no classes


@dataclass(frozen=True)
class ReferenceProbes:
    folder: Path
    manifest: BaseManifest
    graph: Callable[[], Path]  # the canonical one, verified when asked for
    graph_key: str
    pixels: Pixels
    reference: Floats  # the probes' FP32 embeddings
    calibration: Pixels  # for INT8's ranges; none for a model without examples
    head: Head
    score_spread: float

    @classmethod
    def of(cls, model: StoredModel | TrainedModel) -> ReferenceProbes:
        return _adapted(model) if isinstance(model, StoredModel) else _trained(model)

    @cached_property
    def pixels_key(self) -> str:
        return digest(self.pixels.tobytes())

    @cached_property
    def calibration_key(self) -> str:
        return digest(self.calibration.tobytes())

    def judge(self, embeddings: Floats) -> Agreement:
        return agreement(self.head, self.reference, embeddings, self.score_spread)

    def encoder(self) -> Encoder:
        from ..graph.to_torch import encoder_from_graph

        manifest = self.manifest
        return encoder_from_graph(
            self.graph().read_bytes(), manifest.encoder, manifest.preprocessing
        )


def _adapted(model: StoredModel) -> ReferenceProbes:
    manifest, probes = model.manifest, model.arrays("probes")
    return ReferenceProbes(
        folder=model.folder,
        manifest=manifest,
        graph=lambda: model.path("graph"),
        graph_key=manifest.files["graph"].digest,
        pixels=probes["pixels"],
        reference=probes["embeddings"],
        # Half of the probes stay unseen, to show whether the ranges hold for other pictures.
        calibration=probes["pixels"][::2],
        head=model.head(),
        score_spread=manifest.operating_point.score_spread,
    )


def _trained(model: TrainedModel) -> ReferenceProbes:
    """With no classes yet, some probes play one example each, and the others are judged."""
    from ..graph.exported_encoder import trained_graph

    graph, probes = trained_graph(model).graph, model.arrays("probes")
    path = cached(cache_path("graphs", digest(graph), ".onnx"), lambda: graph)
    is_class = np.arange(len(probes["pixels"])) % _STAND_IN_CLASSES == 0
    embeddings = probes["embeddings"]
    head = model.starting_point().head(embeddings[is_class], np.arange(is_class.sum()))
    return ReferenceProbes(
        folder=model.folder,
        manifest=model.manifest,
        graph=lambda: path,
        graph_key=digest(graph),
        pixels=probes["pixels"][~is_class],
        reference=embeddings[~is_class],
        calibration=probes["pixels"][:0],
        head=head,
        score_spread=float(head.score(embeddings).unknown_score.std()),
    )
