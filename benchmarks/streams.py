"""What `--objects` saves, how far a live source lags, and whether memory stays flat.

Needs Linux, GStreamer and an otherwise idle machine.
DATA holds `videos/fruit_conveyor.mp4`.
"""

from __future__ import annotations

import json
import shutil
import subprocess
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from datetime import datetime, timezone
from itertools import islice
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Annotated, Any, cast

import cv2
import numpy as np
import typer
from measuring import FEWSIGHT, Command, machine

from fewsight.runtime import Recognizer, adapt
from fewsight.runtime.commands.capture import capture
from fewsight.runtime.sources.video import VideoWriter, read_video
from fewsight.runtime.station.options import CaptureOptions
from fewsight.toolkit.common.arrays import Pixels

EXPECTED = ["apple", "broccoli", "unknown", "unknown"]
EMPTY_BELT = 53  # the one frame between the broccoli and the cauliflower
RATE = 10


def main(
    data: Path, part: Annotated[list[str] | None, typer.Option()] = None, rounds: int = 3
) -> None:
    print(machine())
    clip = data / "videos" / "fruit_conveyor.mp4"
    frames = [pixels for _, pixels in read_video(clip)]
    with TemporaryDirectory() as name:
        scratch = Path(name)
        for thing, start, end in [("apple", 0.4, 1.4), ("broccoli", 3.2, 4.1)]:
            options = CaptureOptions(objects=True, start=start, end=end)
            capture(str(clip), scratch / "examples" / thing, options, threading.Event())
        model = adapt(scratch / "examples", scratch / "model").path
        parts = {"padded": padded, "large": large, "lag": lag, "memory": memory}
        for chosen in part or parts:
            parts[chosen](model, frames, rounds)


def save(path: Path, frames: Iterable[Pixels], rate: float) -> Path:
    with closing(VideoWriter(path)) as writer:
        for index, pixels in enumerate(frames):
            writer.add(pixels, index / rate)
    return path


def with_empty_belt(frames: list[Pixels], count: int) -> list[Pixels]:
    """The real frame of the empty belt, with fresh sensor noise, in the clip's own pause."""
    random, empty = np.random.default_rng(0), frames[EMPTY_BELT]
    noise = (random.normal(0, 2, (*empty.shape[:2], 1)) for _ in range(64))
    noisy = [(empty + grain).clip(0, 255).astype(np.uint8) for grain in noise]
    return frames[:EMPTY_BELT] + [noisy[n % 64] for n in range(count)] + frames[EMPTY_BELT:]


def timed_run(model: Path, clip: Path, *options: str) -> tuple[float, float, list[str]]:
    """Seconds from the engine being ready to the end, the same with start-up, and the answers."""
    start, command = time.perf_counter(), [FEWSIGHT, "run", model, clip, "--json", *options]
    with subprocess.Popen(
        cast(Command, command), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as run:
        assert run.stderr
        assert run.stdout
        next(line for line in run.stderr if line.startswith("Engine"))
        ready, rows = time.perf_counter(), list(map(json.loads, run.stdout))
    end = time.perf_counter()
    return end - ready, end - start, [row["label"] or row["status"] for row in rows]


def padded(model: Path, frames: list[Pixels], rounds: int) -> None:
    clip = save(model.with_name("padded.mp4"), with_empty_belt(frames, 9 * len(frames)), RATE)
    runs = [(timed_run(model, clip, "--objects"), timed_run(model, clip)) for _ in range(rounds)]
    ours, theirs = (np.median([run[side][:2] for run in runs], axis=0) for side in (0, 1))
    count, ratios = len(runs[0][1][2]), theirs / ours
    print(f"\n90% empty belt, {count} frames: {runs[0][0][2]}")
    print(f"--objects {count / ours[0]:.0f} frames/s, every frame {count / theirs[0]:.1f}")
    print(f"{ratios[0]:.1f} times; with start-up, {ratios[1]:.1f} times")


def large(model: Path, frames: list[Pixels], rounds: int) -> None:
    scaled = (cast(Pixels, cv2.resize(pixels, (1280, 720))) for pixels in frames)
    clip = save(model.with_name("720p.mp4"), (p for p in scaled for _ in range(3)), 3 * RATE)
    runs = [timed_run(model, clip, "--objects") for _ in range(rounds)]
    print(f"\n720p at 30 frames/s: {runs[0][2]}")
    print(f"{len(frames) / RATE / median(run[0] for run in runs):.1f} times real time")


def lag(model: Path, frames: list[Pixels], rounds: int) -> None:
    if not shutil.which("gst-launch-1.0"):
        raise SystemExit("The lag needs GStreamer's test source.")
    recognizer, times = Recognizer.load(model), []
    for pixels in frames:
        start = time.perf_counter()
        recognizer.predict(pixels)
        times.append(time.perf_counter() - start)
    encoder = median(times)
    # Snow changes in every frame, so none is spared the encoder.
    caps = f"video/x-raw,width=480,height=270,framerate={round(3 / encoder)}/1"
    lags = []
    for row in islice(
        live_rows(model, f"videotestsrc is-live=true pattern=snow ! {caps}"), 200 * rounds
    ):
        captured = datetime.fromisoformat(row["captured_at"].replace("Z", "+00:00"))
        lags.append((datetime.now(timezone.utc) - captured).total_seconds() / encoder)
    half, most = np.percentile(lags, [50, 99])
    print(f"\nEncoder {1000 * encoder:.0f} ms, source {round(3 / encoder)} frames/s")
    print(f"Lag in encoder times: p50 {half:.2f}, p99 {most:.2f}")


def live_rows(model: Path, source: str) -> Iterator[dict[str, Any]]:
    command: Command = [FEWSIGHT, "run", model, source, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as run:
        assert run.stdout
        try:
            yield from map(json.loads, run.stdout)
        finally:
            run.kill()


def memory(model: Path, frames: list[Pixels], _rounds: int) -> None:
    once, laps = with_empty_belt(frames + [frames[EMPTY_BELT]] * 10, 889), 50
    clip = save(model.with_name("long.mp4"), once * laps, RATE)
    command: Command = [FEWSIGHT, "run", model, clip, "--objects", "--json"]
    sizes, answers = {}, []
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as run:
        assert run.stdout
        for row in map(json.loads, run.stdout):
            answers.append(row["label"] or row["status"])
            if pages := int(Path(f"/proc/{run.pid}/statm").read_text().split()[1]):
                sizes[row["frame"]] = pages * 4096 / 1e6
    fifths = [max(part) for part in np.array_split(list(sizes.values()), 5)]
    print(
        f"\n{len(once) * laps} frames, {len(answers)} events; right: {answers == EXPECTED * laps}"
    )
    print("Resident MB, the most in each fifth:", ", ".join(f"{size:.0f}" for size in fifths))


if __name__ == "__main__":
    typer.run(main)
