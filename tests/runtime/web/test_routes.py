import json
import os
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import islice

import numpy as np
import pytest

from fewsight.runtime import AdaptOptions, adapt
from fewsight.runtime.detection.crops import square_crop
from fewsight.toolkit.model.storage import StoredModel
from support.cameras import mjpeg_camera
from support.clips import table
from support.command import fewsight, free_port
from support.drawing import save_classes, swatch, swatches
from support.serving import classes_of, metric, png, serving, serving_by_hand, status_of, teach
from support.waiting import wait_until


@pytest.fixture(scope="module")
def model(tmp_path_factory, transformer):
    """It also knows how red looks on the belt."""
    classes = swatches()
    classes["red"][-1] = square_crop(table(("red", 40, 40)), (40, 40, 24, 24))
    folder = tmp_path_factory.mktemp("routes") / "model"
    return adapt(classes, folder, AdaptOptions(encoder=transformer)).path


@pytest.fixture(scope="module")
def folder(model, tmp_path_factory):
    return shutil.copytree(model, tmp_path_factory.mktemp("served") / "model")


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    """The server's TMPDIR, so deep that a name which climbs out of it stays below `up`."""
    (deep := tmp_path_factory.mktemp("up") / "a" / "b").mkdir(parents=True)
    return deep


@pytest.fixture(scope="module")
def server(folder, belt, scratch):
    with serving(folder, belt, "--objects", env={"TMPDIR": str(scratch)}) as client:
        wait_until(lambda: client.get("/api/health").is_success)
        yield client


@pytest.fixture
def client(server, folder, model):
    """Every test starts with blue, green and red."""
    shutil.rmtree(folder / "history")  # It remembers the ids that were given.
    shutil.copytree(model, folder, dirs_exist_ok=True)
    wait_until(lambda: status_of(server)["model"] == StoredModel.open(model).manifest.id)
    return server


def recognised(client, colour):
    files = {"picture": ("photo.png", png(swatch(colour, 99)))}
    return client.post("/api/recognize", files=files).json()


def test_a_lesson_is_in_effect_when_it_returns(client):
    before = recognised(client, "yellow")

    taught = teach(client, " yellow ", swatches(["yellow"])["yellow"]).json()

    assert (before["status"], before["source"]) == ("unknown", "photo.png")
    assert taught == {"id": 3, "name": "yellow", "added": 5, "unreadable": [], "duplicates": []}
    assert recognised(client, "yellow")["class_id"] == 3


def test_a_broken_upload_is_named_and_the_rest_is_kept(client):
    good = png(swatch("yellow", 0))
    broken = [("pictures", ("cut.png", good[:200])), ("pictures", ("notes.txt", b"hello"))]

    alone = client.post("/api/classes", data={"name": "yellow"}, files=broken)
    assert (alone.status_code, "yellow" in classes_of(client)) == (400, False)
    assert "notes.txt: not a picture" in alone.json()["detail"]
    mixed = client.post(
        "/api/classes", data={"name": "yellow"}, files=[*broken, ("pictures", ("a.png", good))]
    )
    assert (mixed.json()["added"], len(mixed.json()["unreadable"])) == (1, 2)
    asked = client.post("/api/recognize", files={"picture": broken[0][1]})
    assert (asked.status_code, asked.json()["detail"][:8]) == (400, "cut.png:")


def test_a_refusal_names_the_users_file_and_no_scratch_folder(client):
    answer = teach(client, "other", [swatch("red", 0)])

    assert answer.json() == {"detail": "0.png is already an example of 'red'."}


def test_a_duplicate_of_a_picture_without_a_class_says_what_that_shows(transformer, tmp_path):
    others = {"unknown": [swatch("yellow", 0)], "empty": [table()]}
    folder = save_classes(tmp_path / "others", others)
    options = AdaptOptions(
        encoder=transformer, mode="instant", unknown=folder / "unknown", empty=folder / "empty"
    )
    with serving_by_hand(adapt(swatches(), tmp_path / "model", options).path) as client:
        answer = teach(client, "other", [swatch("yellow", 0), table()])

    assert answer.json()["detail"].splitlines() == [
        "0.png is already an example of an unknown thing.",
        "1.png is already an example of the empty scene.",
    ]


