"""Throw random faults at one running `fewsight serve`, and check that it is never blind in silence.

It watches the real conveyor clip through an MJPEG camera on loopback. Within 10 s of a fault that
hides the things, its outputs and its health route must say why. Within 10 s of any other fault,
and of the end of each, it must report things again. The encoders are the tests' tiny ones, since
the answers are not judged. Needs Linux and mosquitto; 200 faults take about 20 minutes.
"""

from __future__ import annotations

import importlib
import io
import json
import os
import random
import resource
import socket
import subprocess
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cache, partial
from itertools import chain, takewhile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cv2
import httpx
import numpy as np
import typer
from measuring import FEWSIGHT
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion
from PIL import Image

from fewsight.runtime import AdaptOptions, adapt
from fewsight.runtime.commands.update import update
from fewsight.runtime.sources.video import read_video
from fewsight.toolkit.common.arrays import Pixels
from fewsight.toolkit.common.text import table
from fewsight.toolkit.data.folders import find_classes
from fewsight.toolkit.model.storage import MANIFEST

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
GROWTH = {"memory, MB": 20, "threads": 2, "open files": 2, "disk, MB": 1}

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
        self.broker = servers.mosquitto(folder, command.free_port())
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
            client.subscribe([("+/+/events", 1), ("+/+/source", 1)])

        client = Client(CallbackAPIVersion.VERSION2, "soak", clean_session=False)
        client.on_connect = subscribe
        client.on_message = lambda _, __, message: self.published.append(bytes(message.payload))
        client.reconnect_delay_set(1, 1)
        client.connect("127.0.0.1", self.broker.port)
        client.loop_start()
        return client

    def _serve(self) -> subprocess.Popen[bytes]:
        words = [FEWSIGHT, "serve", self.model, self.camera.address, "--objects", "--json"]
        words += ["--roi", REGION, "--precision", "int8", "--port", self.port]
        words += ["--journal", self.folder / "journal", "--journal-limit", 1]
        words += ["--mqtt", f"mqtt://127.0.0.1:{self.broker.port}"]
        places = {"FEWSIGHT_CACHE": "cache", "TMPDIR": "temporary", "XDG_STATE_HOME": "state"}
        env = os.environ | {name: str(self.folder / place) for name, place in places.items()}
        with self.stdout.path.open("wb") as stdout, self.stderr.path.open("wb") as stderr:
            return subprocess.Popen(list(map(str, words)), stdout=stdout, stderr=stderr, env=env)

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
        disk = 0
        for path in self.folder.rglob("*"):
            with suppress(FileNotFoundError):
                disk += path.stat().st_size
        files = len(list(Path(f"/proc/{self.process.pid}/fd").iterdir()))
        amounts = self.status("VmRSS") * 1024 / 1e6, self.status("Threads"), files, disk / 1e6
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


@contextmanager
def spoilt(spoil: Callable[[Any], Any], device: Device) -> Iterator[None]:
    device.camera.spoil = spoil
    yield
    device.camera.spoil = np.asarray


def frozen(device: Device) -> AbstractContextManager[None]:
    last = cameras.jpeg(device.camera.picture())
    return spoilt(lambda _: last, device)


def banded(pixels: Pixels) -> Any:
    light = 1 + 0.1 * np.sin(2 * np.pi * (np.arange(len(pixels)) / 60 + 3.9 * time.monotonic()))
    return cv2.convertScaleAbs(pixels * light.astype(np.float32)[:, None, None])


def torn(pixels: Pixels) -> Any:
    """About one frame in five is cut off within its header."""
    return pixels if int(time.monotonic() * RATE) % 5 else cameras.jpeg(pixels)[:100]


@cache
def blank_picture(mode: str, kind: str) -> bytes:
    """Of 64 megapixels, which is past the limit for frames and within that for stills."""
    Image.new(mode, (8000, 8000), "grey").save(packed := io.BytesIO(), kind)
    return packed.getvalue()


@contextmanager
def unplugged(device: Device) -> Iterator[None]:
    device.camera.unplug()
    yield
    device.camera.plug_in()


def reconnect(device: Device, answer: Answer | None = None) -> None:
    device.camera.next_answer, device.camera.connection = answer, object()


def answer_once(body: bytes, device: Device) -> None:
    reconnect(device, ({"Content-Length": str(len(body))}, [body]))


def send_a_jpeg(device: Device) -> None:
    answer_once(cameras.jpeg(device.camera.picture()), device)


def send_a_recording(device: Device) -> None:
    answer_once(clips.encode(io.BytesIO(), device.camera.frames[:5], "matroska").getvalue(), device)


def omit_first_boundary(device: Device) -> None:
    parts = device.camera.parts(threading.Event())
    first = cameras.jpeg(device.camera.picture())
    reconnect(device, (cameras.MULTIPART, chain([first, b"\r\n"], parts)))


