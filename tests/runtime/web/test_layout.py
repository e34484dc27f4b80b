"""Setting a camera up through the routes, and what an operator then reads of it."""

import shutil

import pytest

from fewsight.runtime.web import layout
from support.clips import table
from support.drawing import swatch
from support.serving import serving_by_hand, status_of
from support.stations import site_file

BELT = "[cameras.belt]\nsource = '0'\nmode = 'objects'"
TRAY = "[cameras.tray]\nsource = '1'"
BOX = [0, 0, 30, 30]


def summary(client):
    return client.get("/api/cameras").json()[0]


def test_what_cannot_work_is_refused_in_plain_words_and_changes_nothing(own_model, tmp_path):
    before = (file := site_file(tmp_path, own_model, BELT, TRAY)).read_text()
    region = "/cameras/tray/api/regions/slot"
    refused = [
        (
            region,
            {"box": BOX, "expect": "rde"},
            "In the region slot, the model has no class 'rde'.",
        ),
        (region, {"box": BOX, "expect": {"red": 2}}, "The model has no detector."),
        (region, {"box": [0, 0, 0, 9]}, "The box must have a width and a height above 0."),
        (region, {}, "The box is missing."),
        ("/api/expect", {"expect": ["red", "rde"]}, "The model has no class 'rde'."),
        ("/api/find", {"find": True}, "The model has no detector."),
        (
            "/api/line",
            {"line": [9, 0, 9, 121]},
            "The line reaches outside the picture of 160 x 120",
        ),
        ("/api/line", {"line": [9, 9, 9, 9]}, "The line must have two different ends."),
    ]
    with serving_by_hand(None, site=file) as client:
        client.show(table())
        client.show(table(), place=1)

        for route, body, words in refused:
            assert client.put(route, json=body).json()["detail"][: len(words)] == words

        assert client.get("/api/health/site").status_code == 200
    assert file.read_text() == before


def test_a_region_goes_from_a_class_to_counts_and_is_there_after_a_restart(finder, tmp_path):
    file = site_file(tmp_path, finder, TRAY, "expect = 'red'")
    with serving_by_hand(None, site=file) as client:
        client.show(table())
        for name, expect in [("a", "red"), ("a", {"red": 2, "blue": 1}), ("b", None)]:
            client.put(f"/api/regions/{name}", json={"box": BOX, "expect": expect})
            client.show(table())
    with serving_by_hand(None, site=file) as client:
        found = {name: region["expect"] for name, region in summary(client)["regions"].items()}
    assert found == {"a": {"red": 2, "blue": 1}, "b": None}


def test_a_save_that_fails_for_any_reason_is_told(own_model, tmp_path, monkeypatch):
    monkeypatch.setattr(layout, "save_camera_keys", lambda *_: {}["a bug"])
    with serving_by_hand(None, site=site_file(tmp_path, own_model, TRAY)) as client:
        client.put("/api/expect", json={"expect": "red"}).raise_for_status()

        assert [warning["kind"] for warning in client.get("/api/warnings").json()] == ["unsaved"]


@pytest.mark.parametrize("has_site", [False, True])
def test_finding_is_switched_on_at_once_and_for_the_next_start(finder, tmp_path, has_site):
    model = shutil.copytree(finder, tmp_path / "model")
    site = site_file(tmp_path, model, TRAY) if has_site else None
    picture = table(("red", 30, 30), ("blue", 100, 60))
    counts = []
    for find in (True, False):
        with serving_by_hand(None if site else model, site=site) as client:
            counts.append(len(client.show(picture)))
            client.put("/api/find", json={"find": find}).raise_for_status()
            counts.append(len(client.show(picture)))
            assert status_of(client)["roi_warning"] is None

    assert counts == [1, 2, 2, 1]


def test_a_version_tells_what_the_cameras_would_lack(finder, tmp_path):
    model = shutil.copytree(finder, tmp_path / "model")
    file = site_file(tmp_path, model, TRAY, "find = true\nexpect = 'red'")
    with serving_by_hand(None, site=file) as client:
        for entry in client.get("/api/classes").json()["classes"]:
            client.delete(f"/api/classes/{entry['id']}").raise_for_status()
        client.post("/api/rollback", json={"to": 2}).raise_for_status()

        sound, bare = (client.get(f"/api/history/{n}/warnings").json() for n in (1, 5))

    assert sound == []
    assert bare == [
        "The camera tray would stop: it finds things, and that version has not learnt to.",
        "The camera tray expects red, which that version does not know.",
    ]


def test_a_thing_that_is_not_expected_fails_in_the_view_and_in_the_counts(own_model, tmp_path):
    with serving_by_hand(None, site=site_file(tmp_path, own_model, TRAY, "expect='red'")) as client:
        shown = []
        for colour in ("red", "blue", "red"):
            client.show(*[swatch(colour, 0)] * 8)
            shown += [thing["passed"] for thing in client.get("/api/view").json()["things"]]
        verdicts = summary(client)["verdicts"]

    assert (shown, verdicts["passed"], verdicts["failed"]) == ([True, False, True], 2, 1)
    assert [verdicts[key]["message"]["label"] for key in ("last", "last_failed")] == ["red", "blue"]
