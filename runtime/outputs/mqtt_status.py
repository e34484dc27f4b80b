"""A device's retained status, from which head office sees which model runs where."""

from __future__ import annotations

import json
import time
from collections.abc import Callable
from datetime import datetime, timezone
from typing import Any

from ...toolkit.common.text import timestamp
from ...toolkit.common.validation import StrPath
from .interface import Output
from .mqtt_client import Connection, MqttClient

_LOOK_SECONDS = 1.0  # between two looks for a change
_REPEAT_SECONDS = 60.0  # A late will of an earlier run may have replaced the status.


class MqttStatus(MqttClient, Output):
    """Publishes what `describe` returns whenever that changes, even while no step comes.

    It has a connection of its own, since a connection has only one last will, and since a broker
    that hangs up on this topic must not hold up the events. Those go by `messages`.
    """

    retained_topic = "status"
    name = "MQTT status"

    def __init__(
        self,
        url: str,
        device: str | None,
        authority: StrPath | None,
        describe: Callable[[], dict[str, Any]],
        messages: MqttClient,
    ) -> None:
        self._describe = describe
        self._messages = messages
        self._published: dict[str, Any] | None = None
        self._look_at = 0.0
        self._repeat_at = 0.0
        self._lone_failures = 0  # in a row, while `messages` was connected
        super().__init__(url, device, authority)

    def _offline(self) -> str:
        return self._payload({"online": False, "healthy": False})

    def _on_accept(self, connection: Connection) -> None:
        self._published = None
        self._look_at = 0.0

    def _between_packets(self) -> None:
        now = time.monotonic()
        if not self._connection.is_accepted or now < self._look_at:
            return
        self._look_at = now + _LOOK_SECONDS
        status = self._describe()
        if status == self._published:  # The connection has outlasted a message.
            self._lone_failures = 0
            self._note_fault("connection", None)
        if status != self._published or now >= self._repeat_at:
            self._published = status
            self._repeat_at = now + _REPEAT_SECONDS
            at = timestamp(datetime.now(timezone.utc))
            self._retain(self._payload({"online": True, "at": at, **status}))

    def _on_absence(self, cause: str | None) -> None:
        """Warn only if the broker is there, since `messages` tells of its absence."""
        self._lone_failures = self._lone_failures + 1 if self._messages.is_connected else 0
        if self._lone_failures > 1:
            self._note_fault("connection", f"The MQTT broker takes no status: {cause}.")

    def _payload(self, fields: dict[str, Any]) -> str:
        return json.dumps({"type": "status", "device": self._device, **fields})
