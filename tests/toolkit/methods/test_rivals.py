import numpy as np
import pytest

from fewsight.toolkit.methods import baseline, protonet, snatcher
from fewsight.toolkit.model.starting_point import StartingPoint

START = StartingPoint(1.0, np.zeros(1))
SUPPORT, LABELS = np.array([[0.0], [2.0]]), np.array([0, 1])


def test_protonet_scores_the_odds_against_its_best_class():
    answers = protonet.score(protonet.fit(START, SUPPORT, LABELS), np.array([[0.5], [3.0]]))

    assert answers.nearest.tolist() == [0, 1]
    assert answers.unknown_score == pytest.approx([0.25 - 2.25, 1 - 9])


def test_snatcher_scores_how_far_the_set_moves():
    answers = snatcher.score(snatcher.fit(START, SUPPORT, LABELS), np.array([[0.5], [5.0]]))

    assert answers.unknown_score == pytest.approx([0.25, 9])
    assert answers.rejected.tolist() == [False, True]


@pytest.mark.parametrize("is_cosine", [False, True])
def test_a_baseline_head_is_the_same_alone_and_among_others(is_cosine):
    supports = np.random.default_rng(0).normal(size=(3, 6, 32)).astype(np.float32)
    labels = np.array([0, 0, 1, 1, 2, 2])

    together = baseline.score(baseline.fit(supports, labels, is_cosine, 0), list(supports))
    (alone,) = baseline.score(baseline.fit(supports[2:], labels, is_cosine, 0), [supports[2]])

    assert alone.nearest.tolist() == labels.tolist()
    assert alone.unknown_score == pytest.approx(together[2].unknown_score, abs=1e-4)
