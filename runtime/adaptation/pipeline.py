"""`adapt`: read, embed, learn, calibrate, store, and prepare this device's engine."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...export.engines.selection import open_engine
from ...export.graph.patches import patch_weights
from ...export.graph.weights import read_weights, replace_weights
from ...export.precision.reference_probes import DetectorProbes, InspectorProbes, ReferenceProbes
from ...toolkit.choices import AUTO_ENCODER
from ...toolkit.common.arrays import Arrays
from ...toolkit.common.devices import choose_device
from ...toolkit.common.text import counted, listed
from ...toolkit.common.validation import StrPath
from ...toolkit.model.base_bank import BANK_FILE
from ...toolkit.model.changes import Change
from ...toolkit.model.classes import ClassEntry, new_uid, row_of_same
from ...toolkit.model.history import OutdatedError
from ...toolkit.model.manifest import Adaptation, Manifest
from ...toolkit.model.provenance import PROVENANCE, SET_ASIDE
from ...toolkit.model.storage import StoredModel, require_model_target, writing
from .detector.learning import learn_detector
from .encoder_choice import choose_detail, choose_encoder
from .heads.draft import ModelDraft
from .heads.fitting import fit_model
from .inputs import AdaptInputs, from_examples, from_model, require_torch_for_mode
from .options import AdaptOptions
from .reading import ExampleSource
from .report import AdaptReport
from .storing import next_manifest, with_draft, with_references


def adapt_as(
    change: Change,
    examples: ExampleSource,
    output: StrPath | None,
    options: AdaptOptions,
    classes: Sequence[ClassEntry] = (),
) -> AdaptReport:
    """Do `adapt`, and record it as `change`. Any other action than "adapt" is a first lesson.

    `classes` give new examples' classes, in order of name, their identities and their fields.
    """
    if options.device.startswith("cuda"):
        choose_device(options.device)  # Refuse before the long work, not after.
    if output is None:
        inputs = from_model(examples, options)
        folder = Path(str(examples))
    else:
        require_model_target(folder := Path(output), Manifest)
        inputs = replace(from_examples(examples, options), classes=classes)
    require_torch_for_mode(inputs)
    if inputs.options.encoder == AUTO_ENCODER:
        is_quick = change.action != "adapt"
        chosen = choose_encoder(inputs.encoder, inputs.examples, inputs.embedders, is_quick)
    else:
        chosen = choose_detail(inputs.encoder, inputs.examples, inputs.embedders)
    native = chosen.native
    inputs.embedders.unload(but=chosen.encoder)
    inputs = replace(inputs, encoder=chosen.encoder)
    draft, adaptation, tuned_weights = fit_model(inputs)
    adaptation = adaptation.model_copy(update={"encoder_choice": chosen.choice})
    detector = learn_detector(native, inputs.examples, options, inputs.detector)
    originals = {}
    if tuned_weights:
        weights = read_weights(inputs.encoder.graph)
        originals["original_weights"] = {name: weights[name] for name in tuned_weights}
    if inputs.encoder is not native:
        originals["patch_weights"] = patch_weights(native)
        adaptation = adaptation.model_copy(update={"classes": len(inputs.names)})
    draft, inspection = with_references(draft, inputs.inspection)
    inputs = replace(inputs, detector=detector, inspection=inspection)
    model = _store(folder, inputs, draft, adaptation, tuned_weights, originals, change)
    if detector:
        open_engine(DetectorProbes.read(model))
    if inspection:
        open_engine(InspectorProbes.read(model))
    engine = open_engine(ReferenceProbes.of(model))
    inputs.embedders.unload()  # only now, so that the model's engine need not be loaded again
    return AdaptReport.of(model, draft, str(engine), inputs.unreadable)


def _store(
    folder: Path,
    inputs: AdaptInputs,
    draft: ModelDraft,
    adaptation: Adaptation,
    tuned_weights: Arrays,
    originals: dict[str, Arrays],
    change: Change,
) -> StoredModel:
    """Commit the model. `originals` are, by role, the weights that adapting again starts from."""
    encoder = inputs.encoder
    probes = inputs.embedders.probes
    graph = replace_weights(encoder.graph, tuned_weights) if tuned_weights else encoder.graph
    with writing(folder, Manifest) as writer:
        # Unless it simply replaces the model, it would lose what was changed meanwhile.
        if (inputs.earlier or change.action != "adapt") and writer.current != inputs.earlier:
            raise OutdatedError("The model was changed meanwhile, and stays so. Adapt it again.")
        files = {
            "graph": writer.add(graph, "onnx"),
            "probes": writer.add_arrays({"pixels": probes, "embeddings": draft.probe_embeddings}),
        }
        if inputs.start:
            files["start"] = writer.add_arrays(inputs.start.to_arrays())
        if draft.bank:
            files[BANK_FILE] = writer.add_arrays(draft.bank.to_arrays())
        files |= {role: writer.add_arrays(arrays) for role, arrays in originals.items()}
        fields: dict[str, Any] = {"encoder": encoder.spec, "preprocessing": encoder.preprocessing}
        if earlier := inputs.earlier:
            fields["release"] = earlier.release
            files |= {r: file for r, file in earlier.files.items() if r in (PROVENANCE, SET_ASIDE)}
        if detector := inputs.detector:
            fields["detector"] = detector.spec
            files["detector"] = writer.add(detector.graph, "onnx")
            files["detector_probes"] = writer.add_arrays(detector.probes)
        fields |= {"adaptation": adaptation, "files": files}
        fields = with_draft(writer, fields, draft, inputs.inspection)
        last = writer.versions[-1].manifest if writer.versions else None
        if isinstance(last, Manifest):
            fields |= {"classes": last.classes, "removed_classes": last.removed_classes}
        fields["next_class_id"] = writer.next_class_id
        classes = _classes(fields.get("classes", ()), writer.next_class_id, inputs, change)
        change = change.model_copy(update={"summary": _summary(inputs, adaptation, change)})
        writer.commit(
            manifest := next_manifest(writer, fields, classes, inputs.corrections, change)
        )
        return StoredModel(folder, manifest)


def _classes(
    held: Sequence[ClassEntry], next_id: int, inputs: AdaptInputs, change: Change
) -> list[ClassEntry]:
    """Return the classes. Those that the folder has `held` keep their ids."""
    counts = np.bincount(inputs.examples.labels[inputs.examples.labels >= 0]).tolist()
    wanted = inputs.classes or [
        ClassEntry(id=0, uid=new_uid(change, n), name=n) for n in inputs.names
    ]
    # A class that is known by its identity comes first, since another may have its old name.
    rows = sorted(range(len(wanted)), key=lambda r: not any(e.uids & wanted[r].uids for e in held))
    unclaimed, classes = list(held), {}
    for row in rows:
        entry = wanted[row]
        if (same := row_of_same(unclaimed, entry)) is None:
            entry = entry.model_copy(update={"id": next_id})
            next_id += 1
        else:
            own = unclaimed.pop(same)
            entry = own.renamed(entry.name).with_fields(entry.data) if inputs.classes else own
        classes[row] = entry.model_copy(update={"examples": counts[row]})
    return [classes[row] for row in sorted(classes)]


def _summary(inputs: AdaptInputs, adaptation: Adaptation, change: Change) -> str:
    if change.action != "adapt":
        return f"Added {listed(inputs.names)}."
    if inputs.earlier:
        return f"Adapted again ({adaptation.mode})."
    return f"Adapted to {counted(len(inputs.names), 'class', 'classes')}."
