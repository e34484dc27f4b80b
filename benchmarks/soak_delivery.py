"""The soak's faults of clock, broker, webhook and journal, and its account of every message."""

from __future__ import annotations

import io
import json
import shutil
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from functools import partial

import numpy as np
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families
from soak_device import LOADING_SECONDS, SECRET, Device, Fault, Message, require, seconds_until

YEAR = 365 * 86400


def audit(device: Device) -> list[list[str]]:
    """Require that what a destination lacks is just what is counted as lost. Return the counts."""
    arrivals = {"MQTT": device.published, "webhook": device.receiver.accepted}
    return [[name, *map(str, _account(device, name, lines))] for name, lines in arrivals.items()]


def _account(device: Device, name: str, arrived: list[bytes]) -> list[int]:
    counts: list[int] = []  # printed, delivered and lost

    def adds_up() -> bool:
        printed = _messages(device.stdout.lines)
        state = delivery(device, name.lower())
        counts[:] = len(printed), len(printed & _messages(arrived)), state["lost"]
        return not state["waiting"] and counts[0] == counts[1] + counts[2]

    seconds = seconds_until(adds_up, LOADING_SECONDS)
    require(seconds < np.inf, f"{name}: printed, delivered and counted as lost are {counts}")
    lost = counts[2]
    require(_lost_in_metrics(device, name.lower()) == lost, f"{name}: the metrics disagree")
    require(not lost or f"{lost} {name} messages" in warning(device), f"{name}: no warning")
    return counts


def _messages(lines: Iterable[bytes]) -> set[str]:
    return {json.dumps(json.loads(line) | {"device": None}) for line in list(lines)}


def _lost_in_metrics(device: Device, name: str) -> float:
    families = text_string_to_metric_families(device.http.get("/metrics").text)
    (family,) = (family for family in families if family.name == "fewsight_delivery_lost")
    return next(sample.value for sample in family.samples if sample.labels["destination"] == name)


def delivery(device: Device, name: str) -> Message:
    states: list[Message] = device.http.get("/api/health/site").json()["deliveries"]
    return next(state for state in states if state["destination"] == name)


def warning(device: Device) -> str:
    return device.http.get("/api/status").json()["journal_warning"] or ""


def wait_for(condition: Callable[[], object], complaint: str) -> None:
    require(seconds_until(condition, LOADING_SECONDS) < np.inf, complaint)


def require_alarm(device: Device, cause: str) -> None:
    wait_for(
        lambda: cause in warning(device) and device.http.get("/api/health/site").status_code == 503,
        f"the status and the site's health do not say {cause!r}",
    )


@contextmanager
def answering(device: Device, override: Callable[[bytes], object]) -> Iterator[None]:
    device.receiver.override = override
    try:
        yield
    finally:
        device.receiver.override = lambda _: None


@contextmanager
def wrong_clock(offset: Callable[[], float], device: Device) -> Iterator[None]:
    """The receiver refuses the signature's time meanwhile."""

    def newest_event() -> str:
        messages = map(json.loads, reversed(device.stdout.lines))
        return str(next(message["event_id"] for message in messages if "event_id" in message))

    def is_journalled(event_id: str) -> bool:
        return device.http.get(f"/api/journal/{event_id}/picture").is_success

    before = newest_event()
    device.shift_clock(offset())
    try:
        yield
        require_alarm(device, "answers 400")
        meanwhile = newest_event()
        require(0 <= delivery(device, "webhook")["oldest_seconds"] < 600, "the age is wrong")
    finally:
        device.shift_clock(0)
    wait_for(lambda: not delivery(device, "webhook")["waiting"], "the backlog stays")
    time.sleep(2)  # The journal looks at its limits each second.
    require(is_journalled(before) and is_journalled(meanwhile), "the journal has lost events")


@contextmanager
def broker_denies(device: Device) -> Iterator[None]:
    device.set_broker_rules("pattern read #")
    del device.outputs["MQTT"]
    try:
        yield
        require_alarm(device, "Not authorized")
    finally:
        device.set_broker_rules("pattern #")
        device.outputs["MQTT"] = device.published


