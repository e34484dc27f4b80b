import threading
from pathlib import Path

import pytest

from fewsight.runtime.sources.frames import Failure
from fewsight.runtime.sources.resolving import Clip, parts_of


def frames_of(sources):
    for part in parts_of(sources):
        yield from part.frames(threading.Event()) if isinstance(part, Clip) else [part]


@pytest.mark.parametrize(
    ("name", "count", "shape"),
    [
        ("bolts_conveyor.gif", 37, (270, 480)),
        ("iphone4s_rotated.mov", 66, (568, 320)),
        ("rotated180.mp4", 25, (720, 1280)),
        ("bottles_mjpeg.avi", 199, (360, 640)),
        ("gesture_book.mkv", 109, (480, 640)),
        ("highway_msmpeg4.avi", 374, (360, 640)),
        ("iphone6s_rotated.mov", 14, (1280, 720)),
        ("no_duration_vp9.webm", 74, (720, 1280)),
    ],
)
def test_a_real_clip_gives_every_frame_upright(data, name, count, shape):
    frames = [(f.index, f.time, f.picture.shape[:2]) for f in frames_of([data / "videos" / name])]
    indices, times, shapes = zip(*frames, strict=True)

    assert indices == tuple(range(count))
    assert times[0] == 0
    assert list(times) == sorted(times)
    assert set(shapes) == {shape}


@pytest.mark.parametrize(
    "name",
    [
        "cars.mp4",
        "bolts_conveyor.gif",
        "bottles_mjpeg.avi",
        "highway_msmpeg4.avi",
        "gesture_book.mkv",
    ],
)
def test_a_cut_clip_gives_its_good_frames_and_an_error(data, tmp_path, name):
    whole = (data / "videos" / name).read_bytes()
    (cut := tmp_path / name).write_bytes(whole[: len(whole) // 5])

    *frames, last = frames_of([cut])

    assert len(frames) > 3
    assert isinstance(last, Failure)
    assert str(len(frames)) in last.error


def test_a_name_is_a_glob_only_if_no_such_file_exists(tmp_path):
    for name in ("a.jpg", "[a].jpg", "b.txt"):
        (tmp_path / name).touch()

    def names(pattern):
        return [Path(frame.source).name for frame in frames_of([tmp_path / pattern])]

    assert names("[a].jpg") == ["[a].jpg"]
    assert names("*") == ["[a].jpg", "a.jpg"]


@pytest.mark.parametrize(
    ("name", "cause"), [("", "holds no pictures"), ("*.png", "matches"), ("a.png", "no such file")]
)
def test_nothing_found_is_a_failure(tmp_path, name, cause):
    (failure,) = frames_of([tmp_path / name])

    assert cause in failure.error


def test_a_recorders_files_are_found_in_a_folder(data):
    frames = list(frames_of([data / "field" / "recorder"]))

    assert {(Path(frame.source).name, frame.picture.shape) for frame in frames} == {
        (name, (270, 480, 3)) for name in ("c.264", "d.h265", "e.m2ts")
    }


@pytest.mark.parametrize("pattern", ["", "*"])
def test_files_of_an_unknown_kind_are_named(tmp_path, caplog, pattern):
    (tmp_path / "day").mkdir()
    for name in ("a.jpg", "labels.txt", ".DS_Store", "b.CR2", "day/c.cr2", "day/d.r3d"):
        (tmp_path / name).touch()

    assert len(list(frames_of([tmp_path / pattern]))) == 1
    assert "3 file(s) are skipped for their suffix (.cr2, .r3d)" in caplog.text
