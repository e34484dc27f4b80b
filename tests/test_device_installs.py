"""The installs that use `--no-deps` must bring the extras that the manual says they have."""

import re
import subprocess
from importlib.metadata import requires
from pathlib import Path

import pytest

from support.servers import program

ROOT = Path(__file__).parents[1]
MANUAL = (ROOT / "docs" / "installing.md").read_text()


def package(requirement):
    return re.match(r"[\w-]+", requirement)[0]


def documented_extras(section):
    text = MANUAL.partition(f"## {section}\n")[2].partition("\n## ")[0]
    return set(re.findall(r"`(\w+)`", re.search(r"the\s+extras?\s[^.]*", text)[0]))


def needed_by(extras):
    markers = [f'extra == "{extra}"' for extra in extras]
    return {package(line) for line in requires("fewsight") if line.endswith(tuple(markers))}


def listed_in(file):
    lines = file.read_text().splitlines()
    included = [listed_in(file.with_name(line[3:])) for line in lines if line.startswith("-r ")]
    return {package(line) for line in lines if line[:1].isalpha()}.union(*included)


@pytest.mark.parametrize("release", ["R36", "R38"])
@pytest.mark.parametrize("python", ["true", "false"], ids=["with Torch", "slim"])
def test_a_jetson_gets_every_extra_that_the_manual_names(tmp_path, release, python):
    (tmp_path / "release").write_text(f"# {release} (release), REVISION: 4.0\n")
    make = [program("make"), "--dry-run", "--always-make", "install", f"PYTHON={python}"]
    steps = subprocess.check_output(
        [*make, f"JETSON_RELEASE={tmp_path}/release"], cwd=ROOT, text=True
    )
    installed = set().union(*(listed_in(ROOT / file) for file in re.findall(r"-r (\S+)", steps)))

    needed = needed_by(documented_extras("On a Jetson"))

    assert {"paho-mqtt", "fastapi"} <= needed <= installed


def test_the_slim_install_has_the_extras_that_the_manual_names():
    needed = needed_by(documented_extras("A device that only runs"))

    assert {"paho-mqtt"} <= needed <= listed_in(ROOT / "requirements" / "run.txt")
