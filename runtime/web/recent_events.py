"""One camera's latest events and its counts, for the status, the event stream and the metrics."""

from __future__ import annotations

import threading
from collections import Counter, deque
from itertools import islice, takewhile
from typing import Any

from ..events.steps import Step
from ..outputs.journal import JournalOutput
from ..results import Check, Missed, Result

_KEPT_EVENTS = 1000


class RecentEvents:
    """Counts one camera's answers, and lists each event once the journal has stored it."""

    def __init__(self, journal: JournalOutput) -> None:
        self.answers: Counter[tuple[str, str]] = Counter()  # by status and label
        self.checks: Counter[bool] = Counter()  # by whether they passed
        self.missed = 0
        self.count = 0  # of events, ever
        self._journal = journal
        self._lock = threading.Lock()
        self._events: deque[tuple[dict[str, Any], threading.Event]] = deque(maxlen=_KEPT_EVENTS)

    def add(self, step: Step) -> None:
        """Count a step that the journal was sent. A result or check is an event if it has an id."""
        self.answers.update((result.status, result.label or "") for result in step.results())
        for message in step.messages:
            if isinstance(message, Check):
                self.checks[message.passed] += 1
            self.missed += isinstance(message, Missed)
            if not isinstance(message, Result | Check) or message.event_id:
                with self._lock:
                    self._events.append((message.to_dict(), self._journal.kept))
                    self.count += 1

    def since(self, count: int) -> list[tuple[int, dict[str, Any]]]:
        """Return the events after number `count`. A follower far behind misses the oldest."""
        with self._lock:
            skipped = max(0, len(self._events) - (self.count - count))
            first = self.count - len(self._events) + skipped + 1
            stored = takewhile(lambda event: event[1].is_set(), islice(self._events, skipped, None))
            return list(enumerate((event for event, _ in stored), first))
