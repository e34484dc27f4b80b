import shutil
import zipfile

import pytest

from fewsight import runtime
from fewsight.runtime import AdaptOptions, adapt
from fewsight.runtime.adaptation import settings
from fewsight.runtime.adaptation.embedding import Embedder
from fewsight.runtime.adaptation.reading import EventExample
from fewsight.runtime.adaptation.transaction import transaction
from fewsight.runtime.learning.erasing import erase_class
from fewsight.toolkit.model.changes import Change
from fewsight.toolkit.model.examples import compressed
from fewsight.toolkit.model.good_parts import GoodParts
from fewsight.toolkit.model.storage import StoredModel
from support.command import fewsight
from support.drawing import swatch, swatches
from support.fleet import classes, correct, corrected, snapshot

ORANGE = swatch((220, 90, 30), 0)


@pytest.fixture
def till(own_model, tmp_path):
    """Has a new device correct each picture to its name, and gives its file and the events."""

    def till(name, *lessons):
        fewsight("update", model := tmp_path / name, own_model)
        events = [correct(model, *lesson) for lesson in lessons]
        fewsight("lessons", model, "-o", file := tmp_path / f"{name}.zip")
        return file, *events

    return till


@pytest.mark.parametrize("given", ["till.zip", "till", "copy"])
def test_the_first_models_names_ids_fields_and_removals_hold(own_model, till, tmp_path, given):
    runtime.set_fields(own_model, "red", {"plu": "1", "offer": "yes"})
    copy = shutil.copytree(own_model, tmp_path / "copy")
    lessons = [(ORANGE, "red"), (swatch((30, 110, 220), 0), "blue"), (swatch("yellow", 0), "lemon")]
    till("till", *lessons)
    for picture, name in lessons:
        runtime.add_examples(copy, name, picture)
    pooled = adapt([own_model, tmp_path / given], tmp_path / "pooled").path
    runtime.set_fields(own_model, "red", {"plu": "2", "offer": ""})
    runtime.rename_class(own_model, "red", "ruby")
    runtime.remove_class(own_model, "blue")
    runtime.add_examples(own_model, "plum", swatch("violet", 0))

    said = fewsight("adapt", own_model, tmp_path / given, "-o", pooled).stderr

    assert classes(pooled) == {
        "green": (1, 5, {}),
        "ruby": (2, 6, {"plu": "2"}),
        "plum": (3, 1, {}),
        "lemon": (4, 1, {}),
    }
    assert "of 'blue'. That class has been removed." in said
    before = snapshot(pooled)
    adapt([own_model, tmp_path / given], pooled)
    assert snapshot(pooled) == before


def test_a_file_holds_only_the_lessons_and_only_they_are_embedded(own_model, till, monkeypatch):
    file, event = till("till", (ORANGE, "red"))
    counts = {}

    def counting(embedder, pictures, count, description, embed=Embedder.__call__):
        counts[description] = counts.get(description, 0) + count
        return embed(embedder, pictures, count, description)

    monkeypatch.setattr(Embedder, "__call__", counting)
    adapt([own_model, file, file], own_model)

    assert zipfile.ZipFile(file).namelist() == ["lessons.json", "0.jpg"]
    assert (corrected(own_model), counts.pop("Embedding examples")) == ({event: "red"}, 1)
    assert sum(counts.values()) < 20  # its views; the model has over 100


def test_contradictions_are_left_out_and_named(own_model, till):
    one, event = till("one", (swatch("yellow", 0), "lemon"))
    two, *_ = till("two", (swatch("yellow", 0), "quince"), (swatch("green", 9), "red"))

    said = fewsight("adapt", own_model, one, two, "-o", own_model).stderr

    assert corrected(own_model) == {event: "lemon"}
    assert (
        "two.zip: left out 1 lesson of 'quince'. The same picture is an example of 'lemon'" in said
    )
    assert "'green'" in said.partition("left out 1 lesson of 'red'")[2]
    runtime.remove_class(own_model, "green")  # Nothing contradicts that lesson now.
    before = snapshot(own_model)
    adapt([own_model, one, two], own_model)
    assert snapshot(own_model) == before


def test_a_pooled_lesson_that_has_gone_does_not_come_back(own_model, till, monkeypatch):
    files = [till(f"t{n}", (swatch((230, 250 - 30 * n, 40), 0), "lemon"))[0] for n in range(3)]
    monkeypatch.setitem(settings.CORRECTION_BUDGETS, "known", 2)
    adapt([own_model, *files], own_model)
    assert classes(own_model)["lemon"] == (3, 2, {})
    with transaction(own_model, Change(action="edit")) as edit:
        edit.remove_examples(edit.draft.examples.labels.cumsum() == 5 * (0 + 1 + 2) + 3)

    adapt([own_model, *files], own_model)

    assert classes(own_model)["lemon"] == (3, 1, {})


