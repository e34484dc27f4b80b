"""The real command and FFmpeg, with a stand-in for the kernel's driver."""

import subprocess
import sys
from pathlib import Path

import pytest

import support
from fewsight.runtime import FewsightError
from fewsight.runtime.sources.usb import read_usb
from support.cameras import jpeg
from support.command import running, stopped
from support.drawing import swatch
from support.needs import lacking
from support.servers import program
from support.waiting import HANG_SECONDS, wait_until

RED = swatch("red", 1, (48, 64))


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    if sys.platform != "linux":
        lacking("V4L2 is Linux's")
    library = tmp_path_factory.mktemp("driver") / "fake_v4l2.so"
    source = Path(support.__file__).with_name("fake_v4l2.c")
    command = [program("gcc"), "-std=gnu11", "-shared", "-fPIC", "-o", library, source, "-ldl"]
    subprocess.run(command, check=True)
    return library


@pytest.fixture
def env(driver, tmp_path):
    (tmp_path / "device").touch()
    # Its frames are all the same.
    return {"LD_PRELOAD": str(driver), "FAKE_CAMERA": str(tmp_path), "FEWSIGHT_PICTURE_CHECK": "0"}


def states(run):
    return [row.get("error", row["state"]) for row in list(run.rows) if row["type"] == "source"]


def wait_for_red(run):
    def is_red():
        assert run.poll() is None, run.stderr.read()
        return run.rows and run.rows[-1].get("candidates", [{}])[0].get("label") == "red"

    wait_until(is_red)


@pytest.mark.slow
def test_damaged_frames_are_skipped_and_a_stalled_or_unplugged_camera_recovers(
    model, env, tmp_path
):
    (tmp_path / "format").write_text("MJPG")
    (tmp_path / "frame").write_bytes(jpeg(RED))
    (tmp_path / "damaged").touch()

    with running("run", model, "91?width=640&height=480&rate=15", "--json", env=env) as run:
        wait_until(lambda: len(run.rows) > 10 or states(run) or run.poll() is not None)
        assert states(run) == []
        log = (tmp_path / "log").read_text
        assert log().splitlines() == ["size 640 480", "rate 15 1", "start 0 0"]

        (tmp_path / "frame").rename(tmp_path / "held")
        wait_until(lambda: states(run) and log().count("start") > 1)  # It is opened again.
        (tmp_path / "held").rename(tmp_path / "frame")
        wait_for_red(run)

        (tmp_path / "device").unlink()
        wait_until(lambda: len(states(run)) > 2)
        (tmp_path / "device").touch()
        wait_for_red(run)
        stopped(run)

    assert states(run) == ["it stopped answering", "back", "No such device", "back"]


@pytest.mark.slow
def test_a_raw_camera_opens_at_the_usual_size_and_its_frames_outlast_it(env, tmp_path):
    (tmp_path / "format").write_text("RGB3")
    (tmp_path / "frame").write_bytes(RED.tobytes())
    script = (
        "import sys; from fewsight.runtime.sources.usb import read_usb;"
        "camera = read_usb('/dev/video91'); kept = [next(camera) for _ in range(3)];"
        "camera.close(); sys.stdout.buffer.write(kept[-1].pixels().tobytes())"
    )

    done = subprocess.run(
        [sys.executable, "-c", script], env=env, capture_output=True, timeout=HANG_SECONDS
    )

    assert done.returncode == 0, done.stderr
    assert done.stdout == RED.tobytes()
    assert "size 1280 720" in (tmp_path / "log").read_text()


@pytest.mark.parametrize("query", ["widht=640", "width=big", "rate=0", "width="])
def test_wrong_settings_are_named(query):
    with pytest.raises(FewsightError, match="whole numbers above 0"):
        next(read_usb(f"91?{query}"))
