from types import SimpleNamespace

import numpy as np
import pytest

from fewsight.toolkit.methods.baseline import Baseline
from fewsight.toolkit.methods.protonet import ProtoNet
from fewsight.toolkit.methods.snatcher import SnatcherL
from fewsight.toolkit.model.starting_point import StartingPoint

START = StartingPoint(1.0, np.zeros(1))


def task(queries, support=((0.0,), (2.0,)), labels=(0, 1)):
    given = {"queries": queries, "support": support, "labels": labels}
    return SimpleNamespace(**{name: np.array(values).copy for name, values in given.items()})


def test_protonet_scores_the_odds_against_its_best_class():
    (answers,) = ProtoNet(START).solve([task([[0.5], [3.0]])])

    assert answers.nearest.tolist() == [0, 1]
    assert answers.unknown_score == pytest.approx([0.25 - 2.25, 1 - 9])


def test_snatcher_scores_how_far_the_set_moves():
    (answers,) = SnatcherL(START).solve([task([[0.5], [5.0]])])

    assert answers.unknown_score == pytest.approx([0.25, 9])
    assert answers.rejected.tolist() == [False, True]


@pytest.mark.parametrize("is_cosine", [False, True])
def test_a_baseline_head_is_the_same_alone_and_among_others(is_cosine):
    labels = [0, 0, 1, 1, 2, 2]
    supports = np.random.default_rng(0).normal(size=(3, 6, 32)).astype(np.float32)
    tasks = [task(support, support, labels) for support in supports]

    *_, together = Baseline(is_cosine, 0).solve(tasks)
    (alone,) = Baseline(is_cosine, 0).solve(tasks[2:])

    assert alone.nearest.tolist() == labels
    assert alone.unknown_score == pytest.approx(together.unknown_score, abs=1e-4)
