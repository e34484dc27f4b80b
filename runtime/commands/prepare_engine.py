"""`fewsight export` without a file: make this device's engine ready for later commands."""

from __future__ import annotations

from pathlib import Path

from ...export.engines.selection import open_engine
from ...export.options import ExportOptions
from ...export.precision.reference_probes import DetectorProbes, InspectorProbes, ReferenceProbes
from ...toolkit.choices import EngineName
from ...toolkit.common.errors import UsageError
from ...toolkit.common.text import table
from ...toolkit.model.storage import StoredModel, open_either


def prepare_engine(model: Path, options: ExportOptions) -> str:
    """Choose and cache the model's engines, and describe them. An adapted model needs no Torch."""
    if options.with_head or options.float_input or options.pictures:
        raise UsageError(
            "--with-head, --float-input and --pictures describe a file; give it with -o."
        )
    stored = open_either(model)
    rows = _prepared(ReferenceProbes.of(stored), options)
    if isinstance(stored, StoredModel) and stored.manifest.detector:
        rows += _prepared(DetectorProbes.read(stored), options, "detector's ")
    if isinstance(stored, StoredModel) and stored.manifest.inspection:
        rows += _prepared(InspectorProbes.read(stored), options, "inspector's ")
    return table(rows)


def _prepared(probes: ReferenceProbes, options: ExportOptions, owner: str = "") -> list[list[str]]:
    name: EngineName = "tensorrt" if options.format == "tensorrt" else "auto"
    engine = open_engine(probes, name, options.precision)
    found = probes.judge(engine.backend.embed(probes.pixels))
    facts = {"engine": engine, "file": engine.file, "agreement": found}
    return [[owner + title, str(fact)] for title, fact in facts.items()]
