"""A lesson is in effect before its views are embedded, and is still one version or none."""

import errno
import shutil
import threading

import pytest

from fewsight import runtime
from fewsight.export.engines.onnx_runtime import CpuBackend
from fewsight.runtime import AdaptOptions, Recognizer, adapt
from fewsight.runtime.adaptation.heads.kernel.draft import KernelDraft
from fewsight.runtime.adaptation.transaction import transaction
from fewsight.toolkit.model.changes import Change
from fewsight.toolkit.model.history import list_versions
from fewsight.toolkit.model.storage import StoredModel
from support.command import fewsight
from support.drawing import swatch, swatches
from support.parts import part, parts
from support.serving import classes_of, serving_by_hand, teach
from support.waiting import wait_until

YELLOW = swatches(["yellow"])["yellow"]


def teach_yellow(model, meanwhile):
    with transaction(model, Change(action="teach"), meanwhile) as edit:
        edit.add({edit.row_to_teach("yellow"): YELLOW})


def labels(model, *colours):
    return [r.label for r in Recognizer.load(model).predict([swatch(c, 80) for c in colours])]


def test_a_lesson_is_known_when_only_its_own_pictures_are_embedded(own_model, monkeypatch):
    embedded, embed, seen = [], CpuBackend.embed, []
    monkeypatch.setattr(CpuBackend, "embed", lambda s, p: embedded.append(len(p)) or embed(s, p))

    teach_yellow(
        own_model, lambda: seen.extend([sum(embedded), labels(own_model, "yellow", "red")])
    )

    assert seen == [5, ["yellow", "red"]]
    assert [(v.version, v.change) for v in list_versions(own_model)] == [
        (2, "Added yellow."),
        (1, "Adapted to 3 classes."),
    ]
    runtime.rollback(own_model)
    assert Recognizer.load(own_model).labels == ("blue", "green", "red")


def test_a_reader_of_the_provisional_version_keeps_its_files_until_the_next_change(own_model):
    opened = []
    teach_yellow(own_model, lambda: opened.append(StoredModel.open(own_model)))

    head = opened[0].path("head")

    assert head != StoredModel.open(own_model).path("head")
    runtime.rename_class(own_model, "yellow", "lemon")
    assert not head.exists()


def test_a_lesson_whose_views_fail_stays_and_says_so(own_model, monkeypatch, caplog):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(KernelDraft, "refitted", fail)

    report = runtime.add_examples(own_model, "yellow", YELLOW)

    assert "without its views. No space left on device" in caplog.text
    assert (report.classes["yellow"], labels(own_model, "yellow")) == (5, ["yellow"])
    assert "without its altered views" in report.notes[-1]
    runtime.rollback(own_model)
    assert Recognizer.load(own_model).labels == ("blue", "green", "red")


def test_a_lesson_that_is_killed_stays_and_the_next_fit_completes_it(own_model, tmp_path):
    killed = tmp_path / "killed"
    teach_yellow(own_model, lambda: shutil.copytree(own_model, killed))

    assert (
        "without its altered views" in StoredModel.open(killed).manifest.operating_point.notes[-1]
    )
    assert [version.version for version in list_versions(killed)] == [2, 1]

    reports = [runtime.calibrate(model, keep=0.9) for model in (killed, own_model)]

    assert reports[0].notes == reports[1].notes
    views = [StoredModel.open(m).arrays("views") for m in (killed, own_model)]
    assert views[0]["pictures"].tolist() == views[1]["pictures"].tolist()
    assert views[0]["embeddings"] == pytest.approx(views[1]["embeddings"], abs=1e-4)


def teach_by_page(model):
    with serving_by_hand(model) as client:
        teach(client, "yellow", YELLOW).raise_for_status()


@pytest.mark.parametrize(
    "again", [lambda m: runtime.add_examples(m, "yellow", YELLOW), teach_by_page, runtime.calibrate]
)
def test_a_killed_lesson_is_released_only_after_it_is_taught_again(own_model, tmp_path, again):
    killed, device, channels = (tmp_path / name for name in ("killed", "device", "channels"))
    teach_yellow(own_model, lambda: shutil.copytree(own_model, killed))
    for command in (["publish", killed, channels], ["update", device, killed]):
        assert "is not complete" in fewsight(*command, status=1).stderr

    again(killed)

    assert list_versions(killed)[0].change == "Completed the last lesson."
    views = [StoredModel.open(model).arrays("views") for model in (killed, own_model)]
    assert views[0]["pictures"].tolist() == views[1]["pictures"].tolist()
    fewsight("publish", killed, channels)
    with pytest.raises(runtime.FewsightError, match="None of the pictures is new"):
        runtime.add_examples(killed, "yellow", YELLOW)


def test_a_lesson_after_a_killed_one_is_stored_only_when_it_is_whole(own_model, tmp_path):
    killed, calls = tmp_path / "killed", []
    teach_yellow(own_model, lambda: shutil.copytree(own_model, killed))

    with transaction(killed, Change(action="teach"), lambda: calls.append(1)) as edit:
        edit.add({edit.row_of("red"): [swatch("red", 70)]})

    assert (calls, labels(killed, "yellow", "red")) == ([], ["yellow", "red"])


def test_a_model_that_inspects_knows_no_part_before_it_can_inspect_it(with_centre, tmp_path):
    options = AdaptOptions(encoder=with_centre, size=64, mode="instant", inspect=True)
    model, calls = adapt(parts(), tmp_path / "model", options).path, []

    with transaction(model, Change(action="teach"), lambda: calls.append(1)) as edit:
        edit.add({edit.row_of("red"): [part("red", 50)]})

    assert not calls


def test_the_page_answers_by_a_lesson_before_its_request_returns(own_model, monkeypatch):
    refitted, is_known = KernelDraft.refitted, threading.Event()

    with serving_by_hand(own_model) as client:

        def once_known(*arguments):
            wait_until(lambda: "yellow" in client.editor.model.manifest.labels)
            assert "yellow" in {entry.name for entry in client.editor.contents().catalogue.classes}
            is_known.set()
            return refitted(*arguments)

        monkeypatch.setattr(KernelDraft, "refitted", once_known)
        teach(client, "yellow", YELLOW).raise_for_status()

        assert is_known.is_set()
        assert len(classes_of(client)["yellow"]["examples"]) == 5
