from dataclasses import replace

import numpy as np
import pytest
import torch

from fewsight.runtime.adaptation import settings, view_plan
from fewsight.runtime.adaptation.heads.kernel import tuning
from fewsight.runtime.adaptation.heads.kernel.class_thresholds import with_class_thresholds
from fewsight.runtime.adaptation.heads.kernel.draft import choose_orientation, cross_validated
from fewsight.runtime.adaptation.heads.kernel.regression import Kernel, Regression, inverse_root
from fewsight.toolkit.model.examples import UNKNOWN, Examples, compressed
from fewsight.toolkit.model.head import unit
from fewsight.toolkit.model.kernel_head import KernelHead
from fewsight.toolkit.model.manifest import Centre, KernelSettings
from fewsight.toolkit.model.views import Views

SETTINGS = KernelSettings(orientation="any", is_orientation_automatic=False)
KERNEL = Kernel(np.ones(32, np.float32), 4.0)


def clusters(classes=5, shots=4, telling=slice(None), seed=0):
    """Each example and two views of it. Only the `telling` dimensions depend on the class."""
    random, labels = np.random.default_rng(seed), np.repeat(np.arange(classes), shots)
    examples = random.standard_normal((len(labels), 32), "f4")
    examples[:, telling] += 2 * random.standard_normal((classes, 32), "f4")[labels, telling]
    rows = [examples + n * random.standard_normal(examples.shape, "f4") for n in (0, 0.5, 0.5)]
    pictures, numbers = np.tile(np.arange(len(labels)), 3), np.arange(3).repeat(len(labels))
    return Views.unscored(pictures, numbers, np.tile(labels, 3), np.concatenate(rows))


def ridge(anchors, labels, points):
    def kernel(rows):
        return np.exp(4 * (rows.astype(float) @ anchors.T - 1))

    gram = kernel(anchors) + 0.1 * np.eye(len(anchors))
    return kernel(points) @ np.linalg.solve(gram, labels[:, None] == np.unique(labels))


def test_the_root_inverts_a_matrix_that_is_halved_twice():
    rows = np.random.default_rng(0).standard_normal((250, 300), "f4")

    root = inverse_root(matrix := rows @ rows.T)

    assert np.abs(root @ root.T @ matrix - np.eye(250)).max() < 1e-3


def test_held_out_outputs_are_those_of_plain_ridge_regression():
    views, asked = clusters(), clusters(seed=1).embeddings[:2]
    regression = Regression(views, KERNEL)
    anchors, points = (regression.head.project(rows) for rows in (views.embeddings, asked))

    outputs, rivals = regression.held_out(asked, np.array([2, -1]))

    known, unknown = ridge(anchors, views.labels, points)
    expected = [[known[2], np.delete(known, 2).max(), np.nan], [np.nan, np.nan, unknown.max()]]
    np.testing.assert_allclose(outputs, expected, atol=1e-4)
    assert rivals.tolist() == [[0, 1, 3, 4][np.delete(known, 2).argmax()], unknown.argmax()]


def test_no_view_is_scored_by_a_head_that_saw_its_picture():
    views = clusters(classes=2, shots=5)
    # A picture's views are alike, and unlike every other picture.
    views = replace(views, embeddings=np.eye(32, dtype=np.float32)[views.pictures])

    head, scored = cross_validated(views, replace(KERNEL, sharpness=10.0))

    assert head.outputs(head.project(views.embeddings)).max(axis=1).min() > 0.9
    assert np.abs(scored.outputs).max() < 0.01


def test_a_large_model_is_fitted_in_groups_and_stored_whole(monkeypatch):
    monkeypatch.setattr(settings, "MAX_UNGROUPED_ANCHORS", 100)
    monkeypatch.setattr(settings, "MAX_ANCHORS_PER_GROUP", 50)

    head, views = cross_validated(clusters(classes=16), KERNEL)

    assert [len(group.anchors) for group in head.groups] == [48] * 4
    assert (views.outputs[:, 0] > views.outputs[:, 1]).mean() > 0.95
    stored = KernelHead.from_arrays(head.to_arrays(), head.temperature)
    assert np.array_equal(stored.score(views.embeddings).nearest, views.labels)


