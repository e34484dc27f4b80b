import numpy as np
import pytest

from fewsight.runtime import AdaptOptions, FewsightError, Recognizer, adapt
from fewsight.runtime.adaptation import editing
from fewsight.toolkit.model.examples import Examples, picture_key
from fewsight.toolkit.model.head import project, unit
from fewsight.toolkit.model.manifest import Target
from fewsight.toolkit.model.storage import StoredModel
from support.catalogue import patterned
from support.command import fewsight
from support.drawing import save_classes, swatch, swatches

YELLOW = swatches(["yellow"])["yellow"]


def ids(folder):
    return {entry.name: entry.id for entry in StoredModel.open(folder).manifest.classes}


def label(folder, colour):
    return Recognizer.load(folder, precision="fp32").predict(swatch(colour, 0)).label


def test_a_new_class_is_a_mean_in_the_learnt_space_and_all_else_stays(own_model):
    before = StoredModel.open(own_model)
    old = before.head()

    report = editing.add_examples(own_model, "yellow", YELLOW)

    after = StoredModel.open(own_model)
    head, added = after.head(), Examples.read(after).embeddings[-5:]
    assert np.array_equal(head.prototypes[:3], old.prototypes)
    assert np.array_equal(head.projection, old.projection)
    assert (head.a, head.b) == (old.a, old.b)
    assert head.prototypes[3] == pytest.approx(
        unit(project(added, old.projection).mean(axis=0)), abs=1e-5
    )
    assert head.offsets[0] != old.offsets[0]
    assert after.manifest.files["graph"] == before.manifest.files["graph"]
    assert (report.classes["yellow"], report.accuracy, label(own_model, "yellow")) == (
        5,
        1,
        "yellow",
    )


def test_an_instant_model_is_as_if_taught_so_from_the_start(transformer, tmp_path):
    options = AdaptOptions(encoder=transformer, mode="instant")
    adapt(swatches(["blue", "green", "red"]), tmp_path / "edited", options)
    adapt(swatches(["blue", "red", "yellow"]), tmp_path / "direct", options)

    editing.add_examples(tmp_path / "edited", "yellow", YELLOW)
    editing.remove_class(tmp_path / "edited", "green")

    edited, direct = (StoredModel.open(tmp_path / name).head() for name in ("edited", "direct"))
    assert edited.prototypes == pytest.approx(direct.prototypes, abs=1e-4)
    assert edited.offsets == pytest.approx(direct.offsets, abs=1e-3)
    assert ids(tmp_path / "edited") == {"blue": 0, "red": 2, "yellow": 3}


def test_adding_and_removing_a_class_restores_the_threshold(own_model):
    before = StoredModel.open(own_model).head()

    editing.add_examples(own_model, "violet", swatches(["violet"])["violet"])
    editing.remove_class(own_model, "violet")

    assert StoredModel.open(own_model).head().offsets == pytest.approx(before.offsets, abs=1e-3)


def test_more_examples_move_only_their_class(own_model):
    before = StoredModel.open(own_model).head()

    report = editing.add_examples(
        own_model, "green", [swatch("green", 0), swatch((90, 200, 50), 1)]
    )

    moved = np.abs(StoredModel.open(own_model).head().prototypes - before.prototypes).max(axis=1)
    assert (moved > 0).tolist() == [False, True, False]
    assert report.classes["green"] == 6


def test_a_class_joins_a_model_from_stage_one(stage_one, tmp_path):
    adapt({str(n): patterned(n) for n in (30, 31)}, tmp_path, AdaptOptions(start=stage_one))

    editing.add_examples(tmp_path, "new", patterned(32))

    typical = np.mean(patterned(32), axis=0).astype(np.uint8)
    assert Recognizer.load(tmp_path).predict(typical).candidates[0].label == "new"


def test_ids_outlast_renaming_removing_and_rolling_back(own_model):
    editing.rename_class(own_model, "red", "crimson")
    editing.remove_class(own_model, "blue")
    editing.add_examples(own_model, "yellow", YELLOW)
    editing.rollback(own_model)
    assert ids(own_model) == {"green": 1, "crimson": 2}

    editing.add_examples(own_model, "yellow", YELLOW)

    assert ids(own_model) == {"green": 1, "crimson": 2, "yellow": 4}
    assert (label(own_model, "red"), label(own_model, "blue")) == ("crimson", None)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (
            lambda m: editing.add_examples(m, "new", [swatch("red", 0)]),
            "already an example of 'red'",
        ),
        (
            lambda m: editing.add_examples(m, "red", [swatch("red", 0)]),
            "None of the pictures is new",
        ),
        (lambda m: editing.add_examples(m, "new", ["absent.jpg"]), "no readable picture"),
        (lambda m: editing.add_examples(m, " ", YELLOW), "not blank"),
        (lambda m: editing.remove_class(m, "Red"), "no class 'Red'"),
        (lambda m: editing.rename_class(m, "red", "blue"), "already has"),
        (lambda m: editing.rollback(m), "no earlier version"),
        (lambda m: adapt(m, options=AdaptOptions(size=64)), "--size is for a new model"),
    ],
)
def test_a_refused_change_changes_nothing(own_model, change, cause):
    before = StoredModel.open(own_model)

    with pytest.raises(FewsightError, match=cause):
        change(own_model)
    assert StoredModel.open(own_model) == before


