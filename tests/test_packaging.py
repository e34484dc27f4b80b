import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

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