def test_duplicates_are_named_and_the_rest_is_kept(client):
    yellow = swatch("yellow", 0)
    pictures = [swatch("red", 0), yellow, yellow, swatch("blue", 1), swatch("blue", 77)]

    taught = teach(client, "blue", pictures).json()

    assert taught["duplicates"] == [
        "0.png is already an example of 'red'.",
        "2.png is a copy of 1.png.",
        "3.png is already an example of 'blue'.",
    ]
    assert (taught["added"], len(classes_of(client)["blue"]["examples"])) == (2, 7)


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("PATCH", "classes/0", {"json": {"name": "navy", "typo": 1}}),
        ("PUT", "region", {"json": {"roi": None, "typo": 1}}),
        ("PUT", "threshold", {"json": {"target": None, "typo": 1}}),
        ("PUT", "threshold", {"json": {"target": {"aim": "keep", "share": 0.6, "typo": 1}}}),
        ("POST", "training", {"json": {"mode": "head", "typo": 1}}),
        ("POST", "rollback", {"json": {"typo": 1}}),
        ("POST", "classes", {"data": {"name": "navy", "typo": "1"}}),
        ("POST", "classes", {"data": {"name": "navy"}, "files": {"typo": b"1"}}),
        ("POST", "recognize", {"data": {"typo": "1"}, "files": {"picture": b"1"}}),
    ],
)
def test_an_unknown_field_is_refused(client, method, path, body):
    before = status_of(client)["model"]

    answer = client.request(method, f"/api/{path}", **body)

    assert (answer.status_code, "typo" in answer.json()["detail"]) == (422, True)
    assert status_of(client)["model"] == before


def test_the_catalogue_names_no_flag_and_no_file(client):
    files = {"pictures": ("stranger.png", png(swatch("yellow", 0)))}
    client.post("/api/classes", data={"name": "red"}, files=files)

    quality = client.get("/api/classes").json()["quality"]

    texts = [finding["text"] for finding in quality["findings"]] + quality["notes"]
    assert any(text.startswith("Example 6 looks unlike") for text in texts)
    assert [text for text in texts if "--" in text or ".png" in text] == []


@pytest.mark.parametrize("name", ["../../outside", '<img src=x onerror="f()">', "Käse\n{a}"])
def test_names_stay_text(client, folder, scratch, name):
    files = {"pictures": ("../../outside.png", png(swatch("yellow", 0)))}

    client.post("/api/classes", data={"name": name}, files=files).raise_for_status()
    client.patch("/api/classes/2", json={"name": name + "2"}).raise_for_status()

    assert list(classes_of(client)) == ["blue", "green", name + "2", name]
    assert [path.name for path in folder.parent.iterdir()] == ["model"]
    assert not list(scratch.parents[1].rglob("*outside*"))
    assert metric(client, "fewsight_classes") == 4


def test_two_people_edit_at_once_and_nothing_is_lost(client):
    first, second, *kept = classes_of(client)["blue"]["examples"]
    edits = [
        lambda: teach(client, "yellow", swatches(["yellow"])["yellow"]),
        lambda: teach(client, "violet", swatches(["violet"])["violet"]),
        lambda: client.patch("/api/classes/0", json={"name": "navy"}),
        lambda: client.delete(f"/api/classes/0/examples/{first}"),
        lambda: client.delete(f"/api/classes/0/examples/{second}"),
        lambda: client.delete("/api/classes/1"),
        lambda: client.delete("/api/classes/1"),
    ]

    with ThreadPoolExecutor(len(edits)) as people:
        statuses = [answer.status_code for answer in people.map(lambda edit: edit(), edits)]

    assert sorted(statuses) == [200, 200, 204, 204, 204, 204, 404]
    found = classes_of(client)
    assert set(found) == {"navy", "red", "yellow", "violet"}
    assert found["navy"]["examples"] == kept
    assert recognised(client, "blue")["label"] == "navy"


def test_the_threshold_does_what_the_slider_showed(client):
    shown = client.get("/api/classes").json()["quality"]["tradeoffs"][10]

    client.put("/api/threshold", json={"target": {"aim": "keep", "share": 0.6}})
    moved = client.get("/api/classes").json()["quality"]
    client.post("/api/rollback")

    assert shown == {"keep": 0.6} | {k: moved[k] for k in ("known_kept", "unknown_rejected")}
    assert moved["known_kept"] == 9 / 15
    assert client.get("/api/classes").json()["quality"]["target"] is None
    wrong = client.put("/api/threshold", json={"target": {"aim": "keep", "share": 60}})
    assert (wrong.status_code, "share" in wrong.json()["detail"]) == (422, True)


def test_followers_get_each_event_and_can_catch_up(client):
    def follow(count, headers=None):
        with client.stream("GET", "/api/events", headers=headers) as stream:
            lines = (line.partition(": ")[2] for line in stream.iter_lines() if line[:1].isalpha())
            return [(n, json.loads(e)) for n, e in islice(zip(lines, lines, strict=False), count)]

    first, second = follow(2)

    assert {first[1]["label"], second[1]["label"]} == {"red", None}
    assert follow(1, {"Last-Event-ID": first[0]}) == [second]
    assert follow(1, {"Last-Event-ID": "1000000"})[0][0] == "1"  # as after a restart


