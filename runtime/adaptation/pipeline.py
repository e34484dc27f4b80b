"""`adapt`: read, embed, learn, calibrate, store, and prepare this device's engine."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ...export.engines.selection import open_engine
from ...export.graph.patches import patch_weights
from ...export.graph.weights import read_weights, replace_weights
from ...export.precision.reference_probes import DetectorProbes, ReferenceProbes
from ...toolkit.common.arrays import Arrays
from ...toolkit.common.devices import choose_device
from ...toolkit.common.errors import FewsightError, UsageError
from ...toolkit.common.validation import StrPath
from ...toolkit.model.manifest import Adaptation, Manifest
from ...toolkit.model.storage import StoredModel, require_model_target, writing
from .detector.learning import learn_detector
from .draft import ModelDraft
from .fitting.modes import fit_model
from .inputs import AdaptInputs, from_examples, from_model, from_models
from .options import AdaptOptions
from .patch_choice import with_chosen_patch
from .probes import make_probes
from .reading import ExampleSource
from .report import AdaptReport


def adapt(
    examples: ExampleSource | Sequence[StrPath],
    output: str | os.PathLike[str] | None = None,
    options: AdaptOptions | None = None,
) -> AdaptReport:
    """Teach a model and store it in the folder `output`, replacing a model that is there.

    Args:
        examples: A folder of `<class>/<picture>`, a boxed folder (COCO, YOLO or Pascal VOC), or a
            mapping from class names to lists of paths, Pillow images or RGB arrays. Without
            `output` it is a model, which is taught again from the examples that it holds. A list
            of models has their examples joined by class name.
        output: The model folder to write.
        options: The encoder, the mode and all else that `fewsight adapt` can be told.

    Returns:
        What to expect of the model, and what looks wrong in the examples.

    Example:
        report = adapt({"apple": ["a1.jpg", "a2.jpg"], "pear": ["p1.jpg", "p2.jpg"]}, "shop")
        print(report.known_kept, report.notes)
    """
    options = options or AdaptOptions()
    if options.device.startswith("cuda"):
        choose_device(options.device)  # Refuse before the long work, not after.
    if not isinstance(examples, str | os.PathLike | Mapping):
        if output is None:
            raise UsageError("Say where to store the joined model, with -o.")
        require_model_target(folder := Path(output), Manifest)
        inputs = from_models(examples, options)
    elif output is None:
        inputs = from_model(examples, options)
        folder = Path(str(examples))
    else:
        require_model_target(folder := Path(output), Manifest)
        inputs = from_examples(examples, options)
    native = inputs.encoder
    inputs = replace(inputs, encoder=with_chosen_patch(native, inputs.examples))
    draft, adaptation, tuned_weights = fit_model(inputs)
    detector = learn_detector(native, inputs.examples, options, inputs.detector)
    originals = {}
    if tuned_weights:
        weights = read_weights(inputs.encoder.graph)
        originals["original_weights"] = {name: weights[name] for name in tuned_weights}
    if inputs.encoder is not native:
        originals["patch_weights"] = patch_weights(native)
        adaptation = adaptation.model_copy(update={"classes": len(inputs.names)})
    inputs = replace(inputs, detector=detector)
    model = _store(folder, inputs, draft, adaptation, tuned_weights, originals)
    if detector:
        open_engine(DetectorProbes.read(model))
    engine = open_engine(ReferenceProbes.of(model))
    return AdaptReport.of(model, draft, str(engine), inputs.unreadable)


def _store(
    folder: Path,
    inputs: AdaptInputs,
    draft: ModelDraft,
    adaptation: Adaptation,
    tuned_weights: Arrays,
    originals: dict[str, Arrays],
) -> StoredModel:
    """`originals` are, by role, the weights that adapting again starts from."""
    encoder = inputs.encoder
    probes = make_probes(inputs.pixels[inputs.examples.labels >= 0], adaptation.seed)
    graph = replace_weights(encoder.graph, tuned_weights) if tuned_weights else encoder.graph
    with writing(folder, Manifest) as writer:
        if inputs.earlier and writer.current != inputs.earlier:
            raise FewsightError(f"{folder} was changed meanwhile, and stays so. Adapt it again.")
        files = {
            "graph": writer.add(graph, "onnx"),
            "probes": writer.add_arrays({"pixels": probes, "embeddings": draft.probe_embeddings}),
        }
        if inputs.start:
            files["start"] = writer.add_arrays(inputs.start.to_arrays())
        files |= {role: writer.add_arrays(arrays) for role, arrays in originals.items()}
        described = {"encoder": encoder.spec, "preprocessing": encoder.preprocessing}
        if detector := inputs.detector:
            described["detector"] = detector.spec
            files["detector"] = writer.add(detector.graph, "onnx")
            files["detector_probes"] = writer.add_arrays(detector.probes)
        draft.commit(writer, inputs.pooled, **described, adaptation=adaptation, files=files)
        return StoredModel.open(folder)
