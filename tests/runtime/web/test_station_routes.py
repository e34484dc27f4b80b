import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from fewsight.runtime.sources.resolving import Live
from fewsight.runtime.web.saved_settings import SavedSettings
from support.clips import table
from support.serving import classes_of, serving_by_hand, status_of
from support.stations import TRAY_REGIONS, site_file, tray
from support.waiting import wait_until

BELT = "[cameras.belt]\nsource = '0'  # by the door\nmode = 'objects'"
TRAY = "[cameras.tray]\nsource = '1'\nmode = 'triggered'\ndeadline = 600"


@pytest.fixture
def client(own_model, tmp_path):
    """The tray has a model of its own, which does not exist yet."""
    file = site_file(tmp_path, own_model, BELT, TRAY, "model = 'kits'", TRAY_REGIONS)
    with serving_by_hand(None, site=file) as client:
        client.file = file
        yield client


def trigger(client, picture, **body):
    with ThreadPoolExecutor(1) as pool:
        answer = pool.submit(client.post, "/cameras/tray/api/trigger", json=body or None)
        wait_until(lambda: client.show(picture, place=1) or answer.done())
        return answer.result()


def test_todays_routes_mean_the_first_camera_and_the_metrics_have_all(client):
    client.show(table())

    assert status_of(client)["name"] == "belt"
    assert client.get("/cameras/belt/api/status").json() == status_of(client)
    assert [client.get(f"{at}/api/health").status_code for at in ("", "/cameras/tray")] == [
        200,
        503,
    ]
    assert [(c["name"], c["healthy"]) for c in client.get("/api/cameras").json()] == [
        ("belt", True),
        ("tray", False),
    ]
    samples = re.findall(r"^fewsight_frames_total(.*)", client.get("/metrics").text, re.MULTILINE)
    assert samples == ['{camera="belt"} 1.0', '{camera="tray"} 0.0']


def test_a_trigger_is_answered_with_its_id_and_without_a_model_never_passes(client):
    check = trigger(client, tray("red", "green"), id=41).json()

    assert (check["trigger_id"], check["camera"], check["passed"]) == ("41", "tray", False)
    assert [found["status"] for found in check["regions"].values()] == ["unknown"] * 2
    assert client.post("/api/trigger").status_code == 400
    assert trigger(client, tray("red", "green"), id="x" * 201).status_code == 422


def test_a_camera_lists_its_own_events_and_its_model_learns_no_others(client):
    event_id = trigger(client, tray("red", "green")).json()["regions"]["first"]["event_id"]

    refusal = client.post("/api/corrections", json={"ids": [event_id], "label": "blue"})

    assert (refusal.status_code, "/cameras/tray" in refusal.text) == (400, True)
    assert client.get("/api/journal").json() == []
    assert len(client.get("/cameras/tray/api/journal").json()) == 3


def test_what_is_drawn_is_saved_in_the_site_file(client):
    client.show(table())
    client.show(tray("red", "green"), place=1)
    regions = "/cameras/tray/api/regions"

    answers = [
        client.put("/api/region", json={"roi": [0, 0, 80, 60]}),
        client.put("/api/line", json={"line": [40, 0, 40, 60]}),
        client.put(f"{regions}/third", json={"box": [1, 2, 30, 30]}),
        client.delete(f"{regions}/first"),
        client.put(f"{regions}/wide", json={"box": [0, 0, 97, 30]}),
        client.put(f"{regions}/a b", json={"box": [0, 0, 30, 30]}),
        client.put("/api/regions/on-a-belt", json={"box": [0, 0, 30, 30]}),
    ]

    assert [answer.status_code for answer in answers] == [204] * 4 + [400, 422, 400]
    assert "# by the door" in client.file.read_text()
    with serving_by_hand(None, site=client.file) as again:
        belt, kit = status_of(again), again.get("/cameras/tray/api/status").json()
    assert (belt["roi"], belt["line"]) == ([0, 0, 80, 60], [40, 0, 40, 60])
    assert kit["regions"] == {
        "second": {"box": [48, 0, 48, 40], "expect": ["green", "blue"]},
        "third": {"box": [1, 2, 30, 30], "expect": None},
    }


