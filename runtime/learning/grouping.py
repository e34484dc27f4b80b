"""Grouping pictures by the neighbours that they share.

A fixed distance would not do: two brands of milk are nearer each other than two views of a leek.
"""

from __future__ import annotations

import numpy as np

from ...toolkit.common.arrays import Floats
from ...toolkit.model.head import unit
from ..adaptation.settings import GROUP_DISTANCE, GROUP_NEIGHBOURS


def group_alike(vectors: Floats, close: float, far: float) -> list[list[int]]:
    """Group the rows of unit vectors, the most typical row of each first.

    Rows within the cosine distance `close` are always neighbours, and rows beyond `far` never.
    """
    distances = 1 - vectors @ vectors.T
    ranks = distances.argsort(axis=1).argsort(axis=1)
    weights = np.exp(-np.maximum(ranks, ranks.T) / GROUP_NEIGHBOURS, dtype=np.float32)
    weights *= distances < far
    return [
        [group[place] for place in np.argsort(distances[np.ix_(group, group)].sum(axis=1))]
        for group in _average_linkage(unit(np.where(distances < close, 1, weights)), GROUP_DISTANCE)
    ]


def _average_linkage(vectors: Floats, reach: float) -> list[list[int]]:
    """Join groups of unit vectors while their mean cosine distance is under `reach`."""
    groups, means = [[row] for row in range(len(vectors))], vectors.copy()
    while len(groups) > 1:
        # The mean cosine between two groups is the product of their means.
        cosines = means @ means.T
        np.fill_diagonal(cosines, -np.inf)
        cosines = np.maximum(cosines, cosines.T)  # Rounding must not hide a mutual pair.
        nearest = cosines.argmax(axis=1)
        rows = np.arange(len(groups))
        # Mutual nearest neighbours would be joined in any order, so all can be at once.
        is_first = (nearest[nearest] == rows) & (rows < nearest)
        if not len(firsts := rows[is_first & (1 - cosines[rows, nearest] < reach)]):
            break
        for first in firsts:
            groups[first] += groups[nearest[first]]
            means[first] = vectors[groups[first]].mean(axis=0)
        left = np.setdiff1d(rows, nearest[firsts])
        groups, means = [groups[row] for row in left], means[left]
    return groups
