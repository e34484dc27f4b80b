"""What `export_model` can be told, and what it tells; cheap to import."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from ..toolkit.common.text import table
from ..toolkit.common.validation import Help, StrPath, check_fields


@dataclass(frozen=True, kw_only=True)
class ExportOptions:
    """The options of `fewsight export`, by keyword. A wrong value raises `FewsightError`.

    Example:
        ExportOptions(precision="fp16", with_head=True)
    """

    format: Annotated[
        Literal["auto", "onnx", "tensorrt"],
        Help("auto is tensorrt for a file called .plan, .engine or .trt, and else onnx."),
    ] = "auto"
    precision: Annotated[
        Literal["auto", "fp32", "fp16", "int8"], Help("auto is fp32 for a file.")
    ] = "auto"
    with_head: Annotated[
        bool, Help("Go on to class probabilities and the unknown score, with the labels.")
    ] = False
    float_input: Annotated[bool, Help("Take the pixels as FP32 in place of bytes.")] = False
    pictures: Annotated[
        StrPath | None, Help("Typical pictures, to calibrate INT8 with.", metavar="FOLDER")
    ] = None

    def __post_init__(self) -> None:
        check_fields(self)


@dataclass(frozen=True, kw_only=True)
class ExportReport:
    """The agreement is with Torch in FP32, on the model's probe pictures."""

    path: Path
    format: str
    precision: str
    size: int  # bytes
    embedding_error: float  # the largest, as a share of the embedding's length
    score_error: float  # root mean square, as a share of the spread of unknown scores

    def __str__(self) -> str:
        agreement = (
            f"embeddings within {self.embedding_error:.2%} of Torch's; unknown scores move by "
            f"{self.score_error:.1%} of their spread"
        )
        kind = f"{self.format}, {self.precision}, {self.size / 1e6:.1f} MB"
        return table([("file", str(self.path)), ("kind", kind), ("agreement", agreement)])
