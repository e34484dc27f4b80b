from datetime import datetime, timezone

import pytest

from fewsight.runtime.events.steps import Step
from fewsight.runtime.results import SourceChange
from fewsight.runtime.station import camera
from support.clips import table
from support.serving import metric, serving_by_hand, status_of


@pytest.fixture
def client(own_model):
    with serving_by_hand(own_model) as client:
        client.show(table())
        yield client


def health(client, field):
    answer = client.get("/api/health")
    assert metric(client, "fewsight_healthy") == answer.is_success
    return answer.status_code, answer.json()[field]


def report(client, state, error=None):
    change = SourceChange(source="0", state=state, at=datetime.now(timezone.utc), error=error)
    client.report(Step(messages=[change]))


def test_a_lost_camera_gives_its_cause_until_it_is_back(client):
    report(client, "lost", "the picture is black")
    client.show(table())
    assert health(client, "camera_error") == (503, "the picture is black")

    report(client, "back")
    client.show(table())
    assert health(client, "camera_error") == (200, None)


def test_a_loop_that_hangs_is_unhealthy(client, monkeypatch):
    monkeypatch.setattr(camera, "STALL_SECONDS", 0)

    status, cause = health(client, "camera_error")

    assert (status, cause.startswith("no picture has been looked at")) == (503, True)


def test_a_knock_is_counted_and_is_no_loss(client):
    report(client, "moved")

    assert metric(client, "fewsight_camera_moves_total") == 1
    assert status_of(client)["camera"]["moved_at"]
    assert health(client, "camera") == (200, "live")


def test_a_stored_model_that_cannot_be_loaded_is_named(client, own_model):
    sound = (manifest := own_model / "manifest.json").read_bytes()
    manifest.write_bytes(sound[:99])
    client.editor.refresh()
    status, cause = health(client, "model_error")
    assert (status, "damaged" in cause, str(own_model) in cause) == (200, True, False)
    assert metric(client, "fewsight_model_error") == 1

    manifest.write_bytes(sound)
    client.editor.refresh()
    assert health(client, "model_error") == (200, None)


def test_with_no_earlier_model_to_answer_it_is_unhealthy(tmp_path):
    with serving_by_hand(tmp_path) as client:
        client.show(table())
        assert health(client, "model_error") == (200, None)
        (tmp_path / "manifest.json").write_text("{")
        client.editor.refresh()

        status, cause = health(client, "model_error")

    assert (status, "damaged" in cause) == (503, True)


def test_a_picture_too_small_for_the_region_is_reported_on_the_outputs(own_model):
    with serving_by_hand(own_model, roi="0,0,150,100", objects=True) as client:
        fitting, small = client.show(table()), client.show(*[table()[:60, :80]] * 3)
        health = client.get("/api/health").status_code
        mended = client.show(table(), table())

    assert (fitting, [(m["type"], m["state"]) for m in small]) == ([], [("source", "lost")])
    assert (health, "reaches outside" in small[0]["error"]) == (503, True)
    assert [message["state"] for message in mended] == ["back"]
