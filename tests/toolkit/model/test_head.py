import math
from dataclasses import replace

import numpy as np
import pytest

from fewsight.toolkit.model.head import PrototypeHead, class_means, project

# From the point (1, 0), the squared distances are 1 and 5 to the classes, and 4 to the open one.
HEAD = PrototypeHead(
    prototypes=np.array([[0.0, 0.0], [0.0, 2.0]]),
    open_prototype=np.array([3.0, 0.0]),
    a=0.5,
    b=0.25,
    temperature=2.0,
    offsets=np.array([0.1, 7.0]),
    projection=None,
)
POINT = np.array([[1.0, 0.0]])


def test_the_score_follows_the_formula():
    scores = HEAD.score(POINT)

    assert scores.classes.tolist() == [[-0.5, -2.5]]
    assert scores.unknown_score[0] == pytest.approx(-1 + 0.25 + 0.5 - 0.1)


def test_the_pool_may_be_the_log_sum_exp():
    score = replace(HEAD, pool="logsumexp").score(POINT).unknown_score[0]

    assert score == pytest.approx(-0.85 - math.log(math.exp(-0.5) + math.exp(-2.5)))


def test_probabilities_leave_a_share_for_unknown():
    total = math.exp(-0.5) + math.exp(-2.5) + math.exp(-0.85)

    assert HEAD.score(POINT).probabilities[0, 0] == pytest.approx(math.exp(-0.5) / total)


def test_a_threshold_moves_only_the_offsets():
    moved = HEAD.with_threshold(-0.2)

    assert moved.b == HEAD.b
    assert moved.score(POINT).unknown_score[0] == pytest.approx(-1 + 0.5 + 0.2)


def test_a_projection_normalises_before_and_after():
    z = project(np.array([[10.0, 10.0]]), np.diag([3.0, 4.0]))

    assert z[0] == pytest.approx([0.6, 0.8])


def test_class_means_take_labels_in_any_order():
    assert class_means(np.array([[1.0], [5.0], [3.0]]), np.array([1, 0, 1])).tolist() == [[5], [2]]


def test_one_row_scores_as_it_does_among_many():
    random = np.random.default_rng(0)
    head, points = replace(HEAD, projection=random.normal(size=(2, 2))), random.normal(size=(50, 2))

    alone = [head.score(point[None]).unknown_score[0] for point in points]

    assert alone == pytest.approx(head.score(points).unknown_score)
