"""From a model's examples to its kernel head: the same steps for `adapt` and for every change."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ....toolkit.choices import Orientation
from ....toolkit.common.arrays import Integers
from ....toolkit.model.kernel_head import KernelHead
from ....toolkit.model.manifest import Centre, KernelSettings
from ....toolkit.model.views import BASE, Views
from ..calibration.class_thresholds import with_class_thresholds
from ..calibration.cross_fitting import FOLDS, example_folds
from ..draft import ModelDraft
from ..embedding import Embedder
from ..view_plan import ViewPlanner
from .kernel_regression import Kernel, Regression

# Of the turned views, the share that lands in a wrong class, beyond that of the upright ones.
# Produce and tableware give about 0.1, give or take 0.035; handwriting gives 0.4.
TURNING_MATTERS = 0.18
_INERTIA = 0.04  # A change of orientation embeds new views of every example.
_LEAST_MISTAKES = 4


def planned_views(
    planner: ViewPlanner,
    settings: KernelSettings,
    centre: Centre | None,
    stored: Views | None,
    embed: Embedder,
) -> tuple[KernelSettings, Views, Views]:
    """Return the settings with their orientation, the views to learn from, and spare ones.

    The spare ones only serve to choose the orientation again after a change.
    """
    base = stored and stored.keeping(stored.labels == BASE)
    trial = None
    if settings.is_orientation_automatic:
        trial = planner.embedded(planner.trial(), stored, embed)
        earlier = settings.orientation if stored and (stored.labels >= 0).any() else None
        chosen = choose_orientation(trial, Kernel.of(trial, settings, centre), earlier)
        settings = settings.model_copy(update={"orientation": chosen})
        stored = stored.plus(trial) if stored else trial
    views = planner.embedded(planner.training(settings.orientation), stored, embed)
    trial, used = trial or views, set(views.identities())
    spare = trial.keeping(np.array([key not in used for key in trial.identities()]))
    return settings, views.plus(base) if base else views, spare


def choose_orientation(trial: Views, kernel: Kernel, earlier: Orientation | None) -> Orientation:
    """Turning matters if it makes one class look like another, as it does an arrow or a letter."""
    is_altered = trial.numbers != 0
    head = Regression(trial.keeping(~is_altered), kernel).head
    altered = trial.keeping(is_altered)
    is_wrong = head.score(altered.embeddings).nearest != altered.labels
    is_turned = altered.numbers < 0
    mistakes = int(is_wrong[is_turned].sum() - is_wrong[~is_turned].sum())
    limit = TURNING_MATTERS + {None: 0, "any": _INERTIA, "upright": -_INERTIA}[earlier]
    return "upright" if mistakes >= max(limit * is_turned.sum(), _LEAST_MISTAKES) else "any"


def cross_validated(views: Views, kernel: Kernel) -> tuple[KernelHead, Views]:
    """Return the head of all views, and the views with their held-out outputs."""
    outputs, rivals = np.full_like(views.outputs, np.nan), views.rivals.copy()
    folds = view_folds(views, FOLDS)
    for fold in np.unique(folds[folds >= 0]):
        rows, regression = folds == fold, Regression(views.keeping(folds != fold), kernel)
        outputs[rows], rivals[rows] = regression.held_out(
            views.embeddings[rows], views.labels[rows]
        )
    regression = Regression(views, kernel)
    # The only example of a class can still play unknown.
    if (rows := (folds < 0) & (views.labels >= 0)).any():
        found, rivals[rows] = regression.held_out(views.embeddings[rows], views.labels[rows])
        outputs[rows, 2] = found[:, 2]
    return regression.head, replace(views, outputs=outputs - views.optimism, rivals=rivals)


def view_folds(views: Views, count: int) -> Integers:
    """The fold that leaves each row out, or -1. A picture's views leave with it."""
    plain = views.keeping(views.numbers == 0)
    _, labels = np.unique(plain.labels, return_inverse=True)
    firsts = plain.pictures[np.unique(labels, return_index=True)[1]]
    folds = example_folds(labels, count, firsts)
    folds[(plain.labels < 0) & (folds < 0)] = 0
    folds[plain.labels == BASE] = -1
    return folds[views.owners()]


def fit_kernel(
    views: Views, settings: KernelSettings, centre: Centre | None, are_frames: bool = False
) -> tuple[KernelHead, Views]:
    """Return the head with its default thresholds, and the views with their held-out outputs."""
    head, views = cross_validated(views, Kernel.of(views, settings, centre))
    return with_class_thresholds(head, views, are_frames), views


def refitted(draft: ModelDraft, centre: Centre | None, seed: int, embed: Embedder) -> ModelDraft:
    """Fit the head again after a change to the examples. What training learnt stays."""
    assert draft.kernel
    planner = ViewPlanner(draft.examples, seed)
    settings, views, spare = planned_views(planner, draft.kernel, centre, draft.views, embed)
    head, views = fit_kernel(views, settings, centre, draft.examples.are_frames())
    return draft.with_views(head, settings, views.plus(spare))
