"""Whether two ways of computing an encoder give the same answers."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..toolkit.arrays import Floats
from ..toolkit.errors import FewsightError
from ..toolkit.model.head import Head

FP32_TOLERANCE = 5e-3  # of an embedding's length; a GPU's FP32 kernels round to TF32
HALF_TOLERANCE = 2e-2
SCORE_TOLERANCE = 0.15  # of the spread of the model's unknown scores


def relative_error(reference: Floats, other: Floats) -> float:
    """The largest distance between matching rows, as a share of the reference row's length."""
    lengths = np.maximum(np.linalg.norm(reference, axis=1), 1e-12)
    return float((np.linalg.norm(other - reference, axis=1) / lengths).max())


def require_parity(from_torch: Floats, from_graph: Floats) -> None:
    error = relative_error(from_torch, from_graph)
    if not error <= FP32_TOLERANCE:
        raise FewsightError(
            f"The ONNX graph differs from Torch by {error:.2%} (allowed: {FP32_TOLERANCE:.2%}), "
            "so it was not saved. Try another encoder, and report this."
        )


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
