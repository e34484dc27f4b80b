"""Fitting a head in the mode that the options name, and in `full` the encoder too."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from importlib.metadata import version
from typing import TYPE_CHECKING

import numpy as np

from ....toolkit.common.arrays import Arrays, Floats, Integers, Pixels
from ....toolkit.common.devices import choose_device, describe_device, naming_memory, repeatable
from ....toolkit.common.progress import log
from ....toolkit.model.head import Head
from ....toolkit.model.manifest import Adaptation
from ..base_set import read_base
from ..calibration.cross_fitting import HeldOut, cross_fit, cross_fit_frozen
from ..draft import ModelDraft
from ..embedding import embed_exactly
from ..inputs import AdaptInputs
from ..probes import make_probes
from .settings import FitSettings

if TYPE_CHECKING:
    import torch

TUNED_FOLDS = 3
# The centre half comes from before the last blocks, so tuning moves the class token. With the
# centre's help that would have little to learn, and beside a longer centre it would hardly count.
CENTRE_WHILE_TUNING, CENTRE_AFTER_TUNING = 0.0, 1.0


def fit_model(inputs: AdaptInputs) -> tuple[ModelDraft, Adaptation, Arrays]:
    """Return the model, a record of how it was fitted, and the encoder's weights that changed."""
    encoder, options, base = inputs.encoder, inputs.options, inputs.base
    weights: Arrays = {}
    is_taught = inputs.examples.labels >= 0
    embeddings = embed_exactly(encoder.graph, inputs.pixels, "Embedding examples")
    taught = embeddings[is_taught], inputs.examples.labels[is_taught]
    mode, settings = options.mode or "head", FitSettings(inputs.start, options.recipe or "default")
    if len(inputs.names) == 1 and mode != "instant":
        log.info("A single class has no other to train against, so the mode is instant.")
        mode, settings, base = "instant", FitSettings(inputs.start), None
    base_pixels = None if base is None else read_base(base, encoder.preprocessing)
    if base_pixels is not None:
        settings = replace(
            settings, base=embed_exactly(encoder.graph, base_pixels, "Embedding the base set")
        )
    settings, blocks, graph = settings.emphasised(encoder.spec.centre, *taught), 0, encoder.graph
    device = None if mode == "instant" else choose_device(options.device)
    if device is None:
        head, held_out = cross_fit_frozen(settings.first_head, *taught)
    else:
        from .head_tuning import fit_head

        with repeatable(device), naming_memory("--batch or --blocks"):
            if mode == "head":
                fit = partial(fit_head, settings, device=device, seed=options.seed)
                head, held_out = cross_fit_frozen(fit, *taught)
            else:
                from ....export.graph.weights import replace_weights

                head, held_out, weights, blocks = _tune_encoder(
                    inputs, taught[0], settings, base_pixels, device
                )
                graph = replace_weights(graph, weights)
                embeddings = embed_exactly(graph, inputs.pixels, "Embedding with the tuned encoder")
    probes = make_probes(inputs.pixels[is_taught], options.seed)
    draft = ModelDraft(
        inputs.names,
        head,
        replace(inputs.examples, embeddings=embeddings),
        embed_exactly(graph, probes, "Embedding test pictures"),
        inputs.earlier.operating_point.target if inputs.earlier else None,
    )
    adaptation = Adaptation(
        mode=mode,
        recipe=settings.recipe,
        base_classes=0 if base is None else len(base.names),
        seed=options.seed,
        device=describe_device(device),
        tuned_blocks=blocks,
        fewsight=version("fewsight"),
    )
    return draft.with_held_out(head, held_out), adaptation, weights


def _tune_encoder(
    inputs: AdaptInputs,
    embeddings: Floats,
    settings: FitSettings,
    base_pixels: Pixels | None,
    device: torch.device,
) -> tuple[Head, HeldOut, Arrays, int]:
    """A tuned encoder knows its examples by heart, so each fold tunes it anew without some."""
    from ....export.graph.comparison import require_parity
    from ....export.graph.to_torch import encoder_from_graph
    from ....export.graph.weights import read_weights, replace_weights
    from .encoder_tuning import EncoderTuner
    from .head_tuning import fit_head

    encoder, options, is_taught = inputs.encoder, inputs.options, inputs.examples.labels >= 0
    pixels, labels = inputs.pixels[is_taught], inputs.examples.labels[is_taught]
    network = encoder_from_graph(encoder.graph, encoder.spec, encoder.preprocessing)
    blocks = _choose_blocks(inputs, network.block_count, device)
    centre, is_paper = encoder.spec.centre, settings.recipe == "paper"
    during = settings if is_paper else settings.with_centre_at_most(centre, CENTRE_WHILE_TUNING)
    afterwards = settings.with_centre_at_most(centre, CENTRE_AFTER_TUNING)
    tuner = EncoderTuner(
        during, network, pixels, base_pixels, blocks, device, options.seed, options.batch
    )

    def fit(members: Integers, member_labels: Integers) -> tuple[Head, Floats]:
        head = tuner.tune(embeddings[members], members, member_labels)
        tuned = tuner.embeddings()
        if not is_paper:  # The whitening belongs to the features as they are now.
            now = replace(afterwards, base=tuner.base_embeddings())
            head = fit_head(now, tuned[members], member_labels, device, options.seed)
        return head, tuned

    held_out = cross_fit(fit, labels, TUNED_FOLDS, is_costly=True)
    head, from_torch = fit(np.arange(len(labels)), labels)
    original = read_weights(encoder.graph)
    weights = {name: values for name, values in tuner.weights().items() if name in original}
    graph = replace_weights(encoder.graph, weights)
    require_parity(from_torch[:2], embed_exactly(graph, pixels[:2], "Checking the tuned encoder"))
    return head, held_out, weights, blocks


def _choose_blocks(inputs: AdaptInputs, total: int, device: torch.device) -> int:
    from .encoder_tuning import CPU_BLOCKS

    wanted, is_cpu = inputs.options.blocks, device.type == "cpu"
    # An earlier choice holds only on the same device: what suits a GPU takes hours on a CPU.
    if inputs.earlier and inputs.earlier.adaptation.device == describe_device(device):
        wanted = wanted or inputs.earlier.adaptation.tuned_blocks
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
