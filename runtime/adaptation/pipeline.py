"""`adapt`: read, embed, learn, calibrate, store, and prepare this device's engine."""

from __future__ import annotations

import os
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import numpy as np

from ...export.subject import Subject
from ...toolkit.devices import choose_device, describe_device, naming_memory, repeatable
from ...toolkit.errors import FewsightError
from ...toolkit.model.examples import StoredExamples
from ...toolkit.model.manifest import Adaptation, Manifest
from ...toolkit.model.storage import StoredModel, require_model_target, writing
from ...toolkit.progress import log
from ..engine import open_engine
from .base_set import read_base
from .embedding import embed_exactly
from .examples import ExampleSource
from .knowledge import Knowledge
from .learning import Learnt, Lesson, learn_full, learn_head, learn_instant
from .material import Material, from_examples, from_model
from .options import AdaptOptions
from .plan import Plan
from .probes import make_probes
from .report import AdaptReport


def adapt(
    examples: ExampleSource,
    output: str | os.PathLike[str] | None = None,
    options: AdaptOptions | None = None,
) -> AdaptReport:
    """Teach a model and store it in the folder `output`, replacing a model that is there.

    `examples` is a folder of `<class>/<picture>`, or a mapping from class names to lists of
    paths, Pillow images or RGB arrays. Without `output` it is a model, which is taught again from
    the examples that it holds.
    """
    options = options or AdaptOptions()
    if options.device.startswith("cuda"):
        choose_device(options.device)  # Refuse before the long work, not after.
    if output is None:
        material = from_model(examples, options)
        folder = Path(str(examples))
    else:
        require_model_target(folder := Path(output), Manifest)
        material = from_examples(examples, options)
    learnt, adaptation = _learn(material)
    model, knowledge = _store(folder, material, learnt, adaptation)
    engine = open_engine(Subject.of(model))
    return AdaptReport.of(model, knowledge, str(engine), material.examples.unreadable)


def _learn(material: Material) -> tuple[Learnt, Adaptation]:
    encoder, examples, options, base = (
        material.encoder,
        material.examples,
        material.options,
        material.base,
    )
    is_known = examples.labels >= 0
    pixels, labels = examples.pixels[is_known], examples.labels[is_known]
    embeddings = embed_exactly(encoder.graph, pixels, "Embedding examples")
    mode, plan = options.mode or "head", Plan(material.start, options.recipe or "default")
    base_pixels = None
    if len(examples.names) == 1 and mode != "instant":
        log.info("A single class has no other to train against, so the mode is instant.")
        mode, plan, base = "instant", Plan(material.start), None
    if base is not None:
        base_pixels = read_base(base, encoder.preprocessing)
        plan = replace(
            plan, base=embed_exactly(encoder.graph, base_pixels, "Embedding the base set")
        )
    plan = plan.emphasised(encoder.spec.centre, embeddings, labels)
    lesson = Lesson(encoder, pixels, embeddings, labels, plan, base_pixels)
    device = None if mode == "instant" else choose_device(options.device)
    if device is None:
        learnt = learn_instant(lesson)
    else:
        with repeatable(device), naming_memory("--batch or --blocks"):
            if mode == "head":
                learnt = learn_head(lesson, device, options.seed)
            else:
                blocks = options.blocks or _earlier_blocks(material, describe_device(device))
                learnt = learn_full(lesson, device, replace(options, blocks=blocks))
    return learnt, Adaptation(
        mode=mode,
        recipe=plan.recipe,
        base_classes=0 if base is None else len(base.names),
        seed=options.seed,
        device=describe_device(device),
        tuned_blocks=learnt.tuned_blocks,
        fewsight=version("fewsight"),
    )


def _earlier_blocks(material: Material, device: str) -> int | None:
    """Only on the same device: what suits a GPU takes hours on a CPU."""
    before = material.earlier.adaptation if material.earlier else None
    return (before.tuned_blocks or None) if before and before.device == device else None


def _store(
    folder: Path, material: Material, learnt: Learnt, adaptation: Adaptation
) -> tuple[StoredModel, Knowledge]:
    examples, encoder, earlier = material.examples, material.encoder, material.earlier
    is_known = examples.labels >= 0
    probes = make_probes(examples.pixels[is_known], adaptation.seed)
    extra = embed_exactly(
        learnt.graph,
        np.concatenate([probes, examples.pixels[~is_known]]),
        "Embedding test pictures",
    )
    embeddings = np.empty((len(is_known), extra.shape[1]), np.float32)
    embeddings[is_known], embeddings[~is_known] = learnt.embeddings, extra[len(probes) :]
    rows = StoredExamples.unscored(examples.labels, embeddings, material.pictures, examples.sources)
    target = earlier.operating_point.target if earlier else None
    knowledge = Knowledge(examples.names, learnt.head, rows, extra[: len(probes)], target)
    knowledge = knowledge.with_held_out(learnt.head, learnt.held_out)
    with writing(folder, Manifest) as writer:
        if earlier and writer.current != earlier:
            raise FewsightError(f"{folder} was changed meanwhile, and stays so. Adapt it again.")
        files = {
            "graph": writer.add(learnt.graph, "onnx"),
            "probes": writer.add_arrays(
                {"pixels": probes, "embeddings": knowledge.probe_embeddings}
            ),
        }
        if material.start:
            files["start"] = writer.add_arrays(material.start.to_arrays())
        if learnt.original_weights:
            files["original_weights"] = writer.add_arrays(learnt.original_weights)
        described = {"encoder": encoder.spec, "preprocessing": encoder.preprocessing}
        knowledge.commit(writer, **described, adaptation=adaptation, files=files)
        return StoredModel.open(folder), knowledge
