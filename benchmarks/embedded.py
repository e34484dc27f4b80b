"""The picture sets as embeddings of the default encoder, computed once and kept in a folder."""

from __future__ import annotations

from functools import cache
from pathlib import Path

import numpy as np

from fewsight.export.pretrained import pretrained_graph
from fewsight.runtime.adaptation.embedding import embed_exactly
from fewsight.toolkit.arrays import Floats
from fewsight.toolkit.choices import DEFAULT_ENCODER
from fewsight.toolkit.data.folders import find_classes
from fewsight.toolkit.data.pictures import read_picture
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
