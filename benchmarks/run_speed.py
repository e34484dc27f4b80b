"""`fewsight run` on every frame of a clip, beside the bare engine and a user's own script.

Needs Linux and an otherwise idle machine. DATA holds `videos/cars.mp4` and `eth80/examples`.
"""

from __future__ import annotations

import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer
from measuring import FEWSIGHT, Command, adapted_model, interleaved, machine

from fewsight.toolkit.common.parallel import usable_cores
from fewsight.toolkit.common.text import table

BASELINES = [sys.executable, str(Path(__file__).with_name("baselines.py"))]


def main(
    data: Path, encoder: Annotated[list[str] | None, typer.Option()] = None, rounds: int = 3
) -> None:
    print(machine())
    for name in encoder or ["dinov2-small", "resnet18"]:
        compare(data, name, rounds)
    starts = interleaved(
        {"help": [FEWSIGHT, "--help"], "typer": [sys.executable, "-c", "import typer"]}, 21
    )
    ours, theirs = starts["help"].seconds, starts["typer"].seconds
    print(f"\n--help {ours:.3f} s, import typer {theirs:.3f} s: {ours / theirs:.2f} times")


def compare(data: Path, encoder: str, rounds: int) -> None:
    clip = data / "videos" / "cars.mp4"
    with TemporaryDirectory() as scratch:
        model = Path(scratch, "model")
        report = adapted_model(data, encoder, model)
        commands: dict[str, Command] = {
            "fewsight run": [FEWSIGHT, "run", model, clip, "--json", "--engine=cpu"],
            **{
                f"bare engine, {count} worker(s)": [*BASELINES, "engine", model, clip, str(count)]
                for count in sorted({1, usable_cores()})
            },
            "user's script": [*BASELINES, "script", model, clip],
        }
        timings = interleaved(commands, rounds)
    if len({timing.lines for timing in timings.values()}) > 1:
        raise SystemExit(f"Not every contender saw every frame: {timings}")
    ours = timings["fewsight run"]
    rows = [
        (
            name,
            f"{t.rate:.1f}",
            f"{ours.rate / t.rate:.2f}",
            f"{t.seconds:.1f}",
            f"{t.megabytes:.0f}",
        )
        for name, t in timings.items()
    ]
    print(f"\n{encoder}: {report.engine}, {ours.lines:.0f} frames, medians of {rounds}")
    print(table([("", "frames/s", "run's ratio", "whole process, s", "peak MB"), *rows]))


if __name__ == "__main__":
    typer.run(main)
