"""Whether there is an NVIDIA GPU, asked of the driver itself, so that it needs no package."""

from __future__ import annotations

import ctypes
import sys
from functools import cache

from ...toolkit.common.errors import UnavailableError


@cache
def gpu_name() -> str | None:
    """Of the first GPU that CUDA_VISIBLE_DEVICES leaves, which is the one that engines use."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None
    device, name = ctypes.c_int(), ctypes.create_string_buffer(256)
    if driver.cuInit(0) or driver.cuDeviceGet(ctypes.byref(device), 0):
        return None
    return None if driver.cuDeviceGetName(name, len(name), device) else name.value.decode()


def require_gpu() -> str:
    if (name := gpu_name()) is None:
        raise UnavailableError("There is no NVIDIA GPU, or no driver for it. Use --engine cpu.")
    return name
