import numpy as np
import pytest

from fewsight.toolkit import Estimate
from fewsight.toolkit.methods.interface import Answers
from fewsight.toolkit.methods.metrics import auroc, task_figures


@pytest.mark.parametrize(
    ("known", "unknown", "expected"),
    [([0, 1], [2, 3], 1), ([2, 3], [0, 1], 0), ([1, 1], [1], 0.5), ([0, 2, 4], [1, 4], 3.5 / 6)],
)
def test_auroc_counts_pairs(known, unknown, expected):
    assert auroc(np.array(known), np.array(unknown)) == pytest.approx(expected)


def test_a_tasks_figures():
    scores = np.array([-1.0, 2.0, -3.0, 1.0, 3.0])

    figures = task_figures(
        Answers(np.array([0, 1, 0, 0, 0]), scores, scores > 0), np.array([0, 1, 1])
    )

    # Both unknowns are found, with one false alarm: precision 2/3, recall 1.
    expected = {"accuracy": 2 / 3, "auroc": 5 / 6, "detection_accuracy": 0.8, "f1": 0.8}
    assert figures == pytest.approx(expected)


def test_intervals_plain_and_paired():
    first, second = Estimate.of([0.0, 1.0, 0.5]), Estimate.of([0.25, 1.25])

    assert (first.mean, first.interval) == pytest.approx((0.5, 1.96 * 0.5 / 3**0.5))
    assert f"{second.less(first):+}" == "+25.00 ± 0.00"
