"""Whether what `adapt` promises comes true: its estimates, `--keep`, and its findings.

It runs the default head on embeddings of DATA's picture sets, which SCRATCH keeps.
"""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np
import typer
from embedded import Classes, embedded, labelled, learnt

from fewsight.runtime.adaptation.findings import find_problems
from fewsight.toolkit.common.text import percent, table
from fewsight.toolkit.model.manifest import Target

SETTINGS = [  # data set, classes, examples of each, whether both divisions are pooled
    ("grocery", 20, 5, True),
    ("grocery", 40, 10, True),
    ("eth80", 10, 5, False),
    ("gtsrb", 8, 5, False),
    ("omniglot", 20, 5, False),
    ("grocery", 20, 5, False),
    ("grocery", 40, 10, False),
]
KEEP = Target(aim="keep", share=0.9)
TRIALS = 50


def main(data: Path, scratch: Path, first_seed: int = 1000, seeds: int = 10) -> None:
    rows = [["setting", "kept", "lowest", "highest", "accuracy: expected", "measured"]]
    for name, ways, shots, is_pooled in SETTINGS:
        examples, tests = (embedded(data / name / part, scratch) for part in ("examples", "test"))
        found = []
        for seed in range(first_seed, first_seed + seeds):
            random = np.random.default_rng(seed)
            divided = redivided(examples, tests, random) if is_pooled else (examples, tests)
            found.append(promised_and_measured(*divided, ways, shots, random))
        kept, expected, measured = np.transpose(found)
        shares = kept.mean(), kept.min(), kept.max(), expected.mean(), measured.mean()
        label = f"{name}-{ways}x{shots}" + ", pooled" * is_pooled
        rows.append([label, *(percent(share, 1) for share in shares)])
    print(table(rows))
    planted_strangers(embedded(data / "eth80" / "examples", scratch), first_seed)


def redivided(
    examples: Classes, tests: Classes, random: np.random.Generator
) -> tuple[Classes, Classes]:
    mixed = {n: random.permutation(np.concatenate([examples[n], tests[n]])) for n in examples}
    return (
        {name: rows[: len(examples[name])] for name, rows in mixed.items()},
        {name: rows[len(examples[name]) :] for name, rows in mixed.items()},
    )


def promised_and_measured(
    examples: Classes, tests: Classes, ways: int, shots: int, random: np.random.Generator
) -> tuple[float, float, float]:
    """The share of test pictures that is kept, and the accuracy as expected and as measured."""
    chosen = drawn(examples, ways, shots, random)
    head, point = replace(learnt(chosen), target=KEEP).calibrated()
    embeddings, labels = labelled({name: tests[name] for name in chosen})
    scores = head.score(embeddings)
    assert point.accuracy is not None
    return (scores.unknown_score <= 0).mean(), point.accuracy, (scores.nearest == labels).mean()


def planted_strangers(objects: Classes, seed: int) -> None:
    """ETH-80's objects are named by their kind and a number."""
    random, named, false_flags = np.random.default_rng(seed), 0, 0
    for _ in range(TRIALS):
        chosen = drawn(objects, 10, 5, random)
        false_flags += len(mislabelled(chosen))
        host = next(iter(chosen))
        others = [name for name in objects if kind(name) != kind(host)]
        chosen[host][0] = random.choice(objects[random.choice(others)])
        named += any(text.startswith("0.png ") for text in mislabelled(chosen))
    print(f"\nA planted picture is named in {named} of {TRIALS} trials.")
    print(f"A clean set raises {false_flags / TRIALS:.2f} flags on average.")


def kind(name: str) -> str:
    return name.rstrip("0123456789")


def mislabelled(examples: Classes) -> list[str]:
    knowledge = learnt(examples, is_tuned=False)  # The finding does not depend on the head.
    findings = find_problems(knowledge, knowledge.calibrated()[0])
    return [finding.text for finding in findings if finding.kind == "mislabelled"]


def drawn(classes: Classes, ways: int, shots: int, random: np.random.Generator) -> Classes:
    names = random.choice(list(classes), ways, replace=False)
    return {str(name): random.choice(classes[name], shots, replace=False) for name in names}


if __name__ == "__main__":
    typer.run(main)
