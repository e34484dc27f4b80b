"""Accuracy and rejection on fixed tasks from DATA's picture sets.

Without `--mode`, the heads and SimpleShot are compared on FP32 embeddings, which SCRATCH keeps.
With it, each task goes through `adapt` and this device's engine, as a user's would.
"""

from __future__ import annotations

import random
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from embedded import Classes, embedded, labelled, learnt

from fewsight.runtime import AdaptOptions, Recognizer, adapt
from fewsight.toolkit.choices import Mode
from fewsight.toolkit.common.arrays import Floats, Integers
from fewsight.toolkit.data.folders import find_classes
from fewsight.toolkit.methods.metrics import auroc
from fewsight.toolkit.model.head import class_means, unit

SETTINGS = "grocery-5x1 grocery-20x5 grocery-40x10 eth80-10x5 gtsrb-8x5 omniglot-20x5"
SIMPLESHOT_FLOOR = 0.5

# For each query, its nearest class and its unknown score.
Answers = tuple[Integers, Floats]


@dataclass(frozen=True)
class Task:
    root: Path
    examples: dict[str, list[int]]  # for each known class, which of its pictures
    asked: list[str]  # the known classes, then as many unknown ones

    @classmethod
    def draw(cls, data: Path, setting: str, seed: int) -> Task:
        name, shape = setting.split("-")
        ways, shots = map(int, shape.split("x"))
        chance = random.Random(f"{name}-{ways}-{shots}-{seed}")
        pictures = find_classes(data / name / "examples")
        asked = chance.sample(sorted(pictures), 2 * ways)
        chosen = {
            known: chance.sample(range(len(pictures[known])), shots) for known in asked[:ways]
        }
        return cls(data / name, chosen, asked)

    def figures(self, nearest: Integers, scores: Floats) -> list[float]:
        tests = find_classes(self.root / "test")
        truth = np.repeat(np.arange(len(self.asked)), [len(tests[name]) for name in self.asked])
        is_known = truth < len(self.examples)
        known, unknown = scores[is_known], scores[~is_known]
        right = (nearest == truth)[is_known]
        return [right.mean(), auroc(known, unknown), (known <= 0).mean(), (unknown > 0).mean()]


def main(
    data: Path,
    scratch: Path,
    mode: Annotated[Mode | None, typer.Option()] = None,
    settings: str = SETTINGS,
    first_seed: int = 0,
    seeds: int = 3,
) -> None:
    ways = {mode: partial(through_product, mode)} if mode else ON_EMBEDDINGS
    for name, answer in ways.items():
        print(f"\n{name}: accuracy, AUROC, knowns kept, unknowns rejected")
        rows = []
        for setting in settings.split():
            tasks = [Task.draw(data, setting, first_seed + seed) for seed in range(seeds)]
            rows.append(np.mean([task.figures(*answer(task, scratch)) for task in tasks], axis=0))
            print(f"{setting:15}", *(f"{100 * share:5.1f}" for share in rows[-1]), flush=True)
        print(f"{'mean':15}", *(f"{100 * share:5.1f}" for share in np.mean(rows, axis=0)))


def through_product(mode: Mode, task: Task, scratch: Path) -> Answers:
    pictures, tests = (find_classes(task.root / part) for part in ("examples", "test"))
    examples = {
        name: [sorted(pictures[name])[row] for row in sorted(rows)]
        for name, rows in sorted(task.examples.items())
    }
    start = time.perf_counter()
    model = adapt(examples, scratch / "model", AdaptOptions(mode=mode)).path
    print(f"adapt took {time.perf_counter() - start:.0f} s", flush=True)
    results = Recognizer.load(model).predict([path for n in task.asked for path in tests[n]])
    nearest = [task.asked.index(result.candidates[0].label) for result in results]
    return np.array(nearest), np.array([result.unknown_score for result in results], np.float32)


def embeddings_of(task: Task, scratch: Path) -> tuple[Classes, Floats]:
    pictures, tests = (embedded(task.root / part, scratch) for part in ("examples", "test"))
    examples = {name: pictures[name][sorted(rows)] for name, rows in sorted(task.examples.items())}
    return examples, np.concatenate([tests[name] for name in task.asked])


def by_head(is_tuned: bool, task: Task, scratch: Path) -> Answers:
    examples, queries = embeddings_of(task, scratch)
    scores = learnt(examples, is_tuned).calibrated()[0].score(queries)
    return np.array([task.asked.index(n) for n in examples])[scores.nearest], scores.unknown_score


def simpleshot(task: Task, scratch: Path) -> Answers:
    """The cosine to class means of the class token, which is an embedding's first half."""
    examples, queries = embeddings_of(task, scratch)
    embeddings, labels = labelled({name: examples[name] for name in task.examples})
    half = queries.shape[1] // 2
    cosines = unit(queries[:, :half]) @ unit(class_means(embeddings[:, :half], labels)).T
    return cosines.argmax(axis=1), SIMPLESHOT_FLOOR - cosines.max(axis=1)


ON_EMBEDDINGS: dict[str, Callable[[Task, Path], Answers]] = {
    "simpleshot": simpleshot,
    "instant": partial(by_head, False),
    "head": partial(by_head, True),
}

if __name__ == "__main__":
    typer.run(main)
