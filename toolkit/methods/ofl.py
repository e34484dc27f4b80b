"""Stage 2 of OAL-OFL: open-set free transfer learning (section 3.2 of the paper).

The one loop that tunes a classifier, and optionally an encoder, on a task's support set.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from .classifier import OpenSetClassifier

Embed = Callable[[Tensor], Tensor]  # indices of S support pictures in, S x D embeddings out


@dataclass(frozen=True)
class Recipe:
    """Rates are those of SGD with momentum; the encoder may take Adam's steps instead."""

    steps: int
    prototype_rate: float
    a_rate: float
    b_rate: float
    encoder_rate: float = 0.0
    encoder_optimizer: Literal["sgd", "adam"] = "sgd"
    momentum: float = 0.9
    weight_decay: float = 0.0
    batch: int | None = None  # support pictures a step; None for all
    pseudo_open: Literal["one", "each"] = "one"  # which classes play unknown in a step


def closed_loss(logits: Tensor, labels: Tensor, weights: Tensor | None = None) -> Tensor:
    """Eq. 2, averaged over pictures."""
    losses = functional.cross_entropy(logits, labels, reduction="none")
    return losses.mean() if weights is None else (weights * losses).sum() / weights.sum()


def open_loss(logits: Tensor, weights: Tensor | None = None) -> Tensor:
    """Eq. 2 with the open set as every picture's label."""
    labels = torch.full((len(logits),), logits.shape[1] - 1, device=logits.device)
    return closed_loss(logits, labels, weights)


def masked_loss(logits: Tensor, labels: Tensor, weights: Tensor | None = None) -> Tensor:
    """Eq. 3: without its own class, a picture belongs to the open set."""
    own = labels[:, None] == torch.arange(logits.shape[1], device=logits.device)
    return open_loss(logits.masked_fill(own, -torch.inf), weights)


def lite_loss(logits: Tensor, labels: Tensor, pseudo_open: int) -> Tensor:
    """Eq. 6: one class leaves the classifier, and its pictures stand for the open set."""
    columns = torch.arange(logits.shape[1], device=logits.device)
    logits = logits.masked_fill(columns == pseudo_open, -torch.inf)
    is_open = labels == pseudo_open
    return closed_loss(logits[~is_open], labels[~is_open]) + open_loss(logits[is_open])


def transfer(
    classifier: OpenSetClassifier,
    embed: Embed,
    labels: Tensor,
    recipe: Recipe,
    generator: torch.Generator,
    encoder_parameters: Sequence[nn.Parameter] = (),
) -> Iterator[Tensor]:
    """Run OFL-Lite in place, yielding each step's loss. `labels` are 0 to N-1, on the CPU."""
    optimizers = _optimizers(classifier, encoder_parameters, recipe)
    device = classifier.prototypes.device
    # Every class counts the same, however many pictures it has.
    weights = 1 / torch.bincount(labels)[labels]
    for batch in _batches(len(labels), recipe, generator):
        logits, targets = classifier(embed(batch)), labels[batch].to(device)
        if recipe.pseudo_open == "each":
            shares = weights[batch].to(device)
            loss = closed_loss(logits, targets, shares) + masked_loss(logits, targets, shares)
        else:
            present = labels[batch].unique()
            chosen = present[torch.randint(len(present), (), generator=generator)]
            loss = lite_loss(logits, targets, int(chosen))
        for optimizer in optimizers:
            optimizer.zero_grad()
        loss.backward()
        for optimizer in optimizers:
            optimizer.step()
        yield loss.detach()


def _batches(count: int, recipe: Recipe, generator: torch.Generator) -> Iterator[Tensor]:
    if recipe.batch is None or recipe.batch >= count:
        yield from [torch.arange(count)] * recipe.steps
        return
    queue = torch.empty(0, dtype=torch.long)
    for _ in range(recipe.steps):
        if len(queue) < recipe.batch:
            queue = torch.cat([queue, torch.randperm(count, generator=generator)])
        batch, queue = queue[: recipe.batch], queue[recipe.batch :]
        yield batch


def _optimizers(
    classifier: OpenSetClassifier, encoder_parameters: Sequence[nn.Parameter], recipe: Recipe
) -> list[torch.optim.Optimizer]:
    # The open prototype is in no group: Lite freezes it, since pseudo-unknowns would overfit it.
    groups = [
        {"params": [classifier.prototypes], "lr": recipe.prototype_rate},
        {"params": [classifier.a], "lr": recipe.a_rate},
        {"params": [classifier.b], "lr": recipe.b_rate},
    ]
    optimizers: list[torch.optim.Optimizer] = []
    if encoder_parameters and recipe.encoder_optimizer == "adam":
        optimizers.append(torch.optim.Adam(encoder_parameters, lr=recipe.encoder_rate))
    elif encoder_parameters:
        groups.append({"params": list(encoder_parameters), "lr": recipe.encoder_rate})
    sgd = torch.optim.SGD(groups, momentum=recipe.momentum, weight_decay=recipe.weight_decay)
    return [*optimizers, sgd]
