"""The kernel head in closed form, and its outputs for views that it has not seen."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .....toolkit.common.arrays import Floats, Integers
from .....toolkit.model.head import class_means, project, unit
from .....toolkit.model.kernel_head import ClassGroup, KernelHead
from .....toolkit.model.manifest import Centre, KernelSettings
from .....toolkit.model.views import Views
from ... import settings
from ..centre_weight import gains_for

_DIRECT_SIZE = 96


@dataclass(frozen=True)
class Kernel:
    """How likeness is measured. It is set once for all folds, whose outputs must compare."""

    gains: Floats  # for each dimension of an embedding
    sharpness: float

    @classmethod
    def of(cls, views: Views, stored: KernelSettings, centre: Centre | None) -> Kernel:
        """Scale the kernel to how far an altered view moves, whatever the classes are."""
        gains = np.ones_like(views.embeddings[0])
        if centre:
            gains = gains_for(centre, stored.centre_weight, len(gains))
        points = unit(views.embeddings * gains)
        is_plain = views.numbers == 0
        originals = points[is_plain][views.owners()[~is_plain]]
        distance = 1 - float((points[~is_plain] * originals).sum(axis=1).mean())
        return cls(gains, stored.sharpness / max(distance, settings.MIN_VIEW_DISTANCE))


class Regression:
    """Ridge regression from views to one-hot labels 0 to N-1; other things get all zeros."""

    def __init__(self, views: Views, kernel: Kernel) -> None:
        taught = views.keeping(views.labels >= 0)
        projection = kernel.gains[:, None] * _whitening(taught, kernel.gains)
        points = project(views.embeddings, projection)
        groups = fitted_groups(points, views.labels, kernel.sharpness)
        offsets = np.zeros(taught.labels.max() + 1, np.float32)
        self.head = KernelHead(
            projection, kernel.sharpness, groups, offsets, settings.KERNEL_TEMPERATURE
        )

    def held_out(self, embeddings: Floats, labels: Integers) -> tuple[Floats, Integers]:
        """Return `Views.outputs`, and each row's best class other than its own.

        A label below 0 is of no class here. Such a row gets only the last output, and any other
        only the first two.
        """
        found = self.head.outputs(self.head.project(embeddings))
        outputs = np.full((len(labels), 3), np.nan, np.float32)
        known = np.flatnonzero(labels >= 0)
        outputs[known, 0] = found[known, labels[known]]
        found[known, labels[known]] = -np.inf
        outputs[np.arange(len(labels)), np.where(labels >= 0, 1, 2)] = found.max(axis=1)
        return np.where(np.isfinite(outputs), outputs, np.float32("nan")), found.argmax(axis=1)


def fitted_groups(points: Floats, labels: Integers, sharpness: float) -> tuple[ClassGroup, ...]:
    """Solve the regression on projected embeddings, for all classes or for groups of them."""
    is_taught = labels >= 0
    counts = np.bincount(labels[is_taught])
    is_large = counts.sum() > settings.MAX_UNGROUPED_ANCHORS
    most = settings.MAX_ANCHORS_PER_GROUP if is_large else counts.sum()
    means = class_means(points[is_taught], labels[is_taught])
    groups = []
    for classes in _similar_classes(np.arange(len(counts)), means, counts, most):
        is_member = np.isin(labels, classes) | ~is_taught
        anchors = points[is_member]
        gram = np.exp(sharpness * (anchors @ anchors.T - 1))
        root = inverse_root(gram + settings.RIDGE * np.eye(len(gram), dtype=np.float32))
        targets = (labels[is_member, None] == classes).astype(np.float32)
        groups.append(ClassGroup(classes, anchors, root @ (root.T @ targets)))
    return tuple(groups)


def inverse_root(matrix: Floats) -> Floats:
    """Return the triangular R for which R R^T inverts a positive definite matrix.

    Halving leaves nearly all the work to FP32 products. NumPy's own inverse works in FP64, and
    takes several times as long.
    """
    if len(matrix) <= _DIRECT_SIZE:
        direct: Floats = np.linalg.inv(np.linalg.cholesky(matrix)).T
        return direct
    half = len(matrix) // 2
    root = np.zeros_like(matrix)
    first = root[:half, :half] = inverse_root(matrix[:half, :half])
    coupling = first.T @ matrix[:half, half:]
    second = root[half:, half:] = inverse_root(matrix[half:, half:] - coupling.T @ coupling)
    root[:half, half:] = -(first @ coupling) @ second
    return root


def _whitening(views: Views, gains: Floats) -> Floats:
    """Return the D x D map that shrinks the directions in which a class's views differ."""
    points = unit(views.embeddings * gains)
    owners = views.owners()
    examples, labels = class_means(points, owners), views.labels[views.numbers == 0]
    shares = np.sqrt(settings.VIEW_WEIGHT / np.bincount(owners), dtype=np.float32)[owners, None]
    residuals = np.concatenate(
        [shares * (points - examples[owners]), examples - class_means(examples, labels)[labels]]
    )
    covariance = residuals.T @ residuals
    mean_variance = max(float(np.trace(covariance)) / len(gains), 1e-12)
    return inverse_root(covariance / mean_variance + np.eye(len(gains), dtype=np.float32))


def _similar_classes(
    classes: Integers, means: Floats, counts: Integers, most: int
) -> list[Integers]:
    """Halve the classes between two far ones until each part has at most `most` anchors."""
    if counts[classes].sum() <= most or len(classes) == 1:
        return [classes]
    points = means[classes]
    one = points[(points @ points.mean(axis=0)).argmin()]
    other = points[(points @ one).argmin()]
    halves = np.array_split(classes[np.argsort(points @ (one - other), kind="stable")], 2)
    return [part for half in halves for part in _similar_classes(half, means, counts, most)]
