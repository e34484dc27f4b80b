import os
import platform
import subprocess
import sys

import pytest

from fewsight.toolkit.common import parallel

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


V1 = "3:cpuset:/\n2:cpu,cpuacct:/docker/3f9a\n0::/\n"
V2 = "0::/system.slice/fewsight.service\n"


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Sixteen cores. The function that it gives sets the control groups and their files."""
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16), raising=False)
    monkeypatch.setattr(parallel, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(parallel, "_CONTROL_GROUPS", tmp_path)

    def confine(membership, files):
        for name, text in (files | {"membership": membership}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)

    return confine


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/\n", {"cpu.max": "200000 100000\n"}, 2),
        ("0::/\n", {"cpu.max": "150000 100000\n"}, 2),
        ("0::/\n", {"cpu.max": "10000 100000\n"}, 1),
        ("0::/\n", {"cpu.max": "6400000 100000\n"}, 16),
        ("0::/\n", {"cpu.max": "max 100000\n"}, 16),
        (V2, {"system.slice/fewsight.service/cpu.max": "300000 100000\n"}, 3),
        (V2, {"system.slice/cpu.max": "200000 50000\n", "user.slice/cpu.max": "1000 1000\n"}, 4),
        (V1, {"cpu/cpu.cfs_quota_us": "300000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 3),
        (V1, {"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 16),
        (V1, {}, 16),
    ],
)
def test_a_cpu_quota_limits_the_cores(machine, membership, files, cores):
    machine(membership, files)

    assert parallel.usable_cores() == cores


@pytest.mark.parametrize(
    ("membership", "files", "memory"),
    [
        (V2, {"system.slice/memory.max": "2000\n", "memory.max": "3000\n"}, 2000),
        ("0::/\n", {"memory.max": "max\n"}, 4096**2),
        ("4:memory:/\n", {"memory/memory.limit_in_bytes": "5000\n"}, 5000),
        ("4:memory:/\n", {"memory/memory.limit_in_bytes": "9223372036854771712\n"}, 4096**2),
    ],
)
def test_a_containers_limit_bounds_the_memory(machine, monkeypatch, membership, files, memory):
    machine(membership, files)
    monkeypatch.setattr(os, "sysconf", lambda _: 4096)

    assert parallel.usable_memory() == memory


@pytest.mark.parametrize(
    ("text", "cores"), [("3", 3), (" 4,2", 4), ("99", 16), ("0", 16), ("", 16), ("2x", 16)]
)
def test_so_does_omp_num_threads(machine, text, cores):
    os.environ["OMP_NUM_THREADS"] = text

    assert parallel.usable_cores() == cores


@pytest.mark.parametrize(("quota", "threads"), [("200000", "2"), ("max", None)])
def test_a_command_passes_the_quota_on_to_torch_and_numpy(machine, quota, threads):
    machine("0::/\n", {"cpu.max": f"{quota} 100000\n"})

    parallel.let_idle_threads_sleep()

    assert os.environ.get("OMP_NUM_THREADS") == threads


HEAPS = """
import ctypes, threading
from concurrent.futures import ThreadPoolExecutor
from fewsight import cli
try:
    cli.main()
finally:
    together = threading.Barrier(6)
    list(ThreadPoolExecutor(6).map(lambda _: (bytearray(4096), together.wait()), range(6)))
    ctypes.CDLL(None).malloc_stats()
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="asks glibc")
@pytest.mark.parametrize(("command", "is_limited"), [("run", True), ("info", False)])
def test_a_stations_threads_share_a_heap_for_each_core(tmp_path, command, is_limited):
    env = {name: value for name, value in os.environ.items() if "MALLOC_" not in name}

    done = subprocess.run(
        [sys.executable, "-c", HEAPS, command, tmp_path],
        env=env | {"OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
    )

    assert "Arena 0:" in done.stderr
    assert ("Arena 1:" not in done.stderr) == is_limited
