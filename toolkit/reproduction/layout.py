"""A reproduced table as Markdown, with the paper's figures beside those measured."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ..reports import Estimate, MethodReport
from .tables import Row, Table

Reports = Mapping[tuple[str, int], MethodReport]  # by row and shots

_REFERENCE = "Stage 1 only"


def markdown(number: int, table: Table, reports: Reports, is_tiered: bool, description: str) -> str:
    has = {"mini": any(r.mini for r in table.rows), "tiered": any(r.tiered for r in table.rows)}
    uses_tiered = not has["mini"] or (has["tiered"] and (is_tiered or number > 9))
    is_free = table.kind == "threshold-free"
    columns = ["1-shot accuracy", "1-shot AUROC", "5-shot accuracy", "5-shot AUROC"]
    columns = ["Detection accuracy", "F1", "AUROC"] if is_free else columns
    rows = []
    for row in table.rows:
        paper = row.tiered if uses_tiered else row.mini
        quoted = " / ".join(f"{figure:.2f}" for figure in paper) if paper else "none"
        if found := _estimates(row, reports, is_free):
            rows.append([row.label, str(len(found[0].per_task)), *map(format, found), quoted])
        else:
            rows.append([f"{row.label} (quoted)", *[""] * (1 + len(columns)), quoted])
    benchmark = "tieredImageNet" if uses_tiered else "miniImageNet"
    parts = [
        f"## Table {number}: {table.title}",
        f"Measured: {description}. In %, with 95% intervals.\n"
        f"The paper's figures are for ResNet-12 on {benchmark}. Quoted rows are not implemented.",
        _grid(["Method", "Tasks", *columns, "Paper"], rows),
    ]
    if reference := next((row for row in table.rows if row.label == _REFERENCE), None):
        others = [row for row in table.rows if row.method and row is not reference]
        differences = [[row.label, *_differences(row, reference, reports)] for row in others]
        parts.append(f'Paired differences from "{_REFERENCE}", on the tasks that both saw:')
        parts.append(_grid(["Method", *columns], differences))
    return "\n\n".join(parts) + "\n"


def _estimates(row: Row, reports: Reports, is_free: bool = False) -> list[Estimate]:
    if row.method is None:
        return []
    if is_free:
        report = reports[row.label, 5]
        return [e for e in (report.detection_accuracy, report.f1, report.auroc) if e]
    return [
        e for k in (1, 5) for e in (reports[row.label, k].accuracy, reports[row.label, k].auroc)
    ]


def _differences(row: Row, reference: Row, reports: Reports) -> list[str]:
    pairs = zip(_estimates(row, reports), _estimates(reference, reports), strict=True)
    return [f"{ours.less(theirs):+}" for ours, theirs in pairs]


def _grid(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = [header, ["-" * width for width in widths], *rows]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
