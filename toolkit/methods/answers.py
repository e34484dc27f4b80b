"""What a method says of a task's queries."""

from __future__ import annotations

from dataclasses import dataclass

from ..arrays import Floats, Integers, Mask


@dataclass(frozen=True)
class Answers:
    nearest: Integers
    unknown_score: Floats  # higher for unknown
    rejected: Mask | None = None  # by the method's threshold-free rule, if it has one
