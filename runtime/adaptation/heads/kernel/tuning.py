"""OFL-Lite on the kernel head: it learns how likeness is measured.

Each step fits the closed form to some examples of some classes. The examples that it leaves out
must get their class, and the classes that it leaves out are pseudo-open (Eq. 6). The weights of
the anchors themselves are never trained, so a later change to the classes can find them again.
"""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from .....toolkit.common.arrays import Integers
from .....toolkit.common.progress import track
from .....toolkit.methods.losses import closed_loss, open_loss
from .....toolkit.model.manifest import Centre, KernelSettings
from .....toolkit.model.views import Views
from ...settings import (
    KERNEL_STEPS,
    MIN_CLASSES_TO_TRUST_TUNING,
    MIN_VIEW_DISTANCE,
    RIDGE,
    VIEW_WEIGHT,
)

_RATES = (0.1, 0.03, 0.1, 0.1)  # of the centre's emphasis, the sharpness, the logits' scale and b
_BETAS = (0.8, 0.99)  # Adam's
_WAYS, _SHOTS, _OPEN_SHOTS = 10, 5, 4  # at most, in a step


def tune_kernel(
    views: Views, settings: KernelSettings, centre: Centre | None, device: torch.device, seed: int
) -> KernelSettings:
    """Return the settings with the centre's weight and the sharpness that training found."""
    views = views.keeping(views.labels >= 0)
    labels, owners = views.labels[views.numbers == 0], views.owners()
    if labels.max() == 0 or np.bincount(labels).max() == 1:
        return settings
    random = np.random.default_rng(seed)
    embeddings = torch.tensor(views.embeddings, device=device)
    learnt, mean, variance = torch.zeros((3, len(_RATES)), device=device)
    rates = torch.tensor(_RATES, device=device)
    is_centre = torch.arange(embeddings.shape[1], device=device) >= embeddings.shape[1] // 2
    path = []
    for step in track(range(1, KERNEL_STEPS + 1), "Training the head", KERNEL_STEPS):
        learnt = learnt.detach().requires_grad_()
        emphasis, sharpness, scale, b = learnt  # The first three are logarithms of factors.
        support, known, unknown = (np.isin(owners, part) for part in _episode(labels, random))
        rows = np.concatenate([np.flatnonzero(part) for part in (support, known, unknown)])
        points = embeddings[rows]
        if centre:
            gain = emphasis.exp() * settings.centre_weight / centre.weight
            points = points * torch.where(is_centre, gain, 1)
        classes = np.unique(views.labels[support])
        outputs = _outputs(
            functional.normalize(points),
            views.keeping(support),
            settings.sharpness * sharpness.exp(),
        )
        # Only how well the outputs part known from unknown should count, and not their size.
        outputs = outputs / outputs.amax(dim=1).mean().clamp(min=1e-6)
        logits = 4 * scale.exp() * torch.cat([outputs, (1 + b / 5).expand(len(outputs), 1)], dim=1)
        targets = torch.tensor(np.searchsorted(classes, views.labels[known]), device=device)
        loss = closed_loss(logits[: len(targets)], targets) + open_loss(logits[len(targets) :])
        # Adam, written out: Torch's own imports its compiler, which takes longer than all steps.
        (gradient,) = torch.autograd.grad(loss, learnt)
        mean = gradient.lerp(mean, _BETAS[0])
        variance = gradient.square().lerp(variance, _BETAS[1])
        size = (variance / (1 - _BETAS[1] ** step)).sqrt() + 1e-8
        learnt = learnt.detach() - rates * mean / (1 - _BETAS[0] ** step) / size
        path.append(learnt[:2].tolist())
    trust = min(1, labels.max() / (MIN_CLASSES_TO_TRUST_TUNING - 1))
    factors = np.exp(trust * np.mean(path[KERNEL_STEPS // 2 :], axis=0))
    weight, sharp = (factors * [settings.centre_weight, settings.sharpness]).round(3).tolist()
    return settings.model_copy(update={"centre_weight": weight, "sharpness": sharp})


def _episode(labels: Integers, random: np.random.Generator) -> tuple[Integers, Integers, Integers]:
    """Draw the examples to learn from, the known ones to ask about, and the pseudo-open ones."""
    counts = np.bincount(labels)
    first = random.choice(np.flatnonzero(counts > 1))  # It can give an example to ask about.
    classes = [first, *(c for c in random.permutation(len(counts)) if c != first)][:_WAYS]
    members = [random.permutation(np.flatnonzero(labels == c)) for c in classes]
    closed = members[: len(classes) - max(1, len(classes) // 4)]
    return (
        np.concatenate([rows[-_SHOTS - 1 : -1] if len(rows) > 1 else rows for rows in closed]),
        np.array([rows[-1] for rows in closed if len(rows) > 1]),
        np.concatenate([rows[:_OPEN_SHOTS] for rows in members[len(closed) :]]),
    )


def _outputs(points: Tensor, support: Views, sharpness: Tensor) -> Tensor:
    """Fit the first points, which are `support`, as `Regression` does, and ask the rest."""

    def one_hot(labels: Integers) -> Tensor:
        dense = torch.tensor(np.unique(labels, return_inverse=True)[1])
        return functional.one_hot(dense).to(points)

    def identity(size: int) -> Tensor:
        return torch.eye(size, device=points.device)

    count = len(support.labels)
    is_plain = support.numbers == 0
    anchors = points[:count]
    owners = one_hot(support.owners())
    members = one_hot(support.labels[is_plain])
    examples = (owners / owners.sum(dim=0)).T @ anchors
    shares = (VIEW_WEIGHT / (owners @ owners.sum(dim=0))).sqrt()[:, None]
    between = examples - members @ ((members / members.sum(dim=0)).T @ examples)
    residuals = torch.cat([shares * (anchors - owners @ examples), between])
    residuals = residuals / (residuals.square().sum() / points.shape[1] + 1e-12).sqrt()
    # Woodbury's identity whitens among the residuals, which are fewer than the dimensions.
    factor = torch.linalg.cholesky(residuals @ residuals.T + identity(len(residuals)))
    removed = torch.linalg.solve_triangular(factor, residuals @ points.T, upper=False)
    lengths = (1 - removed.square().sum(dim=0)).clamp(min=1e-6).sqrt()
    products = points @ anchors.T - removed.T @ removed[:, :count]
    cosines = (products / lengths[:, None] / lengths[:count]).clamp(max=1)
    moved = (1 - (anchors * (owners @ anchors[is_plain])).sum(dim=1)).sum()
    distance = (moved / max(1, int((~is_plain).sum()))).clamp(min=MIN_VIEW_DISTANCE)
    kernel = (sharpness / distance * (cosines - 1)).exp()
    weights = torch.linalg.solve(kernel[:count] + RIDGE * identity(count), one_hot(support.labels))
    outputs: Tensor = kernel[count:] @ weights
    return outputs
