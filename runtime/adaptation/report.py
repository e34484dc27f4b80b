"""What `adapt` tells its caller."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from ...toolkit.choices import Mode
from ...toolkit.model.manifest import Trust
from ...toolkit.model.storage import StoredModel


@dataclass(frozen=True, kw_only=True)
class AdaptReport:
    """The shares come from held-out examples, and are None where there were too few."""

    path: Path
    model: str
    mode: Mode
    classes: dict[str, int]  # how many examples each has
    accuracy: float | None
    known_kept: float | None
    unknown_rejected: float | None
    trust: Trust
    notes: tuple[str, ...]
    engine: str
    unreadable: tuple[str, ...]

    @classmethod
    def of(cls, model: StoredModel, engine: str, unreadable: list[str]) -> AdaptReport:
        manifest, point = model.manifest, model.manifest.operating_point
        return cls(
            path=model.folder,
            model=manifest.id,
            mode=manifest.adaptation.mode,
            classes={entry.name: entry.examples for entry in manifest.classes},
            accuracy=point.accuracy,
            known_kept=point.known_kept,
            unknown_rejected=point.unknown_rejected,
            trust=point.trust,
            notes=point.notes,
            engine=engine,
            unreadable=tuple(unreadable),
        )
