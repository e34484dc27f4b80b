"""What `adapt` learns from: the user's pictures, or those that a model holds."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path

from ...export.graph.exported_encoder import ExportedEncoder, StartingModel, pretrained_graph
from ...export.graph.patches import with_automatic_patch, with_patch
from ...export.graph.weights import replace_weights
from ...toolkit.choices import AUTO_ENCODER, DEFAULT_ENCODER, Mode
from ...toolkit.common.arrays import Pixels
from ...toolkit.common.errors import NEEDED_TO_TRAIN, SlimInstallError, UsageError
from ...toolkit.common.progress import log
from ...toolkit.common.validation import StrPath
from ...toolkit.data.splits import Split
from ...toolkit.model.base_bank import BaseBank
from ...toolkit.model.classes import ClassEntry
from ...toolkit.model.examples import Examples, compressed, decoded
from ...toolkit.model.manifest import Manifest
from ...toolkit.model.preprocessing import Preprocessing
from ...toolkit.model.starting_point import StartingPoint
from ...toolkit.model.storage import MANIFEST, StoredModel
from .base_set import list_base
from .detector.learning import LearntDetector
from .embedding import Embedders
from .inspection.draft import InspectionDraft, require_inspectable
from .options import AdaptOptions
from .reading import ExampleSource, list_examples, read_examples

_OF_NEW_MODELS = {"start": "--from", "size": "--size", "unknown": "--unknown", "empty": "--empty"}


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
    embedders: Embedders
    earlier: Manifest | None = None  # of the model that is taught again
    classes: Sequence[ClassEntry] = ()  # its own or a catalogue's, in the order of `names`
    corrections: frozenset[str] = frozenset()  # that it has learnt from
    detector: LearntDetector | None = None  # that it has so far
    inspection: InspectionDraft | None = None  # not yet fitted to these examples
    bank: BaseBank | None = None  # of the Stage-1 model, or of the model that is taught again


def from_examples(source: ExampleSource, options: AdaptOptions) -> AdaptInputs:
    if _is_model(source):
        raise UsageError(f"{source} is a model. To teach it again, leave out -o.")
    options = replace(options, mode=options.mode or _default_mode(options))
    if options.inspect and options.orientation in (None, "auto"):
        # Parts in a fixture are inspected more strictly, and in far less time, than turned ones.
        options = replace(options, orientation="upright")
    names, pictures = list_examples(source, options.unknown, options.empty)
    base = None if options.base is None else list_base(options.base, names, options.seed)
    if options.start is None:
        if options.encoder is None and options.size is None and options.recipe != "paper":
            options = replace(options, encoder=AUTO_ENCODER)
        starting = StartingModel(_pretrained(options))
    else:
        starting = _starting_model(options.start, options)
    encoder, start = starting.encoder, starting.start
    inspection = InspectionDraft.new(encoder) if options.inspect else None
    detail = inspection.spec.preprocessing if inspection else None
    examples, pixels, failed = read_examples(names, pictures, encoder.preprocessing, detail)
    if inspection:
        require_inspectable(examples, names)  # Refuse before the long work, not after.
    embedders = Embedders(examples, pixels, options.seed)
    inputs = AdaptInputs(encoder, start, names, examples, pixels, failed, base, options, embedders)
    return replace(inputs, inspection=inspection, bank=starting.bank)


def from_model(source: ExampleSource, options: AdaptOptions) -> AdaptInputs:
    """Read a model's examples, and take the encoder that the options name, or else its own."""
    if isinstance(source, Mapping) or not _is_model(source):
        raise UsageError("Say where to store the model, with -o; or give a model to teach again.")
    for name, flag in _OF_NEW_MODELS.items():
        if getattr(options, name) is not None and not (name == "size" and options.encoder):
            raise UsageError(f"{flag} is for a new model. This one keeps its pictures.")
    model = StoredModel.open(source)
    manifest = model.manifest
    if options.inspect and not manifest.inspection:
        raise UsageError(
            "--inspect needs larger pictures than this model holds.",
            "Adapt the originals, with -o.",
        )
    before = manifest.adaptation
    mode = options.mode or before.mode
    recipe = options.recipe or (None if mode == "instant" else before.recipe)
    kernel = manifest.scoring.kernel
    orientation = options.orientation
    if kernel and not kernel.is_orientation_automatic and recipe != "paper":
        orientation = orientation or kernel.orientation
    options = replace(options, mode=mode, recipe=recipe, orientation=orientation)
    bank = BaseBank.read(model)
    if before.base_classes and bank is None and options.base is None and mode != "instant":
        log.warning("This model does not hold its base set. Give --base again to train against it.")
    if options.encoder is None and before.encoder_choice and recipe != "paper":
        options = replace(options, encoder=AUTO_ENCODER)
    keeps_encoder = options.encoder is None or _holds_named_encoder(manifest, options)
    encoder = _untuned(model) if keeps_encoder else _pretrained(options)
    stored = _resized(model, encoder.preprocessing)
    pixels = stored.pixels()
    names = manifest.labels
    return AdaptInputs(
        encoder=encoder,
        start=model.starting_point() if keeps_encoder else None,
        names=names,
        examples=stored,
        pixels=pixels,
        unreadable=[],
        base=None if options.base is None else list_base(options.base, names, options.seed),
        options=options,
        embedders=Embedders(stored, pixels, options.seed),
        earlier=manifest,
        classes=manifest.classes,
        corrections=model.corrections(),
        detector=LearntDetector.read(model),
        inspection=InspectionDraft.read(model),
        bank=bank,
    )


