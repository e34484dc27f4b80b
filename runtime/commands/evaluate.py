"""Measuring a model on labelled pictures, and deciding whether it is good enough."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from ...toolkit.choices import EngineName, Precision
from ...toolkit.common.files import require_file_target, write_output
from ...toolkit.common.progress import log
from ...toolkit.common.validation import StrPath
from ...toolkit.model.examples import Examples
from ...toolkit.model.storage import StoredModel
from ..inference.loaded_model import LoadedModel
from .evaluation.boxes import box_figures
from .evaluation.comparison import compare
from .evaluation.figures import Evaluation, summarise, with_verdict
from .evaluation.judging import Judge, judge_all, passing_classes
from .evaluation.marks import parse_marks
from .evaluation.names import ClassNames
from .evaluation.samples import find_samples


def evaluate(
    model: StrPath,
    folder: StrPath,
    engine: EngineName = "auto",
    precision: Precision = "auto",
    report: StrPath | None = None,
    *,
    against: StrPath | None = None,
    at_least: Mapping[str, float | str] | None = None,
) -> Evaluation:
    """Measure a model on labelled pictures. A class that it was not taught counts as unknown.

    Args:
        model: A model folder.
        folder: A folder of `<class>/<picture>`, of good and defective parts, or with boxes; or a
            journal, whose corrected events are then the pictures.
        engine: As for `Recognizer.load`.
        precision: As for `Recognizer.load`.
        report: An HTML file to write, with every picture's result.
        against: An earlier model. It is a failure to be worse than that, beyond chance.
        at_least: Pass marks, such as `{"named_right": 0.9}`.

    Returns:
        The figures. A failure raises nothing: see `passed` and `failures`.

    Example:
        print(evaluate("shop", "test", against="old-shop").failures)
    """
    marks = parse_marks(at_least or {})
    if report:
        require_file_target(Path(report))
    stored = StoredModel.open(model)
    old = None if against is None else StoredModel.open(against)
    names = ClassNames(stored.manifest.classes, old.manifest.classes if old else ())
    samples = find_samples(Path(folder), names)
    passing = passing_classes(stored.manifest, samples)
    loaded = LoadedModel.of(stored, engine, precision, is_always_busy=True)
    examples = Examples.read(stored)
    judges = [Judge(loaded, examples, names, passing)]
    if old:
        loaded_old = LoadedModel.of(old, engine, precision, is_always_busy=True)
        judges.append(Judge(loaded_old, Examples.read(old), names, passing, names.renames))
    if samples[0].boxed and not loaded.detector.exists:
        log.warning("The model has no detector, so only the names in the given boxes are judged.")

    (answers, *old_answers), unreadable = judge_all(judges, samples)
    found = summarise(answers, unreadable, loaded.id, passing)
    if samples[0].boxed and loaded.detector.exists:
        found = replace(found, boxes=box_figures(answers.matched, names.taught))
    if old:
        comparison = compare(old_answers[0], answers, old.manifest.id, names, passing)
        found = replace(found, comparison=comparison)
    found = with_verdict(found, marks)
    if report:
        from .evaluation.report import render_report

        page = render_report(stored.folder, loaded, examples, Path(folder), found, answers)
        write_output(Path(report), page.encode())
    return found
