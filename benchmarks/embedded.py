"""The picture sets as embeddings of the default encoder, kept in a folder, and heads on them."""

from __future__ import annotations

from functools import cache, partial
from pathlib import Path

import numpy as np
import torch

from fewsight.export.graph.exported_encoder import pretrained_graph
from fewsight.runtime.adaptation.calibration.cross_fitting import cross_fit_frozen
from fewsight.runtime.adaptation.draft import ModelDraft
from fewsight.runtime.adaptation.embedding import embed_exactly
from fewsight.runtime.adaptation.fitting.prototype_settings import PrototypeSettings
from fewsight.runtime.adaptation.fitting.prototype_tuning import fit_head
from fewsight.toolkit.choices import DEFAULT_ENCODER
from fewsight.toolkit.common.arrays import Floats, Integers
from fewsight.toolkit.data.folders import find_classes
from fewsight.toolkit.data.pictures import read_picture
from fewsight.toolkit.model.examples import Examples
from fewsight.toolkit.model.manifest import EncoderSpec

Classes = dict[str, Floats]


@cache
def default_spec() -> EncoderSpec:
    return pretrained_graph(DEFAULT_ENCODER, None).spec


def embedded(folder: Path, scratch: Path) -> Classes:
    """The embeddings of each class in `folder`, in the order of their file names."""
    kept = scratch / f"{folder.parent.name}-{folder.name}.npz"
    if not kept.exists():
        encoder, classes = pretrained_graph(DEFAULT_ENCODER, None), find_classes(folder)
        paths = [path for members in classes.values() for path in sorted(members)]
        pixels = np.stack([encoder.preprocessing.resize(read_picture(path)) for path in paths])
        scratch.mkdir(parents=True, exist_ok=True)
        np.savez(
            kept,
            embeddings=embed_exactly(encoder.graph, pixels, f"Embedding {folder}"),
            names=[name for name, members in classes.items() for _ in members],
        )
    with np.load(kept) as stored:
        names, embeddings = stored["names"], stored["embeddings"]
    return {str(name): embeddings[names == name] for name in np.unique(names)}


def labelled(classes: Classes) -> tuple[Floats, Integers]:
    counts = [len(rows) for rows in classes.values()]
    return np.concatenate(list(classes.values())), np.repeat(np.arange(len(counts)), counts)


def learnt(examples: Classes, is_tuned: bool = True) -> ModelDraft:
    """What `adapt` learns, in the mode `head` or else `instant`."""
    embeddings, labels = labelled(examples)
    plan = PrototypeSettings().emphasised(default_spec().centre, embeddings, labels)
    fit = partial(fit_head, plan, device=torch.device("cpu"), seed=0)
    head, held_out = cross_fit_frozen(fit if is_tuned else plan.first_head, embeddings, labels)
    sources = [f"{row}.png" for row in range(len(labels))]
    rows = Examples.unscored(labels, embeddings, [b""] * len(labels), sources)
    return ModelDraft(list(examples), head, rows, embeddings[:1]).with_held_out(head, held_out)
