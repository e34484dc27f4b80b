"""What it costs to teach and change a model. Needs Linux and an otherwise idle machine."""

from __future__ import annotations

import multiprocessing
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated
from unittest.mock import patch

import numpy as np
import typer
from measuring import FEWSIGHT, Command, machine, peak_megabytes, seconds, time_process

from fewsight.runtime import AdaptOptions, Recognizer, adapt, add_examples, calibrate, rename_class
from fewsight.runtime.adaptation.heads.fitting import read_draft
from fewsight.runtime.adaptation.heads.kernel.draft import KernelDraft
from fewsight.runtime.adaptation.settings import MAX_VIEWS
from fewsight.toolkit.common.files import cache_folder
from fewsight.toolkit.data.folders import find_classes
from fewsight.toolkit.model.storage import StoredModel
from fewsight.toolkit.model.views import Views

SHOTS = 10


def main(
    data: Path,
    release: Annotated[
        Path | None, typer.Option(help="Only time `adapt`, beside this `fewsight` command.")
    ] = None,
    classes: int = 20,
    shots: int = 5,
    rounds: int = 3,
) -> None:
    print(machine(), flush=True)
    found = list(find_classes(data / "grocery" / "examples").items())
    known = {name: paths[:shots] for name, paths in found[:classes]}
    with TemporaryDirectory() as scratch:
        if release:
            beside_release(copied(known, Path(scratch, "examples")), release)
            return
        model = adapt(known, Path(scratch, "model"), AdaptOptions(encoder="dinov2-small")).path
        print(f"\n{classes} classes of {shots}")
        editing(model, found[0][1][0], rounds)
        adding(model, found[classes][1][:5], rounds)
        beside_busy_processes(copied(dict(list(known.items())[:5]), Path(scratch, "examples")))
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as apart:
            apart.submit(many, StoredModel.open(model), 1000, rounds).result()


def copied(classes: dict[str, list[Path]], folder: Path) -> Path:
    for name, paths in classes.items():
        (folder / name).mkdir(parents=True)
        for path in paths:
            shutil.copy(path, folder / name)
    return folder


def beside_release(examples: Path, release: Path) -> None:
    """Each starts with its encoders exported, and with no engine chosen for any model."""
    commands: dict[str, Command] = {
        "The release": [release, "adapt"],
        "dinov2-small": [FEWSIGHT, "adapt", "--encoder=dinov2-small"],
        "The default": [FEWSIGHT, "adapt"],
    }
    exported, baseline = cache_folder() / "encoders", None
    for name, command in commands.items():
        with TemporaryDirectory() as scratch, patch.dict(os.environ, FEWSIGHT_CACHE=scratch):
            Path(scratch, exported.name).symlink_to(exported)
            timing = time_process([*command, examples, "-o", model := Path(scratch, "model")])
            encoder = StoredModel.open(model).manifest.encoder
        baseline = baseline or timing.seconds
        print(
            f"{name} ({encoder.name}, patches of {encoder.patch}): {timing.seconds:.0f} s, "
            f"{timing.seconds / baseline:.2f} of the release's, within {timing.megabytes:.0f} MB",
            flush=True,
        )


def editing(model: Path, picture: Path, rounds: int) -> None:
    """From the call until a loaded model answers by the change."""
    recognizer, numbers = Recognizer.load(model), count(1)

    def rename() -> None:
        rename_class(model, recognizer.labels[0], f"name {next(numbers)}")
        recognizer.refresh()

    def move_threshold() -> None:
        calibrate(model, keep=0.5 + next(numbers) / 1000)
        recognizer.refresh()

    one = seconds(lambda: recognizer.predict(picture), 10 * rounds)
    for name, change in (("A rename", rename), ("A new threshold", move_threshold)):
        taken = seconds(change, 3 * rounds)
        print(f"{name} takes {1000 * taken:.0f} ms, as long as {taken / one:.1f} recognitions")


def adding(model: Path, pictures: list[Path], rounds: int) -> None:
    """From the call until a loaded model that keeps looking for changes knows the class."""
    copy, times = model.with_name("copy"), []
    for _ in range(rounds):
        shutil.rmtree(copy, ignore_errors=True)
        recognizer, start = Recognizer.load(shutil.copytree(model, copy)), time.perf_counter()
        with ThreadPoolExecutor(1) as apart:
            lesson = apart.submit(add_examples, copy, "new", pictures)
            while "new" not in recognizer.labels and not lesson.done():
                time.sleep(0.01)
                recognizer.refresh()
            first = time.perf_counter() - start
            lesson.result()
        recognizer.refresh()
        whole = time.perf_counter() - start
        times.append((first, whole, seconds(partial(recognizer.predict, pictures[0]), 10)))
    first, whole, one = np.median(times, axis=0)
    for state, taken in (("in effect", first), ("complete", whole)):
        print(f"A lesson of 5 is {state} after {taken:.2f} s, or {taken / one:.1f} recognitions")


def beside_busy_processes(examples: Path) -> None:
    model = examples.with_name("other")
    command: Command = [FEWSIGHT, "adapt", examples, "-o", model, "--encoder=dinov2-small"]
    time_process(command)  # It fills the cache.
    alone = time_process(command).seconds
    busy = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in "12"]
    try:
        beside = time_process(command).seconds
    finally:
        for process in busy:
            process.kill()
    print(
        f"adapt takes {alone:.0f} s, and {beside / alone:.2f} times that beside two busy processes"
    )


def many(model: StoredModel, count: int, rounds: int) -> None:
    """Random embeddings stand in, since their values change neither time nor memory."""
    draft, random = read_draft(model), np.random.default_rng(0)
    assert isinstance(draft, KernelDraft)
    pictures = np.concatenate([np.arange(count * SHOTS), np.arange(MAX_VIEWS) % count * SHOTS])
    numbers, labels = (np.arange(len(pictures)) >= count * SHOTS).astype(int), pictures // SHOTS
    centres, noise = (
        random.standard_normal((n, draft.head.shape[1]), "f4") for n in (count, len(labels))
    )
    start = time.perf_counter()
    views = Views.unscored(pictures, numbers, labels, centres[labels] + noise)
    centre = model.manifest.encoder.centre
    head = KernelDraft.fit(
        draft.names, draft.examples, draft.kernel, views, views.keeping(labels < 0), centre
    ).head
    print(f"\n{count} classes of {SHOTS}: fit and calibration {time.perf_counter() - start:.1f} s")
    picture, recognizer = draft.examples.pixels()[0], Recognizer.load(model.folder)
    frame = seconds(lambda: recognizer.predict(picture), 10 * rounds)
    scoring = seconds(lambda: head.score(noise[:1]).probabilities, 50 * rounds)
    megabytes = sum(array.nbytes for array in head.to_arrays().values()) / 1e6
    peak = peak_megabytes(os.getpid())
    print(f"The head takes {1000 * scoring:.2f} ms, {scoring / frame:.1%} of a frame")
    print(f"It holds {megabytes:.0f} MB; this process has peaked at {peak:.0f} MB")


if __name__ == "__main__":
    typer.run(main)
