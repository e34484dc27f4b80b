import numpy as np
import pytest

from fewsight.toolkit.evaluation.metrics import auroc


@pytest.mark.parametrize(
    ("known", "unknown", "expected"),
    [([0, 1], [2, 3], 1), ([2, 3], [0, 1], 0), ([1, 1], [1], 0.5), ([0, 2, 4], [1, 4], 3.5 / 6)],
)
def test_auroc_counts_pairs(known, unknown, expected):
    assert auroc(np.array(known), np.array(unknown)) == pytest.approx(expected)
