"""How much the centre half of an embedding counts, chosen from the examples.

Look-alikes differ in colour and print, which the centre holds. Kinds of things, such as dog and
bus, vary in just that, and are better told by the class token.
"""

from __future__ import annotations

import numpy as np

from ....toolkit.common.arrays import Floats, Integers
from ....toolkit.model.head import class_means, unit
from ....toolkit.model.manifest import Centre

WEIGHTS = (0.5, 0.75, 1.0, 1.5, 2.0, 3.0)  # in lengths of the class token
# Untaught look-alikes need the centre more than the taught classes show, so near-ties go to it.
TOLERANCE = 0.15


def choose_emphasis(centre: Centre | None, embeddings: Floats, labels: Integers) -> Floats | None:
    """A gain for each dimension, or None where there is no centre or the examples cannot tell."""
    counts = np.bincount(labels)
    if centre is None or len(counts) < 2 or counts.max() < 2:
        return None
    choices = np.stack([gains_for(centre, weight, embeddings.shape[1]) for weight in WEIGHTS])
    found = np.array([separation(unit(embeddings * gains), labels) for gains in choices])
    gains: Floats = choices[found >= found.max() - TOLERANCE * abs(found.max())][-1]
    return gains


def gains_for(centre: Centre, weight: float, dimension: int) -> Floats:
    """What makes the centre half `weight` times as long as the class token."""
    return np.array([1, weight / centre.weight], np.float32).repeat(dimension // 2)


def separation(points: Floats, labels: Integers) -> float:
    """How many deviations nearer an example is to the rest of its class than to the next class."""
    counts, means = np.bincount(labels)[labels], class_means(points, labels)
    rest = counts[:, None].astype(np.float32) * means[labels] - points
    own = (points * unit(rest)).sum(axis=1)[counts > 1]
    cosines = points @ unit(means).T
    cosines[np.arange(len(labels)), labels] = -1
    rival = cosines.max(axis=1)[counts > 1]
    return float((own.mean() - rival.mean()) / np.sqrt(own.var() + rival.var() + 1e-12))
