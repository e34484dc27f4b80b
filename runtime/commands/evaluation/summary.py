"""An evaluation as rows of text, for the terminal and for the report."""

from __future__ import annotations

from ....toolkit.common.text import counted, listed, percent, printable, table
from .boxes import BoxFigures
from .comparison import Comparison
from .figures import Evaluation, InspectionFigures

Rows = list[tuple[str, ...]]

_CLASSES_SHOWN = 12  # of those that got worse, beside the regressions


def evaluation_summary(found: Evaluation) -> str:
    blocks: list[str] = []
    if found.inspection:
        blocks += map(table, (inspection_rows(found), folder_rows(found.inspection)))
    if found.boxes:
        blocks.append(f"{table(box_rows(found.boxes))}\n\nOf the things that were found:")
    if shows_names(found):
        blocks += map(table, (naming_rows(found), _class_rows(found)))
    if comparison := found.comparison:
        tables = change_rows(comparison), worse_class_rows(comparison)
        blocks += [table(rows) for rows in tables if rows[1:]]
    if found.marks:
        blocks.append(table(mark_rows(found)))
    lines = [*notes(found), *(f"Failed: {failure}" for failure in found.failures)]
    if found.passed and (found.comparison or found.marks):
        lines.append("Passed.")
    return "\n\n".join(filter(None, [*blocks, "\n".join(map(printable, lines))]))


def shows_names(found: Evaluation) -> bool:
    """Tell whether to show the figures of naming. With one class of parts they add nothing."""
    return found.inspection is None or sum(outcome.is_known for outcome in found.classes) > 1


def inspection_rows(found: Evaluation) -> Rows:
    figures = found.inspection
    assert figures is not None

    def row(name: str, share: float | None, total: int, kind: str, fate: str) -> tuple[str, ...]:
        hits = round((share or 0) * total)
        words = f"{hits} of {counted(total, kind)} {fate}" if total else f"there is no {kind}"
        return name.replace("_", " "), percent(share, 1), _interval(found, name), words

    rows = [
        row("escapes", figures.escapes, figures.defective_parts, "defective part", "passed"),
        row("false_rejects", figures.false_rejects, figures.good_parts, "good part", "failed"),
    ]
    if figures.masked_parts:
        rows.append(row("pointed", figures.pointed, figures.masked_parts, "mask", "had the box"))
    if figures.defect_auroc is not None:
        rows.append(("defect AUROC", percent(figures.defect_auroc, 1), "", "at any threshold"))
    return rows


def folder_rows(figures: InspectionFigures) -> Rows:
    rows: Rows = [("folder", "counts as", "parts", "passed", "rejected")]
    for folder in figures.folders:
        counts = map(str, (folder.parts, folder.passed, folder.parts - folder.passed))
        rows.append((folder.name, "good" if folder.is_good else "defective", *counts))
    return rows


def box_rows(boxes: BoxFigures) -> Rows:
    return [
        ("found and named", percent(boxes.found_and_named, 1), "of the taught things"),
        ("missed", str(boxes.missed), f"of {boxes.things} things"),
        ("false boxes", str(boxes.false_boxes), ""),
        ("average precision", percent(boxes.average_precision, 1), "at an IoU of 0.5"),
    ]


def naming_rows(found: Evaluation) -> Rows:
    shares = [
        ("named right", "named_right", f"of {found.known_pictures} known"),
        ("named wrongly", "named_wrongly", ""),
        ("called unknown", "called_unknown", ""),
        ("in the top three", "in_top_three", ""),
        ("unknowns rejected", "unknown_rejected", f"of {found.unknown_pictures}"),
        ("accuracy", "accuracy", "nearest class, with no rejection"),
        ("AUROC", "auroc", ""),
    ]
    return [
        (title, percent(getattr(found, name), 1), _interval(found, name), words)
        for title, name, words in shares
    ]


def change_rows(comparison: Comparison) -> Rows:
    rows: Rows = [(f"against {comparison.against}", "pictures", "old", "new", "change", "", "")]
    for change in comparison.changes:
        low, high = change.interval
        rows.append(
            (
                *(change.name.replace("_", " "), str(change.pictures)),
                *(percent(change.old, 1), percent(change.new, 1)),
                f"{100 * (change.new - change.old):+.1f}",
                f"({100 * low:+.1f} to {100 * high:+.1f})",
                "regression" * change.is_regression,
            )
        )
    return rows


def worse_class_rows(comparison: Comparison) -> Rows:
    rows: Rows = [("got worse", "pictures", "old right", "new right", "")]
    for place, change in enumerate(comparison.worse_classes):
        if place >= _CLASSES_SHOWN and not change.is_regression:
            return [*rows, (f"and {len(comparison.worse_classes) - place} more", "", "", "", "")]
        counts = map(str, (change.pictures, change.old_right, change.new_right))
        rows.append((change.name, *counts, "regression" * change.is_regression))
    return rows


def mark_rows(found: Evaluation) -> Rows:
    rows: Rows = [("mark", "at least", "measured", "")]
    for mark in found.marks:
        verdict = "met" if mark.passed else "not met"
        rows.append((mark.name, f"{100 * mark.at_least:g}%", percent(mark.measured, 1), verdict))
    return rows


def notes(found: Evaluation) -> list[str]:
    """Return what a reader must know before relying on the figures."""
    lines = ["In brackets are 95% intervals."] if found.intervals else []
    comparison = found.comparison
    learnt = {"The model": found.learnt_pictures}
    learnt["The old model"] = comparison.learnt_pictures if comparison else 0
    lines += [
        f"{who} has learnt from {count} of these very pictures, which flatters it."
        for who, count in learnt.items()
        if count
    ]
    if comparison:
        renames = [f"{old} to {new}" for old, new in comparison.renamed_classes.items()]
        classes = {
            "Renamed": renames,
            "New, and so not compared": comparison.added_classes,
            "Removed, and so not compared": comparison.removed_classes,
            "Without test pictures, and so not compared": comparison.untested_classes,
        }
        lines += [f"{what}: {listed(names, 8)}." for what, names in classes.items() if names]
    return lines


def _class_rows(found: Evaluation) -> Rows:
    rows: Rows = [
        ("class", "counts as", "found" if found.boxes else "pictures", "right", "rejected")
    ]
    for outcome in found.classes:
        counts = map(str, (outcome.pictures, outcome.right, outcome.rejected))
        rows.append((outcome.name, "known" if outcome.is_known else "unknown", *counts))
    return rows


def _interval(found: Evaluation, name: str) -> str:
    interval = found.intervals.get(name)
    return f"({100 * interval[0]:.1f} to {100 * interval[1]:.1f})" if interval else ""
