"""The three modes: from embedded examples to a head, and in `full` to new weights."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from ...export.pretrained import ExportedEncoder
from ...toolkit.arrays import Arrays, Floats, Integers, Pixels
from ...toolkit.model.head import Head
from ...toolkit.progress import log
from .folds import HeldOut, cross_fit, cross_fit_frozen
from .options import AdaptOptions
from .plan import Plan

if TYPE_CHECKING:
    import torch

TUNED_FOLDS = 3
# The centre half comes from before the last blocks, so tuning moves the class token. With the
# centre's help that would have little to learn, and beside a longer centre it would hardly count.
CENTRE_WHILE_TUNING, CENTRE_AFTER_TUNING = 0.0, 1.0


@dataclass(frozen=True)
class Lesson:
    """The examples of the classes, and how to learn from them."""

    encoder: ExportedEncoder
    pixels: Pixels
    embeddings: Floats
    labels: Integers
    plan: Plan
    base_pixels: Pixels | None


@dataclass(frozen=True)
class Learnt:
    head: Head  # not yet calibrated
    held_out: HeldOut
    embeddings: Floats  # of the examples, by `graph`
    graph: bytes
    tuned_blocks: int = 0
    original_weights: Arrays = field(default_factory=dict)  # of those that tuning replaced


def learn_instant(lesson: Lesson) -> Learnt:
    return _learn_frozen(lesson, lesson.plan.first_head)


def learn_head(lesson: Lesson, device: torch.device, seed: int) -> Learnt:
    from .head_tuning import fit_head

    return _learn_frozen(lesson, partial(fit_head, lesson.plan, device=device, seed=seed))


def learn_full(lesson: Lesson, device: torch.device, options: AdaptOptions) -> Learnt:
    """A tuned encoder knows its examples by heart, so each fold tunes it anew without some."""
    from ...export.graph_weights import read_weights, replace_weights
    from ...export.parity import require_parity
    from ...export.torch_encoder import encoder_from_graph
    from .embedding import embed_exactly
    from .encoder_tuning import EncoderTuner
    from .head_tuning import fit_head

    encoder, labels, seed = lesson.encoder, lesson.labels, options.seed
    original = read_weights(encoder.graph)
    network = encoder_from_graph(encoder.graph, encoder.spec, encoder.preprocessing)
    blocks = _choose_blocks(options.blocks, network.block_count, device)
    centre, is_paper = encoder.spec.centre, lesson.plan.recipe == "paper"
    plan = lesson.plan if is_paper else lesson.plan.with_centre_at_most(centre, CENTRE_WHILE_TUNING)
    afterwards = lesson.plan.with_centre_at_most(centre, CENTRE_AFTER_TUNING)
    tuner = EncoderTuner(
        plan, network, lesson.pixels, lesson.base_pixels, blocks, device, seed, options.batch
    )

    def fit(members: Integers, member_labels: Integers) -> tuple[Head, Floats]:
        head = tuner.tune(lesson.embeddings[members], members, member_labels)
        tuned = tuner.embeddings()
        if not is_paper:  # The whitening belongs to the features as they are now.
            now = replace(afterwards, base=tuner.base_embeddings())
            head = fit_head(now, tuned[members], member_labels, device, seed)
        return head, tuned

    held_out = cross_fit(fit, labels, TUNED_FOLDS, is_costly=True)
    head, from_torch = fit(np.arange(len(labels)), labels)
    weights = {name: values for name, values in tuner.weights().items() if name in original}
    graph = replace_weights(encoder.graph, weights)
    tuned = embed_exactly(graph, lesson.pixels, "Embedding with the tuned encoder")
    require_parity(from_torch, tuned)
    return Learnt(head, held_out, tuned, graph, blocks, {name: original[name] for name in weights})


def _learn_frozen(lesson: Lesson, fit_head: Callable[[Floats, Integers], Head]) -> Learnt:
    head, held_out = cross_fit_frozen(fit_head, lesson.embeddings, lesson.labels)
    return Learnt(head, held_out, lesson.embeddings, lesson.encoder.graph)


def _choose_blocks(wanted: int | None, total: int, device: torch.device) -> int:
    from .encoder_tuning import CPU_BLOCKS

    is_cpu = device.type == "cpu"
    blocks = min(wanted or (CPU_BLOCKS if is_cpu else total), total)
    if blocks < total:
        log.info(
            "Tuning the last %d of %d blocks on the %s; the others stay frozen%s. "
            "--blocks sets how many.",
            *(blocks, total),
            *(("CPU", " and are cached") if is_cpu else ("GPU", "")),
        )
    else:
        log.info("Tuning the whole encoder on the %s.", "CPU" if is_cpu else "GPU")
    return blocks
