"""The three modes: from embedded examples to a head, and in `full` to new weights."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from ...export.pretrained import ExportedEncoder
from ...toolkit.arrays import Arrays, Floats, Integers, Pixels
from ...toolkit.model.head import Head
from ...toolkit.progress import log
from .folds import HeldOut, cross_fit
from .instant import fit_instant
from .options import AdaptOptions

if TYPE_CHECKING:
    import torch

FOLDS = 5
TUNED_FOLDS = 3


@dataclass(frozen=True)
class Learnt:
    head: Head  # not yet calibrated
    held_out: HeldOut
    embeddings: Floats  # of the examples, by `graph`
    graph: bytes
    tuned_blocks: int = 0
    original_weights: Arrays = field(default_factory=dict)  # of those that tuning replaced


def learn_instant(encoder: ExportedEncoder, embeddings: Floats, labels: Integers) -> Learnt:
    def fit(members: Integers, member_labels: Integers) -> tuple[Head, Floats]:
        return fit_instant(embeddings[members], member_labels), embeddings

    held_out = cross_fit(fit, labels, FOLDS, is_costly=False)
    return Learnt(fit_instant(embeddings, labels), held_out, embeddings, encoder.graph)


def learn_head(
    encoder: ExportedEncoder, embeddings: Floats, labels: Integers, device: torch.device
) -> Learnt:
    from .head_tuning import fit_head

    def fit(members: Integers, member_labels: Integers) -> tuple[Head, Floats]:
        return fit_head(embeddings[members], member_labels, device), embeddings

    held_out = cross_fit(fit, labels, FOLDS, is_costly=False)
    return Learnt(fit_head(embeddings, labels, device), held_out, embeddings, encoder.graph)


def learn_full(
    encoder: ExportedEncoder,
    pixels: Pixels,
    embeddings: Floats,
    labels: Integers,
    device: torch.device,
    options: AdaptOptions,
) -> Learnt:
    """A tuned encoder knows its examples by heart, so each fold tunes it anew without some."""
    import torch

    from ...export.graph_weights import read_weights, replace_weights
    from ...export.parity import require_parity
    from ...toolkit.encoders.loading import rebuild_encoder
    from .embedding import embed_exactly
    from .encoder_tuning import CPU_BLOCKS, EncoderTuner
    from .head_tuning import fit_head

    original = read_weights(encoder.graph)
    state = {name: torch.tensor(values) for name, values in original.items()}
    network = rebuild_encoder(encoder.spec, encoder.preprocessing, state)
    total = network.block_count
    blocks = min(options.blocks or (CPU_BLOCKS if device.type == "cpu" else total), total)
    if blocks < total:
        log.info(
            "Tuning the last %d of %d blocks on the %s; the others stay frozen%s. "
            "--blocks sets how many.",
            *(blocks, total),
            *(("CPU", " and are cached") if device.type == "cpu" else ("GPU", "")),
        )
    else:
        log.info("Tuning the whole encoder on the %s.", "CPU" if device.type == "cpu" else "GPU")
    tuner = EncoderTuner(network, pixels, blocks, device, options.seed)

    def fit(members: Integers, member_labels: Integers) -> tuple[Head, Floats]:
        tuner.tune(embeddings[members], members, member_labels)
        tuned = tuner.embeddings()
        return fit_head(tuned[members], member_labels, device), tuned

    held_out = cross_fit(fit, labels, TUNED_FOLDS, is_costly=True)
    tuner.tune(embeddings, np.arange(len(labels)), labels)
    weights = {name: values for name, values in tuner.weights().items() if name in original}
    graph = replace_weights(encoder.graph, weights)
    tuned = embed_exactly(graph, pixels, "Embedding with the tuned encoder")
    require_parity(tuner.embeddings(), tuned)
    replaced = {name: original[name] for name in weights}
    return Learnt(fit_head(tuned, labels, device), held_out, tuned, graph, blocks, replaced)
