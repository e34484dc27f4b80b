"""The installed `fewsight` command."""

import json
import os
import subprocess
import sys
from pathlib import Path

FEWSIGHT = Path(sys.executable).with_name("fewsight")


def fewsight(*arguments, status=0, env=None, cwd=None):
    done = subprocess.run(
        [FEWSIGHT, *map(str, arguments)],
        capture_output=True,
        text=True,
        env=os.environ | (env or {}),
        cwd=cwd,
    )
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == status, done.stderr
    return done


def json_lines(done):
    return [json.loads(line) for line in done.stdout.splitlines()]
