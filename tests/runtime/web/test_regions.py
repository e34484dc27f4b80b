import hashlib
import json
import os
import pwd
from pathlib import Path

from fewsight.runtime.sources.resolving import Clip
from fewsight.runtime.web.saved_settings import SavedSettings
from support.clips import table
from support.serving import serving_by_hand, status_of


def test_a_region_of_an_earlier_release_is_read_and_can_be_cleared(tmp_path):
    key = hashlib.sha256(json.dumps([str(tmp_path.resolve()), "belt.mp4"]).encode()).hexdigest()
    (folder := Path(os.environ["XDG_STATE_HOME"], "fewsight/regions")).mkdir(0o777, True, True)
    (folder / f"{key[:32]}.txt").write_text("1,2,30,40")
    region = SavedSettings(tmp_path, Clip(Path("belt.mp4")))

    assert region.read_roi() == (1, 2, 30, 40)
    region.write_roi(None)
    assert region.read_roi() is None


def test_without_a_home_the_region_is_used_but_not_promised(own_model, monkeypatch):
    with serving_by_hand(own_model) as client:
        client.show(table())
        monkeypatch.delenv("XDG_STATE_HOME")
        monkeypatch.delenv("HOME", raising=False)
        monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)  # as in a container with --user

        assert SavedSettings(own_model, Clip(Path("belt.mp4"))).read_roi() is None
        client.put("/api/region", json={"roi": [0, 0, 80, 60]}).raise_for_status()

        assert status_of(client)["roi"] == [0, 0, 80, 60]
        assert "there is no home folder" in status_of(client)["roi_warning"]


def change_region_after(pictures, model, **options):
    """Return what the outputs get before the change, and with the first frame after it."""
    with serving_by_hand(model, **options) as client:
        client.put("/api/region", json={"roi": None}).raise_for_status()
        before = client.show(*[table()] * 12, *pictures)
        client.put("/api/region", json={"roi": [0, 0, 150, 100]}).raise_for_status()
        return [[m["type"] for m in told] for told in (before, client.show(pictures[-1]))]


def test_a_new_region_keeps_the_event_of_a_thing_in_view(own_model):
    crossing = [table(("red", x, 40)) for x in range(20, 60, 10)]

    assert change_region_after(crossing, own_model, objects=True) == [[], ["event"]]
    assert change_region_after(crossing, own_model, events=True) == [[], ["event", "state"]]


def test_a_new_region_is_followed_by_empty_only_after_a_thing(own_model):
    at_rest = [table(("red", 60, 40))] * 10

    assert change_region_after(at_rest, own_model, events=True) == [["event"], ["state"]]
    gone = at_rest + [table()] * 10
    assert change_region_after(gone, own_model, events=True) == [["event", "state"], []]
