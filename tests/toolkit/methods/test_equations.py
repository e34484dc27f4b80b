"""Eq. 1 to 6, against values worked out on paper.

Prototypes lie at 0 and 2 and the open one at 4, on a line; a = 0.5 and b = 1.

    x    class 0   class 1   open
    0       0        -4       -7
    1      -1        -1       -3.5
    2      -4         0       -1
    4     -16        -4        1
"""

from math import exp, log

import numpy as np
import pytest
import torch

from fewsight.toolkit.methods.classifier import LinearClassifier, OpenSetClassifier
from fewsight.toolkit.methods.losses import closed_loss, divergence, masked_loss
from fewsight.toolkit.methods.oal import MetaHead, meta_loss
from fewsight.toolkit.methods.ofl import base_loss, lite_loss
from fewsight.toolkit.methods.task_norm import LayerTaskNorm, near_identity
from fewsight.toolkit.model.starting_point import StartingPoint, TaskNorm

START = StartingPoint(1.0, np.array([4.0], np.float32), a=0.5, b=1.0)
SUPPORT = torch.tensor([[[-1.0], [1.0]], [[1.5], [2.5]]])
HEAD = START.head(SUPPORT.flatten(0, 1).numpy(), np.array([0, 0, 1, 1]))

AT_0_IS_CLASS_0 = log(1 + exp(-4) + exp(-7))
AT_1_IS_CLASS_0 = log(2 + exp(-2.5))
AT_2_IS_CLASS_1 = log(1 + exp(-4) + exp(-1))
AT_4_IS_OPEN = log(1 + exp(-17) + exp(-5))
AT_1_IS_OPEN_WITHOUT_0 = log(1 + exp(2.5))


def logits(*places):
    return OpenSetClassifier(HEAD)(torch.tensor(places)[:, None].float())


def test_eq_1_is_the_same_in_both_stages_and_without_torch():
    total = exp(-4) + 1 + exp(-1)
    expected = [exp(-4) / total, 1 / total, exp(-1) / total]

    assert MetaHead(START)(SUPPORT, torch.tensor([[2.0]])).softmax(1)[0].tolist() == pytest.approx(
        expected
    )
    assert logits(2).softmax(1)[0].tolist() == pytest.approx(expected)
    scores = HEAD.score(np.array([[2.0]]))
    assert scores.probabilities[0] == pytest.approx(expected[:2])
    assert scores.unknown_score[0] == pytest.approx(log(expected[2] / (1 - expected[2])))


def test_eq_2():
    assert closed_loss(logits(1), torch.tensor([0])).item() == pytest.approx(AT_1_IS_CLASS_0)


def test_eq_3():
    assert masked_loss(logits(1), torch.tensor([0])).item() == pytest.approx(AT_1_IS_OPEN_WITHOUT_0)


@pytest.mark.parametrize("masked", [True, False])
def test_eq_4(masked):
    loss = meta_loss(logits(1, 2), torch.tensor([0, 1]), logits(4), masked)

    mask = (AT_1_IS_OPEN_WITHOUT_0 + log(1 + exp(-3))) / 2
    closed = (AT_1_IS_CLASS_0 + AT_2_IS_CLASS_1) / 2
    assert loss.item() == pytest.approx(AT_4_IS_OPEN + closed + masked * mask)


def test_eq_5():
    loss = base_loss(logits(0, 2), torch.tensor([0, 1]), logits(4))

    expected = (AT_0_IS_CLASS_0 + AT_2_IS_CLASS_1) / 2 + AT_4_IS_OPEN
    assert loss.item() == pytest.approx(expected)


def test_eq_6():
    loss = lite_loss(logits(0, 1, 2), torch.tensor([0, 0, 1]), pseudo_open=1)

    closed = (log(1 + exp(-7)) + log(1 + exp(-2.5))) / 2
    assert loss.item() == pytest.approx(closed + log(1 + exp(-3)), rel=1e-5)


def test_the_linear_classifier_takes_dot_products():
    assert LinearClassifier(HEAD)(torch.tensor([[3.0]])).tolist() == [[0, 6, 7]]


def test_the_divergence_runs_from_the_teacher():
    student, teacher = torch.tensor([[0.5, 0.5]]).log(), torch.tensor([[0.9, 0.1]]).log()

    assert divergence(student, teacher).item() == pytest.approx(0.9 * log(1.8) + 0.1 * log(0.2))


def test_layer_task_norm_blends_both_kinds_of_statistics():
    norm = TaskNorm(np.full(2, 2, np.float32), np.ones(2, np.float32), np.array(0, np.float32))
    prototypes = np.array([[0, 2], [4, 6]], np.float32)

    # The first entry's row is {0, 2} and its column {0, 4}: together, mean 1.5 and variance 2.75.
    assert norm(prototypes)[0, 0] == pytest.approx(1 - 2 * 1.5 / 2.75**0.5, abs=1e-4)
    in_torch = LayerTaskNorm(norm)(torch.tensor(prototypes)).detach().numpy()
    assert in_torch == pytest.approx(norm(prototypes), abs=1e-5)


def test_layer_task_norm_starts_on_the_scale_of_raw_queries():
    prototypes = np.random.default_rng(0).normal(30, 10, (5, 640)).astype(np.float32)

    assert np.abs(near_identity(prototypes)(prototypes) - prototypes).mean() < 1
