"""From held-out scores to a threshold, and to a word on how far it can be trusted."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from ....toolkit.common.arrays import Floats, Integers, Mask
from ....toolkit.methods.metrics import share
from ....toolkit.model.examples import UNKNOWN, Examples
from ....toolkit.model.manifest import OperatingPoint, Target, Trust
from .. import settings
from .folds import HeldOut
from .logistic import fit_threshold

Aim = Target | float | None  # a share, a shift from the balance in unknown score, or the balance

MAX_SHIFT = 10_000  # far past any unknown score, and well within FP32
ASK_FOR_UNKNOWNS = "Give five or more pictures of unknown things."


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
        """Pool the scores. `default` finds the threshold from the known and the unknown ones."""
        known, stand_ins, real = (
            scores[np.isfinite(scores)]
            for scores in (
                held_out.as_known,
                held_out.as_unknown[labels >= 0],
                held_out.as_unknown[labels == UNKNOWN],
            )
        )
        repeats = max(1, round(len(stand_ins) / settings.STAND_IN_WORTH))
        unknown = np.concatenate([stand_ins, real.repeat(repeats)])
        threshold = default(known, unknown)
        spread = float(np.concatenate([known, unknown, [threshold]]).std())
        is_right = (held_out.predicted == labels)[held_out.predicted >= 0]
        return cls(known, unknown, is_right, threshold, max(spread, settings.MIN_SCORE_SPREAD))


def choose_threshold(evidence: HeldOutScores, target: Aim = None) -> tuple[float, str]:
    """Return the threshold, and the name of the rule that the evidence allowed."""
    known, unknown, default = evidence.known, evidence.unknown, evidence.default
    if isinstance(target, float):
        return default + target, "fixed"
    if target and target.aim == "keep" and len(known) > 1:
        return _aiming(known, target.share, default, evidence.spread), "keep"
    if target and target.aim == "reject" and len(unknown) > 1:
        least = np.float32(-_aiming(-unknown, target.share, -default, evidence.spread))
        # A score at the threshold is accepted, and a real picture's counts many times.
        return float(np.nextafter(least, np.float32(-np.inf))), "reject"
    if len(known):
        return default, "balanced" if len(unknown) else "knowns only"
    return default, "unknowns only" if len(unknown) else "altered views"


def operating_point(
    evidence: HeldOutScores,
    examples: Examples,
    names: list[str],
    target: Aim,
    known_pictures: tuple[Floats, Mask] | None = None,
) -> tuple[float, OperatingPoint]:
    """Return the threshold, and what to expect of it.

    `known_pictures` are the scores of real pictures of the classes, and whether each is named
    right. They replace the held-out examples. They are not stored, so the threshold that they give
    is kept as a shift from the balance.
    """
    balance = evidence.default
    trust, notes = rate_calibration(examples, names, known_pictures is not None)
    if known_pictures:
        evidence = _with_known(evidence, *known_pictures)
    threshold, rule = choose_threshold(evidence, target)
    if known_pictures and rule != "reject":
        target = threshold - balance
    if known_pictures:
        notes += (f"Accuracy and knowns kept are those of {len(evidence.known)} known pictures.",)
    if isinstance(target, float):
        notes += (f"The threshold is set to {target:+.2f}, where the examples alone give 0.",)
    # With one example a class the threshold is a guess, and a share would lend it weight.
    can_estimate = len(evidence.known) or (examples.labels == UNKNOWN).any()
    return threshold, OperatingPoint(
        rule=rule,
        target=target if isinstance(target, Target) else None,
        shift=target if isinstance(target, float) else None,
        trust=trust,
        score_spread=evidence.spread,
        accuracy=share(evidence.is_right) if len(names) > 1 else None,
        known_kept=share(evidence.known <= threshold),
        unknown_rejected=share(evidence.unknown > threshold) if can_estimate else None,
        notes=notes,
    )


def aim_of(point: OperatingPoint) -> Aim:
    return point.target or point.shift


def _with_known(evidence: HeldOutScores, scores: Floats, is_right: Mask) -> HeldOutScores:
    """Balance real known pictures against the unknowns; with none of those, keep nearly all."""
    if len(evidence.unknown):
        steepness = settings.KNOWN_STEEPNESS / evidence.spread
        known = [(settings.KNOWN_PICTURES_WEIGHT, scores)]
        default = fit_threshold(known, [(1, evidence.unknown)], steepness)
    else:
        default = _covering(scores, settings.MAX_MEASURABLE_SHARE)
    return replace(evidence, known=scores, is_right=is_right, default=default)


def _aiming(scores: Floats, share: float, default: float, spread: float) -> float:
    """Return a threshold that rises with `share`, and in the end passes the default."""
    value = _covering(scores, share)
    if (
        share <= settings.MAX_MEASURABLE_SHARE
        or _covering(scores, settings.MAX_MEASURABLE_SHARE) > default
    ):
        return value
    excess = (share - settings.MAX_MEASURABLE_SHARE) / (1 - settings.MAX_MEASURABLE_SHARE)
    return max(value, default + spread * excess / 2)


def _covering(scores: Floats, share: float) -> float:
    """Return the value below which `share` of new scores like these will fall."""
    value = float(np.quantile(scores, share, method="weibull"))
    if (len(scores) + 1) * share <= len(scores):
        return value
    # So few scores do not reach that far, and a bell curve must stand in.
    return max(value, float(scores.mean() + NormalDist().inv_cdf(share) * scores.std(ddof=1)))


def rate_calibration(
    examples: Examples, names: list[str], has_known_pictures: bool = False
) -> tuple[Trust, tuple[str, ...]]:
    """Return how far the threshold can be trusted, and the reasons, which name no flag."""
    taught = examples.keeping(examples.labels >= 0)
    counts = np.bincount(taught.labels)
    has_real_unknowns = (examples.labels == UNKNOWN).sum() >= settings.MIN_UNKNOWN_PICTURES
    guesses, doubts = [], []
    clips = set(zip(taught.labels.tolist(), taught.clips(), strict=True))
    if not has_known_pictures and len(clips) == len(names) and all(clip for _, clip in clips):
        doubts.append(
            "Each class comes from one clip, whose frames vary less than the thing does. Expect "
            "to keep fewer, and capture each thing again."
        )
    if counts.max() == 1 and not has_known_pictures:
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
            + ASK_FOR_UNKNOWNS
        )
    elif not has_real_unknowns and len(names) < 5:
        doubts.append(
            f"{len(names)} classes are few stand-ins for unknown things, so expect fewer to be "
            f"rejected. {ASK_FOR_UNKNOWNS}"
        )
    trust: Trust = "guess" if guesses else "rough" if doubts else "measured"
    return trust, (*guesses, *doubts)