def knock(device: Device) -> None:
    uniform = device.random.uniform
    aim: Any = cv2.getRotationMatrix2D((SIZE[0] / 2, SIZE[1] / 2), uniform(-1.5, 1.5), 1)
    aim[:, 2] += uniform(-6, 6), uniform(-6, 6)
    device.camera.aim = aim


@contextmanager
def broker_killed(device: Device) -> Iterator[None]:
    device.broker.kill()
    del device.outputs["MQTT"]
    yield
    device.broker.start()
    device.outputs["MQTT"] = device.published


@contextmanager
def full(pipe: Pipe) -> Iterator[None]:
    with pipe.reading:
        descriptor = os.open(pipe.path, os.O_WRONLY | os.O_NONBLOCK)
        with suppress(BlockingIOError):
            while True:
                os.write(descriptor, bytes(4096))
        os.close(descriptor)
        yield


@contextmanager
def stdout_full(device: Device) -> Iterator[None]:
    del device.outputs["stdout"]
    with full(device.stdout):
        yield
    device.outputs["stdout"] = device.stdout.lines


@contextmanager
def stderr_full(device: Device) -> Iterator[None]:
    """The broker restarts meanwhile, which gives the device something to say."""
    with full(device.stderr):
        device.broker.kill()
        device.broker.start()
        yield


def close_streams(device: Device) -> None:
    device.stdout.is_closed = device.stderr.is_closed = True
    del device.outputs["stdout"]


@contextmanager
def limited(device: Device, kind: int, most: int) -> Iterator[None]:
    usual = resource.prlimit(device.process.pid, kind)
    resource.prlimit(device.process.pid, kind, (most, usual[1]))
    try:
        yield
    finally:
        resource.prlimit(device.process.pid, kind, usual)


