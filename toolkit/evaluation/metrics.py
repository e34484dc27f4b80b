"""The figures of open-set recognition."""

from __future__ import annotations

import numpy as np

from ..arrays import Floats, Mask


def auroc(known_scores: Floats, unknown_scores: Floats) -> float:
    """The chance that an unknown picture scores above a known one; a tie counts half."""
    ordered = np.sort(known_scores)
    below = np.searchsorted(ordered, unknown_scores, side="left")
    not_above = np.searchsorted(ordered, unknown_scores, side="right")
    return float((below + not_above).mean() / (2 * len(ordered)))


def share(outcomes: Mask) -> float | None:
    """The share that is true, or None of nothing."""
    return float(outcomes.mean()) if len(outcomes) else None
