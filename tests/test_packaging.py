import re
import shutil
import subprocess
import sys
import zipfile
from importlib.metadata import requires
from pathlib import Path

import pytest

from support.servers import program

ROOT = Path(__file__).parents[1]
SOURCE = ("toolkit", "export", "runtime")


def test_the_wheel_holds_every_source_file_and_nothing_else(tmp_path):
    copy = tmp_path / "source"
    for folder in SOURCE:
        shutil.copytree(ROOT / folder, copy / folder, ignore=shutil.ignore_patterns("__pycache__"))
    expected = {f"fewsight/{p.relative_to(copy)}" for p in copy.rglob("*") if p.is_file()}
    for name in ("cli.py", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, copy)
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, copy]
    subprocess.run(build, check=True, capture_output=True)

    names = zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist()

    assert {name for name in names if ".dist-info" not in name} == expected | {"fewsight/cli.py"}


def names(lines):
    return {re.match(r"[\w-]+", line)[0] for line in lines if line[:1].isalpha()}


def test_the_requirements_files_hold_every_dependency_but_torch():
    listed = [(ROOT / "requirements" / name).read_text() for name in ("run.txt", "adapt.txt")]
    declared = [line for line in requires("fewsight") if "extra ==" not in line]

    assert names(declared) - names("".join(listed).splitlines()) == {
        "onnxruntime-gpu",
        "torch",
        "torchvision",
    }


@pytest.mark.parametrize(("release", "jetpack"), [("R36", 6), ("R38", 7)])
def test_on_a_jetson_make_keeps_the_systems_torch(tmp_path, release, jetpack):
    (tmp_path / "release").write_text(f"# {release} (release), REVISION: 4.0\n")
    make = [program("make"), "--dry-run", "--always-make", "install", "PYTHON=true"]

    steps = subprocess.check_output(
        [*make, f"JETSON_RELEASE={tmp_path}/release"], cwd=ROOT, text=True
    )

    assert "--system-site-packages" in steps
    assert f"-c requirements/jetpack{jetpack}.txt -r requirements/adapt.txt" in steps
    assert "--no-deps -e ." in steps


@pytest.mark.parametrize(("torch", "needs"), [("2.5.0a0+872d972e41", "run"), ("2.10.0", "adapt")])
def test_on_a_jetson_too_old_a_torch_gives_the_slim_install_and_says_so(tmp_path, torch, needs):
    (tmp_path / "release").write_text("# R36 (release), REVISION: 4.0\n")
    for name in ("torch", "torchvision"):
        (tmp_path / f"{name}.py").write_text(f"__version__ = {torch!r}")
    make = [program("make"), "--dry-run", "--always-make", "install"]
    make += [f"PYTHON=PYTHONPATH={tmp_path} {sys.executable}", f"JETSON_RELEASE={tmp_path}/release"]

    steps = subprocess.check_output(make, cwd=ROOT, text=True)

    assert steps.index("--upgrade pip") < steps.index(f"-r requirements/{needs}.txt")
    assert ("Torch 2.6 or later" in steps) == (needs == "run")
