"""Prototypical networks (Snell et al., 2017), rejecting on the largest class probability."""

from __future__ import annotations

import numpy as np

from ..arrays import Floats, Integers
from ..model.head import Head
from ..model.starting_point import StartingPoint
from .answers import Answers


def fit(start: StartingPoint, support: Floats, labels: Integers) -> Head:
    """Plain class means of S x D embeddings: no LayerTaskNorm, and no use of the open class."""
    plain = StartingPoint(start.temperature, start.open_prototype, projection=start.projection)
    return plain.head(support, labels)


def score(head: Head, queries: Floats) -> Answers:
    return by_largest_probability(head.score(queries).classes)


def by_largest_probability(logits: Floats) -> Answers:
    """The log odds against the best class: ranked as its probability is, but never saturated."""
    ordered = np.sort(logits, axis=1)
    odds = np.logaddexp.reduce(ordered[:, :-1], axis=1) - ordered[:, -1]
    return Answers(logits.argmax(axis=1), odds)
