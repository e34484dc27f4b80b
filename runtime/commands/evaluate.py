"""Measuring a model on labelled folders."""

from __future__ import annotations

from functools import partial
from pathlib import Path

from ...toolkit.choices import EngineName, Precision
from ...toolkit.common.files import require_file_target, write_output
from ...toolkit.common.parallel import ordered_map
from ...toolkit.common.progress import log, track
from ...toolkit.data.folders import find_classes
from ...toolkit.model.examples import Examples
from ...toolkit.model.storage import StoredModel
from ..inference.batching import answer_frame
from ..inference.loaded_model import LoadedModel
from ..sources.frames import Frame
from .evaluation_figures import Evaluation, Judged, summarise


def evaluate(
    model: Path,
    folder: Path,
    engine: EngineName = "auto",
    precision: Precision = "auto",
    report: Path | None = None,
) -> Evaluation:
    """A subfolder that is not one of the model's classes counts as unknown."""
    if report:
        require_file_target(report)
    stored, classes = StoredModel.open(model), find_classes(folder)
    loaded = LoadedModel.of(stored, engine, precision)
    judged, unreadable = _judge(loaded, classes)
    found = summarise(judged, unreadable)
    if report:
        from .evaluation_report import render_report

        title = f"{model.resolve().name} on {folder.resolve().name}"
        write_output(
            report, render_report(loaded, Examples.read(stored), found, judged, title).encode()
        )
    return found


def _judge(model: LoadedModel, classes: dict[str, list[Path]]) -> tuple[list[Judged], list[str]]:
    taught = set(model.manifest.labels)
    _warn_of_near_misses(set(classes) - taught, taught)
    truths = [name for name, paths in classes.items() for _ in paths]
    frames = (Frame(str(path), path) for paths in classes.values() for path in paths)
    results = ordered_map(partial(answer_frame, model), frames, model.workers)
    judged, unreadable = [], []
    for truth, result in zip(truths, track(results, "Evaluating", len(truths)), strict=True):
        if result.status == "error":
            log.warning("%s is left out: %s.", result.source, result.error)
            unreadable.append(str(result.source))
        else:
            judged.append(Judged(truth, truth in taught, result))
    return judged, unreadable


def _warn_of_near_misses(others: set[str], taught: set[str]) -> None:
    by_spelling = {name.strip().casefold(): name for name in taught}
    for name in sorted(others):
        if twin := by_spelling.get(name.strip().casefold()):
            log.warning("The folder %r counts as unknown; the model's class is %r.", name, twin)
