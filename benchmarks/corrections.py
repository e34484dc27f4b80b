"""What corrections and review achieve on DATA's `grocery`, through the commands themselves.

`curve` corrects the mistakes on half of the test pictures and scores the other half. `groups`
names the largest review groups of unknown events. Both teach 20 classes of 5.
"""

from __future__ import annotations

import json
import random
import shutil
import subprocess
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import typer
from measuring import FEWSIGHT

from fewsight.toolkit.data.folders import find_classes
from fewsight.toolkit.methods.metrics import auroc

WAYS, SHOTS = 20, 5
UNTAUGHT, EVENTS, NAMED_GROUPS = 15, 300, 25

Row = dict[str, Any]
Claim = tuple[str, str | None]  # an event's id, and its class or None for none of them

app = typer.Typer(help=__doc__)


def fewsight(*arguments: str | Path) -> list[Row]:
    """The JSON Lines that a command prints."""
    done = subprocess.run([FEWSIGHT, *arguments], capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    return [json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")]


@dataclass(frozen=True)
class Shop:
    """An adapted model, and as many products that it was not taught."""

    model: Path
    taught: list[str]
    untaught: list[str]
    chance: random.Random

    @classmethod
    def adapted(cls, data: Path, seed: int, scratch: Path, options: Sequence[str]) -> Shop:
        chance = random.Random(f"grocery-{WAYS}-{SHOTS}-{seed}")
        pictures = find_classes(data / "grocery" / "examples")
        names = chance.sample(sorted(pictures), 2 * WAYS)
        for name in names[:WAYS]:
            (folder := scratch / "examples" / name).mkdir(parents=True)
            for path in chance.sample(sorted(pictures[name]), SHOTS):
                shutil.copy(path, folder)
        fewsight("adapt", scratch / "examples", "-o", scratch / "model", *options)
        return cls(scratch / "model", names[:WAYS], names[WAYS:], chance)

    def truth(self, row: Row) -> str | None:
        return name if (name := product_of(row)) in self.taught else None

    def scored(self, model: Path, pictures: Sequence[Path]) -> list[float]:
        """The shares named right and rejected, and the AUROC."""
        rows = fewsight("run", model, *pictures, "--json")
        is_right = np.array([row["label"] == self.truth(row) for row in rows])
        is_known = np.array([self.truth(row) is not None for row in rows])
        scores = np.array([row["unknown_score"] for row in rows], np.float32)
        area = auroc(scores[is_known], scores[~is_known])
        return [100 * is_right[is_known].mean(), 100 * is_right[~is_known].mean(), 100 * area]


def product_of(row: Row) -> str:
    return Path(row["source"]).parent.name


def correct(model: Path, journal: Path, claims: Sequence[Claim]) -> Counter[str]:
    """One command for each class. Returns how many were learnt, noted and held."""
    ids: dict[str | None, list[str]] = defaultdict(list)
    for id, label in claims:
        ids[label].append(id)
    outcomes: Counter[str] = Counter()
    for label, members in ids.items():
        said = ["--as", label] if label else ["--unknown"]
        rows = fewsight("correct", model, journal, *members, *said, "--json")
        outcomes.update(row["outcome"] for row in rows)
    return outcomes


@app.command()
def curve(
    data: Path, first_seed: int = 0, seeds: int = 3, steps: int = 4, adapt_options: str = ""
) -> None:
    """The learning curve, and its end when one correction in ten names a wrong class."""
    found: dict[str, list[list[float]]] = defaultdict(list)
    print(f"{'':28} corrections   held  named  rejected  AUROC")
    for seed in range(first_seed, first_seed + seeds):
        with TemporaryDirectory() as scratch:
            shop = Shop.adapted(data, seed, Path(scratch), adapt_options.split())
            for name, figures in _curve_of(shop, data, Path(scratch), steps).items():
                found[name].append(figures)
                _print_row(f"seed {seed}, {name}", figures)
    for name, rows in found.items():
        _print_row(f"mean, {name}", np.mean(rows, axis=0).tolist())


def _curve_of(shop: Shop, data: Path, scratch: Path, steps: int) -> dict[str, list[float]]:
    tests, chance = find_classes(data / "grocery" / "test"), shop.chance
    shuffled = [chance.sample(sorted(tests[n]), len(tests[n])) for n in shop.taught + shop.untaught]
    seen, scored = ([path for paths in shuffled for path in paths[half::2]] for half in (0, 1))
    chance.shuffle(seen)
    events = fewsight("run", shop.model, *seen, "--json", "--journal", scratch / "journal")
    claims = [(e["event_id"], shop.truth(e)) for e in events if e["label"] != shop.truth(e)]
    slipped = list(claims)
    for place in chance.sample(range(len(claims)), round(len(claims) / 10)):
        id, truth = claims[place]
        slipped[place] = id, chance.choice([n for n in [*shop.taught, None] if n != truth])
    model, journal = (
        shutil.copytree(scratch / name, scratch / f"slipped-{name}")
        for name in ("model", "journal")
    )
    found, held = {"before": [0, 0, *shop.scored(shop.model, scored)]}, 0
    for step in range(steps):
        first, last = (len(claims) * n // steps for n in (step, step + 1))
        held += correct(shop.model, scratch / "journal", claims[first:last])["held"]
        found[f"{(step + 1) / steps:.0%}"] = [last, held, *shop.scored(shop.model, scored)]
    held = correct(model, journal, slipped)["held"]
    return found | {"one in ten wrong": [len(claims), held, *shop.scored(model, scored)]}


def _print_row(name: str, figures: Sequence[float]) -> None:
    print("{:28} {:11.0f} {:6.1f} {:6.1f} {:9.1f} {:6.1f}".format(name, *figures), flush=True)


@app.command()
def groups(data: Path, first_seed: int = 0, seeds: int = 3, adapt_options: str = "") -> None:
    """Each group is named as the product that most of it shows."""
    for seed in range(first_seed, first_seed + seeds):
        with TemporaryDirectory() as scratch:
            shop = Shop.adapted(data, seed, Path(scratch), adapt_options.split())
            journal = Path(scratch, "journal")
            products = _unknown_events(shop, data, journal)
            for group in fewsight("review", shop.model, journal, "--json")[:NAMED_GROUPS]:
                name = Counter(map(products.get, group["events"])).most_common(1)[0][0]
                correct(shop.model, journal, [(group["id"], name)])
            rows = fewsight("journal", journal, "--status", "unknown", "--json")
        named = [row for row in rows if row["correction"] and not row["correction"]["held"]]
        right = sum(row["correction"]["label"] == product_of(row) for row in named)
        print(
            f"seed {seed}: {NAMED_GROUPS} groups label {len(named)} of {len(rows)} unknown events "
            f"({len(named) / len(rows):.0%}), and {right / len(named):.1%} of those rightly",
            flush=True,
        )


def _unknown_events(shop: Shop, data: Path, journal: Path) -> dict[str, str]:
    """Show untaught products until enough were called unknown. Returns every event's product."""
    parts = [find_classes(data / "grocery" / part) for part in ("examples", "test")]
    pictures = [p for part in parts for n in shop.untaught[:UNTAUGHT] for p in sorted(part[n])]
    shop.chance.shuffle(pictures)
    rows: list[Row] = []
    while shown := pictures[len(rows) :][: EVENTS - sum(r["status"] == "unknown" for r in rows)]:
        rows += fewsight("run", shop.model, *shown, "--json", "--journal", journal)
    return {row["event_id"]: product_of(row) for row in rows}


if __name__ == "__main__":
    app()
