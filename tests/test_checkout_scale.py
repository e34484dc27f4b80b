"""docs/checkout-scale.md, with a drawn camera in place of the scale's."""

import re
import shlex
import subprocess
import sys
from itertools import count
from pathlib import Path

import numpy as np
import pytest

from support.cameras import mjpeg_camera
from support.command import fewsight, free_port
from support.drawing import swatch
from support.serving import serving
from support.waiting import wait_until

PAGE = (Path(__file__).parents[1] / "docs" / "checkout-scale.md").read_text()
COLOURS = {"plum": "violet", "red-apple": "red", "lemon": "yellow"}


def scale(thing=None, shift=0):
    frame = np.full((48, 64, 3), 120, np.uint8)
    if thing:
        frame[8:40, 16 + shift : 48 + shift] = swatch(COLOURS[thing], 0, (1, 1))
    return frame


@pytest.mark.slow
def test_from_the_first_pictures_to_a_till_that_corrects(tmp_path, transformer, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("till.py").write_text(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1])
    frames, held, lying = count(), None, None

    def picture():
        frame = next(frames)
        return scale(held, 2 * (frame % 9) - 8) if held else scale(lying)

    def weigh(thing, typed):
        nonlocal lying
        lying = None
        wait_until(lambda: not client.get("/api/view").json()["things"])
        lying = thing
        wait_until(lambda: client.get("/api/view").json()["things"])
        till = [sys.executable, "till.py", str(client.base_url)]
        return subprocess.check_output(till, input=f"\n{typed}\nq\n", text=True)

    with mjpeg_camera(free_port(), picture) as camera:
        lines = re.findall(r"^(?:\$ )?fewsight (.*)", PAGE, re.MULTILINE)
        commands = [shlex.split(line.replace("rtsp://scale/stream", camera)) for line in lines]
        start = [words[0] for words in commands].index("serve")
        for words in commands[:start]:
            held = Path(words[-1]).name if words[0] == "capture" else None
            shortened = {"capture": ["--end=1"], "adapt": ["--encoder", transformer]}
            fewsight(*words, *shortened.get(words[0], []))
        with serving(*commands[start][1:-2]) as client:  # on a free port
            wait_until(lambda: client.get("/api/view").json().get("frame", 0) > 60)
            known, new, again = weigh("plum", ""), weigh("lemon", "lemon"), weigh("lemon", "1")
            slip = weigh("plum", "red-apple")
            review, _, history = (fewsight(*words).stdout for words in commands[start + 1 :])

    assert re.search(r"It is plum\.\n  1  plum\n.*Sold: plum, PLU 4040\.", known, re.DOTALL)
    assert re.search(r"It is (?!lemon).*Correction learnt\.\nSold: lemon", new, re.DOTALL)
    assert ("It is lemon." in again, "Correction" in again) == (True, False)
    assert ("Correction held." in slip, "held as red-apple" in review) == (True, True)
    assert "Added lemon." in history.splitlines()[1]
    assert "4040" in Path("week.csv").read_text()
