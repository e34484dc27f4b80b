"""What recognition reports: of a picture, of a thing, of named regions, or of a live source."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Literal

from ..toolkit.common.text import timestamp

Status = Literal["known", "unknown", "empty", "error"]
Box = tuple[int, int, int, int]  # x, y, width, height
Line = tuple[int, int, int, int]  # x and y of one end, and of the other
Direction = Literal["left", "right", "up", "down"]  # in the picture
# Labels, or "empty"; or how many things of each class. None stands for any class.
Expected = tuple[str, ...] | dict[str, int] | None


@dataclass(frozen=True)
class Candidate:
    """One of the classes that are nearest to a picture."""

    label: str
    class_id: int
    probability: float
    data: Mapping[str, str] = field(default_factory=dict, hash=False)  # the class's own fields

    def to_dict(self) -> dict[str, Any]:
        return _present(**vars(self) | {"data": dict(self.data) or None})


@dataclass(frozen=True)
class Defect:
    """A place where a thing differs from every good part of its class."""

    box: Box  # in the upright, whole frame
    score: float  # above 0


@dataclass(frozen=True, eq=False)
class HeatMap:
    """How unlike the good parts each patch of a thing is. It is for drawing, and in no JSON."""

    # An array of rows x columns, in the unit of `defect_score`. It has no type, so that pydantic
    # and FastAPI can still make a schema of `Result`.
    scores: Any
    area: Box  # that the scores cover in the frame; a crop's may reach past the edge
    nearest_good: bytes  # a JPEG of the most similar good part, stretched to a square


@dataclass(frozen=True, kw_only=True)
class Crossing:
    """The centre of a thing's box has crossed the camera's line."""

    time: float  # seconds into the source, between two frames
    at: datetime | None = None  # for a live source
    direction: Direction
    speed: float  # pixels a second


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
    camera: str | None = None  # its name in the site file
    crossing: Crossing | None = None
    passed: bool | None = None  # if the camera has an `expect`
    count: int | None = None  # of this camera's events with this answer, this one included
    box_score: float | None = None  # how sure the detector is that the box holds a thing
    net_count: int | None = None  # crossings with this answer: right or down, less left or up
    defect_score: float | None = None  # from a model that inspects; defective when above 0
    defects: tuple[Defect, ...] = ()  # the worst first
    heat_map: HeatMap | None = field(default=None, compare=False, repr=False)

    def to_dict(self) -> dict[str, Any]:
        """Return the object that `fewsight run --json` prints."""
        fields: dict[str, Any] = {"type": self.type, "source": self.source, "status": self.status}
        fields |= _present(camera=self.camera)
        if self.status == "error":
            return fields | {"error": self.error}
        defects = [_present(**vars(defect)) for defect in self.defects]
        inspection = {"defect_score": self.defect_score, "defects": defects}
        return fields | {
            **_present(frame=self.frame, time=self.time, captured_at=self.captured_at),
            **_present(event_id=self.event_id, box=self.box, box_score=self.box_score),
            "label": self.label,
            "class_id": self.class_id,
            "confidence": self.confidence,
            "unknown_score": self.unknown_score,
            "model": self.model,
            "candidates": [candidate.to_dict() for candidate in self.candidates],
            "shortlist": list(self.shortlist),
            "data": dict(self.data),
            **({} if self.defect_score is None else inspection),
            **_present(crossing=self.crossing, passed=self.passed, count=self.count),
            **_present(net_count=self.net_count),
        }


@dataclass(frozen=True, kw_only=True)
class SourceChange:
    """A live source was lost or is back, or a fixed camera has moved."""

    type: Literal["source"] = "source"
    source: str
    state: Literal["lost", "back", "moved"]
    at: datetime
    error: str | None = None
    camera: str | None = None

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
    camera: str | None = None

    def to_dict(self) -> dict[str, Any]:
        return _present(**vars(self))


@dataclass(frozen=True, kw_only=True)
class Missed:
    """With `objects`, a thing was seen but could not be judged."""

    type: Literal["missed"] = "missed"
    source: str | None
    reason: str
    frame: int | None = None
    time: float | None = None
    captured_at: datetime | None = None
    event_id: str
    box: Box
    camera: str | None = None
    crossing: Crossing | None = None
    count: int | None = None
    net_count: int | None = None

    def to_dict(self) -> dict[str, Any]:
        return _present(**vars(self))


@dataclass(frozen=True, kw_only=True)
class Recrossed:
    """A thing that has had its event has crossed the line again."""

    type: Literal["crossing"] = "crossing"
    source: str | None
    answer: str  # of its event: the label, "unknown" or "missed"
    crossing: Crossing
    camera: str | None = None
    net_count: int | None = None

    def to_dict(self) -> dict[str, Any]:
        return _present(**vars(self))


@dataclass(frozen=True)
class NamedRegion:
    """A part of the picture, and what it should hold."""

    box: Box | None  # None for the whole picture
    expect: Expected = None


@dataclass(frozen=True)
class RegionResult:
    """Holds a region's verdict. Of counted things, `result` is a surplus one or the surest."""

    result: Result
    expected: Expected
    passed: bool
    things: tuple[Result, ...] | None = None  # if they are counted

    @property
    def counts(self) -> dict[str, int]:
        """Count the things by label, or as "unknown"."""
        return dict(sorted(Counter(map(answer_of, self.things or ())).items()))

    @property
    def answer(self) -> str:
        return answer_of(self.result) if self.things is None else counted(self.counts)

    def to_dict(self) -> dict[str, Any]:
        fields = self.result.to_dict() | {"expected": _plain(self.expected), "passed": self.passed}
        if self.things is None:
            return fields
        return fields | {"counts": self.counts, "things": [t.to_dict() for t in self.things]}


