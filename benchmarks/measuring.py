"""What the benchmarks share: timing a process by the lines that it prints."""

from __future__ import annotations

import platform
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from fewsight.runtime import AdaptOptions, AdaptReport, adapt
from fewsight.toolkit.common.parallel import usable_cores
from fewsight.toolkit.data.folders import find_classes

Command = Sequence[str | Path]

FEWSIGHT = Path(sys.executable).with_name("fewsight")


@dataclass(frozen=True)
class Timing:
    lines: float
    first_line: float  # seconds from the start of the process
    rate: float  # lines a second, from the first line to the last
    seconds: float
    megabytes: float  # VmHWM, read as each line arrives


def seconds(work: Callable[[], object], times: int) -> float:
    """The median."""
    taken = []
    for _ in range(times):
        start = time.perf_counter()
        work()
        taken.append(time.perf_counter() - start)
    return median(taken)


def time_process(command: Command) -> Timing:
    start, arrivals, peak = time.perf_counter(), [], 0.0
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.stdout is not None
        for _ in process.stdout:
            arrivals.append(time.perf_counter())
            peak = max(peak, peak_megabytes(process.pid))
    seconds = time.perf_counter() - start
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    rate = (len(arrivals) - 1) / (arrivals[-1] - arrivals[0]) if len(arrivals) > 1 else 0.0
    return Timing(len(arrivals), arrivals[0] - start if arrivals else seconds, rate, seconds, peak)


def interleaved(commands: Mapping[str, Command], rounds: int) -> dict[str, Timing]:
    """Each command's medians. They take turns, so that a drifting machine treats all alike."""
    runs = [{name: time_process(c) for name, c in commands.items()} for _ in range(rounds)]
    return {
        name: Timing(*map(median, zip(*(vars(run[name]).values() for run in runs), strict=True)))
        for name in commands
    }


def adapted_model(data: Path, encoder: str, folder: Path) -> AdaptReport:
    """Ten classes of five real pictures."""
    classes = list(find_classes(data / "eth80" / "examples").items())[::8]
    return adapt(
        {name: paths[:5] for name, paths in classes}, folder, AdaptOptions(encoder=encoder)
    )


def machine() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    kind = "with" if any("vnni" in line for line in lines) else "without"
    return f"{usable_cores()} cores of {next(names, platform.machine())}, {kind} VNNI"


def peak_megabytes(pid: int) -> float:
    # A process that has ended but is not yet reaped has no such line.
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return max((int(s.split()[1]) * 1024 / 1e6 for s in lines if s.startswith("VmHWM")), default=0)