@pytest.mark.parametrize("shots", [1, 4])
def test_a_class_plays_unknown_to_a_head_that_never_saw_it(shots):
    views = clusters(classes=3, shots=shots)

    _, scored = cross_validated(views, KERNEL)

    others = views.keeping(views.labels != 0)
    head = Regression(replace(others, labels=others.labels - 1), KERNEL).head
    expected = head.outputs(head.project(views.embeddings[views.labels == 0]))
    assert scored.outputs[views.labels == 0, 2] == pytest.approx(expected.max(axis=1), abs=1e-5)
    assert scored.rivals[views.labels == 0, 1].tolist() == (1 + expected.argmax(axis=1)).tolist()


def test_a_held_out_picture_counts_at_the_better_of_its_two_looks():
    views = clusters()
    views.embeddings[0] = -views.embeddings[0]
    _, alone = cross_validated(views, KERNEL)
    views.numbers[20] = view_plan.SECOND_LOOK

    _, scored = cross_validated(views, KERNEL)

    assert scored.outputs[0, 0] == alone.outputs[20, 0] > alone.outputs[0, 0] + 0.2
    assert np.array_equal(scored.outputs[1:], alone.outputs[1:])


def offsets(classes, own, impostor=np.nan, real=(), of_views=None, are_frames=False):
    """Return the thresholds where each class's held-out examples get these outputs."""
    head, views = cross_validated(clusters(classes), KERNEL)
    views.outputs[:] = [0, -1, impostor]
    views.outputs[:, 0] = np.resize(own, classes)[views.labels]
    if of_views:
        views.outputs[views.numbers != 0, 0] = of_views
    others = replace(views.keeping(np.zeros(len(real), int)), labels=np.full(len(real), UNKNOWN))
    others.outputs[:] = np.nan
    others.outputs[:, 2] = real
    return with_class_thresholds(head, views.plus(others), are_frames).offsets


def test_among_unlike_classes_a_thing_is_kept_that_gets_under_half_of_its_usual_output():
    assert 0.2 < offsets(3, own=0.9, impostor=0.02).max() < 0.4


def test_among_look_alikes_the_threshold_lies_above_what_they_get():
    assert offsets(10, own=0.9, impostor=0.65) == pytest.approx(0.75, abs=0.03)


def test_a_class_asks_a_quarter_of_its_lead_over_the_others():
    easy, hard = offsets(2, own=[0.9, 0.5], impostor=0.1)

    assert easy - hard == pytest.approx(0.1)


def test_real_unknown_pictures_count_the_more_the_more_there_are():
    none, one, many = (offsets(3, 0.9, 0.02, real=[0.6] * count)[0] for count in (0, 1, 20))

    assert none < one < 0.6 < many < 0.9


@pytest.mark.parametrize(("are_frames", "usual"), [(False, 0.9), (True, 0.6)])
def test_a_lone_class_is_strict_by_its_examples_or_by_the_views_of_frames(are_frames, usual):
    (found,) = offsets(1, own=0.9, of_views=0.6, are_frames=are_frames)

    assert 0.8 * usual < found < 0.9 * usual


def test_one_picture_of_one_thing_asks_less_than_a_new_picture_of_it_usually_gets():
    assert 0.15 < offsets(1, own=np.nan)[0] < 0.3


def test_training_fits_what_the_closed_form_does():
    views, asked = clusters(), unit(clusters(seed=1).embeddings[:4])
    head = Regression(views, Kernel.of(views, SETTINGS, None)).head
    points = torch.tensor(np.concatenate([unit(views.embeddings), asked]))

    found = tuning._outputs(points, views, torch.tensor(SETTINGS.sharpness))

    assert found.numpy() == pytest.approx(head.outputs(head.project(asked)), abs=1e-4)


@pytest.mark.parametrize(("telling", "rises"), [(slice(4), False), (slice(16, 20), True)])
def test_training_weights_the_half_that_tells_the_classes_apart(telling, rises):
    centre, start = Centre(block=1, width=1, weight=1.5), SETTINGS.centre_weight

    found = tuning.tune_kernel(clusters(8, 5, telling), SETTINGS, centre, "cpu", 0)

    assert found.centre_weight > 1.2 * start if rises else found.centre_weight < start / 1.2


