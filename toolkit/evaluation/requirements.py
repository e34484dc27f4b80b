"""Which kind of checkpoint each method needs."""

from __future__ import annotations

from ..common.errors import FewsightError, UsageError
from ..options import EpisodeOptions
from ..training.checkpoints import Checkpoint

_STAGE_TWO_OPTIONS = ("tune", "steps", "encoder_rate", "head_rate", "augment", "init", "classifier")
_OPTIONS_OF_METHODS = {
    ("ofl",): ("base", "base_classes", "regularise"),
    ("ofl-lite",): ("pseudo_open", "freeze_open"),
    ("ofl", "ofl-lite"): _STAGE_TWO_OPTIONS,
}


def require_checkpoint(method: str, checkpoint: Checkpoint, options: EpisodeOptions) -> None:
    objective = checkpoint.objective
    stage_one = "a Stage-1 model, from `fewsight train`"
    may_skip = stage_one + "; to run Stage 2 alone, add --init random-open"
    has_start = objective == "oal" or options.init != "meta"
    fits, needed = {
        "protonet": (True, ""),
        "baseline": (objective == "linear", "an encoder from `fewsight pretrain`, before `train`"),
        "baseline++": (objective == "cosine", "one from `fewsight pretrain --classifier cosine`"),
        "snatcher-l": (
            checkpoint.start.task_norm is not None,
            "a model with LayerTaskNorm, from `fewsight train --no-open-set --task-norm`",
        ),
        "oal": (objective == "oal", stage_one),
        "ofl": (has_start, may_skip),
        "ofl-lite": (has_start, may_skip),
    }[method]
    if objective is None:
        raise UsageError("That encoder is untrained. Give a model from `fewsight pretrain`.")
    if not fits:
        raise FewsightError(f"{method} needs {needed}.")
    if options.tune == "projection" and checkpoint.start.projection is None:
        raise FewsightError("--tune projection needs a model from `train --tune projection`.")


def refuse_unused_options(options: EpisodeOptions) -> None:
    """Refuse an option that no chosen method reads, or it would seem to make no difference."""
    defaults = EpisodeOptions()
    for methods, names in _OPTIONS_OF_METHODS.items():
        changed = [name for name in names if getattr(options, name) != getattr(defaults, name)]
        if changed and not set(methods) & set(options.methods):
            raise UsageError(f"needs --method {' or '.join(methods)}.", option=changed[0])