def damage_cache(device: Device) -> None:
    """Flip a bit in each cached graph, and install a model that needs one of them."""
    for path in sorted((device.folder / "cache" / "graphs").glob("*.onnx")):
        graph = bytearray(path.read_bytes())
        graph[len(graph) // 2] ^= 1 << device.random.randrange(8)
        path.write_bytes(graph)
    device.install_other_model()


@contextmanager
def disk_full(device: Device) -> Iterator[None]:
    """No file can be written, while a model arrives whose graph must be made again."""
    with limited(device, resource.RLIMIT_FSIZE, 0):
        damage_cache(device)
        yield


@contextmanager
def torn_manifest(device: Device) -> Iterator[None]:
    whole = (path := device.model / MANIFEST).read_bytes()
    path.write_bytes(whole[: device.random.randrange(len(whole) - 1)])
    delay = seconds_until(lambda: device.health()["model_error"], LIMIT_SECONDS)
    yield
    path.write_bytes(whole)
    require(delay < np.inf, "the health route does not name the damage")


def upload(device: Device, picture: bytes, *expected: int) -> None:
    answer = device.http.post("/api/recognize", files={"picture": ("picture", picture)})
    require(answer.status_code in expected, f"{answer.status_code} {answer.text[:200]}")


def upload_odd_files(device: Device) -> None:
    for path in sorted((device.data / "field" / "exif").iterdir()):
        upload(device, path.read_bytes(), 200)
        upload(device, path.read_bytes()[:200], 400)


def upload_without_memory(device: Device) -> None:
    picture = blank_picture("RGBA", "PNG")
    with limited(device, resource.RLIMIT_AS, 1024 * device.status("VmSize") + 100 * 10**6):
        upload(device, picture, 400)


@contextmanager
def stalled_viewers(device: Device) -> Iterator[None]:
    with ExitStack() as stack:
        for path in ("/api/events", "/api/frame") * 5:
            viewer = stack.enter_context(socket.create_connection(("127.0.0.1", device.port)))
            viewer.sendall(f"GET {path} HTTP/1.1\r\nHost: 127.0.0.1:{device.port}\r\n\r\n".encode())
        yield


@dataclass(frozen=True)
class Fault:
    start: Callable[[Device], AbstractContextManager[None] | None]  # A context, if it lasts.
    blinds: bool = False


FAULTS = {
    "black picture": Fault(partial(spoilt, np.zeros_like), blinds=True),
    "frozen picture": Fault(frozen, blinds=True),
    "hung camera": Fault(partial(spoilt, lambda _: None), blinds=True),
    "unplugged camera": Fault(unplugged, blinds=True),
    "frames that are no pictures": Fault(partial(spoilt, lambda _: b"error" * 99), blinds=True),
    "frames past the limit": Fault(
        partial(spoilt, lambda _: blank_picture("L", "JPEG")), blinds=True
    ),
    "picture smaller than the region": Fault(partial(spoilt, lambda p: p[::2, ::2]), blinds=True),
    "torn frames": Fault(partial(spoilt, torn)),
    "light bands": Fault(partial(spoilt, banded)),
    "knock": Fault(knock),
    "dropped connection": Fault(reconnect),
    "one plain JPEG": Fault(send_a_jpeg),
    "one recording": Fault(send_a_recording),
    "one error page": Fault(partial(answer_once, b"<html>The camera is busy.</html>")),
    "no first boundary": Fault(omit_first_boundary),
    "killed broker": Fault(broker_killed),
    "full stdout": Fault(stdout_full),
    "full stderr": Fault(stderr_full),
    "new model": Fault(Device.install_other_model),
    "damaged cache": Fault(damage_cache),
    "full disk": Fault(disk_full),
    "torn manifest": Fault(torn_manifest),
    "odd uploads": Fault(upload_odd_files),
    "large upload, little memory": Fault(upload_without_memory),
    "stalled viewers": Fault(stalled_viewers),
}
LAST_FAULT = {"closed stdout and stderr": Fault(close_streams)}  # Nothing opens them again.


def endure(device: Device, fault: Fault) -> tuple[float, float]:
    """Seconds until it reacts rightly to the fault, and until it recognises after the fault."""

    def wait(condition: Callable[[float], bool], since: float) -> float:
        spent = time.time() - since
        return spent + seconds_until(partial(condition, since), 2 * LIMIT_SECONDS)

    during, began = 0.0, time.time()
    if lasting := fault.start(device):
        with lasting:
            if fault.blinds:  # It may say so before the fault is fully in place.
                during = wait(device.says_why_not, began)
            else:
                during = wait(device.is_recognising, time.time())
    after = wait(device.is_recognising, time.time())
    require(seconds_until(device.has_its_model, LOADING_SECONDS) < np.inf, "the model is stale")
    return during, after


def main(data: Path, faults: int = 200, seed: int = 0) -> None:
    """The kinds of fault take turns in a shuffled order. Exits with 1 if the device fails one."""
    delays: dict[str, list[tuple[float, float]]] = defaultdict(list)
    usages, failures = [], 0
    with TemporaryDirectory() as scratch, ExitStack() as stack:
        device = Device(data, Path(scratch), stack, seed)
        seconds_until(lambda: device.health()["status"] == 200, 5 * LOADING_SECONDS)
        rounds = (device.random.sample(list(FAULTS), len(FAULTS)) for _ in range(faults))
        for number, name in enumerate([*list(chain(*rounds))[: faults - 1], *LAST_FAULT], 1):
            try:
                delays[name].append(found := endure(device, (FAULTS | LAST_FAULT)[name]))
                outcome = "{:.1f} s, then {:.1f} s".format(*found)
                require(max(found) <= LIMIT_SECONDS, outcome)
            except WrongAnswerError as error:
                failures, outcome = failures + 1, f"FAILED: {error}; {device.health()}"
            usages.append(device.usage())
            amounts = " ".join(f"{amount:6.1f}" for amount in usages[-1].values())
            print(f"{number:3} {amounts}  {name}: {outcome}", flush=True)
        tracebacks = sum(b"Traceback" in line for line in device.stderr.lines)
        device.process.terminate()
        status = device.process.wait(LOADING_SECONDS)
    show_delays(delays)
    is_flat = show_usage(usages)
    print(f"\n{failures} of {faults} faults failed. Tracebacks: {tracebacks}. Status: {status}.")
    raise typer.Exit(bool(failures or tracebacks or status or not is_flat))


def show_delays(delays: dict[str, list[tuple[float, float]]]) -> None:
    rows = [["fault", "times", "longest reaction, s", "longest recovery, s"]]
    for name, found in sorted(delays.items()):
        during, after = np.max(found, axis=0)
        rows.append([name, str(len(found)), f"{during:.1f}" if during else "", f"{after:.1f}"])
    print(f"\n{table(rows)}")


def show_usage(usages: list[dict[str, float]]) -> bool:
    """Returns whether it is flat. The first quarter loads libraries and fills the caches."""
    rows, quarter = [["", "second quarter", "last quarter", "flat"]], max(1, len(usages) // 4)
    for name, allowed in GROWTH.items():
        amounts = [usage[name] for usage in usages]
        early, late = amounts[quarter:][:quarter] or amounts, amounts[-quarter:]
        spans = [f"{min(part):.1f} to {max(part):.1f}" for part in (early, late)]
        rows.append([name, *spans, "yes" if min(late) <= min(early) + allowed else "no"])
    print(f"\n{table(rows)}")
    return all(row[-1] != "no" for row in rows)


if __name__ == "__main__":
    typer.run(main)
