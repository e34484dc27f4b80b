"""What recognition reports: of a picture, of a thing, or of a live source."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

Status = Literal["known", "unknown", "empty", "error"]
Box = tuple[int, int, int, int]  # x, y, width, height


@dataclass(frozen=True)
class Candidate:
    """One of the classes that are nearest to a picture."""

    label: str
    class_id: int
    probability: float


@dataclass(frozen=True, kw_only=True)
class Result:
    """The answer for a picture, a frame or a thing.

    `label`, `class_id` and `confidence` are None unless the status is "known".

    Example:
        result = recognizer.predict("photo.jpg")
        print(result.label or f"unknown; the nearest is {result.candidates[0].label}")
    """

    type: Literal["result", "event"] = "result"  # of a picture or frame, or of a thing
    status: Status
    source: str | None = None
    label: str | None = None
    class_id: int | None = None
    confidence: float | None = None
    unknown_score: float | None = None  # rejected when above 0
    model: str | None = None
    candidates: tuple[Candidate, ...] = ()  # the nearest classes, best first
    shortlist: tuple[str, ...] = ()  # the labels that cannot be ruled out, best first
    data: Mapping[str, str] = field(default_factory=dict, hash=False)  # the class's own fields
    frame: int | None = None
    time: float | None = None
    captured_at: datetime | None = None
    event_id: str | None = None
    box: Box | None = None  # in the upright, whole frame
    error: str | None = None

    def to_dict(self) -> dict[str, Any]:
        """The object that `fewsight run --json` prints."""
        fields: dict[str, Any] = {"type": self.type, "source": self.source, "status": self.status}
        if self.status == "error":
            return fields | {"error": self.error}
        return fields | {
            **_present(frame=self.frame, time=self.time, captured_at=self.captured_at),
            **_present(event_id=self.event_id, box=self.box and list(self.box)),
            "label": self.label,
            "class_id": self.class_id,
            "confidence": self.confidence,
            "unknown_score": self.unknown_score,
            "model": self.model,
            "candidates": [dict(vars(candidate)) for candidate in self.candidates],
            "shortlist": list(self.shortlist),
            "data": dict(self.data),
        }


@dataclass(frozen=True, kw_only=True)
class SourceChange:
    """A live source was lost or is back, or a fixed camera has moved."""

    type: Literal["source"] = "source"
    source: str
    state: Literal["lost", "back", "moved"]
    at: datetime
    error: str | None = None

    def to_dict(self) -> dict[str, Any]:
        return _present(**vars(self))


@dataclass(frozen=True, kw_only=True)
class Cleared:
    """With `events`, the thing that was reported has been taken away."""

    type: Literal["state"] = "state"
    source: str | None
    status: Literal["empty"] = "empty"
    frame: int | None = None
    time: float | None = None
    captured_at: datetime | None = None

    def to_dict(self) -> dict[str, Any]:
        return _present(**vars(self))


Message = Result | SourceChange | Cleared


def _present(**fields: Any) -> dict[str, Any]:
    return {
        name: value.isoformat(timespec="milliseconds").replace("+00:00", "Z")
        if isinstance(value, datetime)
        else value
        for name, value in fields.items()
        if value is not None
    }
