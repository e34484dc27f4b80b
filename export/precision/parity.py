"""Whether a cheaper graph gives the answers that FP32 gives."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...toolkit.common.arrays import Floats
from ...toolkit.model.kernel_head import Head

HALF_TOLERANCE = 2e-2
SCORE_TOLERANCE = 0.15  # of the spread of the model's unknown scores


@dataclass(frozen=True)
class Agreement:
    """How a cheaper graph's answers on the probes compare with FP32's."""

    score_error: float  # root mean square, as a share of the model's score spread
    changed_classes: int  # not counting probes that FP32 itself finds too close to call

    @property
    def holds(self) -> bool:
        return self.changed_classes == 0 and self.score_error <= SCORE_TOLERANCE

    def __str__(self) -> str:
        return (
            f"unknown scores move by {self.score_error:.0%} of their spread "
            f"(allowed: {SCORE_TOLERANCE:.0%}) and {self.changed_classes} probe(s) change class"
        )


def agreement(head: Head, reference: Floats, other: Floats, score_spread: float) -> Agreement:
    """Compare through the head: whitening can magnify an error that a cosine would hide."""
    expected, actual = head.score(reference), head.score(other)
    errors = actual.unknown_score - expected.unknown_score
    rows = np.arange(len(reference))
    lost_lead = expected.classes.max(axis=1) - expected.classes[rows, actual.nearest]
    return Agreement(
        score_error=float(np.sqrt(np.square(errors).mean())) / score_spread,
        changed_classes=int((lost_lead > 2 * SCORE_TOLERANCE * score_spread).sum()),
    )