@pytest.mark.parametrize("share", ["90", "100%", "most"])
def test_a_share_that_makes_no_sense_changes_nothing(own_model, share):
    before = StoredModel.open(own_model)

    assert "0.9 or 90%" in fewsight("calibrate", own_model, "--keep", share, status=2).stderr
    assert StoredModel.open(own_model) == before


@pytest.mark.parametrize(("aim", "field"), [("keep", "known_kept"), ("reject", "unknown_rejected")])
def test_calibrating_moves_only_the_offsets_to_the_share_asked_for(own_model, aim, field):
    before = StoredModel.open(own_model).head()

    report = editing.calibrate(own_model, Target(aim=aim, share=0.6), None)

    assert getattr(report, field) == 9 / 15
    assert np.array_equal(StoredModel.open(own_model).head().prototypes, before.prototypes)
    editing.calibrate(own_model, None, None)
    assert StoredModel.open(own_model).head().offsets == pytest.approx(before.offsets)


def test_stored_unknowns_that_resemble_a_new_class_are_flagged(own_model, tmp_path):
    others = save_classes(tmp_path / "others", swatches(["yellow", "violet"], start=20))
    assert not [
        f for f in editing.calibrate(own_model, None, others).findings if "look-alike" in f.kind
    ]

    report = editing.add_examples(own_model, "yellow", YELLOW)

    assert [f.label for f in report.findings if "look-alike" in f.kind] == ["yellow"]


def test_adapting_again_starts_from_the_original_encoder_and_keeps_ids_and_aim(own_model):
    original = StoredModel.open(own_model).manifest.files["graph"]
    editing.remove_class(own_model, "blue")
    editing.calibrate(own_model, target := Target(aim="keep", share=0.8), None)

    tuned, again = adapt(own_model, options=AdaptOptions(mode="full")), adapt(own_model)
    adapt(own_model, options=AdaptOptions(mode="head"))

    manifest = StoredModel.open(own_model).manifest
    assert (again.mode, again.model) == ("full", tuned.model)
    assert (manifest.files["graph"], manifest.operating_point.target) == (original, target)
    assert ids(own_model) == {"green": 1, "red": 2}


def test_the_commands_need_no_torch(own_model, tmp_path):
    (tmp_path / "torch.py").write_text("raise SystemExit('Torch was imported')")
    pictures = save_classes(tmp_path / "new", {"any": YELLOW})

    for words in (
        ["classes", "add", "{}", "y", pictures],
        ["calibrate", "{}", "--keep", "90%"],
        ["rollback", "{}"],
    ):
        done = fewsight(
            *(own_model if w == "{}" else w for w in words), env={"PYTHONPATH": str(tmp_path)}
        )

    assert done.stdout.splitlines()[-1].split() == ["3", "5", "y"]


def test_removing_an_example_undoes_adding_it(own_model):
    before = StoredModel.open(own_model).head()
    editing.add_examples(own_model, "green", [swatch((150, 200, 50), 1)])
    added = StoredModel.open(own_model)
    assert added.head().prototypes != pytest.approx(before.prototypes, abs=1e-3)

    report = editing.remove_example(own_model, picture_key(Examples.read(added).pictures[-1]))

    assert report.classes == {"blue": 5, "green": 5, "red": 5}
    assert StoredModel.open(own_model).head().prototypes == pytest.approx(
        before.prototypes, abs=1e-3
    )


def test_a_last_example_is_not_calibrated_on_views_of_a_removed_class(transformer, tmp_path):
    adapt(swatches(["red"]), tmp_path / "model", AdaptOptions(encoder=transformer))
    editing.add_examples(tmp_path / "model", "blue", [swatch("blue", 0)])

    editing.remove_class(tmp_path / "model", "red")

    assert [label(tmp_path / "model", colour) for colour in ("blue", "red")] == ["blue", None]
