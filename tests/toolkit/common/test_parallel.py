import os
import subprocess
import sys

import pytest

PROGRAM = """
from fewsight.toolkit.common.parallel import let_idle_threads_sleep
let_idle_threads_sleep()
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
