"""What goes into the journal, and what comes out of it."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timezone
from typing import Any, Literal

from ...toolkit.common.text import timestamp

Truth = Literal["known", "unknown", "empty"]

SIDE = 640  # of a picture, at most
STILL = ""  # in `Step.crops`, the key of a still picture, which has no event id yet


@dataclass(frozen=True)
class NewEntry:
    message: dict[str, Any]  # as `run --json` prints it
    pictures: Sequence[bytes] = ()  # JPEG, the best first
    is_kept: bool = True  # Otherwise it is never listed, and stays only until it has been sent.
    is_published: bool = True  # to destinations, such as a broker
    at: datetime = field(default_factory=lambda: datetime.fromtimestamp(time.time(), timezone.utc))
    defect_picture: bytes | None = None  # JPEG: the heat map, beside the nearest good part


@dataclass(frozen=True)
class Correction:
    """What an event really was."""

    status: Truth
    label: str | None = None  # for "known"
    held: str | None = None  # why it waits for review, and has not been learnt


@dataclass(frozen=True)
class Entry:
    number: int
    at: datetime
    message: dict[str, Any]
    pictures: int
    correction: Correction | None

    @property
    def event_id(self) -> str:
        """The event's id, which is empty for a message that has none."""
        return str(self.message.get("event_id", ""))

    def to_dict(self) -> dict[str, Any]:
        """Return the object that `fewsight journal --json` prints."""
        return self.message | {
            "recorded_at": timestamp(self.at),
            "pictures": self.pictures,
            "correction": self.correction and dict(vars(self.correction)),
        }


@dataclass(frozen=True, kw_only=True)
class Filter:
    status: str | None = None
    label: str | None = None
    camera: str | None = None
    since: datetime | None = None
    until: datetime | None = None  # not included
    needs_review: bool = False  # unknown or doubtful, and not corrected
    is_held: bool = False
    has_failed: bool = False  # its `expect`, or by a defect
    is_corrected: bool = False


@dataclass
class Period:
    """Counts of the known and unknown events of some hours, by the answer that was given."""

    start: datetime
    by_label: Counter[str] = field(default_factory=Counter)
    unknown: int = 0
    corrected: int = 0  # A correction that is held, or that confirms the answer, does not count.

    @property
    def events(self) -> int:
        return self.by_label.total() + self.unknown