@contextmanager
def wrong_secret(device: Device) -> Iterator[None]:
    device.receiver.secret = "another"
    try:
        yield
        require_alarm(device, "answers 400")
    finally:
        device.receiver.secret = SECRET


@contextmanager
def webhook_replies(reply: Callable[[], object], cause: str, device: Device) -> Iterator[None]:
    with answering(device, lambda _: reply()):
        yield
        require_alarm(device, cause)


def ask_for_a_pause() -> list[bytes]:
    return [b"HTTP/1.0 429 Too Many Requests\r\nRetry-After: 2\r\n\r\n"]


def trickle() -> Iterator[bytes]:
    yield b"HTTP/1.1 200 OK\r\nEndless: "
    while True:
        time.sleep(0.5)
        yield b"x"


@contextmanager
def one_message_refused(device: Device) -> Iterator[None]:
    refused: list[bytes] = []

    def refuse_the_first(body: bytes) -> int | None:
        refused[:] = refused or [body]
        return 403 if body in refused else None

    lost = delivery(device, "webhook")["lost"]
    with answering(device, refuse_the_first):
        yield
        wait_for(lambda: delivery(device, "webhook")["lost"] == lost + 1, "it is not given up")


@contextmanager
def under_backlog(harm: Callable[[Device], object], device: Device) -> Iterator[None]:
    """The journal is harmed while messages wait in it for the webhook."""
    with answering(device, lambda _: 503):
        wait_for(lambda: delivery(device, "webhook")["waiting"] >= 3, "no backlog shows")
        harm(device)
        yield


def delete(pattern: str, device: Device) -> None:
    for path in device.folder.glob(pattern):
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink()


def change_journal(script: str, device: Device) -> None:
    with closing(sqlite3.connect(device.journal / "journal.sqlite", timeout=60)) as connection:
        connection.executescript(script)


def fill_journal(device: Device) -> None:
    """Uploads push everything else out of it."""
    for seed in range(4):
        noise = np.random.default_rng(seed).integers(0, 255, (640, 640, 3), np.uint8)
        Image.fromarray(noise).save(picture := io.BytesIO(), "PNG")
        files = {"picture": ("noise.png", picture.getvalue())}
        device.http.post("/api/recognize", data={"keep": "true"}, files=files).raise_for_status()


_DAMAGE_MESSAGE = """UPDATE entries SET message = replace(message, 'source', 'sourbe')
    WHERE number = (SELECT max(number) - 1 FROM entries)"""
_DAMAGE_FILE = """PRAGMA writable_schema = ON;
    UPDATE sqlite_master SET sql = 'scrambled' WHERE name = 'entries';
    PRAGMA schema_version = 999"""


def _harming(harm: Callable[[str, Device], None], how: str) -> Fault:
    return Fault(partial(under_backlog, partial(harm, how)))


DELIVERY_FAULTS = {
    "clock in 1970": Fault(partial(wrong_clock, lambda: 60 - time.time())),
    "clock a year ahead": Fault(partial(wrong_clock, lambda: YEAR)),
    "broker denies": Fault(broker_denies),
    "webhook unavailable": Fault(partial(webhook_replies, lambda: 503, "answers 503")),
    "webhook asks for a pause": Fault(partial(webhook_replies, ask_for_a_pause, "pause of 2 s")),
    "webhook trickles": Fault(partial(webhook_replies, trickle, "no reply within")),
    "webhook has another secret": Fault(wrong_secret),
    "webhook refuses one message": Fault(one_message_refused),
    "journal deleted": _harming(delete, "journal"),
    "journal's lock deleted": _harming(delete, "journal/*.lock"),
    "journal's log deleted": _harming(delete, "journal/journal.sqlite-wal"),
    "journal's message damaged": _harming(change_journal, _DAMAGE_MESSAGE),
    "journal's file damaged": _harming(change_journal, _DAMAGE_FILE),
    "journal full": Fault(partial(under_backlog, fill_journal)),
}
