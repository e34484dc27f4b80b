"""Whole stations, on the real conveyor clip, real servers and the default encoder."""

import re
import shlex
from collections import deque
from contextlib import ExitStack
from pathlib import Path

import pytest

from fewsight.runtime.sources.video import read_video
from support.cameras import mjpeg_camera, publishing
from support.command import fewsight, free_port, running, stopped
from support.servers import mediamtx
from support.stations import ERROR, KNOWN, UNKNOWN, Plc, site_file
from support.waiting import wait_until

MANUAL = (Path(__file__).parents[3] / "docs" / "station.md").read_text()
RECIPE = MANUAL.partition("\n## Keys")[0]
THINGS = ["apple", "broccoli", "unknown", "unknown"]
EMPTY_BELT, FULL_TRAY, NO_APPLE = 53, 26, 38  # frames
RATE = 10
REQUEST = 16  # the register


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", RECIPE, re.MULTILINE | re.DOTALL)


@pytest.fixture(scope="module")
def frames(data):
    return [pixels for _, pixels in read_video(data / "videos" / "fruit_conveyor.mp4")]


@pytest.fixture(scope="module")
def cell(data, tmp_path_factory):
    """A folder in which the recipe's model has been taught."""
    folder = tmp_path_factory.mktemp("cell")
    (folder / "belt.mp4").symlink_to(data / "videos" / "fruit_conveyor.mp4")
    for line in blocks("sh")[0].splitlines():
        fewsight(*shlex.split(line, comments=True)[1:], cwd=folder)
    return folder


class Belt:
    """Shows the empty belt, except while the frames that it was given last."""

    def __init__(self, frames):
        self._empty, self.coming = frames[EMPTY_BELT], deque()

    def picture(self):
        return self.coming.popleft() if self.coming else self._empty


def rtsp_camera(stack, folder, belt):
    folder.mkdir()
    stack.callback((server := mediamtx(folder, free_port(), "p@ss/word")).kill)
    stack.enter_context(publishing(server.port, belt.picture, RATE))
    return server


def test_the_recipe_gates_a_belt_and_checks_a_tray(cell, frames, tmp_path):
    belt, shown, port = Belt(frames), [frames[FULL_TRAY]], free_port()
    with ExitStack() as stack:
        server = rtsp_camera(stack, tmp_path / "rtsp", belt)
        tray = stack.enter_context(mjpeg_camera(free_port(), lambda: shown[0], RATE))
        (text,) = blocks("toml")
        for there, here in {
            "192.0.2.21/stream": f"127.0.0.1:{server.port}/camera",
            "http://192.0.2.22/mjpeg": tray,
            "192.0.2.5": "127.0.0.1",
            "192.0.2.10": "127.0.0.1",
            "5020": str(port),
            "deadline = 1": "deadline = 600",
        }.items():
            assert there in text
            text = text.replace(there, here)
        (cell / "site.toml").write_text(text)
        command = ["run", "--site", cell / "site.toml", "--json"]
        run = stack.enter_context(running(*command, env={"BELT_PASSWORD": "p@ss/word"}))
        gate, kit = Plc(port, 0), Plc(port, 1)
        for plc in (gate, kit):
            plc.wait(lambda seen: seen.ready)

        belt.coming.extend(frames)
        things = [gate.take() for _ in THINGS]
        kit.write(REQUEST, 41)
        whole = kit.wait(lambda seen: seen.status)
        kit.write(REQUEST, 0)
        shown[0] = frames[NO_APPLE]
        lacking = wait_until(lambda: kit.pulse() or (not (seen := kit.take()).passed and seen))
        shown[0] = None
        kit.wait(lambda seen: not seen.ready)
        kit.pulse()
        blind = kit.take()
        notices = stopped(run)

    assert [(t.status, t.passed, t.direction) for t in things] == [
        *[(KNOWN, 1, 1)] * 2,
        *[(UNKNOWN, 0, 1)] * 2,
    ]
    assert [thing.class_id for thing in things[:2]] == [0, 1]
    assert (whole.trigger_id, whole.passed, whole.failed_regions) == (41, 1, 0)
    assert lacking.failed_regions & 1
    assert (blind.status, blind.passed) == (ERROR, 0)
    assert "belt: 2 unknown, 1 apple, 1 broccoli." in notices
    assert "p@ss" not in notices + str(run.rows)


def test_four_sources_give_their_own_events_though_a_server_is_killed(cell, frames, tmp_path):
    belts, port = {name: Belt(frames) for name in ("left", "right", "web")}, free_port()
    with ExitStack() as stack:
        servers = {n: rtsp_camera(stack, tmp_path / n, belts[n]) for n in ("left", "right")}
        sources = {
            n: f"rtsp://viewer:p@ss/word@127.0.0.1:{s.port}/camera" for n, s in servers.items()
        }
        for name, picture in [("web", belts["web"].picture), ("tray", lambda: frames[FULL_TRAY])]:
            sources[name] = stack.enter_context(mjpeg_camera(free_port(), picture, RATE))
        cameras = [f"[cameras.{n}]\nsource = '{sources[n]}'\nmode = 'objects'" for n in belts]
        cameras += [f"[cameras.tray]\nsource = '{sources['tray']}'\nmode = 'triggered'"]
        cameras += ["deadline = 600", re.search(r"\[cameras.tray.regions\](\n.+)+", RECIPE)[0]]
        file = site_file(tmp_path, cell / "produce", *cameras, f"[modbus]\nport = {port}")
        run = stack.enter_context(running("run", "--site", file, "--json"))
        plcs = {name: Plc(port, place) for place, name in enumerate(sources)}

        def things(name):
            rows = (r for r in run.rows if r["camera"] == name and r["type"] != "source")
            return [row.get("label") or row.get("status", row["type"]) for row in rows]

        def play(*names):
            for name in names:
                plcs[name].wait(lambda seen: seen.ready)
            for name in names:
                belts[name].coming.extend(frames[::-1] if name == "web" else frames)

        plcs["tray"].wait(lambda seen: seen.ready)
        play(*belts)
        wait_until(lambda: all(len(things(name)) >= 4 for name in belts))
        wait_until(lambda: not any(belt.coming for belt in belts.values()))
        plcs["tray"].pulse()
        settled = len(run.rows)
        for name in ("right", "web"):
            belts[name].coming.extend([frames[EMPTY_BELT]] * RATE)
        play("right", "web")
        wait_until(lambda: len(things("right")) >= 5)
        servers["left"].kill()
        plcs["left"].wait(lambda seen: not seen.ready)
        plcs["tray"].pulse()
        wait_until(lambda: all(len(things(name)) >= 8 for name in ("right", "web")))
        checks = [plcs["tray"].take() for _ in range(2)]
        stopped(run)

    assert things("left") == THINGS
    assert things("right") == 2 * THINGS
    assert things("web") == 2 * THINGS[::-1]
    assert [check.passed for check in checks] == [1, 1]
    changes = [(r["camera"], r["state"]) for r in run.rows[settled:] if r["type"] == "source"]
    assert changes == [("left", "lost")]
