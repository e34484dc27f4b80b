"""The process that the soak tests, with its camera, its broker and its webhook's receiver."""

from __future__ import annotations

import hmac
import importlib
import json
import os
import random
import signal
import struct
import subprocess
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import takewhile
from pathlib import Path
from typing import Any

import cv2
import httpx
import numpy as np
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from fewsight.runtime import AdaptOptions, adapt
from fewsight.runtime.fleet.installing import update
from fewsight.runtime.sources.video import read_video
from fewsight.toolkit.data.folders import find_classes

sys.path.append(str(Path(__file__).parents[1] / "tests"))
cameras, clips, command, servers, weights = (
    importlib.import_module(f"support.{name}")
    for name in ("cameras", "clips", "command", "servers", "weights")
)

LIMIT_SECONDS = 10.0
LOADING_SECONDS = 60.0  # for a changed model, while the old one goes on recognising
EVENTS = 2  # that show it to be recognising; a thing passes about every 0.8 s
RATE, SIZE, REGION = 10, (320, 180), "2,2,316,176"
# By how much the lowest value of the run's last quarter may exceed that of its second quarter.
# A leak raises that floor, while the allocator keeps and returns tens of megabytes at any time.
# The journal and its log begin anew with some faults, and a damaged pair is kept.
GROWTH = {"memory, MB": 20, "threads": 2, "open files": 2, "disk, MB": 1, "journal, MB": 10}
SECRET = "soak"
# The command, with the seconds in the file of its first argument added to its own `time.time`.
_WITH_FAKE_CLOCK = """
import mmap, os, struct, sys, time
offset = mmap.mmap(os.open(sys.argv.pop(1), os.O_RDWR), 8)
true_time = time.time
time.time = lambda: true_time() + struct.unpack("d", offset)[0]
from fewsight.cli import main
main()
"""

Message = dict[str, Any]
Answer = tuple[dict[str, str], Iterable[bytes]]


class Camera:
    """Plays the clip in a loop, with whatever is wrong with it at present."""

    def __init__(self, clip: Path) -> None:
        frames = [pixels for _, pixels in read_video(clip)][::3]
        self.frames = [cv2.resize(pixels, SIZE, interpolation=cv2.INTER_AREA) for pixels in frames]
        self.spoil: Callable[[Any], Any] = np.asarray
        self.aim = cv2.getRotationMatrix2D((0, 0), 0, 1)
        self.next_answer: Answer | None = None
        self.port, self.connection, self._server = command.free_port(), object(), ExitStack()
        self.plug_in()

    def plug_in(self) -> None:
        self.address = self._server.enter_context(cameras.http_camera(self.port, self._answer))

    def unplug(self) -> None:
        self.connection = object()
        self._server.close()

    def picture(self) -> Any:
        pixels = self.frames[int(time.monotonic() * RATE) % len(self.frames)]
        return self.spoil(cv2.warpAffine(pixels, self.aim, SIZE, borderMode=cv2.BORDER_REFLECT))

    def parts(self, done: threading.Event) -> Iterator[bytes]:
        """The body of an MJPEG answer, until the connection is dropped."""
        connection = self.connection
        parts = cameras.mjpeg_parts(self.picture, done, RATE)
        yield from takewhile(lambda _: self.connection is connection, parts)

    def _answer(self, _: str, done: threading.Event) -> Answer:
        answer, self.next_answer = self.next_answer, None
        return answer or (cameras.MULTIPART, self.parts(done))


class Pipe:
    """One of the device's standard streams, whose reader can stall or go away."""

    def __init__(self, path: Path) -> None:
        os.mkfifo(path)
        self.path, self.is_closed, self.reading = path, False, threading.Lock()
        self.lines: list[bytes] = []
        self._descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self) -> None:
        rest = b""
        while not self.is_closed:
            time.sleep(0.05)
            with self.reading, suppress(BlockingIOError):
                text = rest + os.read(self._descriptor, 1 << 20).replace(b"\0", b"")
                *lines, rest = text.split(b"\n")
                self.lines += lines
        os.close(self._descriptor)


