"""Models, and what adapting and evaluating found, as text for people."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby

from ...toolkit.common.text import percent, table
from ...toolkit.model.classes import ClassEntry
from ...toolkit.model.manifest import OperatingPoint
from ...toolkit.model.storage import StoredModel, TrainedModel
from ...toolkit.model.trained import TrainedManifest, TrainingRecord
from ..adaptation.findings import Finding
from ..adaptation.heads.threshold import ASK_FOR_UNKNOWNS
from ..adaptation.report import AdaptReport

_SHOWN = 8  # findings of a kind
_DETECTOR = "--find gives each thing in a picture its box"
_ORIENTATIONS = {
    "any": "any: things may lie at any angle",
    "upright": "upright: a thing that is turned far is not recognised",
}


def adapt_summary(report: AdaptReport) -> str:
    rows = [
        ("model", f"{report.path} ({report.model})"),
        ("classes", f"{len(report.classes)}, from {sum(report.classes.values())} examples"),
        ("mode", report.mode),
        ("encoder", ". ".join(filter(None, [report.encoder, report.encoder_choice]))),
        ("detail", f"as at {report.effective_size} px"),
        ("orientation", _ORIENTATIONS[report.orientation]),
        *([("detector", _DETECTOR)] if report.has_detector else []),
        *([("engine", report.engine)] if report.engine else []),
        *_estimates(report),
        *_findings(report.findings),
    ]
    return table(rows)


def model_summary(model: StoredModel | TrainedModel) -> str:
    manifest = model.manifest
    megabytes = sum(file.size for file in manifest.files.values()) / 1e6
    size = manifest.preprocessing.size
    effective = manifest.encoder.effective_size(size)
    detail = f", with the detail of {effective} px" if effective != size else ""
    rows = [
        ("model", f"{manifest.id}, format {manifest.format_version}, {megabytes:.1f} MB"),
        ("encoder", f"{manifest.encoder.name}, {size} px{detail}"),
    ]
    if isinstance(manifest, TrainedManifest):
        return table([*rows, *_training(manifest.training)])
    how = manifest.adaptation
    kernel = manifest.scoring.kernel
    blocks = f", {how.tuned_blocks} block(s) tuned" if how.tuned_blocks else ""
    rows += [
        *([("chosen", how.encoder_choice.reason)] if how.encoder_choice else []),
        ("adapted", f"{how.mode}{blocks}, seed {how.seed}, on {how.device}"),
        ("orientation", _ORIENTATIONS[kernel.orientation if kernel else "upright"]),
        *([("detector", f"{manifest.detector.size} px; {_DETECTOR}")] if manifest.detector else []),
        *_estimates(manifest.operating_point),
    ]
    return f"{table(rows)}\n\n{_class_table(manifest.classes)}"


def _class_table(classes: Sequence[ClassEntry]) -> str:
    has_fields = any(entry.data for entry in classes)
    rows = [("id", "examples", "class", "fields" if has_fields else "")]
    for entry in classes:
        fields = "; ".join(f"{key}={value}" for key, value in entry.data.items())
        rows.append((str(entry.id), str(entry.examples), entry.name, fields))
    return table(rows)


def _findings(findings: Sequence[Finding]) -> list[tuple[str, str]]:
    rows = []
    for kind, group in groupby(findings, lambda finding: finding.kind):
        texts = [finding.text for finding in group]
        more = [f"And {len(texts) - _SHOWN} more."] * (len(texts) > _SHOWN)
        rows += [(str(kind), text) for text in texts[:_SHOWN] + more]
    return rows


def _training(training: TrainingRecord) -> list[tuple[str, str]]:
    stage = {
        "linear": "pretrained with a linear classifier",
        "cosine": "pretrained with a cosine classifier",
        "closed": "Stage 1 without the open set",
        "oal": "Stage 1",
    }[training.objective]
    accuracy, auroc = (percent(training.validation[name], 1) for name in ("accuracy", "auroc"))
    return [
        ("trained", f"{stage}, {len(training.base_classes)} classes, on {training.device}"),
        ("validation", f"accuracy {accuracy}, AUROC {auroc}"),
        *(training.gain.rows() if training.gain else []),
    ]


def _estimates(point: OperatingPoint | AdaptReport) -> list[tuple[str, str]]:
    shares = {
        "accuracy": point.accuracy,
        "knowns kept": point.known_kept,
        "unknowns rejected": point.unknown_rejected,
    }
    found = ", ".join(f"{name} {percent(s)}" for name, s in shares.items() if s is not None)
    rows = [("held out", f"{found} (for pictures like the examples)")] if found else []
    notes = (n + " Use --unknown." * n.endswith(ASK_FOR_UNKNOWNS) for n in point.notes)
    return [*rows, ("threshold", point.trust), *(("note", note) for note in notes)]