def require_torch_for_mode(inputs: AdaptInputs) -> None:
    """Refuse to train in a slim install, before the long work. A single class is never trained."""
    if inputs.options.mode != "instant" and len(inputs.names) > 1 and not find_spec("torch"):
        remedy = "Use --mode instant, or a full install."
        raise SlimInstallError(f"The mode {inputs.options.mode}", "torch", remedy)


def _default_mode(options: AdaptOptions) -> Mode:
    asks_for_training = options.base is not None or options.recipe == "paper"
    if asks_for_training or all(map(find_spec, NEEDED_TO_TRAIN)):
        return "head"
    log.info("A slim install cannot train, so the mode is instant.")
    return "instant"


def _starting_model(source: StrPath, options: AdaptOptions) -> StartingModel:
    starting = StartingModel.open(source, options.size)
    if starting.gain and starting.gain.warning:
        log.warning("%s", starting.gain.warning)
    if starting.start and starting.bank is None and options.recipe != "paper":
        remedy = "Train it again to get a bank, altered views and a second look."
        if options.orientation == "any":
            raise UsageError(f"{source} is of an earlier release, and learns upright.", remedy)
        log.warning("%s is of an earlier release. %s", source, remedy)
    return starting


def _pretrained(options: AdaptOptions) -> ExportedEncoder:
    try:
        encoder = pretrained_graph(os.fspath(options.encoder or DEFAULT_ENCODER), options.size)
    except ModuleNotFoundError as error:
        if error.name not in NEEDED_TO_TRAIN:
            raise
        raise SlimInstallError(
            "Exporting an encoder",
            error.name,
            "In a full one, run `fewsight export dinov2-small -o FILE.onnx`, and give that file "
            "with --encoder.",
        ) from error
    has_fixed_detail = options.size is not None or options.recipe == "paper"
    return encoder if has_fixed_detail else with_automatic_patch(encoder)


def _holds_named_encoder(manifest: Manifest, options: AdaptOptions) -> bool:
    """Tell whether a model holds the built-in encoder that is asked for, which saves a download."""
    own = manifest.encoder
    is_as_pretrained = manifest.adaptation.encoder_choice is not None or (
        own.name == DEFAULT_ENCODER and own.native_patch is not None
    )
    return is_as_pretrained and options.size is None and options.encoder in (AUTO_ENCODER, own.name)


def _untuned(model: StoredModel) -> ExportedEncoder:
    """Return a model's encoder as it was before any tuning or larger patches."""
    manifest = model.manifest
    graph = model.path("graph").read_bytes()
    if "original_weights" in manifest.files:
        graph = replace_weights(graph, model.arrays("original_weights"))
    encoder = ExportedEncoder(graph, manifest.encoder, manifest.preprocessing)
    if "patch_weights" in manifest.files and (native := manifest.encoder.native_patch):
        return with_patch(encoder, model.arrays("patch_weights"), native)
    return encoder


def _resized(model: StoredModel, preprocessing: Preprocessing) -> Examples:
    """Return a model's examples with their pictures at the size that `preprocessing` gives."""
    examples = Examples.read(model)
    size = model.manifest.preprocessing.size
    if size == preprocessing.size:
        return examples
    if size < preprocessing.size:
        log.warning("%s holds its pictures at %d px; the originals have more.", model.folder, size)
    pictures = [compressed(preprocessing.resize(decoded(stored))) for stored in examples.pictures]
    return replace(examples, pictures=pictures)


def _is_model(source: ExampleSource) -> bool:
    return not isinstance(source, Mapping) and all(
        Path(source, n).exists() for n in (MANIFEST, "files")
    )
