"""The picture sets as embeddings of the default encoder, kept in a folder."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from fewsight.export.graph.exported_encoder import pretrained_graph
from fewsight.runtime.adaptation.embedding import embed_exactly
from fewsight.toolkit.choices import DEFAULT_ENCODER
from fewsight.toolkit.common.arrays import Floats, Integers
from fewsight.toolkit.data.folders import find_classes
from fewsight.toolkit.data.pictures import read_picture

Classes = dict[str, Floats]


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
