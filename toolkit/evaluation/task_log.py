"""The finished tasks of an unfinished evaluation, kept in the cache so that it resumes."""

from __future__ import annotations

import json
from contextlib import suppress
from dataclasses import asdict, dataclass, field

from ..common.files import cache_path


@dataclass(frozen=True)
class Outcome:
    """What one method scored on one task."""

    method: str
    number: int
    figures: dict[str, float]
    curve: list[dict[str, float]] = field(default_factory=list)
    known_scores: list[float] = field(default_factory=list)  # only for plots
    unknown_scores: list[float] = field(default_factory=list)


class TaskLog:
    def __init__(self, key: object) -> None:
        self._path = cache_path("episodes", key, ".jsonl")

    def read(self) -> list[Outcome]:
        outcomes = []
        for line in self._path.read_bytes().splitlines() if self._path.exists() else []:
            with suppress(ValueError):  # A kill may have cut a line short.
                outcomes.append(Outcome(**json.loads(line)))
        return outcomes

    def add(self, outcome: Outcome) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with self._path.open("a") as file:
            file.write("\n" + json.dumps(asdict(outcome)))

    def discard(self) -> None:
        self._path.unlink(missing_ok=True)
