import pytest

from fewsight.runtime import Recognizer
from fewsight.runtime.inference.detector import Detector
from fewsight.runtime.station import site
from fewsight.runtime.station.options import WatchOptions
from support.clips import save_clip
from support.command import fewsight, json_lines
from support.drawing import swatch
from support.serving import serving_by_hand, status_of


def test_each_served_run_has_a_journal_even_where_none_can_be_stored(model, tmp_path, monkeypatch):
    with serving_by_hand(model) as first, serving_by_hand(model) as second:
        assert first.journal.folder != second.journal.folder
        assert status_of(second)["journal_warning"] is None

    (tmp_path / "a-file").touch()
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "a-file"))
    with serving_by_hand(model) as passing:
        assert "until a restart" in status_of(passing)["journal_warning"]
    assert not passing.journal.folder.exists()


@pytest.mark.parametrize(
    ("sources", "options", "expected"),
    [
        (["photos"], {}, True),
        (["clip.mp4"], {"objects": True}, False),
        (["clip.mp4"], {"expect": {"bolt": 4}}, False),
        ([0], {}, False),
        ([0, 1], {}, True),
        ([0, 1], {"triggered": True}, False),
    ],
)
def test_only_files_and_enough_cameras_keep_an_engine_busy(monkeypatch, sources, options, expected):
    monkeypatch.setattr(site, "worker_count", lambda: 2)
    cameras = [site.CameraSettings(None, "m", [s], WatchOptions(**options)) for s in sources]

    assert site.Site(cameras, None).keeps_engine_busy == expected


def test_serve_opens_a_detector_before_the_first_frame(model, monkeypatch):
    opened = []
    monkeypatch.setattr(Detector, "exists", True)
    monkeypatch.setattr(Detector, "open", lambda detector: opened.append(detector) or "cpu")

    with serving_by_hand(model):
        assert not opened
    with serving_by_hand(model, find=True) as client:
        assert opened == [client.editor.model.detector]


def test_run_and_stream_give_ids_to_the_same_frames_and_only_with_a_journal(model, tmp_path):
    frames = [swatch(colour, 0) for colour in ["red"] * 4 + ["blue"] * 4]
    clip = save_clip(tmp_path / "clip.mp4", frames, rate=4)

    plain = json_lines(fewsight("run", model, clip, "--json"))
    run = json_lines(fewsight("run", model, clip, "--json", "--journal", tmp_path / "run"))
    streamed = Recognizer.load(model).stream(clip, journal=tmp_path / "stream")

    assert not any("event_id" in row for row in plain)
    # An answer must have held for 0.4 s, which it has in its third frame.
    assert [row["frame"] for row in run if "event_id" in row] == [2, 6]
    assert [result.frame for result in streamed if result.event_id] == [2, 6]
