"""What adding a class costs, and what many classes cost. Needs an otherwise idle machine."""

from __future__ import annotations

import resource
import shutil
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import typer
from measuring import machine

from fewsight.runtime import AdaptOptions, Recognizer, adapt
from fewsight.runtime.adaptation.draft import ModelDraft
from fewsight.runtime.adaptation.editing import add_examples
from fewsight.runtime.adaptation.embedding import embed_exactly
from fewsight.runtime.adaptation.fitting.kernel_fitting import fit_kernel
from fewsight.runtime.adaptation.view_plan import MOST_VIEWS
from fewsight.toolkit.data.folders import find_classes
from fewsight.toolkit.model.examples import Examples
from fewsight.toolkit.model.storage import StoredModel
from fewsight.toolkit.model.views import Views

SHOTS = 10


def main(data: Path, classes: int = 20, shots: int = 5, rounds: int = 3) -> None:
    print(machine())
    found = list(find_classes(data / "grocery" / "examples").items())
    with TemporaryDirectory() as scratch:
        known = {name: paths[:shots] for name, paths in found[:classes]}
        model = adapt(known, Path(scratch, "model"), AdaptOptions(mode="instant")).path
        adding(model, found[classes][1][:5], rounds)
        many(StoredModel.open(model), 1000, rounds)


def adding(model: Path, pictures: list[Path], rounds: int) -> None:
    copy, stored, times = model.with_name("copy"), StoredModel.open(model), []
    for _ in range(rounds):
        shutil.rmtree(copy, ignore_errors=True)
        shutil.copytree(model, copy)
        added = seconds(lambda: add_examples(copy, "new", pictures), 1)
        views = ModelDraft.read(StoredModel.open(copy)).views
        assert views
        count = int((views.labels == views.labels.max()).sum())
        embed = partial(embed_exactly, stored.path("graph"), Examples.read(stored).pixels()[:count])
        times.append((added, seconds(partial(embed, "Embedding"), 1)))
    added, embedded = np.median(times, axis=0)
    print(f"\nAdding 5 pictures to {len(stored.manifest.classes)} classes takes {added:.2f} s,")
    print(f"{added / embedded:.2f} times the embedding of its {count} views ({embedded:.2f} s)")


def many(model: StoredModel, count: int, rounds: int) -> None:
    """Random embeddings stand in, since their values change neither time nor memory."""
    draft, random = ModelDraft.read(model), np.random.default_rng(0)
    assert draft.kernel
    pictures = np.concatenate([np.arange(count * SHOTS), np.arange(MOST_VIEWS) % count * SHOTS])
    numbers, labels = (np.arange(len(pictures)) >= count * SHOTS).astype(int), pictures // SHOTS
    centres, noise = (
        random.standard_normal((n, draft.head.shape[1]), "f4") for n in (count, len(labels))
    )
    start = time.perf_counter()
    views = Views.unscored(pictures, numbers, labels, centres[labels] + noise)
    head, _ = fit_kernel(views, draft.kernel, model.manifest.encoder.centre)
    print(f"\n{count} classes of {SHOTS}: fit and calibration {time.perf_counter() - start:.1f} s")
    picture, recognizer = draft.examples.pixels()[0], Recognizer.load(model.folder)
    frame = seconds(lambda: recognizer.predict(picture), 10 * rounds)
    scoring = seconds(lambda: head.score(noise[:1]).probabilities, 50 * rounds)
    megabytes = sum(array.nbytes for array in head.to_arrays().values()) / 1e6
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    print(f"The head takes {1000 * scoring:.2f} ms, {scoring / frame:.1%} of a frame")
    print(f"It holds {megabytes:.0f} MB; this process has peaked at {peak:.0f} MB")


def seconds(work: Callable[[], object], times: int) -> float:
    taken = []
    for _ in range(times):
        start = time.perf_counter()
        work()
        taken.append(time.perf_counter() - start)
    return median(taken)


if __name__ == "__main__":
    typer.run(main)
