import os
import subprocess
import sys

import pytest

PROGRAM = """
import sys
from fewsight import cli
sys.argv[1:] = ["--version"]
try:
    cli.main()
finally:
    import torch
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="asks GNU OpenMP")
def test_torchs_idle_threads_do_not_spin():
    env = {name: value for name, value in os.environ.items() if "OMP_" not in name}

    done = subprocess.run(
        [sys.executable, "-c", PROGRAM],
        env=env | {"OMP_DISPLAY_ENV": "VERBOSE"},
        capture_output=True,
        text=True,
    )

    assert "GOMP_SPINCOUNT = '0'" in done.stderr