@dataclass(frozen=True, kw_only=True)
class Check:
    """The named regions of one picture. With an `error` it has none, and has failed."""

    type: Literal["check"] = "check"
    source: str | None
    camera: str | None = None
    trigger_id: str | None = None
    frame: int | None = None
    time: float | None = None
    captured_at: datetime | None = None
    event_id: str | None = None
    error: str | None = None
    regions: Mapping[str, RegionResult] = field(default_factory=dict, hash=False)

    @property
    def passed(self) -> bool:
        return bool(self.regions) and all(found.passed for found in self.regions.values())

    def to_dict(self) -> dict[str, Any]:
        regions = {name: found.to_dict() for name, found in self.regions.items()}
        return _present(**vars(self) | {"passed": self.passed, "regions": regions})


Message = Result | SourceChange | Cleared | Missed | Recrossed | Check


def answer_of(result: Result) -> str:
    """Return the label, or else the status."""
    return result.label or result.status


def counted(counts: Mapping[str, int]) -> str:
    """Return the counts as a text, such as "4 bolt, 2 nut"."""
    return ", ".join(f"{count} {name}" for name, count in counts.items() if count) or "empty"


def is_expected(result: Result, expected: Expected) -> bool:
    """Tell whether a result passes. What is unknown, unreadable or defective never does."""
    if result.defects:
        return False
    if expected is None:
        return result.status == "known"
    return result.status in ("known", "empty") and answer_of(result) in expected


def placed(result: Result, area: Box) -> Result:
    """Move a result's defects and heat map to `area`, where its picture lies in the frame."""
    if result.heat_map is None:
        return result
    old_x, old_y, old_width, old_height = result.heat_map.area
    across = area[2] / old_width
    down = area[3] / old_height

    def moved(defect: Defect) -> Defect:
        x, y, width, height = defect.box
        left = area[0] + round((x - old_x) * across)
        top = area[1] + round((y - old_y) * down)
        # A crop may reach past the frame's edge, and a negative place would wrap in a slice.
        width = round(width * across) + min(left, 0)
        height = round(height * down) + min(top, 0)
        return replace(defect, box=(max(left, 0), max(top, 0), max(width, 1), max(height, 1)))

    heat_map = replace(result.heat_map, area=area)
    return replace(result, defects=tuple(map(moved, result.defects)), heat_map=heat_map)


def _present(**fields: Any) -> dict[str, Any]:
    return {name: _plain(value) for name, value in fields.items() if value is not None}


def _plain(value: Any) -> Any:
    if isinstance(value, datetime):
        return timestamp(value)
    if isinstance(value, Crossing):
        return _present(**vars(value))
    return list(value) if isinstance(value, tuple) else value