def test_a_drawing_that_cannot_be_saved_says_so_and_is_saved_with_the_next(client):
    client.show(table())
    sound = client.file.read_text()
    client.file.write_text("half [edited")
    client.put("/api/line", json={"line": [40, 0, 40, 60]}).raise_for_status()
    assert "only until a restart" in status_of(client)["roi_warning"]

    client.file.write_text(sound)
    client.put("/api/region", json={"roi": [0, 0, 80, 60]}).raise_for_status()

    assert status_of(client)["roi_warning"] is None
    assert "line = [40, 0, 40, 60]" in client.file.read_text()


def test_the_regions_have_the_same_order_after_a_restart(own_model, tmp_path):
    """A PLC knows a failed region by its place."""
    tables = (f"[cameras.tray.regions.{name}]\nbox = [0, 0, 9, 9]" for name in "ab")
    file, drawn = site_file(tmp_path, own_model, TRAY, *tables), {"box": [1, 2, 30, 30]}
    sound = file.read_text()
    with serving_by_hand(None, site=file) as client:
        client.show(table())
        file.write_text("half [edited")
        client.delete("/api/regions/a").raise_for_status()
        client.put("/api/regions/c", json=drawn).raise_for_status()
        file.write_text(sound)
        client.put("/api/regions/a", json=drawn).raise_for_status()
        before = status_of(client)
    with serving_by_hand(None, site=file) as client:
        assert list(status_of(client)["regions"]) == list(before["regions"]) == ["b", "c", "a"]
    assert before["roi_warning"] is None


@pytest.mark.parametrize(
    ("method", "route", "body", "end"),
    [
        ("PATCH", "", {"name": "ruby"}, "; it is now called 'ruby'"),
        ("POST", "/merge", {"into": 0}, "; it is now called 'blue'"),
        ("DELETE", "", None, ""),
    ],
    ids=["renamed", "merged", "deleted"],
)
def test_an_expected_class_that_goes_is_a_fault_until_it_is_mended(
    own_model, tmp_path, caplog, method, route, body, end
):
    with serving_by_hand(None, site=site_file(tmp_path, own_model, TRAY, TRAY_REGIONS)) as client:
        client.show(tray("red", "green"))
        assert client.get("/api/health").status_code == 200
        red = classes_of(client)["red"]["id"]

        client.request(method, f"/api/classes/{red}{route}", json=body).raise_for_status()

        cause = "cameras.tray.regions.first.expect: the model has no class 'red'"
        client.show(tray("red", "green"), tray("red", "green"))
        assert caplog.text.count(cause) == 1
        assert client.get("/api/health").status_code == 503
        assert status_of(client)["camera"]["error"] == cause + end
        assert client.camera.is_ready  # A PLC goes on triggering, and reads that the part fails.

        mended = {"box": [0, 0, 48, 40], "expect": "blue"}
        client.put("/api/regions/first", json=mended).raise_for_status()
        assert client.get("/api/health").status_code == 200
        assert status_of(client)["camera"]["error"] is None


@pytest.mark.parametrize(
    ("own", "first"), [("", [1, 2, 30, 40]), ("roi = [5, 6, 70, 80]", [5, 6, 70, 80])]
)
def test_a_region_of_earlier_runs_does_not_return_once_cleared(own_model, tmp_path, own, first):
    file = site_file(tmp_path, own_model, BELT, own)
    SavedSettings(own_model, Live("0", "camera")).write_roi((1, 2, 30, 40))
    found = []
    for _ in range(2):
        with serving_by_hand(None, site=file) as client:
            found.append(status_of(client)["roi"])
            client.put("/api/region", json={"roi": None}).raise_for_status()

    assert found == [first, None]
