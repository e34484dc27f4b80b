"""`adapt`: read, embed, learn, calibrate, store, and prepare this device's engine."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path

import numpy as np

from ...export.pretrained import ExportedEncoder, pretrained_graph, trained_graph
from ...export.subject import Subject
from ...toolkit.arrays import Arrays, Floats
from ...toolkit.choices import DEFAULT_ENCODER
from ...toolkit.data.splits import Split
from ...toolkit.devices import choose_device, describe_device, naming_memory, repeatable
from ...toolkit.model.example_archive import pack_examples
from ...toolkit.model.head import EmptyScene, Head, class_means
from ...toolkit.model.manifest import (
    Adaptation,
    ClassEntry,
    Manifest,
    OperatingPoint,
    Scoring,
    assign_ids,
)
from ...toolkit.model.starting_point import StartingPoint
from ...toolkit.model.storage import StoredModel, TrainedModel, require_model_target, writing
from ...toolkit.progress import log
from ..engine import open_engine
from .base_set import list_base, read_base
from .calibration import Evidence, operating_point
from .embedding import embed_exactly
from .examples import EMPTY, Examples, ExampleSource, list_examples, read_examples
from .learning import Learnt, Lesson, learn_full, learn_head, learn_instant
from .options import AdaptOptions
from .plan import Plan
from .probes import make_probes
from .report import AdaptReport


@dataclass(frozen=True)
class _Calibrated:
    head: Head
    point: OperatingPoint
    rows: Arrays  # one for each example
    probes: Arrays


def adapt(
    examples: ExampleSource, output: str | os.PathLike[str], options: AdaptOptions | None = None
) -> AdaptReport:
    """Teach a model and store it in the folder `output`, replacing a model that is there.

    `examples` is a folder of `<class>/<picture>`, or a mapping from class names to lists of
    paths, Pillow images or RGB arrays.
    """
    options = options or AdaptOptions()
    folder = Path(output)
    require_model_target(folder, Manifest)
    listing = list_examples(examples, options.unknown, options.empty)
    base = None if options.base is None else list_base(options.base, listing.names, options.seed)
    if options.device.startswith("cuda"):
        choose_device(options.device)  # Refuse before the long work, not after.
    encoder, start = _open_encoder(options)
    taught = read_examples(listing, encoder.preprocessing)
    learnt, adaptation = _learn(encoder, start, taught, base, options)
    calibrated = _calibrate(learnt, taught, options.seed)
    model = _store(folder, encoder, start, taught, learnt, calibrated, adaptation)
    engine = open_engine(Subject.of(model))
    return AdaptReport.of(model, str(engine), taught.unreadable)


def _open_encoder(options: AdaptOptions) -> tuple[ExportedEncoder, StartingPoint | None]:
    if options.start is None:
        return pretrained_graph(os.fspath(options.encoder or DEFAULT_ENCODER), options.size), None
    model = TrainedModel.open(options.start)
    model.require_size(options.size)
    return trained_graph(model), model.starting_point() if model.manifest.is_stage_one else None


def _learn(
    encoder: ExportedEncoder,
    start: StartingPoint | None,
    taught: Examples,
    base: Split | None,
    options: AdaptOptions,
) -> tuple[Learnt, Adaptation]:
    is_known = taught.labels >= 0
    pixels, labels = taught.pixels[is_known], taught.labels[is_known]
    embeddings = embed_exactly(encoder.graph, pixels, "Embedding examples")
    mode, plan, base_pixels = options.mode, Plan(start, options.recipe), None
    if len(taught.names) == 1 and mode != "instant":
        log.info("A single class has no other to train against, so the mode is instant.")
        mode, plan, base = "instant", Plan(start), None
    if base is not None:
        base_pixels = read_base(base, encoder.preprocessing)
        plan = replace(
            plan, base=embed_exactly(encoder.graph, base_pixels, "Embedding the base set")
        )
    lesson = Lesson(encoder, pixels, embeddings, labels, plan, base_pixels)
    device = None if mode == "instant" else choose_device(options.device)
    if device is None:
        learnt = learn_instant(lesson)
    else:
        with repeatable(), naming_memory("--batch or --blocks"):
            if mode == "head":
                learnt = learn_head(lesson, device, options.seed)
            else:
                learnt = learn_full(lesson, device, options)
    return learnt, Adaptation(
        mode=mode,
        recipe=plan.recipe,
        base_classes=0 if base is None else len(base.names),
        seed=options.seed,
        device=describe_device(device),
        tuned_blocks=learnt.tuned_blocks,
        fewsight=version("fewsight"),
    )


def _calibrate(learnt: Learnt, taught: Examples, seed: int) -> _Calibrated:
    head, held_out = learnt.head.unbiased(), learnt.held_out
    is_known = taught.labels >= 0
    labels = taught.labels[is_known]
    probes = make_probes(taught.pixels[is_known], seed)
    extra = np.concatenate([probes, taught.pixels[~is_known]])
    embedded = embed_exactly(learnt.graph, extra, "Embedding test pictures")
    probe_embeddings, others = np.split(embedded, [len(probes)])
    is_empty = taught.labels[~is_known] == EMPTY
    other_scores = np.where(is_empty, np.float32("nan"), head.score(others).unknown_score)
    real_unknown = other_scores[~is_empty]
    evidence = Evidence(
        known=_finite(held_out.as_known),
        unknown=real_unknown if len(real_unknown) else _finite(held_out.as_unknown),
        altered=head.score(probe_embeddings).unknown_score,
        perfect=float(head.score(class_means(learnt.embeddings, labels)).unknown_score.mean()),
    )
    threshold, point = operating_point(
        evidence, held_out, labels, taught.names, has_real_unknowns=len(real_unknown) > 0
    )
    # Unknown and empty pictures are listed after the examples.
    rows = {
        "embeddings": np.concatenate([learnt.embeddings, others]),
        "as_known": np.concatenate([held_out.as_known, np.full_like(other_scores, np.nan)]),
        "as_unknown": np.concatenate([held_out.as_unknown, other_scores]),
    }
    stored_probes = {"pixels": probes, "embeddings": probe_embeddings}
    head = learnt.head.with_threshold(threshold)
    if is_empty.any():
        things = np.concatenate([learnt.embeddings, others[~is_empty]])
        head = replace(head, empty=EmptyScene.fit(others[is_empty], things))
    return _Calibrated(head, point, rows, stored_probes)


def _store(
    folder: Path,
    encoder: ExportedEncoder,
    start: StartingPoint | None,
    taught: Examples,
    learnt: Learnt,
    calibrated: _Calibrated,
    adaptation: Adaptation,
) -> StoredModel:
    head, labels = calibrated.head, taught.labels
    counts = np.bincount(labels[labels >= 0])
    with writing(folder, Manifest) as writer:
        ids, next_id = assign_ids(taught.names, writer.current)
        class_ids = np.where(labels < 0, labels, np.array(ids)[labels.clip(0)])
        files = {
            "graph": writer.add(learnt.graph, "onnx"),
            "head": writer.add_arrays(head.to_arrays()),
            "probes": writer.add_arrays(calibrated.probes),
            "examples": writer.add_arrays({"class_ids": class_ids, **calibrated.rows}),
            "pictures": writer.add(pack_examples(taught.pixels, taught.sources), "zip"),
        }
        if start:
            files["start"] = writer.add_arrays(start.to_arrays())
        if learnt.original_weights:
            files["original_weights"] = writer.add_arrays(learnt.original_weights)
        classes = zip(ids, taught.names, counts.tolist(), strict=True)
        writer.commit(
            Manifest(
                encoder=encoder.spec,
                preprocessing=encoder.preprocessing,
                scoring=Scoring(temperature=head.temperature, pool=head.pool),
                classes=tuple(ClassEntry(id=i, name=name, examples=n) for i, name, n in classes),
                next_class_id=next_id,
                operating_point=calibrated.point,
                adaptation=adaptation,
                files=files,
            )
        )
        return StoredModel.open(folder)


def _finite(scores: Floats) -> Floats:
    finite: Floats = scores[np.isfinite(scores)]
    return finite
