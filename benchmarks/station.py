"""Four cameras in one process beside one camera and four processes; and a trigger's latency.

Needs Linux, GStreamer and an otherwise idle machine.
"""

from __future__ import annotations

import json
import random
import socket
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Annotated

import numpy as np
import typer
from measuring import FEWSIGHT, Command, adapted_model, machine
from pymodbus.client import ModbusTcpClient

from fewsight.runtime import Recognizer
from fewsight.runtime.outputs.plc_registers import Register
from fewsight.toolkit.choices import DEFAULT_ENCODER

CAMERAS, RATE, SIDE = 4, 30, 160
# The bars move in every frame, so none is spared the encoder.
SOURCE = (
    "videotestsrc is-live=true horizontal-speed=40 "
    f"! video/x-raw,width=640,height=480,framerate={RATE}/1"
)


@dataclass
class Run:
    pid: int
    arrivals: list[float] = field(default_factory=list)  # of each result or check
    cameras: set[str] = field(default_factory=set)

    def megabytes(self) -> float:
        """The most that it has had resident, without GStreamer's own processes."""
        lines = Path(f"/proc/{self.pid}/status").read_text().splitlines()
        return next(int(s.split()[1]) * 1024 / 1e6 for s in lines if s.startswith("VmHWM"))


def main(
    data: Path,
    part: Annotated[list[str] | None, typer.Option()] = None,
    encoder: str = DEFAULT_ENCODER,
    rounds: int = 3,
    seconds: float = 10,
    triggers: int = 300,
) -> None:
    print(machine())
    with TemporaryDirectory() as scratch:
        model = adapted_model(data, encoder, Path(scratch, "model")).path
        if "cameras" in (part or ["cameras"]):
            compare_cameras(model, rounds, seconds)
        if "triggers" in (part or ["triggers"]):
            for regions in (1, 4):
                time_triggers(model, regions, triggers)


@contextmanager
def running(model: Path, site: str) -> Iterator[Run]:
    with TemporaryDirectory() as folder:
        (file := Path(folder, "site.toml")).write_text(f"model = '{model}'\n{site}")
        command: Command = [FEWSIGHT, "run", "--site", file, "--json"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as child:
            run = Run(child.pid)

            def read() -> None:
                for row in map(json.loads, child.stdout or ()):
                    if row["type"] != "source":
                        run.arrivals.append(time.perf_counter())
                        run.cameras.add(row["camera"])

            (reader := threading.Thread(target=read)).start()
            try:
                yield run
            finally:
                child.terminate()
                reader.join()


def load(model: Path, processes: int, cameras: int, seconds: float) -> tuple[float, float]:
    """The frames a second and the megabytes of all processes together."""
    site = "".join(f"[cameras.c{n}]\nsource = '{SOURCE}'\n" for n in range(cameras))
    with ExitStack() as stack:
        runs = [stack.enter_context(running(model, site)) for _ in range(processes)]
        while any(len(run.cameras) < cameras for run in runs):
            time.sleep(0.1)
        time.sleep(seconds / 5)
        start = time.perf_counter()
        time.sleep(seconds)
        frames = sum(start < at <= start + seconds for run in runs for at in run.arrivals)
        return frames / seconds, sum(run.megabytes() for run in runs)


def compare_cameras(model: Path, rounds: int, seconds: float) -> None:
    shapes = {"one camera": (1, 1), "four cameras": (1, CAMERAS), "four processes": (CAMERAS, 1)}
    found = [[load(model, *shape, seconds) for shape in shapes.values()] for _ in range(rounds)]
    one, four, apart = medians = np.median(found, axis=0)
    for name, (rate, megabytes) in zip(shapes, medians, strict=True):
        print(f"{name}: {rate:.1f} frames/s, {megabytes:.0f} MB")
    print(f"Four cameras: {four[1] / one[1]:.2f} times the memory of one,", end=" ")
    print(f"{four[0] / apart[0]:.2f} times the rate of four processes")


def time_triggers(model: Path, regions: int, count: int) -> None:
    """From just before the coil is written to the check's line on standard output."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    site = f"[modbus]\nport = {port}\n[cameras.tray]\nsource = '{SOURCE}'\nmode = 'triggered'\n"
    site += "".join(f"regions.r{n}.box = [{n * SIDE}, 0, {SIDE}, {SIDE}]\n" for n in range(regions))
    recognizer, encoder_times, latencies = Recognizer.load(model), [], []
    picture = np.random.default_rng(0).integers(0, 256, (SIDE, SIDE, 3), np.uint8)
    with running(model, site) as run:
        while not is_listening(port):
            time.sleep(0.1)
        with ModbusTcpClient("127.0.0.1", port=port) as plc:
            while not plc.read_holding_registers(Register.READY).registers[0]:
                time.sleep(0.1)
            for number in range(1, count + 1):
                # The baseline takes turns with the triggers, and so meets the same machine.
                start = time.perf_counter()
                recognizer.predict(picture)
                encoder_times.append(time.perf_counter() - start)
                time.sleep(0.05 + random.random() / RATE)
                start = time.perf_counter()
                plc.write_coil(0, True)
                while len(run.arrivals) < number:
                    time.sleep(0.02)
                latencies.append(run.arrivals[-1] - start)
                assert plc.read_holding_registers(Register.STATUS).registers[0] in (1, 2)
                plc.write_coil(0, False)
                plc.write_register(Register.ACKNOWLEDGE, number)
    encoder = median(encoder_times)
    allowed, (half, most) = 1 / RATE + 1.5 * encoder * regions, np.percentile(latencies, [50, 99])
    print(
        f"{regions} region(s), encoder {1000 * encoder:.0f} ms: p50 {1000 * half:.0f} ms, "
        f"p99 {1000 * most:.0f} ms, which is {most / allowed:.2f} times one frame interval "
        "plus 1.5 encoder times a region"
    )


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


if __name__ == "__main__":
    typer.run(main)
