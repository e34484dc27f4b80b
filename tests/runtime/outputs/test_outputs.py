import threading
from contextlib import closing
from datetime import datetime
from itertools import islice

import numpy as np
import pytest
from PIL import ImageFont

from fewsight.runtime import Result, SourceChange
from fewsight.runtime.events.steps import Overlay, Step
from fewsight.runtime.outputs import fonts
from fewsight.runtime.outputs.console import ConsoleOutput
from fewsight.runtime.outputs.interface import QueuedOutput
from fewsight.runtime.outputs.unknown_pictures import UnknownPicturesOutput
from fewsight.runtime.outputs.video import annotate
from fewsight.runtime.sources.video import VideoWriter, read_video
from support.clips import save_clip, table
from support.command import fewsight, json_lines
from support.drawing import swatch
from support.needs import lacking


class Calling(QueuedOutput):
    def __init__(self, write, room, stop):
        self._call = write
        super().__init__("numbers", room, stop)

    def items_of(self, step):
        return [step]

    def write(self, item):
        self._call(item)


def test_a_stuck_output_never_holds_a_live_source():
    written, started, release = [], threading.Event(), threading.Event()
    output = Calling(
        lambda n: (started.set(), release.wait(), written.append(n)), 2, threading.Event()
    )
    output.send(0, is_live=True)
    started.wait()

    for number in range(1, 10):
        output.send(number, is_live=True)
    release.set()
    output.close()

    assert (written, output.dropped) == ([0, 1, 2], 7)


def test_a_file_waits_for_its_output():
    written = []
    output = Calling(written.append, 1, threading.Event())

    for number in range(500):
        output.send(number, is_live=False)
    output.close()

    assert written == list(range(500))


@pytest.mark.parametrize(("is_live", "expected"), [(True, [0, 2, 3]), (False, [0])])
def test_a_passing_error_costs_a_live_source_one_item(is_live, expected):
    written = []

    def write(number):
        if number == 1:
            raise MemoryError
        written.append(number)

    output = Calling(write, 10, threading.Event())
    for number in range(4):
        output.send(number, is_live)
    output.close()

    assert (written, output.dropped) == (expected, 4 - len(expected))
    assert (output.fault is None) == is_live


def test_an_error_that_lasts_ends_the_output(monkeypatch):
    monkeypatch.setattr("fewsight.runtime.outputs.interface._FAILING_SECONDS", 0)
    output = Calling(lambda number: number / 0, 10, threading.Event())

    for number in range(2):
        output.send(number, is_live=True)
    output.close()

    assert isinstance(output.fault, ZeroDivisionError)


def test_the_table_says_that_a_camera_has_moved(capfd):
    output = ConsoleOutput(False, ["red"], threading.Event())

    output.send(Step(messages=[SourceChange(source="0", state="moved", at=datetime.now())]), True)
    output.close()

    row = capfd.readouterr().out.splitlines()[1]
    assert " ".join(row.split()) == "moved 0: the camera has moved"


def test_accented_letters_are_drawn_as_themselves():
    try:
        ImageFont.truetype("DejaVuSans.ttf")
    except OSError:
        lacking("DejaVu Sans is not installed")

    def drawn(label):
        result = Result(status="known", label=label, confidence=1)
        return annotate(np.zeros((440, 200, 3), np.uint8), [Overlay(None, result)]).tobytes()

    assert len({drawn(label) for label in "ÄAèeЖΩ"}) == 6
    assert drawn("A\u0308") == drawn("Ä")


def test_a_name_that_no_font_can_draw_is_spelled_out_with_one_notice(monkeypatch, caplog):
    monkeypatch.setattr(fonts, "_FILES", ())

    texts = [fonts.drawable("Äpfel 梨", 17)[0] for _ in range(2)]

    assert texts == ["Apfel \\u68a8"] * 2
    assert caplog.text.count("No font here can draw") == 1


def test_unknown_pictures_stop_at_the_limit_and_delete_nothing(tmp_path):
    (tmp_path / "mine.jpg").write_bytes(bytes(5000))
    folder = UnknownPicturesOutput(tmp_path, 0.01, threading.Event())

    for number in range(10):
        folder.write((str(number), swatch("red", number)))

    sizes = [path.stat().st_size for path in tmp_path.iterdir()]
    assert 5000 in sizes
    assert 5000 < sum(sizes) <= 10_000
    assert folder.dropped == 11 - len(sizes)


@pytest.fixture
def clip(tmp_path):
    return save_clip(tmp_path / "clip.mp4", [table()] * 35 + [table(("yellow", 60, 40))] * 10)


def test_an_unknown_thing_is_saved_under_its_event(model, clip, tmp_path):
    done = fewsight("run", model, clip, "--objects", "--json", "--save-unknown", tmp_path / "new")

    ((event,), (picture,)) = json_lines(done), (tmp_path / "new").iterdir()

    assert picture.name.endswith(f"{event['event_id']}.jpg")


@pytest.mark.parametrize(
    ("options", "status", "cause"),
    [
        (["--save", "clip.mp4"], 2, "would overwrite the source"),
        (["--save", "a.gif"], 2, "writes .mp4"),
        (["--roi", "1,2,3"], 2, "X,Y,W,H"),
        (["--roi", "0, 0, 500, 50"], 1, "outside the picture of 160 x 120"),
        (["--events", "--objects"], 2, "not both"),
    ],
)
def test_a_mistake_is_named_once_and_loses_nothing(model, clip, options, status, cause):
    before = clip.read_bytes()

    done = fewsight("run", model, clip, *options, status=status, cwd=clip.parent)

    assert (done.stdout + done.stderr).count(cause) == 1
    assert clip.read_bytes() == before


def test_a_signal_ends_a_files_wait_for_a_stuck_output(monkeypatch):
    monkeypatch.setattr("fewsight.runtime.outputs.interface._CLOSING_SECONDS", 0.05)
    stop, release = threading.Event(), threading.Event()
    output = Calling(lambda _: release.wait(), 1, stop)
    threading.Timer(0.1, stop.set).start()

    for number in range(5):
        output.send(number, is_live=False)
    output.close()
    release.set()

    assert output.dropped == 4


def test_unknown_pictures_go_on_when_their_folder_is_taken_away(tmp_path):
    folder = UnknownPicturesOutput(tmp_path / "new", 1, threading.Event())
    (tmp_path / "new").rename(tmp_path / "taught")

    folder.write(("a", swatch("red", 0)))

    assert len(list((tmp_path / "new").iterdir())) == 1


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_a_recording_is_playable_before_it_is_closed(tmp_path, name):
    with closing(VideoWriter(tmp_path / name)) as writer:
        for index in range(600):
            writer.add(table(), index / 30)

        assert sum(1 for _ in islice(read_video(tmp_path / name), 400)) == 400