def test_the_view_holds_the_thing_and_its_box(client):
    def red():
        things = client.get("/api/view").json()["things"]
        return [thing for thing in things if (thing["result"] or {}).get("label") == "red"]

    _, y, _, height = wait_until(red)[0]["box"]

    assert (y, height) == pytest.approx((40, 24), abs=4)


@pytest.mark.slow
def test_training_runs_beside_recognition_and_can_be_cancelled(client):
    before = status_of(client)["model"]
    assert client.post("/api/training", json={"mode": "full"}).status_code == 202
    assert client.delete("/api/classes/0").status_code == 409
    assert client.delete("/api/training").json()["state"] == "cancelled"
    assert status_of(client)["model"] == before

    frames = metric(client, "fewsight_frames_total")
    client.post("/api/training", json={"mode": "full"})
    wait_until(lambda: status_of(client)["job"]["total"])
    assert recognised(client, "red")["label"] == "red"
    wait_until(lambda: status_of(client)["job"]["state"] != "running")

    assert status_of(client)["job"]["state"] == "done"
    assert metric(client, "fewsight_frames_total") > frames
    assert client.get("/api/classes").json()["quality"]["mode"] == "full"
    assert recognised(client, "red")["model"] == status_of(client)["model"] != before


def test_a_change_by_the_command_is_picked_up(client, folder):
    fewsight("classes", "rename", folder, "red", "ruby")

    assert wait_until(lambda: classes_of(client).get("ruby"))["id"] == 2


@pytest.mark.slow
def test_viewers_that_stop_reading_hold_up_nobody(own_model):
    random = np.random.default_rng(0)
    with (
        ExitStack() as viewers,
        mjpeg_camera(free_port(), lambda: random.integers(0, 256, (540, 960, 3), "u1")) as camera,
        serving(own_model, camera) as client,
    ):
        wait_until(lambda: client.get("/api/health").is_success)
        for path in ("frame", "frame", "events"):
            viewer = viewers.enter_context(socket.socket())
            viewer.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
            viewer.connect(("127.0.0.1", client.base_url.port))
            # Far more than the sockets' buffers hold.
            viewer.sendall(f"GET /api/{path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode() * 50)
        numbers = [-1]
        for _ in range(20):
            frame = client.get("/api/frame", params={"after": numbers[-1]})
            if frame.status_code == 200:
                numbers.append(json.loads(frame.headers["fewsight-view"])["frame"])

        assert len(numbers) > 10
        assert numbers == sorted(set(numbers))


def test_a_region_that_does_not_fit_is_unhealthy_until_mended(own_model, belt):
    with serving(own_model, belt, "--roi=0,0,5000,5000") as client:
        wait_until(lambda: status_of(client)["camera"]["state"] == "live")
        health = client.get("/api/health")
        assert health.status_code == 503
        assert health.json()["camera_error"].startswith("the region reaches outside")
        client.put("/api/region", json={"roi": None}).raise_for_status()
        assert "a region of its own" in status_of(client)["roi_warning"]
        wait_until(lambda: client.get("/api/health").status_code == 200)


@pytest.mark.slow
def test_the_region_outlasts_another_spelling_of_the_clip(own_model, belt):
    with serving(own_model, belt) as client:
        wait_until(lambda: client.get("/api/health").is_success)
        client.put("/api/region", json={"roi": [8, 8, 80, 60]}).raise_for_status()
        assert status_of(client)["roi_warning"] is None
    with serving(own_model, os.path.relpath(belt)) as client:
        assert status_of(client)["roi"] == [8, 8, 80, 60]


@pytest.mark.slow
def test_the_region_outlasts_a_restart_and_a_lost_camera_shows(own_model):
    port, picture = free_port(), np.hstack([swatch("red", 0), swatch("blue", 0)])
    address = f"http://127.0.0.1:{port}/video"

    def labels(client):
        return [t["result"]["label"] for t in client.get("/api/view").json().get("things", [])]

    with mjpeg_camera(port, lambda: picture), serving(own_model, address) as client:
        wait_until(lambda: labels(client))
        assert "outside" in client.put("/api/region", json={"roi": [48, 0, 49, 40]}).text
        client.put("/api/region", json={"roi": [48, 0, 48, 40]}).raise_for_status()
        wait_until(lambda: labels(client) == ["blue"])
    with serving(own_model, address) as client:
        wait_until(lambda: status_of(client)["camera"]["state"] == "lost")
        health = client.get("/api/health")
        assert (health.status_code, bool(health.json()["camera_error"])) == (503, True)
        assert client.post("/api/takes").status_code == 409
        with mjpeg_camera(port, lambda: picture):
            wait_until(lambda: labels(client) == ["blue"])
            assert metric(client, "fewsight_camera_losses_total") == 1
