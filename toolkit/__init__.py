"""What a model is, and how a Stage-1 model is made."""

from .entry_points import evaluate_episodes, pretrain, train
from .errors import FewsightError
from .options import EpisodeOptions, PretrainOptions, TrainOptions
from .reports import EpisodeReport, Estimate, MethodReport, TrainingReport
from .telemetry import disable_telemetry

disable_telemetry()

__all__ = [
    "EpisodeOptions",
    "EpisodeReport",
    "Estimate",
    "FewsightError",
    "MethodReport",
    "PretrainOptions",
    "TrainOptions",
    "TrainingReport",
    "evaluate_episodes",
    "pretrain",
    "train",
]
