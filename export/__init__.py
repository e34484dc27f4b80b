"""From a Torch encoder to the graphs that a device executes."""

from pathlib import Path

from ..toolkit.errors import FewsightError
from ..toolkit.options import Place
from .options import ExportOptions, ExportReport

__all__ = ["ExportOptions", "ExportReport", "FewsightError", "export_model"]


def export_model(model: Place, output: Place, options: ExportOptions | None = None) -> ExportReport:
    """Write a trained or adapted model as one ONNX file or TensorRT plan, with a free batch.

    Raises `FewsightError`, and writes nothing, if the result disagrees with Torch.
    """
    from .standalone import write_standalone

    return write_standalone(Path(model), Path(output), options or ExportOptions())