def test_a_copy_does_not_bring_back_a_removed_picture(own_model, model):
    with transaction(own_model, Change(action="edit")) as edit:
        edit.remove_examples(edit.draft.examples.labels.cumsum() == 1)

    assert adapt([own_model, model], own_model).classes == {"blue": 5, "green": 4, "red": 5}


def test_an_erased_class_leaves_no_name_and_does_not_come_back(own_model, till):
    file, _ = till("till", (ORANGE, "red"))
    erase_class(own_model, "red")
    assert '"red"' not in (own_model / "manifest.json").read_text()

    assert adapt([own_model, file], own_model).classes == {"blue": 5, "green": 5}


def test_an_option_has_the_pooled_model_adapted_again(own_model, till, tmp_path):
    file, event = till("till", (ORANGE, "red"))

    report = adapt([own_model, file], tmp_path / "pooled", AdaptOptions(mode="instant"))

    assert StoredModel.open(report.path).manifest.adaptation.mode == "instant"
    assert corrected(report.path) == {event: "red"}


def test_a_file_that_is_cut_short_stops_the_pooling(own_model, till, tmp_path):
    file, _ = till("till", (ORANGE, "red"))
    file.write_bytes(file.read_bytes()[:-50])

    said = fewsight("adapt", own_model, file, "-o", tmp_path / "pooled", status=1).stderr

    assert "till.zip is not a whole file of lessons" in said
    assert not (tmp_path / "pooled").exists()


def test_a_model_that_inspects_learns_good_parts_from_a_catalogue_and_from_lessons(
    with_centre, examples, tmp_path
):
    office, till = tmp_path / "office", tmp_path / "till"
    (catalogue := tmp_path / "parts.csv").write_text(f"name,pictures\nred,{examples / 'red'}\n")
    adapt(catalogue, office, AdaptOptions(encoder=with_centre, mode="instant", inspect=True))
    fewsight("publish", office, tmp_path / "www")
    fewsight("update", till, tmp_path / "www" / "stable")
    runtime.add_examples(till, "red", swatch("red", 50))
    catalogue.write_text(f"{catalogue.read_text()}blue,{examples / 'blue'}\n")

    fewsight("classes", "import", office, catalogue)
    fewsight("update", till, office, "--keep-lessons")
    fewsight("lessons", till, "-o", tmp_path / "till.zip")
    adapt([office, tmp_path / "till.zip"], office)

    for model in (office, till):
        references = GoodParts.read_all(StoredModel.open(model))
        assert [len(parts.pictures) for parts in references] == [6, 5]


@pytest.fixture(scope="module")
def inspecting(with_centre, tmp_path_factory):
    options = AdaptOptions(encoder=with_centre, mode="instant", inspect=True)
    return adapt(swatches(["red"]), tmp_path_factory.mktemp("inspecting"), options).path


def test_good_parts_that_embed_alike_are_all_pooled_as_references(inspecting, tmp_path):
    fewsight("update", till := tmp_path / "till", inspecting)
    marked = [swatch("red", 0) for _ in "12"]
    marked[0][5, 5] = marked[1][9, 9] = 255
    with transaction(till, Change(action="correct")) as edit:
        edit.add({0: [EventExample(f"{n:032}", compressed(p)) for n, p in enumerate(marked)]})

    pooled = adapt([inspecting, till], tmp_path / "pooled").path

    assert len(GoodParts.read_all(StoredModel.open(pooled))[0].pictures) == 5 + 2


@pytest.mark.parametrize("command", ["update", "dry run", "adapt", "pool"])
def test_replacing_a_model_that_inspects_by_one_that_does_not_warns(
    inspecting, model, examples, transformer, tmp_path, command
):
    own = shutil.copytree(inspecting, tmp_path / "own")
    words = {
        "update": ["update", own, model],
        "dry run": ["update", own, model, "--dry-run"],
        "adapt": ["adapt", examples, "-o", own, "--encoder", transformer, "--mode=instant"],
        "pool": ["adapt", model, model, "-o", own],
    }

    said = fewsight(*words[command]).stderr

    verb = "would lose" if command == "dry run" else "loses"
    assert f"{own} {verb} its inspection, so that defective parts pass" in said
    assert said.count("inspection") == 1


def test_so_does_going_back_to_a_version_that_does_not_inspect(own_model, inspecting):
    assert "inspection" not in fewsight("update", own_model, inspecting).stderr

    assert "loses its inspection" in fewsight("rollback", own_model).stderr
