"""A bounded sample of pictures, in which every class counts alike."""

from __future__ import annotations

import numpy as np

from ..common.arrays import Integers

MIN_PICTURES_PER_CLASS = 4  # Fewer hardly show how a class varies.


def even_sample(labels: Integers, most: int, seed: int) -> Integers:
    """Return up to `most` indices of `labels`, shared evenly among the classes.

    If the classes are too many to get `MIN_PICTURES_PER_CLASS` each, some are left out whole.
    """
    random = np.random.default_rng(seed)
    turns = np.empty(len(labels))
    for members in np.split(labels.argsort(kind="stable"), np.bincount(labels).cumsum()[:-1]):
        rounds = np.maximum(random.permutation(len(members)), MIN_PICTURES_PER_CLASS - 1)
        turns[members] = rounds + random.random()
    return np.sort(turns.argsort(kind="stable")[:most])
