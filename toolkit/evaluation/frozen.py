"""The methods that need only a task's embeddings."""

from __future__ import annotations

from ..arrays import Floats, Integers
from ..methods import protonet, snatcher
from ..methods.answers import Answers
from ..model.starting_point import StartingPoint
from ..options import Method


def answer_frozen(
    method: Method, start: StartingPoint, support: Floats, labels: Integers, queries: Floats
) -> Answers:
    if method == "protonet":
        return protonet.score(protonet.fit(start, support, labels), queries)
    if method == "snatcher-l":
        return snatcher.score(snatcher.fit(start, support, labels), queries)
    # With the log-sum-exp pool, the unknown score is the log odds of Eq. 1's open class.
    scores = start.head(support, labels).score(queries)
    return Answers(scores.nearest, scores.unknown_score, scores.unknown_score > 0)
