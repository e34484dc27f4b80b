"""The prototype head in closed form: whitened class means around an open prototype."""

from __future__ import annotations

import numpy as np

from ....toolkit.common.arrays import Floats, Integers
from ....toolkit.model.head import PrototypeHead, class_means, project, unit

TEMPERATURE = 0.06
OPEN_WEIGHT = 0.2  # `a`: how much likeness to all classes at once counts against a picture
SHRINKAGE = 2.0  # mean eigenvalues added to the within-class covariance


def fit_prototypes(
    embeddings: Floats, labels: Integers, emphasis: Floats | None = None
) -> PrototypeHead:
    """A head for P x D embeddings with labels 0 to N-1; its offsets are not yet calibrated."""
    gains = np.ones_like(embeddings[0]) if emphasis is None else emphasis
    projection = gains[:, None] * within_class_whitening(unit(embeddings * gains), labels)
    prototypes = unit(class_means(project(embeddings, projection), labels))
    return PrototypeHead(
        prototypes=prototypes,
        open_prototype=unit(prototypes.mean(axis=0)),
        a=OPEN_WEIGHT,
        b=0.0,
        temperature=TEMPERATURE,
        offsets=np.zeros(len(prototypes), np.float32),
        projection=projection,
    )


def within_class_whitening(vectors: Floats, labels: Integers) -> Floats:
    """The D x D map that shrinks the directions in which examples of one class differ."""
    residuals = (vectors - class_means(vectors, labels)[labels]).astype(np.float64)
    count, dimension = residuals.shape
    # Either Gram matrix has the covariance's spectrum; take the smaller.
    is_wide = count < dimension
    values, axes = np.linalg.eigh(residuals @ residuals.T if is_wide else residuals.T @ residuals)
    varies = values > 1e-9
    values, axes = values[varies], axes[:, varies]
    if is_wide:
        axes = residuals.T @ axes / np.sqrt(values)
    gains = (1 + values * dimension / (SHRINKAGE * values.sum())) ** -0.5
    whitening: Floats = (np.eye(dimension) + (axes * (gains - 1)) @ axes.T).astype(np.float32)
    return whitening
