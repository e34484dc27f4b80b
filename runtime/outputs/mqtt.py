"""Messages to an MQTT broker, at least once, and kept for a while when the broker is away."""

from __future__ import annotations

import json
import os
import platform
import ssl
import sys
import threading
import uuid
from collections import deque
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from ...toolkit.common.errors import FewsightError, UsageError
from ...toolkit.common.progress import log
from ...toolkit.common.validation import StrPath
from ..events.steps import Step
from ..results import Message

ROOM = 10_000  # messages; past that, the oldest are dropped
_IN_FLIGHT = 20
_KEEP_ALIVE, _CLOSING_SECONDS = 5, 3.0
_TOPICS = {"result": "results", "event": "events", "source": "source", "state": "state"}


@dataclass(frozen=True)
class Broker:
    host: str
    port: int
    is_secure: bool
    prefix: str
    user: str | None
    password: str | None = field(repr=False)

    @classmethod
    def at(cls, url: str) -> Broker:
        scheme, _, rest = url.partition("://")
        # Split at the last @ first, since people type passwords with / and # in them.
        credentials, _, place = rest.rpartition("@")
        user, has_password, password = map(unquote, credentials.partition(":"))
        try:
            parts = urlsplit(f"//{place}", allow_fragments=False)
            host, port = parts.hostname, parts.port
        except ValueError:
            host = port = None
        if scheme.lower() not in ("mqtt", "mqtts") or not host or parts.query:
            raise UsageError("--mqtt needs mqtt[s]://[user[:password]@]host[:port][/prefix].")
        prefix, is_secure = unquote(parts.path).strip("/") or "fewsight", scheme.lower() == "mqtts"
        if set(prefix) & set("+#") or prefix[0] == "$" or not prefix.isprintable():
            raise UsageError("An MQTT prefix cannot hold + or #, or start with $.")
        secret = password if has_password else os.environ.get("FEWSIGHT_MQTT_PASSWORD")
        return cls(
            host, port or (8883 if is_secure else 1883), is_secure, prefix, user or None, secret
        )


class MqttOutput:
    name, is_lossless = "MQTT messages", True
    fault: Exception | None = None  # It never gives up.

    def __init__(self, url: str, device: str | None, authority: StrPath | None) -> None:
        self._broker = broker = Broker.at(url)
        device = platform.node() if device is None else device
        if not 0 < len(device) <= 200:
            raise UsageError("--device-id needs a name of 1 to 200 characters.")
        self._device = device
        self._root = f"{broker.prefix}/{quote(device, safe='', errors='replace')}"
        self.dropped = self._unacknowledged = 0
        self._waiting: deque[tuple[str, str]] = deque()
        self._changed = threading.Condition()
        self._is_connected = self._is_closed = self._has_warned = False
        self._client = self._make_client(authority)
        self._client.connect_async(broker.host, broker.port, _KEEP_ALIVE)
        self._client.loop_start()
        threading.Thread(target=self._publish_waiting, daemon=True).start()

    @property
    def is_connected(self) -> bool:
        return self._is_connected

    def send(self, step: Step, is_live: bool) -> None:
        for message in step.messages:
            self.put(message, is_live)

    def put(self, message: Message, is_live: bool) -> None:
        payload = json.dumps(message.to_dict() | {"device": self._device})
        with self._changed:
            while not is_live and self._is_connected and len(self._waiting) >= ROOM:
                self._changed.wait(0.1)
            if len(self._waiting) >= ROOM:
                self._waiting.popleft()
                self.dropped += 1
            self._waiting.append((f"{self._root}/{_TOPICS[message.type]}", payload))
            self._changed.notify_all()

    def close(self) -> None:
        """Waits for as long as the broker keeps taking messages."""
        with self._changed:
            while (left := len(self._waiting) + self._unacknowledged) and self._changed.wait_for(
                lambda: len(self._waiting) + self._unacknowledged < left, _CLOSING_SECONDS
            ):
                pass
            self.dropped, self._is_closed = self.dropped + left, True
            self._changed.notify_all()
        # The broker sends the last will only for a client that vanishes.
        if self._is_connected and (goodbye := self._announce("offline")).rc == 0:
            goodbye.wait_for_publish(1.0)
        self._client.disconnect()

    def _make_client(self, authority: StrPath | None) -> Any:
        try:
            from paho.mqtt.client import Client
            from paho.mqtt.enums import CallbackAPIVersion
        except ImportError:
            raise FewsightError(
                "--mqtt needs paho-mqtt: install fewsight's `mqtt` extra."
            ) from None
        broker = self._broker
        client = Client(CallbackAPIVersion.VERSION2, f"fewsight-{uuid.uuid4().hex[:12]}")
        if broker.user:
            client.username_pw_set(broker.user, broker.password)
        if authority and not broker.is_secure:
            raise UsageError("--mqtt-ca goes with an mqtts:// address.")
        if broker.is_secure:
            try:
                client.tls_set_context(ssl.create_default_context(cafile=authority))
            except OSError as error:
                raise FewsightError(
                    f"{authority} is no readable PEM certificate: {error}"
                ) from error
        client.will_set(f"{self._root}/availability", "offline", qos=1, retain=True)
        client.reconnect_delay_set(1, 2)
        client.on_connect, client.on_publish = self._on_connect, self._on_publish
        client.on_connect_fail = lambda *_: self._note_absence(
            str(sys.exc_info()[1] or "no answer")
        )
        client.on_disconnect = lambda *_: self._note_absence("the connection was lost")
        return client

    def _announce(self, availability: str) -> Any:
        with self._changed:
            self._unacknowledged += 1
        return self._client.publish(f"{self._root}/availability", availability, qos=1, retain=True)

    def _publish_waiting(self) -> None:
        """paho sends again what it has taken; it is given little, so that the queue here rules."""
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._is_closed or self._can_send())
                if self._is_closed:
                    return
                topic, payload = self._waiting.popleft()
                self._unacknowledged += 1
            self._client.publish(topic, payload, qos=1)

    def _can_send(self) -> bool:
        return self._is_connected and bool(self._waiting) and self._unacknowledged < _IN_FLIGHT

    def _on_connect(self, _client: Any, _data: Any, _flags: Any, reason: Any, _more: Any) -> None:
        if reason.is_failure:
            self._note_absence(f"it refuses the connection: {reason}")
            return
        log.info("Publishing to %s/ on %s.", self._root, self._broker.host)
        self._announce("online")
        with self._changed:
            self._is_connected, self._has_warned = True, False
            self._changed.notify_all()

    def _on_publish(self, *_: Any) -> None:
        with self._changed:
            self._unacknowledged -= 1
            self._changed.notify_all()

    def _note_absence(self, cause: str) -> None:
        self._is_connected = False
        if not (self._has_warned or self._is_closed):
            self._has_warned, broker = True, self._broker
            log.warning(
                "No MQTT broker at %s:%d (%s); messages wait for it.",
                broker.host,
                broker.port,
                cause,
            )
