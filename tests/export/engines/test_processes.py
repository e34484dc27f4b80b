"""The CPU's engines at the start and the end of a process, and in a forked one."""

import subprocess
import sys

import pytest

from support.waiting import HANG_SECONDS

pytestmark = pytest.mark.parametrize("backend", ["CpuBackend", "OpenVinoBackend"])

PRELUDE = """
import os, sys, threading
from concurrent.futures import ThreadPoolExecutor
from fewsight.export.engines import self_test

def load(is_always_busy=False):
    return getattr(self_test, sys.argv[1])(self_test._graph(), is_always_busy)

def embed(backend, count=1):
    return len(backend.embed(self_test._PIXELS.repeat(count, axis=0)))
"""


def printed(script, backend):
    command = [sys.executable, "-c", PRELUDE + script, backend]
    return subprocess.check_output(command, text=True, timeout=HANG_SECONDS).split()


def test_the_first_passes_may_start_at_once(backend):
    script = """
def work(_):
    backend = load(is_always_busy=True)
    together.wait()
    return embed(backend)

sys.setswitchinterval(1e-6)
together = threading.Barrier(8)
print(sum(ThreadPoolExecutor(8).map(work, range(8))))
"""

    for _ in range(3):  # Not every process loses the race.
        assert printed(script, backend) == ["8"]


def test_a_thread_may_outlive_the_main_one(backend):
    script = """
def work():
    threading.main_thread().join()
    print(embed(load(), 3))

threading.Thread(target=work).start()
"""

    assert printed(script, backend) == ["3"]


def test_a_forked_child_may_replace_one_engine_and_exit_with_another(backend):
    script = """
replaced, kept = load(), load()
embed(replaced), embed(kept)
if os.fork():
    print(os.wait()[1])
else:
    replaced = load()
    print(embed(replaced), embed(kept, 2), flush=True)
"""

    assert printed(script, backend) == ["1", "2", "0"]
