"""What adding a class costs, and what many classes cost. Needs an otherwise idle machine."""

from __future__ import annotations

import shutil
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import typer
from measuring import FEWSIGHT, Command, machine, time_process

from fewsight.runtime import Recognizer, adapt
from fewsight.runtime.adaptation.calibration.cross_fitting import cross_fit_frozen
from fewsight.runtime.adaptation.draft import ModelDraft
from fewsight.runtime.adaptation.embedding import embed_exactly
from fewsight.runtime.adaptation.findings import find_problems
from fewsight.runtime.adaptation.fitting.prototype_settings import PrototypeSettings
from fewsight.toolkit.data.folders import find_classes
from fewsight.toolkit.model.examples import Examples
from fewsight.toolkit.model.head import Head
from fewsight.toolkit.model.manifest import EncoderSpec
from fewsight.toolkit.model.storage import StoredModel

SHOTS = 10


def main(data: Path, rounds: int = 5) -> None:
    print(machine())
    classes = list(find_classes(data / "grocery" / "examples").items())
    with TemporaryDirectory() as scratch:
        known = {name: paths[:SHOTS] for name, paths in classes[:40]}
        model = adapt(known, Path(scratch, "model")).path
        adding(model, classes[40][1][:5], rounds)
        many(StoredModel.open(model), rounds)


def adding(model: Path, pictures: list[Path], rounds: int) -> None:
    copy, runs = model.with_name("copy"), []
    for _ in range(rounds):
        shutil.rmtree(copy, ignore_errors=True)
        shutil.copytree(model, copy)
        commands: list[Command] = [["run", copy], ["classes", "add", copy, "new"]]
        runs.append([time_process([FEWSIGHT, *c, *pictures]).seconds for c in commands])
    running, added = np.median(runs, axis=0)
    print(f"\n5 pictures, 40 classes: run {running:.2f} s, classes add {added:.2f} s")
    print(f"{added / running:.2f} times")


def many(model: StoredModel, rounds: int) -> None:
    """Random embeddings stand in, since their values do not change the time."""
    pixels, recognizer = Examples.read(model).pixels()[:100], Recognizer.load(model.folder)
    each = seconds(lambda: embed_exactly(model.path("graph"), pixels, "Embedding"), 1) / len(pixels)
    frame = seconds(lambda: recognizer.predict(pixels[0]), 10 * rounds)
    for count in (100, 1000):
        fit, scoring = fitting_and_scoring(count, model.manifest.encoder, rounds)
        embedding = each * count * SHOTS
        print(f"\n{count} classes of {SHOTS}: instant fit, calibration and report {fit:.1f} s")
        print(f"{fit / embedding:.1%} of {embedding:.0f} s of embedding, at the rate just timed")
        print(f"The head takes {1000 * scoring:.2f} ms, {scoring / frame:.1%} of a frame")


def fitting_and_scoring(count: int, encoder: EncoderSpec, rounds: int) -> tuple[float, float]:
    random, labels = np.random.default_rng(0), np.repeat(np.arange(count), SHOTS)
    centres, noise = (
        random.standard_normal((n, encoder.dimension), "f4") for n in (count, len(labels))
    )
    embeddings = centres[labels] + noise
    rows = Examples.unscored(labels, embeddings, [b""] * len(labels), [""] * len(labels))

    def fit() -> Head:
        plan = PrototypeSettings().emphasised(encoder.centre, embeddings, labels)
        head, held_out = cross_fit_frozen(plan.first_head, embeddings, labels)
        knowledge = ModelDraft(list(map(str, range(count))), head, rows, embeddings[:16])
        knowledge = knowledge.with_held_out(head, held_out)
        find_problems(knowledge, calibrated := knowledge.calibrated()[0])
        return calibrated

    head = fit()
    return seconds(fit, 1), seconds(lambda: head.score(embeddings[:1]).probabilities, 50 * rounds)


def seconds(work: Callable[[], object], times: int) -> float:
    taken = []
    for _ in range(times):
        start = time.perf_counter()
        work()
        taken.append(time.perf_counter() - start)
    return median(taken)


if __name__ == "__main__":
    typer.run(main)
