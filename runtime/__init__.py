"""What runs on the device: adapt to a few examples, then recognise."""

from importlib import import_module
from typing import TYPE_CHECKING

from ..toolkit.common.errors import FewsightError
from .adaptation.options import AdaptOptions
from .results import Candidate, Cleared, Result, SourceChange

if TYPE_CHECKING:
    from .adaptation.findings import Finding
    from .adaptation.pipeline import adapt
    from .adaptation.report import AdaptReport
    from .learning.corrections import CorrectionOutcome, correct
    from .learning.reviewing import ReviewGroup, review
    from .recognizer import Recognizer

__all__ = [
    "AdaptOptions",
    "AdaptReport",
    "Candidate",
    "Cleared",
    "CorrectionOutcome",
    "FewsightError",
    "Finding",
    "Recognizer",
    "Result",
    "ReviewGroup",
    "SourceChange",
    "adapt",
    "correct",
    "review",
]

# Loaded when first named: `--help` must be quick, and `doctor` must start with a broken NumPy.
_HOMES = {
    "adapt": ".adaptation.pipeline",
    "AdaptReport": ".adaptation.report",
    "Finding": ".adaptation.findings",
    "Recognizer": ".recognizer",
    "correct": ".learning.corrections",
    "CorrectionOutcome": ".learning.corrections",
    "review": ".learning.reviewing",
    "ReviewGroup": ".learning.reviewing",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_HOMES[name], __name__), name)
