"""Whether there is an NVIDIA GPU, asked of the driver itself, so that it needs no package."""

from __future__ import annotations

import ctypes
import sys
from functools import cache

from ...toolkit.common.errors import FewsightError, UnavailableError
from ...toolkit.common.progress import log

_NO_GPU = (34, 100)  # CUDA_ERROR_STUB_LIBRARY and CUDA_ERROR_NO_DEVICE


@cache
def gpu_name() -> str | None:
    """Of the first GPU that CUDA_VISIBLE_DEVICES leaves, which is the one that engines use."""
    try:
        return _ask_driver()
    except FewsightError as error:
        log.warning("Going on without the GPU. %s", error)
        return None


def require_gpu() -> str:
    if (name := gpu_name() or _ask_driver()) is None:
        raise UnavailableError("There is no NVIDIA GPU, or no driver for it. Use --engine cpu.")
    return name


def _ask_driver() -> str | None:
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None
    device, name = ctypes.c_int(), ctypes.create_string_buffer(256)
    code = (
        driver.cuInit(0)
        or driver.cuDeviceGet(ctypes.byref(device), 0)
        or driver.cuDeviceGetName(name, len(name), device)
    )
    if code and code not in _NO_GPU:
        raise FewsightError(
            f"NVIDIA's driver does not start (CUDA error {code}). On a Jetson, this user must be "
            "in the groups `video` and `render`; after a driver's update, restart the machine."
        )
    return None if code else name.value.decode()
