"""The toolkit's public functions. They import Torch only when called."""

from __future__ import annotations

from pathlib import Path

from .options import EpisodeOptions, Place, PretrainOptions, TrainOptions
from .reports import EpisodeReport, TrainingReport


def pretrain(data: Place, output: Place, options: PretrainOptions | None = None) -> TrainingReport:
    """Train an encoder to classify the base classes. The same call resumes an interrupted run."""
    from .training.pretraining import run_pretraining

    return run_pretraining(Path(data), Path(output), options or PretrainOptions())


def train(data: Place, output: Place, options: TrainOptions | None = None) -> TrainingReport:
    """Make a Stage-1 model from the base classes. The same call resumes an interrupted run."""
    from .training.meta_training import run_meta_training

    return run_meta_training(Path(data), Path(output), options or TrainOptions())


def evaluate_episodes(
    model: Place, data: Place, options: EpisodeOptions | None = None
) -> EpisodeReport:
    """Measure methods by the paper's protocol, all on the same tasks.

    `model` is what `pretrain` or `train` made, a FEAT, TANE or RFS file, or an encoder's name.
    """
    from .evaluation.protocol import run_episodes

    return run_episodes(model, Path(data), options or EpisodeOptions())
