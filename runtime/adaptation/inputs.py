"""What `adapt` learns from: the user's pictures, or those that a model holds."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from ...export.graph.exported_encoder import ExportedEncoder, pretrained_graph, trained_graph
from ...export.graph.weights import replace_weights
from ...toolkit.choices import DEFAULT_ENCODER
from ...toolkit.common.arrays import Pixels
from ...toolkit.common.errors import UsageError
from ...toolkit.common.progress import log
from ...toolkit.data.splits import Split
from ...toolkit.model.examples import Examples
from ...toolkit.model.manifest import Manifest
from ...toolkit.model.starting_point import StartingPoint
from ...toolkit.model.storage import MANIFEST, StoredModel, TrainedModel
from .base_set import list_base
from .options import AdaptOptions
from .reading import ExampleSource, list_examples, read_examples

_OF_NEW_MODELS = {
    "encoder": "--encoder",
    "start": "--from",
    "size": "--size",
    "unknown": "--unknown",
    "empty": "--empty",
}


@dataclass(frozen=True)
class AdaptInputs:
    encoder: ExportedEncoder
    start: StartingPoint | None
    names: list[str]
    examples: Examples
    pixels: Pixels  # of the examples
    unreadable: list[str]
    base: Split | None
    options: AdaptOptions
    earlier: Manifest | None = None  # of the model that is taught again


def from_examples(source: ExampleSource, options: AdaptOptions) -> AdaptInputs:
    if _is_model(source):
        raise UsageError(f"{source} is a model. To teach it again, leave out -o.")
    options = replace(options, mode=options.mode or "head")
    names, pictures = list_examples(source, options.unknown, options.empty)
    base = None if options.base is None else list_base(options.base, names, options.seed)
    if options.start is None:
        encoder, start = (
            pretrained_graph(os.fspath(options.encoder or DEFAULT_ENCODER), options.size),
            None,
        )
    else:
        (model := TrainedModel.open(options.start)).require_size(options.size)
        encoder, start = (
            trained_graph(model),
            model.starting_point() if model.manifest.is_stage_one else None,
        )
    read = read_examples(names, pictures, encoder.preprocessing)
    return AdaptInputs(encoder, start, names, *read, base, options)


def from_model(source: ExampleSource, options: AdaptOptions) -> AdaptInputs:
    """With the encoder as it was before any tuning."""
    if isinstance(source, Mapping) or not _is_model(source):
        raise UsageError("Say where to store the model, with -o; or give a model to teach again.")
    if flags := [
        flag for name, flag in _OF_NEW_MODELS.items() if getattr(options, name) is not None
    ]:
        raise UsageError(f"{flags[0]} is for a new model. This one keeps its encoder and pictures.")
    model = StoredModel.open(source)
    manifest, before = model.manifest, model.manifest.adaptation
    mode = options.mode or before.mode
    recipe = options.recipe or (None if mode == "instant" else before.recipe)
    options = replace(options, mode=mode, recipe=recipe)
    if before.base_classes and options.base is None and mode != "instant":
        log.warning("The base set is not stored in a model. Give --base again to train against it.")
    graph = model.path("graph").read_bytes()
    if "original_weights" in manifest.files:
        graph = replace_weights(graph, model.arrays("original_weights"))
    stored, names = Examples.read(model), manifest.labels
    return AdaptInputs(
        encoder=ExportedEncoder(graph, manifest.encoder, manifest.preprocessing),
        start=model.starting_point(),
        names=names,
        examples=stored,
        pixels=stored.pixels(),
        unreadable=[],
        base=None if options.base is None else list_base(options.base, names, options.seed),
        options=options,
        earlier=manifest,
    )


def _is_model(source: ExampleSource) -> bool:
    return not isinstance(source, Mapping) and all(
        Path(source, n).exists() for n in (MANIFEST, "files")
    )
