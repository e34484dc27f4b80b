"""What recognition says of one picture or frame."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

Status = Literal["known", "unknown", "error"]


@dataclass(frozen=True)
class Candidate:
    label: str
    class_id: int
    probability: float


@dataclass(frozen=True, kw_only=True)
class Result:
    """`label`, `class_id` and `confidence` are None unless the status is "known"."""

    status: Status
    source: str | None = None
    label: str | None = None
    class_id: int | None = None
    confidence: float | None = None
    unknown_score: float | None = None  # rejected when above 0
    model: str | None = None
    candidates: tuple[Candidate, ...] = ()  # the nearest classes, best first
    frame: int | None = None
    time: float | None = None
    error: str | None = None

    def to_dict(self) -> dict[str, Any]:
        """The object that `fewsight run --json` prints."""
        fields: dict[str, Any] = {"type": "result", "source": self.source, "status": self.status}
        if self.status == "error":
            return fields | {"error": self.error}
        if self.frame is not None:
            fields |= {"frame": self.frame, "time": self.time}
        return fields | {
            "label": self.label,
            "class_id": self.class_id,
            "confidence": self.confidence,
            "unknown_score": self.unknown_score,
            "model": self.model,
            "candidates": [dict(vars(candidate)) for candidate in self.candidates],
        }
