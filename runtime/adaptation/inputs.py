"""What `adapt` learns from: the user's pictures, or those that a model holds."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ...export.graph.exported_encoder import ExportedEncoder, pretrained_graph, trained_graph
from ...export.graph.patches import with_automatic_patch, with_patch
from ...export.graph.weights import replace_weights
from ...toolkit.choices import DEFAULT_ENCODER
from ...toolkit.common.arrays import Pixels
from ...toolkit.common.errors import FewsightError, UsageError
from ...toolkit.common.progress import log
from ...toolkit.common.validation import StrPath
from ...toolkit.data.splits import Split
from ...toolkit.model.boxed_frames import BoxedFrame
from ...toolkit.model.examples import Examples, compressed, decoded
from ...toolkit.model.manifest import Manifest
from ...toolkit.model.starting_point import StartingPoint
from ...toolkit.model.storage import MANIFEST, StoredModel, TrainedModel
from .base_set import list_base
from .detector.learning import LearntDetector
from .options import AdaptOptions
from .reading import ExampleSource, list_examples, read_examples, require_within_limits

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
    pooled: tuple[Manifest, ...] = ()  # of the models whose examples are joined
    detector: LearntDetector | None = None  # that it has so far


def from_examples(source: ExampleSource, options: AdaptOptions) -> AdaptInputs:
    if _is_model(source):
        raise UsageError(f"{source} is a model. To teach it again, leave out -o.")
    options = replace(options, mode=options.mode or "head")
    names, pictures = list_examples(source, options.unknown, options.empty)
    base = None if options.base is None else list_base(options.base, names, options.seed)
    if options.start is None:
        name, start = os.fspath(options.encoder or DEFAULT_ENCODER), None
        encoder = pretrained_graph(name, options.size)
        if options.size is None and options.recipe != "paper":
            encoder = with_automatic_patch(encoder)
    else:
        (model := TrainedModel.open(options.start)).require_size(options.size)
        encoder, start = (
            trained_graph(model),
            model.starting_point() if model.manifest.is_stage_one else None,
        )
    read = read_examples(names, pictures, encoder.preprocessing)
    return AdaptInputs(encoder, start, names, *read, base, options)


def from_model(source: ExampleSource, options: AdaptOptions) -> AdaptInputs:
    """With the encoder as it was before any tuning, and with its native patches."""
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
    kernel, orientation = manifest.scoring.kernel, options.orientation
    if kernel and not kernel.is_orientation_automatic and recipe != "paper":
        orientation = orientation or kernel.orientation
    options = replace(options, mode=mode, recipe=recipe, orientation=orientation)
    if before.base_classes and options.base is None and mode != "instant":
        log.warning("The base set is not stored in a model. Give --base again to train against it.")
    graph = model.path("graph").read_bytes()
    if "original_weights" in manifest.files:
        graph = replace_weights(graph, model.arrays("original_weights"))
    encoder = ExportedEncoder(graph, manifest.encoder, manifest.preprocessing)
    if "patch_weights" in manifest.files and (native := manifest.encoder.native_patch):
        encoder = with_patch(encoder, model.arrays("patch_weights"), native)
    stored, names = Examples.read(model), manifest.labels
    return AdaptInputs(
        encoder=encoder,
        start=model.starting_point(),
        names=names,
        examples=stored,
        pixels=stored.pixels(),
        unreadable=[],
        base=None if options.base is None else list_base(options.base, names, options.seed),
        options=options,
        earlier=manifest,
        detector=LearntDetector.read(model),
    )


def from_models(folders: Sequence[StrPath], options: AdaptOptions) -> AdaptInputs:
    """Join the models' examples by class name. The encoder and the defaults are the first one's."""
    if not folders or not all(map(_is_model, folders)):
        wrong = next(
            (f"{folder} is none" for folder in folders if not _is_model(folder)), "none is"
        )
        raise UsageError(f"Only models can be joined, and {wrong}. Adapt each folder first.")
    first, models = from_model(folders[0], options), list(map(StoredModel.open, folders))
    names = list(dict.fromkeys(name for model in models for name in model.manifest.labels))
    size = first.encoder.preprocessing.size
    held: dict[bytes, tuple[int, str, BoxedFrame | None, Path]] = {}
    for model in models:
        examples, labels = Examples.read(model), list(map(names.index, model.manifest.labels))
        for picture, own, source, frame in zip(
            examples.pictures,
            examples.labels.tolist(),
            examples.sources,
            examples.frames,
            strict=True,
        ):
            if model.manifest.preprocessing.size != size:
                picture = compressed(first.encoder.preprocessing.resize(decoded(picture)))
            label = labels[own] if own >= 0 else own
            earlier, *_, folder = held.setdefault(picture, (label, source, frame, model.folder))
            if earlier != label:
                one, other = (repr(names[n]) if n >= 0 else "no class" for n in (earlier, label))
                raise FewsightError(
                    f"The same picture is of {one} in {folder} and of {other} in {model.folder}. "
                    "Rename, merge or remove a class so that they agree."
                )
        require_within_limits(len(names), len(held))
    joined, sources, frames, _ = map(list, zip(*held.values(), strict=True))
    pooled = Examples.unscored(
        np.array(joined), np.empty((len(held), 0)), list(held), sources, frames
    )
    return replace(
        first,
        names=names,
        examples=pooled,
        pixels=pooled.pixels(),
        base=None if options.base is None else list_base(options.base, names, options.seed),
        earlier=None,
        pooled=tuple(model.manifest for model in models),
    )


def _is_model(source: ExampleSource) -> bool:
    return not isinstance(source, Mapping) and all(
        Path(source, n).exists() for n in (MANIFEST, "files")
    )
