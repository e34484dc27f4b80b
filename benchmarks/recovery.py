"""Seconds from a server's death to its report, and from its restart to work going on.

Needs mosquitto, mediamtx and GStreamer; it starts them on loopback as the tests do.
"""

from __future__ import annotations

import importlib
import os
import signal
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import typer

from fewsight.runtime.outputs.mqtt import MqttDestination

sys.path.append(str(Path(__file__).parents[1] / "tests"))
servers, cameras, command, waiting = (
    importlib.import_module(f"support.{name}")
    for name in ("servers", "cameras", "command", "waiting")
)

# A black or plain picture would count as a fault of the camera.
SHOWN = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)
OUTAGES = (0.5, 4.0, 9.0)  # seconds; the longest lets the back-off reach its limit
SOURCE = "videotestsrc is-live=true horizontal-speed=4 ! queue"


def main(model: Path) -> None:
    with TemporaryDirectory() as scratch:
        server = servers.mediamtx(Path(scratch), port := command.free_port(), "x")
        address = f"rtsp://viewer:x@127.0.0.1:{port}/camera"
        with (
            cameras.publishing(port, SHOWN),
            command.running("run", model, address, "--json") as run,
        ):
            measure("RTSP", lambda: is_flowing(run), server.kill, server.start)
        server.kill()
        with command.running("run", model, SOURCE, "--json") as run:
            measure("GStreamer", lambda: is_flowing(run), lambda: kill_children(run.pid), None)
        server = servers.mosquitto(Path(scratch), command.free_port())
        output = MqttDestination(f"mqtt://127.0.0.1:{server.port}", "benchmark", None)
        measure("MQTT", lambda: output.is_connected, server.kill, server.start)
        output.close()
        server.kill()


def is_flowing(run: Any) -> bool:
    return bool(run.rows) and run.rows[-1]["type"] == "result"


def kill_children(pid: int) -> None:
    for path in Path(f"/proc/{pid}/task").glob("*/children"):
        for child in path.read_text().split():
            os.kill(int(child), signal.SIGKILL)


def seconds_until(condition: Callable[[], bool]) -> float:
    start = time.perf_counter()
    waiting.wait_until(condition)
    return time.perf_counter() - start


def measure(
    name: str,
    works: Callable[[], bool],
    kill: Callable[[], None],
    restart: Callable[[], None] | None,
) -> None:
    noticed, recovered = [], []
    for outage in OUTAGES:
        seconds_until(works)
        kill()
        noticed.append(seconds_until(lambda: not works()))
        if restart:
            time.sleep(outage)
            restart()
        recovered.append(seconds_until(works))
    print(f"{name}: noticed within {max(noticed):.2f} s, working within {max(recovered):.2f} s")


if __name__ == "__main__":
    typer.run(main)