@pytest.mark.parametrize(
    ("landing", "earlier", "expected"),
    [
        (0, None, "any"),
        (8, None, "any"),  # 20% is within a standard error, of 6 points, of the usual 15%
        (9, None, "upright"),
        (5, "upright", "upright"),
        (3, "upright", "any"),
        (20, "any", "upright"),
    ],
)
def test_things_stay_upright_if_many_turned_views_land_in_another_class(landing, earlier, expected):
    views = clusters(shots=8)
    views.numbers[80:] = -1
    views.embeddings[80 : 80 + landing] = views.embeddings[-1]

    assert choose_orientation(views, KERNEL, earlier) == expected


def test_views_are_bounded_and_shared_evenly_among_classes(monkeypatch):
    monkeypatch.setattr(view_plan, "framing_of", lambda _: None)
    labels = np.repeat([0, 1, 2], [2, 400, 2000])
    pictures = [str(row).encode() for row in range(len(labels))]
    examples = Examples.unscored(labels, np.zeros((len(labels), 1)), pictures, [""] * len(labels))

    rows, numbers = np.transpose(view_plan.ViewPlanner(examples, 0).training("any"))

    assert np.bincount(labels[rows[numbers != 0]]).tolist() == [14, 593, 593]
    assert np.bincount(labels[rows[numbers == 0]]).tolist() == [2, 300, 300]
    assert set(numbers[labels[rows] == 2]) == {0, -1, -2, -3, 11, 12, 13, 14}


@pytest.mark.parametrize(("count", "each", "in_all"), [(70, 10, 700), (80, 8, 640), (100, 7, 800)])
def test_a_larger_model_has_fewer_views_of_an_example(monkeypatch, count, each, in_all):
    monkeypatch.setattr(view_plan, "framing_of", lambda _: None)
    labels, pictures = np.arange(count) % 10, [str(row).encode() for row in range(count)]
    planner = view_plan.ViewPlanner(
        Examples.unscored(labels, np.zeros((count, 1)), pictures, [""] * count), 0
    )

    training, trial = set(planner.training("any")), set(planner.trial())

    assert len(training) == count * (1 + each)
    assert len(training | trial) == count + in_all
    assert {np.sign(number) for row, number in trial if row == 0} == {-1, 0, 1}


def test_a_model_whose_views_are_all_mild_gets_no_harsh_ones_from_a_change(monkeypatch):
    monkeypatch.setattr(view_plan, "framing_of", lambda _: None)
    examples = Examples.unscored(np.arange(2), np.zeros((2, 1)), [b"a", b"b"], ["", ""])

    plan = view_plan.ViewPlanner(examples, 0).training("any", clusters())

    assert {number for _, number in plan} == {0, 1, 2, -1, -2, -3, -4, -5}


def test_an_example_that_is_smaller_than_the_others_gets_its_second_look_as_a_view():
    pictures = np.zeros((3, 96, 96, 3), np.uint8)
    for picture, margin in zip(pictures, (16, 17, 36), strict=True):
        picture[margin:-margin, margin:-margin] = 255
    stored = list(map(compressed, pictures))
    examples = Examples.unscored(np.zeros(3, int), np.zeros((3, 1)), stored, [""] * 3)
    planner = view_plan.ViewPlanner(examples, 0)

    plan = [entry for entry in planner.training("any") if entry[1] == view_plan.SECOND_LOOK]

    assert [row for row, _ in plan] == [2]
    assert next(planner.pixels(plan)).mean() == pytest.approx(pictures[1].mean(), rel=0.2)


def test_two_unlike_things_from_clips_leave_no_room_beyond_their_views():
    photos = offsets(2, own=0.95, impostor=0.1, of_views=0.75)
    frames = offsets(2, own=0.95, impostor=0.1, of_views=0.75, are_frames=True)

    # On the conveyor clip, an untaught orange gets 0.44, and a taught thing 0.66 or more.
    assert photos.max() < 0.44 < frames.min() <= frames.max() < 0.66
