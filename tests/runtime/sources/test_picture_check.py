import io
import math
from itertools import count, pairwise

import av
import numpy as np
import pytest

from fewsight.runtime.sources.cameras import Capture, decode
from fewsight.runtime.sources.picture_check import ChangeTracker, PictureCheck
from support.cameras import jpeg, mjpeg_camera, with_noise
from support.clips import RATE, encode, table
from support.command import free_port
from support.drawing import swatch
from support.serving import serving
from support.waiting import wait_until

SCENE = swatch("green", 0, (48, 64))
BLACK, FROZEN = "its picture is black", "its picture is frozen"


def faults(captures):
    """Each change of the verdict, with its second."""
    check = PictureCheck()
    found = [check.fault(capture, n / RATE) for n, capture in enumerate(captures)]
    return [(now, n / RATE) for n, now in enumerate(found) if now != [None, *found][n]]


def through_h264(frames, key_every):
    packed = encode(
        io.BytesIO(), frames, "h264", g=str(key_every), bf="0", sc_threshold="0", qp="28"
    )
    with av.open(io.BytesIO(packed.getvalue()), format="h264") as container:
        return [capture for _, capture in decode(container, container.demux())]


def lasting(seconds, picture):
    return [picture() for _ in range(seconds * RATE)]


def test_a_dark_picture_with_noise_and_a_clock_is_black_until_there_is_light():
    seconds = count()

    def dark():
        pixels = with_noise(table(light=0.05), 4)
        pixels[2:6, 2 : 40 + next(seconds) % 3] = 255
        return pixels

    frames = [*lasting(5, dark), table()]

    assert faults(map(Capture, frames)) == [(BLACK, 3.0), (None, 5.0)]


def test_small_things_on_a_black_belt_are_no_fault():
    empty, thing = table(light=0.05), table(light=0.05)
    thing[50:62, 50:62] = 200
    frames = (lasting(2, lambda: with_noise(empty)) + lasting(2, lambda: with_noise(thing))) * 3

    assert faults(map(Capture, frames)) == []


def test_equal_pictures_are_frozen_until_one_differs_at_all():
    frames = [*lasting(7, table), with_noise(table())]

    assert faults(map(Capture, frames)) == [(FROZEN, pytest.approx(5.1)), (None, 7.0)]


@pytest.mark.parametrize("key_every", [10, 250])
def test_a_still_scene_through_h264_is_not_frozen(key_every):
    captures = through_h264(lasting(12, lambda: with_noise(SCENE)), key_every)

    repeats = [np.array_equal(a.pixels(), b.pixels()) for a, b in pairwise(captures)]
    assert np.mean(repeats) > 0.5  # Its noise is coded away.
    assert faults(captures) == []


def test_a_frozen_sensor_behind_h264_is_frozen():
    assert faults(through_h264(lasting(8, lambda: SCENE), 20)) == [
        (FROZEN, pytest.approx(5, abs=0.3))
    ]


def test_a_stream_that_repeats_a_clip_with_one_key_frame_is_not_frozen():
    lap = through_h264([table(("red", 6 * n, 40)) for n in range(20)], 250)

    assert faults(lap * 6) == []


def changes(captures):
    """The second after which each frame is known to be new."""
    check, tracker, found = PictureCheck(), ChangeTracker(), []
    for n, capture in enumerate(captures):
        check.fault(capture, n / RATE)
        found.append(tracker.add(capture.pixels(), n / RATE, check.saw_repeat))
    return found


def test_neither_the_first_frame_nor_a_repeated_one_is_new():
    nearly = SCENE.copy()
    nearly[5, 5, 0] ^= 1

    found = changes(map(Capture, [SCENE, SCENE, nearly, nearly, SCENE]))

    assert found == pytest.approx([-math.inf, -math.inf, 0.14, 0.14, 0.34])


def test_after_a_gap_a_frame_may_be_as_old_as_the_next_after_the_last_one():
    tracker = ChangeTracker()

    found = [tracker.add(with_noise(SCENE), second, False) for second in (1, 1.03, 9, 9.03)]

    assert found == pytest.approx([-math.inf, 1.03, 1.07, 9.03])


def test_behind_h264_a_still_scene_is_new_at_each_key_frame_and_a_frozen_one_is_not():
    still = changes(through_h264(lasting(5, lambda: with_noise(SCENE)), RATE))
    frozen = changes(through_h264(lasting(5, lambda: SCENE), RATE))

    assert still[RATE::RATE] == pytest.approx([0.94, 1.94, 2.94, 3.94])
    assert frozen[-1] < 2


@pytest.mark.slow
def test_serve_is_unhealthy_while_the_picture_is_black_or_frozen(model):
    shown = [SCENE]

    def state(client):
        metrics = dict(line.rsplit(" ", 1) for line in client.get("/metrics").text.splitlines())
        figures = [float(metrics[f"fewsight_camera_{name}"]) for name in ("up", "losses_total")]
        error = client.get("/api/status").json()["camera"]["error"]
        return client.get("/api/health").status_code, error, *figures

    with mjpeg_camera(free_port(), lambda: shown[0]) as address, serving(model, address) as client:
        wait_until(lambda: state(client)[:3] == (200, None, 1))
        for fault, picture in [(BLACK, 0 * SCENE), (FROZEN, jpeg(SCENE))]:
            shown[0], losses = picture, state(client)[3]
            wait_until(lambda fault=fault: state(client)[1] == fault)
            assert state(client)[:3] == (503, fault, 0)
            assert state(client)[3] > losses
            shown[0] = SCENE
            wait_until(lambda: state(client)[:3] == (200, None, 1))
