import numpy as np
import pytest

from fewsight.runtime.adaptation.heads.folds import HeldOut
from fewsight.runtime.adaptation.heads.prototype.calibration import cross_fit, prototype_threshold
from fewsight.runtime.adaptation.heads.prototype.closed_form import (
    fit_prototypes,
    within_class_whitening,
)
from fewsight.runtime.adaptation.heads.threshold import HeldOutScores, choose_threshold
from fewsight.toolkit.model.examples import UNKNOWN
from fewsight.toolkit.model.manifest import Target


def threshold(known, unknown):
    return prototype_threshold(np.array(known), np.array(unknown), perfect=-10.0, altered=-9.0)


def test_equal_spreads_meet_halfway():
    assert threshold([-3.0, -1.0], [1.0, 3.0]) == pytest.approx(0)


def test_far_stand_ins_do_not_pull_the_threshold_away_from_tight_knowns():
    value = threshold([-0.1, 0.1] * 20, [9.9, 10.1] * 20)

    assert value == pytest.approx(2)


def test_without_held_out_knowns_the_threshold_lies_below_the_unknowns():
    assert threshold([], [-1.0, 1.0]) == pytest.approx(-2)


@pytest.mark.parametrize("is_costly", [False, True])
def test_no_example_is_scored_by_a_head_that_saw_it(is_costly):
    labels = np.repeat(np.arange(6), 4)
    # Examples are orthogonal, so a head is near one only if it has seen it.
    embeddings = np.eye(24, dtype=np.float32)

    def fit(members, member_labels):
        return fit_prototypes(embeddings[members], member_labels), embeddings

    held_out = cross_fit(fit, labels, folds=3, is_costly=is_costly)

    orthogonal = (2 - 0.2 * 2) / 0.06
    assert held_out.as_unknown == pytest.approx(orthogonal, abs=1e-3)
    assert np.isfinite(held_out.as_known).sum() >= 12
    assert np.nanmin(held_out.as_known) == pytest.approx(orthogonal, abs=1e-3)


def test_whitening_shrinks_only_what_varies_within_a_class():
    vectors = np.array([[1.0, 0], [-1, 0], [1, 5], [-1, 5]])

    whitening = within_class_whitening(vectors, np.array([0, 0, 1, 1]))

    # The eigenvalues are 1 and 0, and twice their mean is added to both.
    assert whitening == pytest.approx(np.diag([0.5**0.5, 1]))


@pytest.mark.parametrize("spread", [0.01, 1.0])
@pytest.mark.parametrize(("aim", "sign"), [("keep", 1), ("reject", -1)])
def test_a_higher_aim_moves_the_threshold_further_and_in_the_end_past_the_default(
    aim, sign, spread
):
    noise = spread * np.random.default_rng(0).standard_normal((2, 40))
    evidence = HeldOutScores(noise[0] - 1, noise[1] + 1, np.ones(40, bool), 0.0, 1.0)
    aims = (Target(aim=aim, share=percent / 100) for percent in range(50, 100))

    found = sign * np.array([choose_threshold(evidence, target)[0] for target in aims])

    assert (np.diff(found) >= 0).all()
    assert found[0] < 0 < found[-1]


def test_one_unknown_picture_counts_a_tenth_as_much_as_the_held_out_classes():
    labels = np.array([0] * 50 + [UNKNOWN])
    held_out = HeldOut(np.full(51, np.nan), np.array([2.0] * 50 + [-9.0]), labels)

    evidence = HeldOutScores.of(held_out, labels, lambda _, unknown: unknown.mean())

    assert evidence.default == pytest.approx((10 * 2 - 9) / 11)


def test_an_aim_to_reject_is_met_where_one_picture_counts_many_times():
    unknown = np.array([*[-1.0] * 15, *np.linspace(0, 1, 85)], np.float32)
    evidence = HeldOutScores(np.zeros(0, np.float32), unknown, np.zeros(0, bool), 0.0, 1.0)

    threshold, _ = choose_threshold(evidence, Target(aim="reject", share=0.9))

    assert (unknown > threshold).all()
    assert threshold == pytest.approx(-1)
