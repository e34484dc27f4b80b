"""From held-out scores to a threshold, and to a word on how far it can be trusted."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from ....toolkit.common.arrays import Floats, Integers, Mask
from ....toolkit.methods.metrics import share
from ....toolkit.model.examples import UNKNOWN, Examples
from ....toolkit.model.manifest import OperatingPoint, Target, Trust
from .cross_fitting import HeldOut

KNOWN_REACH = 3.0  # deviations above the knowns' mean past which nothing is accepted
LEAST_MARGIN = 0.2  # of the gap between knowns and unknowns, for near-identical examples
ONE_SHOT_MARGIN = 0.2  # of the way from the unknowns' mean to a perfect match
STAND_IN_WORTH = 10  # Held-out classes count as much as this many real unknown pictures.
LEAST_UNKNOWNS = 5  # real ones, that can stand in for classes that are too few
_SURE = 0.95  # Past this share, held-out scores are too few to be stricter than the default.
_LEAST_SPREAD = 0.02


@dataclass(frozen=True)
class HeldOutScores:
    """Unbiased unknown scores, and the threshold that is taken unless the user has an aim."""

    known: Floats  # of held-out examples
    unknown: Floats  # of held-out classes and real unknown pictures
    is_right: Mask  # whether each held-out example's nearest class is its own
    default: float
    spread: float

    @classmethod
    def of(
        cls, held_out: HeldOut, labels: Integers, default: Callable[[Floats, Floats], float]
    ) -> HeldOutScores:
        """`default` takes the known and the unknown scores."""
        known, stand_ins, real = (
            scores[np.isfinite(scores)]
            for scores in (
                held_out.as_known,
                held_out.as_unknown[labels >= 0],
                held_out.as_unknown[labels == UNKNOWN],
            )
        )
        repeats = max(1, round(len(stand_ins) / STAND_IN_WORTH))
        unknown = np.concatenate([stand_ins, real.repeat(repeats)])
        threshold = default(known, unknown)
        spread = float(np.concatenate([known, unknown, [threshold]]).std())
        is_right = (held_out.predicted == labels)[held_out.predicted >= 0]
        return cls(known, unknown, is_right, threshold, max(spread, _LEAST_SPREAD))


def choose_threshold(evidence: HeldOutScores, target: Target | None = None) -> tuple[float, str]:
    """The threshold, and the name of the rule that the evidence allowed."""
    known, unknown, default = evidence.known, evidence.unknown, evidence.default
    if target and target.aim == "keep" and len(known) > 1:
        return _aiming(known, target.share, default, evidence.spread), "keep"
    if target and target.aim == "reject" and len(unknown) > 1:
        return -_aiming(-unknown, target.share, -default, evidence.spread), "reject"
    if len(known):
        return default, "balanced" if len(unknown) else "knowns only"
    return default, "unknowns only" if len(unknown) else "altered views"


def prototype_threshold(known: Floats, unknown: Floats, perfect: float, altered: float) -> float:
    """The default for a prototype head.

    `perfect` is the score of a picture on its prototype, and `altered` that of a cropped example.
    """
    if len(known) and len(unknown):
        return _balanced(known, unknown)
    if len(unknown):
        return float(unknown.mean() - ONE_SHOT_MARGIN * (unknown.mean() - perfect))
    if len(known):
        margin = max(2 * known.std(), 0.5 * (known.mean() - perfect), _LEAST_SPREAD)
        return float(known.mean() + margin)
    # Another photograph differs from an example by several times what a crop does.
    return perfect + 4 * (altered - perfect)


def operating_point(
    evidence: HeldOutScores, examples: Examples, names: list[str], target: Target | None
) -> tuple[float, OperatingPoint]:
    threshold, rule = choose_threshold(evidence, target)
    has_real_unknowns = bool((examples.labels == UNKNOWN).sum() >= LEAST_UNKNOWNS)
    trust, notes = _judge(examples.keeping(examples.labels >= 0), names, has_real_unknowns)
    return threshold, OperatingPoint(
        rule=rule,
        target=target,
        trust=trust,
        score_spread=evidence.spread,
        accuracy=share(evidence.is_right) if len(names) > 1 else None,
        known_kept=share(evidence.known <= threshold),
        unknown_rejected=share(evidence.unknown > threshold),
        notes=notes,
    )


def _aiming(scores: Floats, share: float, default: float, spread: float) -> float:
    """A threshold that rises with `share`, and in the end passes the default."""
    value = _covering(scores, share)
    if share <= _SURE or _covering(scores, _SURE) > default:
        return value
    return max(value, default + spread * (share - _SURE) / (1 - _SURE) / 2)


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
            "Give five or more pictures of other things with --unknown."
        )
    elif not has_real_unknowns and len(names) < 5:
        doubts.append(
            f"{len(names)} classes are few stand-ins for unknown things, so expect fewer to be "
            "rejected. Give five or more pictures of other things with --unknown."
        )
    trust: Trust = "guess" if guesses else "rough" if doubts else "measured"
    return trust, (*guesses, *doubts)
