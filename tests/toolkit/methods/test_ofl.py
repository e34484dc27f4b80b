from dataclasses import replace

import numpy as np
import pytest
import torch

from fewsight.toolkit.methods.classifier import OpenSetClassifier
from fewsight.toolkit.methods.ofl import BaseSet, paper_recipe, transfer
from fewsight.toolkit.model.starting_point import StartingPoint

POINTS = torch.randn(12, 4, generator=torch.Generator().manual_seed(0))
LABELS = torch.arange(3).repeat_interleave(2)
START = StartingPoint(4.0, np.ones(4, np.float32)).head(POINTS[:6].numpy(), LABELS.numpy())


def tuned(recipe, base=None):
    classifier = OpenSetClassifier(START)
    losses = list(
        transfer(classifier, POINTS.__getitem__, LABELS, recipe, torch.Generator(), None, base)
    )
    return classifier.to_head(), losses


def test_lite_leaves_the_open_classifier_untouched_but_not_a_or_b():
    head, _ = tuned(paper_recipe(has_base=False))

    assert np.array_equal(head.open_prototype, START.open_prototype)
    assert head.a != 1
    assert head.b != 0
    assert not np.array_equal(head.prototypes, START.prototypes)


def test_a_base_set_moves_the_open_classifier_and_lowers_the_loss():
    head, losses = tuned(paper_recipe(has_base=True), BaseSet(6, lambda rows: POINTS[6:][rows] + 2))

    assert np.abs(head.open_prototype - START.open_prototype).max() > 0.01
    assert len(losses) == 300
    assert sum(losses[-20:]) < sum(losses[:20])


def test_the_regulariser_holds_the_model_near_its_start():
    base = BaseSet(6, POINTS[6:].__getitem__)
    held = replace(base, teacher=lambda rows: OpenSetClassifier(START)(POINTS[6:][rows]).detach())

    free, regularised = (tuned(paper_recipe(True), given)[0] for given in (base, held))

    assert 0 < regularised.b < free.b


@pytest.mark.parametrize(("has_base", "rate"), [(True, 2e-3), (False, 2e-4)])
def test_the_paper_recipe_takes_the_sgd_steps_of_table_7(has_base, rate):
    """With one class and one picture, `b` can be followed by hand."""
    start = replace(START, prototypes=START.prototypes[:1], offsets=START.offsets[:1], b=1.0)
    classifier, base = OpenSetClassifier(start), BaseSet(1, lambda _: POINTS[6:7])
    steps = transfer(
        classifier,
        POINTS.__getitem__,
        LABELS[:1],
        replace(paper_recipe(has_base), pseudo_open="none"),
        torch.Generator(),
        base=base if has_base else None,
    )

    b, velocity = 1.0, 0.0
    for _ in range(300):
        known, other = classifier(POINTS[[0, 6]]).softmax(dim=1)[:, 1].tolist()
        velocity = 0.9 * velocity + known + has_base * (other - 1) + 5e-4 * b
        b -= rate * velocity
        next(steps)

    assert next(steps, None) is None
    assert classifier.b.item() == pytest.approx(b, abs=1e-5)
