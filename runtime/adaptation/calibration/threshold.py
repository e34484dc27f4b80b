"""From held-out scores to a threshold, and to a word on how far it can be trusted."""

from __future__ import annotations

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from ....toolkit.common.arrays import Floats
from ....toolkit.methods.metrics import share
from ....toolkit.model.examples import Examples
from ....toolkit.model.manifest import OperatingPoint, Target, Trust

KNOWN_REACH = 3.0  # deviations above the knowns' mean past which nothing is accepted
LEAST_MARGIN = 0.2  # of the gap between knowns and unknowns, for near-identical examples
ONE_SHOT_MARGIN = 0.2  # of the way from the unknowns' mean to a perfect match
_LEAST_SPREAD = 0.02


@dataclass(frozen=True)
class HeldOutScores:
    """Unbiased unknown scores."""

    known: Floats  # of held-out examples
    unknown: Floats  # of held-out classes, or of real unknown pictures
    altered: Floats  # of altered examples, the last stand-in for knowns
    perfect: float  # of a picture that lies on its class's prototype


def choose_threshold(evidence: HeldOutScores, target: Target | None = None) -> tuple[float, str]:
    """The threshold, and the name of the rule that the evidence allowed."""
    known, unknown = evidence.known, evidence.unknown
    if target and target.aim == "keep" and len(known) > 1:
        return _covering(known, target.share), "keep"
    if target and target.aim == "reject" and len(unknown) > 1:
        return -_covering(-unknown, target.share), "reject"
    if len(known) and len(unknown):
        return _balanced(known, unknown), "balanced"
    if len(unknown):
        gap = unknown.mean() - evidence.perfect
        return float(unknown.mean() - ONE_SHOT_MARGIN * gap), "unknowns only"
    if len(known):
        margin = max(2 * known.std(), 0.5 * (known.mean() - evidence.perfect), _LEAST_SPREAD)
        return float(known.mean() + margin), "knowns only"
    # Another photograph differs from an example by several times what a crop does.
    return evidence.perfect + 4 * float(evidence.altered.mean() - evidence.perfect), "altered views"


def operating_point(
    evidence: HeldOutScores,
    taught: Examples,
    names: list[str],
    has_real_unknowns: bool,
    target: Target | None,
) -> tuple[float, OperatingPoint]:
    threshold, rule = choose_threshold(evidence, target)
    trust, notes = _judge(taught, names, has_real_unknowns)
    tried = taught.predicted >= 0
    scores = np.concatenate([evidence.known, evidence.unknown, [threshold]])
    is_measured = len(evidence.known) and len(evidence.unknown)
    spread = scores.std() if is_measured else max(scores.std(), (threshold - evidence.perfect) / 4)
    return threshold, OperatingPoint(
        rule=rule,
        target=target,
        trust=trust,
        score_spread=max(float(spread), _LEAST_SPREAD),
        accuracy=share(taught.predicted[tried] == taught.labels[tried]) if len(names) > 1 else None,
        known_kept=share(evidence.known <= threshold),
        unknown_rejected=share(evidence.unknown > threshold),
        notes=notes,
    )


def _covering(scores: Floats, share: float) -> float:
    """The value below which `share` of new scores like these will fall."""
    value = float(np.quantile(scores, share, method="weibull"))
    if (len(scores) + 1) * share <= len(scores):
        return value
    # So few scores do not reach that far, and a bell curve must stand in.
    return max(value, float(scores.mean() + NormalDist().inv_cdf(share) * scores.std(ddof=1)))


def _balanced(known: Floats, unknown: Floats) -> float:
    """Equally many deviations from both means, but never far outside the knowns' own spread.

    A few taught classes can be much further apart than an untaught thing is from one of them.
    """
    gap = float(unknown.mean() - known.mean())
    known_deviation, unknown_deviation = _deviations(known, unknown)
    margin = gap * known_deviation / (known_deviation + unknown_deviation)
    margin = max(min(margin, KNOWN_REACH * known_deviation), LEAST_MARGIN * gap, 0.0)
    return float(known.mean()) + margin


def _deviations(known: Floats, unknown: Floats) -> tuple[float, float]:
    """Each side's deviation, with one degree of freedom borrowed from both."""
    squares = [float(np.square(side - side.mean()).sum()) for side in (known, unknown)]
    pooled = max(sum(squares) / max(len(known) + len(unknown) - 2, 1), 1e-12)
    variances = (squares[0] + pooled) / len(known), (squares[1] + pooled) / len(unknown)
    return variances[0] ** 0.5, variances[1] ** 0.5


def _judge(
    taught: Examples, names: list[str], has_real_unknowns: bool
) -> tuple[Trust, tuple[str, ...]]:
    counts, guesses, doubts = np.bincount(taught.labels), [], []
    clips = set(zip(taught.labels.tolist(), taught.clips(), strict=True))
    if len(clips) == len(names) and all(clip for _, clip in clips):
        doubts.append(
            "Each class comes from one clip, whose frames vary less than the thing does. Expect "
            "to keep fewer, and capture each thing again."
        )
    if counts.max() == 1:
        guesses.append(
            "With one example a class, how much a thing varies is not known, so the threshold is "
            "a guess. Give five or more of each."
        )
    elif thin := [name for name, count in zip(names, counts, strict=True) if count < 3]:
        listed = ", ".join(thin[:5]) + (f" and {len(thin) - 5} more" if len(thin) > 5 else "")
        doubts.append(f"Fewer than three examples of {listed}: expect to miss those more often.")
    if not has_real_unknowns and len(names) == 1:
        guesses.append(
            "With one class nothing shows what is not it, so look-alikes may be accepted. "
            "Give pictures of other things with --unknown."
        )
    elif not has_real_unknowns and len(names) < 5:
        doubts.append(
            f"{len(names)} classes are few stand-ins for unknown things, so expect fewer to be "
            "rejected. Give pictures of other things with --unknown."
        )
    trust: Trust = "guess" if guesses else "rough" if doubts else "measured"
    return trust, (*guesses, *doubts)
