from itertools import count

import cv2
import numpy as np
import pytest

from fewsight.runtime import Recognizer
from fewsight.runtime.sources.video import read_video
from support.clips import save_clip, table


def knocked(pixels, x, y, degrees=0):
    rows, columns = pixels.shape[:2]
    motion = cv2.getRotationMatrix2D((columns / 2, rows / 2), degrees, 1)
    motion[:, 2] += x, y
    return cv2.warpAffine(pixels, motion, (columns, rows), borderMode=cv2.BORDER_REFLECT)


def bench(*things, seed=0):
    """The table, with lines across it that a move displaces."""
    pixels, random = table(), np.random.default_rng(seed)
    for _ in range(5):
        x, y = random.integers(0, 120, 2).tolist()
        cv2.line(pixels, (0, y), (160, x), (230, 230, 230), 3)
        cv2.line(pixels, (x, 0), (y + 40, 120), (20, 20, 20), 3)
    things = table(*things)
    return np.where((things != 120).any(axis=2, keepdims=True), things, pixels)


@pytest.fixture(scope="module")
def conveyor(data):
    return [pixels for _, pixels in read_video(data / "videos" / "fruit_conveyor.mp4")]


@pytest.fixture
def story(model, tmp_path):
    def story(frames, mode="objects"):
        clip = save_clip(tmp_path / "clip.mp4", frames)
        messages = Recognizer.load(model).stream(clip, **{mode: True})
        return [getattr(message, "state", message.type) for message in messages]

    return story


@pytest.mark.parametrize(
    ("knock", "frame", "before"),
    [((0, 6), 101, 4), ((15, -20), 135, 6), ((0, 0, 2), 101, 4), ((5, 5, 5), 135, 6)],
)
def test_a_knock_on_the_real_conveyor_is_reported_and_costs_no_thing(
    story, conveyor, knock, frame, before
):
    frames = [p if n < frame else knocked(p, *knock) for n, p in enumerate(2 * conveyor)]

    assert story(frames) == ["event"] * before + ["moved"] + ["event"] * (8 - before)


@pytest.mark.parametrize(("rows", "speed"), [(90, 0.13), (270, 0.03)])
def test_rolling_bands_of_light_hide_no_thing(story, conveyor, rows, speed):
    def banded(pixels, number):
        light = 1 + 0.1 * np.sin(2 * np.pi * (np.arange(270) / rows + speed * number))
        return cv2.convertScaleAbs(pixels * light.astype(np.float32)[:, None, None])

    assert story(map(banded, conveyor, count())) == ["event"] * 4


@pytest.mark.parametrize("name", ["bolts_conveyor.gif", "gesture_book.mkv", "highway_msmpeg4.avi"])
@pytest.mark.parametrize("mode", ["objects", "events"])
def test_an_ordinary_clip_reports_no_move(model, data, name, mode):
    messages = Recognizer.load(model).stream(data / "videos" / name, **{mode: True})

    assert "source" not in [message.type for message in messages]


@pytest.mark.parametrize(("mode", "end"), [("objects", []), ("events", ["state"])])
def test_a_thing_that_stays_through_a_knock_is_not_repeated(story, mode, end):
    empty, there = bench(), bench(("red", 60, 40))
    after = [knocked(there, 5, -4, 1)] * 15 + [knocked(empty, 5, -4, 1)] * 10

    assert story([empty] * 31 + [there] * 15 + after, mode) == ["event", "moved", *end]


def test_a_knock_on_an_empty_fixture_is_no_thing(story):
    after = [knocked(p, -6, 3) for p in [bench()] * 15 + [bench(("red", 60, 40))] * 10]

    assert story([bench()] * 10 + after, "events") == ["moved", "event"]


def test_a_camera_that_is_turned_away_learns_its_new_view(story):
    after = [bench(seed=1)] * 50 + [bench(("red", 60, 40), seed=1)] * 10

    found = story([bench()] * 31 + after)

    assert found[found.index("moved") :] == ["moved", "event"]


def test_a_line_from_end_to_end_that_no_move_explains_does_not_swallow_the_things(story):
    def with_line(pixels):
        pixels[60:68] = 240, 200, 0
        return pixels

    after = [with_line(bench())] * 50 + [with_line(bench(("red", 60, 40)))] * 10

    found = story([bench()] * 31 + after)

    assert found[found.index("moved") :] == ["moved", "event"]


def test_a_wide_pale_thing_is_no_band_of_light(story):
    sheet = table()
    sheet[40:80, 15:145] = 147

    assert story([table()] * 31 + [sheet] * 10) == ["event"]