class Receiver:
    """The webhook's receiver. It checks the signature and its time, as the manual advises."""

    def __init__(self, stack: ExitStack) -> None:
        self.port = command.free_port()
        self.secret = SECRET
        self.override: Callable[[bytes], object] = lambda _: None  # gives a reply for a body
        self.accepted: list[bytes] = []
        stack.enter_context(servers.webhook_receiver(self.port, answer=self._answer))

    def _answer(self, headers: Any, body: bytes) -> object:
        sent = headers["Fewsight-Timestamp"]
        expected = hmac.new(self.secret.encode(), f"{sent}.".encode() + body, "sha256").hexdigest()
        if abs(time.time() - int(sent)) > 300 or headers["Fewsight-Signature"] != expected:
            return 400
        if reply := self.override(body):
            return reply
        self.accepted.append(body)
        return 204


class Device:
    """The process under test, with its camera, its broker and the readers of its outputs."""

    def __init__(self, data: Path, folder: Path, stack: ExitStack, seed: int) -> None:
        self.data, self.random = data, random.Random(seed)
        self.folder, self.model = folder / "device", folder / "device" / "model"
        (self.folder / "temporary").mkdir(parents=True)
        os.environ["FEWSIGHT_CACHE"] = str(folder / "cache")  # The device has one of its own.
        encoders = (
            weights.save_encoder(folder / "a", "transformer"),
            weights.save_dinov2(folder / "b"),
        )
        self.versions = [_adapted(data, encoder) for encoder in encoders]
        self.model_id = update(self.model, self.versions[0], "cpu", "fp32").id
        self.camera = Camera(data / "videos" / "fruit_conveyor.mp4")
        stack.callback(self.camera.unplug)
        self.journal = self.folder / "journal"
        self.receiver = Receiver(stack)
        self._clock = folder / "clock"
        self._clock.write_bytes(bytes(8))
        self._rules = folder / "rules"
        # With a `topic` rule, a restarted mosquitto drops what comes before its subscriber is back.
        self._rules.write_text("pattern #\n")
        settings = "allow_anonymous true", "acl_file rules"
        self.broker = servers.mosquitto(folder, command.free_port(), *settings)
        stack.callback(self.broker.kill)
        self.published: list[bytes] = []
        stack.callback(self._subscribe().disconnect)
        self.stdout, self.stderr = Pipe(folder / "stdout"), Pipe(folder / "stderr")
        self.outputs = {"stdout": self.stdout.lines, "MQTT": self.published}  # that can be read
        self.port = command.free_port()
        address = f"http://127.0.0.1:{self.port}"
        self.http = stack.enter_context(httpx.Client(base_url=address, timeout=60, trust_env=False))
        self.process = stack.enter_context(self._serve())
        stack.callback(self.process.kill)

    def _subscribe(self) -> Client:
        def subscribe(*_: object) -> None:
            client.subscribe([(f"+/+/{topic}", 1) for topic in ("events", "missed", "source")])

        client = Client(CallbackAPIVersion.VERSION2, "soak", clean_session=False)
        client.on_connect = subscribe
        client.on_message = lambda _, __, message: self.published.append(bytes(message.payload))
        client.reconnect_delay_set(1, 1)
        client.connect("127.0.0.1", self.broker.port)
        client.loop_start()
        return client

    def _serve(self) -> subprocess.Popen[bytes]:
        words: list[object] = [sys.executable, "-c", _WITH_FAKE_CLOCK, self._clock]
        words += ["serve", self.model, self.camera.address, "--objects", "--json"]
        words += ["--roi", REGION, "--precision", "int8", "--port", self.port]
        words += ["--journal", self.journal, "--journal-limit", 1]
        words += ["--mqtt", f"mqtt://127.0.0.1:{self.broker.port}"]
        words += ["--webhook", f"http://127.0.0.1:{self.receiver.port}"]
        places = {"FEWSIGHT_CACHE": "cache", "TMPDIR": "temporary", "XDG_STATE_HOME": "state"}
        env = os.environ | {name: str(self.folder / place) for name, place in places.items()}
        env |= {"FEWSIGHT_WEBHOOK_SECRET": SECRET, "no_proxy": "127.0.0.1"}
        with self.stdout.path.open("wb") as stdout, self.stderr.path.open("wb") as stderr:
            return subprocess.Popen(list(map(str, words)), stdout=stdout, stderr=stderr, env=env)

    def shift_clock(self, seconds: float) -> None:
        """Make the time in the device's process differ from the machine's by so much."""
        with self._clock.open("r+b") as file:
            file.write(struct.pack("d", seconds))

    def set_broker_rules(self, rules: str) -> None:
        self._rules.write_text(f"{rules}\n")
        self.broker.process.send_signal(signal.SIGHUP)

    def health(self) -> Message:
        if self.process.poll() is not None:
            notices = b"\n".join(self.stderr.lines[-30:]).decode()
            sys.exit(f"The process ended with status {self.process.returncode}.\n{notices}")
        with suppress(httpx.TransportError):
            answer = self.http.get("/api/health")
            return dict(answer.json(), status=answer.status_code)
        return defaultdict(lambda: None)

    def is_recognising(self, since: float) -> bool:
        seen = (_since(since, lines, "event", "captured_at") for lines in self.outputs.values())
        return all(len(events) >= EVENTS for events in seen) and self.health()["status"] == 200

    def says_why_not(self, since: float) -> bool:
        said = (_since(since, lines, "source", "at") for lines in self.outputs.values())
        if not all(last and last[-1]["state"] == "lost" and last[-1]["error"] for last in said):
            return False
        return (health := self.health())["status"] == 503 and bool(health["camera_error"])

    def install_other_model(self) -> None:
        self.versions.reverse()
        self.model_id = update(self.model, self.versions[0], "cpu", "fp32").id

    def has_its_model(self) -> bool:
        return (health := self.health())["model"] == self.model_id and not health["model_error"]

    def status(self, name: str) -> int:
        lines = Path(f"/proc/{self.process.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(f"{name}:"))

    def usage(self) -> dict[str, float]:
        disk = journal = 0.0
        for path in self.folder.rglob("*"):
            with suppress(FileNotFoundError):
                if path.parent == self.journal:
                    journal += path.stat().st_size / 1e6
                else:
                    disk += path.stat().st_size / 1e6
        files = len(list(Path(f"/proc/{self.process.pid}/fd").iterdir()))
        amounts = self.status("VmRSS") * 1024 / 1e6, self.status("Threads"), files, disk, journal
        return dict(zip(GROWTH, amounts, strict=True))


def _adapted(data: Path, encoder: Path) -> Path:
    classes = list(find_classes(data / "eth80" / "examples").items())[::30]
    options = AdaptOptions(encoder=encoder, mode="instant")
    return adapt({name: p[:5] for name, p in classes}, f"{encoder}-model", options).path


def _since(start: float, lines: list[bytes], kind: str, field: str) -> list[Message]:
    """The recent messages of one type that are about a time after `start`, without repeats."""
    found = (m for m in map(json.loads, dict.fromkeys(lines[-20:])) if m["type"] == kind)
    return [m for m in found if _timestamp(m[field]) > start]


def _timestamp(text: str) -> float:
    return datetime.fromisoformat(text.replace("Z", "+00:00")).timestamp()


def seconds_until(condition: Callable[[], object], patience: float) -> float:
    """Infinite if it does not hold in time."""
    start = time.monotonic()
    while not condition():
        if time.monotonic() - start > patience:
            return np.inf
        time.sleep(0.1)
    return time.monotonic() - start


class WrongAnswerError(Exception):
    """The device did not do what a fault itself checks."""


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise WrongAnswerError(complaint)


@dataclass(frozen=True)
class Fault:
    start: Callable[[Device], AbstractContextManager[None] | None]  # A context, if it lasts.
    blinds: bool = False
