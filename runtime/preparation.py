"""`fewsight export` without a file: make this device's engine ready for later commands."""

from __future__ import annotations

from pathlib import Path

from ..export.options import ExportOptions
from ..export.subject import Subject
from ..toolkit.errors import UsageError
from ..toolkit.model.storage import open_either
from ..toolkit.text import table
from .engine import open_engine


def prepare_engine(model: Path, options: ExportOptions) -> str:
    """The stored FP32 results are the reference, so an adapted model needs no Torch."""
    if options.with_head or options.float_input or options.pictures:
        raise UsageError(
            "--with-head, --float-input and --pictures describe a file; give it with -o."
        )
    subject = Subject.of(open_either(model))
    engine = open_engine(
        subject, "tensorrt" if options.format == "tensorrt" else "auto", options.precision
    )
    found = subject.judge(engine.backend.embed(subject.pixels))
    return table([("engine", str(engine)), ("file", str(engine.file)), ("agreement", str(found))])
