"""What runs on the device: adapt to a few examples, then recognise."""

from ..toolkit.errors import FewsightError
from .adaptation.options import AdaptOptions
from .adaptation.pipeline import adapt
from .adaptation.report import AdaptReport
from .recognizer import Recognizer
from .results import Candidate, Result

__all__ = [
    "AdaptOptions",
    "AdaptReport",
    "Candidate",
    "FewsightError",
    "Recognizer",
    "Result",
    "adapt",
]
