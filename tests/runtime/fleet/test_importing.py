import io
import os
import shutil
import sys

import pytest

from fewsight import runtime
from fewsight.runtime import AdaptOptions, FewsightError, Recognizer, adapt
from fewsight.runtime.adaptation import reading
from fewsight.runtime.fleet.importing import ImportPlan
from fewsight.toolkit.model.history import list_versions
from support.command import fewsight
from support.drawing import save_classes, swatch, swatches
from support.fleet import classes, snapshot

CATALOGUE = "name,pictures,plu\nblue,blue,01\ngreen,green,02\nred,red,03\n"


@pytest.fixture
def write(own_model, examples, tmp_path):
    """Writes a catalogue beside the pictures. The model agrees with `CATALOGUE`."""
    folder = shutil.copytree(examples, tmp_path / "office")
    save_classes(folder, swatches(["yellow"], 2))

    def write(text):
        (folder / "catalogue.csv").write_text(text)
        return folder / "catalogue.csv"

    ImportPlan.of(own_model, write(CATALOGUE)).apply()
    return write


def test_an_import_is_shown_first_and_is_one_version(own_model, write):
    path = write("name,pictures,plu\nruby,red,03\ngreen,green,20\nlemon,yellow,04\n")
    before = snapshot(own_model)

    shown = fewsight("classes", "import", own_model, path, "--dry-run").stdout
    assert snapshot(own_model) == before
    assert fewsight("classes", "import", own_model, path).stdout.startswith(shown)

    assert shown.splitlines() == [
        "add     lemon  2 pictures; plu=04",
        "change  green  plu 02 -> 20",
        "change  ruby   was called red",
        "remove  blue   id 0",
    ]
    assert classes(own_model) == {
        "green": (1, 5, {"plu": "20"}),
        "ruby": (2, 5, {"plu": "03"}),
        "lemon": (3, 2, {"plu": "04"}),
    }
    assert Recognizer.load(own_model).predict(swatch("yellow", 0)).label == "lemon"
    assert "agrees" in fewsight("classes", "import", own_model, path).stdout
    assert [version.action for version in list_versions(own_model)] == ["import", "import", "adapt"]


@pytest.mark.parametrize(
    ("rows", "ids"),
    [
        ("navy,blue,", {"navy": 0}),  # by its pictures
        ("navy,,01", {"navy": 0}),  # by its number
        ("Blue,,", {"Blue": 0}),
        ("red,blue,01\nblue,red,03", {"red": 0, "blue": 2}),
        ("red,blue,03\nblue,red,01", {"blue": 0, "red": 2}),  # The pictures had been mixed up.
        ("navy,blue,01\nblue,yellow,09", {"navy": 0, "blue": 3}),
    ],
)
def test_a_renamed_product_keeps_its_id(own_model, write, rows, ids):
    ImportPlan.of(own_model, write(f"name,pictures,plu\n{rows}\n")).apply()

    assert {name: entry[0] for name, entry in classes(own_model).items()} == ids


def test_a_changed_price_decodes_no_picture_and_spares_other_fields(own_model, write, monkeypatch):
    monkeypatch.setattr(reading, "read_picture", None)

    for column, price in (("price", "1"), ("PRICE", "2")):
        path = write(f"name,pictures,{column}\nblue,blue,{price}\ngreen,green,\nred,,\n")
        fewsight("classes", "import", own_model, path)

    assert classes(own_model)["blue"] == (0, 5, {"plu": "01", "price": "2"})


def test_a_changed_field_does_not_load_onnx(own_model, write):
    path = write(CATALOGUE.replace("01", "09"))

    done = fewsight("classes", "import", own_model, path, env={"PYTHONPROFILEIMPORTTIME": "1"})

    assert " numpy\n" in done.stderr
    assert " onnx\n" not in done.stderr


def test_pictures_follow_the_catalogue_and_lessons_stay(own_model, write):
    runtime.add_examples(own_model, "red", (office := write(CATALOGUE).parent) / "yellow" / "0.png")
    (office / "red" / "0.png").unlink()
    (office / "red" / "1.png").rename(office / "green" / "9.png")
    (office / "blue" / "9.png").write_text("no picture")

    done = fewsight("classes", "import", own_model, write(CATALOGUE), status=1)

    assert [entry[1] for entry in classes(own_model).values()] == [5, 6, 4]
    assert "9.png is left out" in done.stderr


def test_an_article_number_that_another_thing_takes_over_is_queried(own_model, write):
    renamed = ImportPlan.of(own_model, write(CATALOGUE.replace("red,red", "ruby,red")))
    replaced = ImportPlan.of(own_model, write(CATALOGUE.replace("red,red", "lemon,yellow")))

    assert renamed.doubts == []
    assert "'lemon' has only its article number in common with 'red'" in replaced.doubts[0]


def test_a_script_is_warned_of_what_a_catalogue_that_is_cut_short_removes(own_model, write):
    before = classes(own_model)

    said = fewsight("classes", "import", own_model, write(CATALOGUE.partition("green")[0])).stderr

    assert said.startswith("warning: The catalogue lacks 2 of 3 classes")
    assert "'green', 'red'. If the file is cut short, `fewsight rollback` undoes" in said
    fewsight("rollback", own_model)
    assert classes(own_model) == before


def test_a_person_is_asked_before_a_removal(own_model, write, monkeypatch):
    monkeypatch.setattr(os, "isatty", lambda descriptor: descriptor < 2)
    monkeypatch.setattr(sys, "stdin", io.StringIO("n\n"))

    done = fewsight("classes", "import", own_model, write("name\nred\n"), status=1)

    assert "Import it?" in done.stdout
    assert list(classes(own_model)) == ["blue", "green", "red"]


def test_lost_zeros_are_queried(own_model, write):
    said = fewsight("classes", "import", own_model, write(CATALOGUE.replace("01", "1"))).stderr

    assert "The plu '01' of 'blue' has lost its zeros." in said


@pytest.mark.parametrize(
    ("row", "cause"), [("Total,,6", "Line 5 .* no readable picture"), ("x,red,", "same picture")]
)
def test_a_refused_import_changes_nothing(own_model, write, row, cause):
    before = snapshot(own_model)

    with pytest.raises(FewsightError, match=cause):
        ImportPlan.of(own_model, write(CATALOGUE + row)).apply()

    assert snapshot(own_model) == before


def test_what_was_shown_is_not_applied_to_a_model_that_has_changed(own_model, write):
    plan = ImportPlan.of(own_model, write("name\nred\n"))
    runtime.remove_class(own_model, "blue")

    with pytest.raises(FewsightError, match="meanwhile"):
        plan.apply()


def test_adapting_from_a_catalogue_keeps_the_folders_ids(own_model, write, transformer):
    path = write("name,pictures,plu\nruby,red,\nlemon,yellow,04\n")

    adapt(path, own_model, AdaptOptions(encoder=transformer, mode="instant"))

    assert classes(own_model) == {"ruby": (2, 5, {}), "lemon": (3, 2, {"plu": "04"})}
