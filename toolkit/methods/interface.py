"""What every few-shot method takes and gives."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol, TypeVar

from ..common.arrays import Floats, Integers, Mask


class FewShotTask(Protocol):
    """S support pictures of N classes, and Q queries, as embeddings of D features."""

    def support(self) -> Floats:
        """S x D."""

    def labels(self) -> Integers:
        """S labels from 0 to N-1."""

    def queries(self) -> Floats:
        """Q x D."""


@dataclass(frozen=True)
class Answers:
    """What a method says of a task's Q queries."""

    nearest: Integers
    unknown_score: Floats  # higher for unknown
    rejected: Mask | None = None  # by the method's threshold-free rule, if it has one
    curve: list[dict[str, float]] = field(default_factory=list)  # figures during any tuning


Task_contra = TypeVar("Task_contra", bound=FewShotTask, contravariant=True)


class FewShotMethod(Protocol[Task_contra]):
    def solve(self, tasks: Sequence[Task_contra]) -> Iterator[Answers]:
        """Learn each task from its support set alone, and answer its queries."""
