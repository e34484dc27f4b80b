import threading

import cv2
import numpy as np
import pytest

from fewsight.runtime import FewsightError
from fewsight.runtime.commands.capture import capture
from fewsight.runtime.station.options import CaptureOptions
from fewsight.toolkit.data.pictures import read_picture
from support.cameras import mjpeg_camera
from support.clips import save_clip, table
from support.command import free_port


@pytest.fixture
def captured(tmp_path):
    def captured(source, **options):
        if isinstance(source, list):
            source = save_clip(tmp_path / "clip.mp4", source)
        return capture(str(source), tmp_path / "out", CaptureOptions(**options), threading.Event())

    return captured


def numbers(paths):
    return [int(path.stem.partition("frame")[2][:6]) for path in paths]


def test_near_duplicates_and_blurred_frames_are_skipped(captured):
    sharp = [table(("red", x, 40)) for x in (10, 60, 110) for _ in range(5)]
    blurred = [cv2.blur(table(("red", x, 80)), (15, 15)) for x in (10, 60, 110)]

    assert [number // 5 for number in numbers(captured(sharp + blurred))] == [0, 1, 2]


def test_the_pictures_are_spread_over_the_time_and_cut_to_the_region(captured):
    frames = [table(("red", 3 * n, 40)) for n in range(45)]

    paths = captured(frames, count=3, start=1, end=4, roi="0,30,160,50")

    assert min(numbers(paths)) >= 10
    assert max(numbers(paths)) <= 40
    assert np.diff(numbers(paths)).min() >= 6
    assert [read_picture(path).shape for path in paths] == [(50, 160, 3)] * 3


def test_nothing_is_replaced(captured):
    assert not set(captured([table()])) & set(captured([table()]))


def test_an_empty_scene_is_named(captured):
    with pytest.raises(FewsightError, match="no whole thing"):
        captured([table()] * 10, objects=True)


def test_a_live_source_ends_on_time_and_a_dead_one_at_once(captured):
    with mjpeg_camera(free_port(), table) as address:
        assert len(captured(address, end=0.5)) == 1

    with pytest.raises(FewsightError, match="refused"):
        captured(address)


def test_a_camera_is_a_new_clip_each_time(captured):
    with mjpeg_camera(free_port(), table) as address:
        first, second = (captured(address, end=1.1)[0] for _ in range(2))

    assert first.stem.partition("-frame")[0] != second.stem.partition("-frame")[0]


def test_pictures_from_before_a_fault_are_saved(captured, tmp_path):
    (folder := tmp_path / "in").mkdir()
    cv2.imwrite(str(folder / "a.png"), cv2.resize(table(("red", 10, 40)), (2560, 1440)))
    (folder / "b.png").write_text("no picture")

    with pytest.raises(FewsightError, match=r"b\.png"):
        captured(folder)

    assert read_picture(tmp_path / "out" / "a.png").shape == (720, 1280, 3)
