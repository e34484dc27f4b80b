"""Site files, a drawn tray, and a PLC that is played by `mbpoll`."""

import re
import subprocess
from textwrap import dedent
from types import SimpleNamespace

import numpy as np

from support.drawing import swatch
from support.servers import program
from support.waiting import wait_until

# As docs/plc.md lists them.
REGISTERS = (
    *("heartbeat", "ready", "busy", "number", "status", "class_id", "passed", "failed_regions"),
    *("trigger_id", "age", "speed", "direction", "waiting", "lost"),
)
ACKNOWLEDGE, NEXT_TRIGGER_ID = 14, 15
KNOWN, UNKNOWN, EMPTY, MISSED, ERROR = 1, 2, 3, 4, 5

TRAY_REGIONS = """
[cameras.tray.regions]
first = { box = [0, 0, 48, 40], expect = "red" }
second = { box = [48, 0, 48, 40], expect = ["green", "blue"] }
"""


def tray(*colours):
    """Each place shows one of the examples, which even an untrained encoder is sure of."""
    return np.hstack([swatch(colour, 0) for colour in colours])


def site_file(folder, model, *parts):
    text = f"model = '{model}'\n" + "\n".join(map(dedent, parts))
    (folder / "site.toml").write_text(text)
    return folder / "site.toml"


class Plc:
    """One camera's block. Each request is a process and a connection of its own."""

    def __init__(self, port, place=0):
        self._command = [program("mbpoll"), "-0", "-1", "-o", "10", "-p", str(port)]
        self._base = 100 * place

    def ask(self, table, offset, *values, count=1):
        options = ["-t", table, "-r", self._base + offset, *([] if values else ["-c", count])]
        command = [*self._command, *map(str, [*options, "127.0.0.1", *values])]
        return subprocess.run(command, capture_output=True, text=True)

    def read(self):
        """None if the server does not answer."""
        done = self.ask(4, 0, count=len(REGISTERS))
        values = map(int, re.findall(r"^\[\d+\]:\s+(\d+)", done.stdout, re.MULTILINE))
        return None if done.returncode else SimpleNamespace(**dict(zip(REGISTERS, values)))  # noqa: B905

    def wait(self, condition):
        return wait_until(lambda: (seen := self.read()) and condition(seen) and seen)

    def write(self, offset, *values):
        assert not (done := self.ask(4, offset, *values)).returncode, done.stderr

    def coil(self, value):
        assert not (done := self.ask(0, 0, value)).returncode, done.stderr

    def pulse(self):
        self.coil(1)
        self.coil(0)

    def take(self):
        """Wait for a result, and acknowledge it."""
        result = self.wait(lambda seen: seen.status)
        self.write(ACKNOWLEDGE, result.number)
        return result
