"""SnaTCHer-L (Jeong et al., 2021): a known query can stand in for its prototype.

The query replaces the nearest class's mean, LayerTaskNorm transforms the set again, and the
unknown score is how far the transformed set moved.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..arrays import Floats, Integers
from ..model.head import project
from ..model.starting_point import StartingPoint
from .answers import Answers


@dataclass(frozen=True)
class Snatcher:
    start: StartingPoint
    means: Floats  # N x D
    prototypes: Floats  # N x D, transformed


def fit(start: StartingPoint, support: Floats, labels: Integers) -> Snatcher:
    means = start.means(support, labels)
    return Snatcher(start, means, start.normalised(means))


def score(model: Snatcher, queries: Floats) -> Answers:
    points, prototypes = project(queries, model.start.projection), model.prototypes
    nearest = np.square(points[:, None] - prototypes).sum(axis=2).argmin(axis=1)
    replaced = np.repeat(model.means[None], len(points), axis=0)
    replaced[np.arange(len(points)), nearest] = points
    moved = np.square(model.start.normalised(replaced) - prototypes).sum(axis=(1, 2))
    # The threshold-free rule of Appendix E: from the prototypes' mean to the farthest of them.
    reach = np.square(prototypes - prototypes.mean(axis=0)).sum(axis=1).max()
    return Answers(nearest, moved, moved > reach)
