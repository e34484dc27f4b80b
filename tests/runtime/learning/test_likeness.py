"""On points of a circle, whose cosine distances follow from their angles."""

from dataclasses import replace

import numpy as np
import pytest

from fewsight.runtime.journal.entries import Entry
from fewsight.runtime.learning.drift import drift_warnings, example_score
from fewsight.runtime.learning.grouping import group_alike
from fewsight.runtime.learning.likeness import ExampleSpace
from fewsight.toolkit.model.examples import UNKNOWN, Examples
from fewsight.toolkit.model.storage import StoredModel


def at(*degrees):
    return np.stack([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))], 1).astype("f4")


def apart(degrees):
    return 1 - np.cos(np.radians(degrees))


SPACE = ExampleSpace(["a", "b"], np.array([0, 1, UNKNOWN]), at(0, 60, 180), apart(10), apart(10))


@pytest.mark.parametrize(
    ("degrees", "label", "reason"),
    [
        (2, 0, None),
        (2, 2, "It looks just like an example of 'a'."),
        (178, 0, "It looks just like a picture of an unknown thing."),
        (20, 1, "It looks much more like 'a' than like 'b'."),
        (28, 1, None),  # in between
        (-140, 0, None),  # another look, far from both
        (20, UNKNOWN, None),  # a look-alike
    ],
)
def test_what_contradicts_the_examples(degrees, label, reason):
    assert SPACE.contradiction(at(degrees)[0], label) == reason


@pytest.mark.parametrize(
    ("degrees", "reason"),
    [(3.8, None), (0, "It looks much more like 'a' than like 'b'.")],
)
def test_a_picture_that_is_close_to_two_look_alikes_may_be_either(degrees, reason):
    look_alikes = replace(SPACE, vectors=at(0, 8, 180))  # Within 8.4 degrees is close.

    assert look_alikes.contradiction(at(degrees)[0], 1) == reason


def test_the_typical_are_added_before_a_stray_and_duplicates_never():
    offered = dict(zip("pqrstu", at(1, 29, 30, 31, 32, -20), strict=True))

    assert SPACE.worth_adding(offered, 0, 1) in (["r"], ["s"])
    assert len(chosen := SPACE.worth_adding(offered, 0, 9)) == 2
    assert chosen[1] == "u"


def test_look_alikes_part_while_a_varied_thing_stays_together():
    brands = [*np.linspace(0, 1, 12), *np.linspace(3, 4, 12)]  # nearer than two views of the next
    varied, lone = [90, 94, 98], [200]

    found = group_alike(at(*brands, *varied, *lone), close=apart(1.5), far=apart(20))

    assert sorted(map(sorted, found)) == [[*range(12)], [*range(12, 24)], [24, 25, 26], [27]]
    assert next(group for group in found if 24 in group)[0] == 25


def test_many_identical_pictures_are_one_group():
    assert [len(group) for group in group_alike(at(*[5] * 100), apart(1), apart(9))] == [100]


def test_drift_is_told_for_its_camera_and_unknown_things_are_no_drift():
    def events(camera, scores):
        messages = ({"status": "known", "camera": camera, "unknown_score": s} for s in scores)
        return [Entry(0, None, message, 0, None) for message in messages]

    mended = events("mended", [-3] * 20 + [2] * 200)
    others, too_few = events("others", [-3, 5, 5] * 20), events("new", [2] * 29)

    (warning,) = drift_warnings([*mended, *others, *too_few, *events("dim", [-0.1] * 99)], -4)

    assert warning.startswith("The last 60 events of dim look much less like")


def test_drift_is_measured_from_held_out_scores_and_not_from_those_learnt_by_heart(model):
    examples = Examples.read(stored := StoredModel.open(model))

    def usual(*held_out):
        return example_score(stored, replace(examples, as_known=np.repeat(held_out, 5)))

    assert (usual(-1, -2, -7), usual(np.nan, np.nan, np.nan), usual(1, 2, 3)) == (-2, 0, 0)
