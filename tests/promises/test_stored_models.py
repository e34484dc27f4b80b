"""Models as released versions stored them. These files never change.

Format 1 has a prototype head, format 2 a kernel head, and format 3 a detector. The model of format
4 inspects. It was installed by `update` from one that had removed "blue", and then learnt from a
correction that a stained green part is good.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from fewsight.export import ExportOptions, export_model
from fewsight.runtime import AdaptOptions, Recognizer, adapt
from fewsight.runtime.adaptation import editing
from fewsight.toolkit.model.examples import Examples
from fewsight.toolkit.model.storage import StoredModel
from support.command import fewsight
from support.fleet import classes

FORMAT = Path(__file__).with_name("format-1")
PICTURES = sorted((FORMAT / "pictures").iterdir())
ANSWERS = json.loads((FORMAT / "answers.json").read_text())


@pytest.fixture
def adapted(tmp_path):
    return shutil.copytree(FORMAT / "adapted", tmp_path / "adapted")


def assert_answers(model, expected, pictures=PICTURES):
    results = Recognizer.load(model, engine="cpu", precision="fp32").predict(pictures)
    for result, answer in zip(results, expected, strict=True):
        found = result.to_dict()
        for field in ("status", "label", "class_id", "model"):
            assert found[field] == answer[field]
        for field in ("confidence", "unknown_score"):
            assert found[field] == pytest.approx(answer[field], abs=2e-3)
        if "defect_score" in answer:  # Patches are rounded to bytes, which magnifies any error.
            assert result.defect_score == pytest.approx(answer["defect_score"], rel=0.02, abs=0.05)
            assert [d["box"] for d in found["defects"]] == [d["box"] for d in answer["defects"]]


def test_an_adapted_model_gives_the_same_answers(adapted):
    assert {answer["status"] for answer in ANSWERS["adapted"]} == {"known", "unknown", "empty"}
    assert_answers(adapted, ANSWERS["adapted"])


def test_its_earlier_version_is_still_there(adapted):
    editing.rollback(adapted)

    assert_answers(adapted, ANSWERS["previous"])


def test_its_encoder_is_rebuilt_in_torch_as_it_was(adapted, tmp_path):
    report = export_model(adapted, tmp_path / "model.onnx", ExportOptions(with_head=True))

    assert report.embedding_error < 1e-4


def test_it_is_edited_and_taught_again_from_its_own_examples(adapted):
    editing.add_examples(adapted, "white", [np.full((32, 32, 3), 255, np.uint8)])

    report = adapt(adapted, None, AdaptOptions(mode="head"))

    assert report.classes == {"navy": 5, "green": 5, "red": 5, "white": 1}
    assert Recognizer.load(adapted).predict(FORMAT / "pictures" / "red.png").class_id == 2


def test_a_stage_one_model_starts_the_same_model(tmp_path):
    examples = {path.stem: [path] for path in PICTURES[:3]}

    adapt(examples, tmp_path / "shop", AdaptOptions(start=FORMAT / "stage1", mode="instant"))

    results = Recognizer.load(tmp_path / "shop", precision="fp32").predict(PICTURES)
    assert [r.candidates[0].label for r in results] == ANSWERS["nearest from stage1"]
    prototype = StoredModel.open(tmp_path / "shop").head().prototypes[0]
    assert prototype == pytest.approx(ANSWERS["first prototype from stage1"], abs=1e-3)


def test_it_keeps_its_format_when_edited_and_moves_up_when_adapted_again(adapted):
    editing.remove_class(adapted, "green")
    assert StoredModel.open(adapted).manifest.format_version == 1

    adapt(adapted, None, AdaptOptions(mode="instant"))

    assert StoredModel.open(adapted).manifest.format_version == 2


def test_a_model_of_the_second_format_gives_the_same_answers_and_is_edited(tmp_path):
    stored = FORMAT.with_name("format-2")
    model = shutil.copytree(stored / "adapted", tmp_path / "adapted")
    answers = json.loads((stored / "answers.json").read_text())
    assert_answers(model, answers["adapted"])
    assert Recognizer.load(model).predict(FORMAT / "pictures" / "red.png").data == {"sku": "7"}

    editing.add_examples(model, "white", [np.full((32, 32, 3), 255, np.uint8)])

    assert Recognizer.load(model).predict(FORMAT / "pictures" / "red.png").class_id == 2
    editing.rollback(model, 1)
    assert_answers(model, answers["first version"])


def test_a_model_of_the_third_format_finds_the_same_things_and_is_adapted_again(tmp_path):
    stored = FORMAT.with_name("format-3")
    model = shutil.copytree(stored / "adapted", tmp_path / "adapted")
    answers = json.loads((stored / "answers.json").read_text())
    assert_answers(model, answers["adapted"])

    for engine in ("cpu", "torch"):
        things = Recognizer.load(model, engine=engine, precision="fp32").find(stored / "tray.png")
        assert [thing.label for thing in things] == [thing["label"] for thing in answers["tray"]]
        np.testing.assert_allclose(
            [thing.box for thing in things], [thing["box"] for thing in answers["tray"]], atol=1
        )
    frames = set(Examples.read(StoredModel.open(model)).frames)
    assert adapt(model, None, AdaptOptions(mode="instant")).has_detector
    assert set(Examples.read(StoredModel.open(model)).frames) == frames
    assert len(frames) == 6


def test_a_model_of_the_fourth_format_finds_the_same_defects_and_is_edited(tmp_path):
    stored = FORMAT.with_name("format-4")
    model = shutil.copytree(stored / "adapted", tmp_path / "adapted")
    answers = json.loads((stored / "answers.json").read_text())
    pictures = sorted((stored / "pictures").iterdir())
    assert_answers(model, answers["adapted"], pictures)
    assert "Wrote 1 lesson" in fewsight("lessons", model, "-o", tmp_path / "till.zip").stdout

    editing.add_examples(model, "red", stored / "pictures" / "red-stained.png")

    assert classes(model) == {"green": (1, 6, {}), "red": (2, 6, {"sku": "7"})}
    assert [entry.name for entry in StoredModel.open(model).manifest.removed_classes] == ["blue"]
    assert not any(result.defects for result in Recognizer.load(model).predict(pictures))
    editing.rollback(model, 1)
    assert_answers(model, answers["first version"], pictures)


def test_an_update_says_how_many_of_a_released_models_examples_go(adapted, tmp_path):
    new = shutil.copytree(adapted, tmp_path / "new")
    editing.remove_class(new, "green")

    said = fewsight("update", adapted, new, "--keep-lessons").stderr

    assert "loses 5 examples. To keep them, pool" in said
