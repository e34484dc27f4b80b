"""OFL-Lite on the head alone, from cached embeddings."""

from __future__ import annotations

from collections import deque
from dataclasses import replace

import numpy as np
import torch

from ...toolkit.arrays import Floats, Integers
from ...toolkit.methods.classifier import OpenSetClassifier
from ...toolkit.methods.ofl import Recipe, transfer
from ...toolkit.model.head import Head
from .instant import fit_instant


def head_recipe(class_count: int) -> Recipe:
    """A prototype sees 1/N of the loss, so its rate grows with N."""
    return Recipe(
        steps=50, prototype_rate=1.5e-4 * class_count, a_rate=1e-5, b_rate=0.5, pseudo_open="each"
    )


def fit_head(embeddings: Floats, labels: Integers, device: torch.device) -> Head:
    """The closed-form head, with prototypes pushed away from the other classes' examples."""
    start = fit_instant(embeddings, labels)
    if len(start.prototypes) < 2:
        return start
    classifier = OpenSetClassifier(balanced(start, embeddings, labels)).to(device)
    cached = torch.tensor(embeddings, device=device)
    steps = transfer(
        classifier,
        lambda batch: cached[batch],
        torch.tensor(labels),
        head_recipe(len(start.prototypes)),
        torch.Generator(),
    )
    deque(steps, maxlen=0)
    return classifier.to_head()


def balanced(head: Head, embeddings: Floats, labels: Integers) -> Head:
    """Start `b` halfway between the examples' own classes and their next best."""
    scores = head.score(embeddings)
    is_own = labels[:, None] == np.arange(len(head.prototypes))
    own, rival = scores.classes[is_own], np.where(is_own, -np.inf, scores.classes).max(axis=1)
    return replace(head, b=head.b + float(((own + rival) / 2 - scores.unknown).mean()))
