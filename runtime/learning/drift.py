"""Noticing that things no longer look as their examples do, as when a lamp ages."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...toolkit.model.examples import Examples
from ...toolkit.model.storage import StoredModel
from ..adaptation.settings import DRIFT_EVENTS, DRIFT_QUANTILE, MIN_DRIFT_EVENTS, MIN_DRIFT_MARGIN
from ..journal.entries import Entry


def example_score(model: StoredModel, examples: Examples) -> float:
    """Return the usual unknown score of the model's held-out examples; at most 0."""
    held_out = examples.as_known[(examples.labels >= 0) & np.isfinite(examples.as_known)]
    if not len(held_out):
        return 0.0
    return min(float(np.median(held_out)) - model.head().threshold, 0.0)


def drift_warnings(newest_first: Sequence[Entry], usual: float) -> list[str]:
    """Warn of each camera whose scores have moved from `usual` to near the threshold.

    An event that someone has corrected is explained, and says nothing of the camera.
    """
    scores: dict[str | None, list[float]] = {}
    for message in (entry.message for entry in newest_first if not entry.correction):
        score = message.get("unknown_score")
        if message.get("status") in ("known", "unknown") and score is not None:
            scores.setdefault(message.get("camera"), []).append(score)
    return [
        _warning(recent, f" of {camera}" if camera else "")
        for camera, every in scores.items()
        if len(recent := every[:DRIFT_EVENTS]) >= MIN_DRIFT_EVENTS
        and np.quantile(recent, DRIFT_QUANTILE) > MIN_DRIFT_MARGIN * usual
    ]


def _warning(scores: Sequence[float], of_camera: str) -> str:
    """Blame the camera only if things are barely accepted, since rejected ones may be new."""
    events = f"last {len(scores)} events{of_camera}"
    if np.quantile(scores, DRIFT_QUANTILE) <= 0:
        return (
            f"The {events} look much less like the examples than they should. Check the light, "
            "the lens and the camera's aim, or correct a few of them."
        )
    return (
        f"{sum(score > 0 for score in scores)} of the {events} were unknown. Review them: name "
        "those that are new, and if they were taught, see what has changed in their pictures."
    )
