import numpy as np
import pytest

from fewsight.runtime.adaptation.calibration.cross_fitting import cross_fit
from fewsight.runtime.adaptation.calibration.threshold import HeldOutScores, choose_threshold
from fewsight.runtime.adaptation.fitting.instant import (
    TEMPERATURE,
    fit_instant,
    within_class_whitening,
)


def threshold(known, unknown):
    return choose_threshold(
        HeldOutScores(np.array(known), np.array(unknown), np.array([-9.0]), -10.0)
    )


def test_equal_spreads_meet_halfway():
    assert threshold([-3.0, -1.0], [1.0, 3.0]) == (pytest.approx(0), "balanced")


def test_far_stand_ins_do_not_pull_the_threshold_away_from_tight_knowns():
    value, _ = threshold([-0.1, 0.1] * 20, [9.9, 10.1] * 20)

    assert value == pytest.approx(2)


def test_without_held_out_knowns_the_threshold_lies_below_the_unknowns():
    assert threshold([], [-1.0, 1.0]) == (pytest.approx(-2), "unknowns only")


@pytest.mark.parametrize("is_costly", [False, True])
def test_no_example_is_scored_by_a_head_that_saw_it(is_costly):
    labels = np.repeat(np.arange(6), 4)
    # Examples are orthogonal, so a head is near one only if it has seen it.
    embeddings = np.eye(24, dtype=np.float32)

    def fit(members, member_labels):
        return fit_instant(embeddings[members], member_labels), embeddings

    held_out = cross_fit(fit, labels, folds=3, is_costly=is_costly)

    orthogonal = (2 - 0.2 * 2) / TEMPERATURE
    assert held_out.as_unknown == pytest.approx(orthogonal, abs=1e-3)
    assert np.isfinite(held_out.as_known).sum() >= 12
    assert np.nanmin(held_out.as_known) == pytest.approx(orthogonal, abs=1e-3)


def test_whitening_shrinks_only_what_varies_within_a_class():
    vectors = np.array([[1.0, 0], [-1, 0], [1, 5], [-1, 5]])

    whitening = within_class_whitening(vectors, np.array([0, 0, 1, 1]))

    # The eigenvalues are 1 and 0, and twice their mean is added to both.
    assert whitening == pytest.approx(np.diag([0.5**0.5, 1]))
