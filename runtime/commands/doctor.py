"""`fewsight doctor`: what works on this device, and the remedy for what does not.

Each check imports what it tries, so that one broken package hides no other diagnosis.
"""

from __future__ import annotations

import importlib
import os
import platform
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.metadata import distributions, version
from pathlib import Path
from typing import Literal

from ...export.engines import gpu
from ...toolkit.common.errors import NEEDED_TO_TRAIN, FewsightError, UnavailableError
from ...toolkit.common.files import cache_folder
from ...toolkit.common.text import table

_NEEDED_TO_RUN = ("numpy", "onnx", "onnxruntime", "cv2", "PIL", "pillow_heif", "av")
_CLASHING_PACKAGES = {
    "ONNX Runtime": ("onnxruntime", "onnxruntime-gpu", "onnxruntime-openvino"),
    "OpenCV": tuple(f"opencv{a}-python{b}" for a in ("", "-contrib") for b in ("", "-headless")),
}
_OLDEST_TORCH = (2, 6)
_DEVICES = Path("/dev")
_JETSON_RELEASE = Path("/etc/nv_tegra_release")


@dataclass(frozen=True)
class Diagnosis:
    subject: str
    state: Literal["ok", "absent", "problem"]  # What is absent is optional.
    detail: str


def examine() -> list[Diagnosis]:
    checks: dict[str, Callable[[], str]] = {
        "system": _system,
        **{name: partial(_package, name) for name in (*_NEEDED_TO_RUN, *NEEDED_TO_TRAIN)},
        "onnxruntime": _onnx_runtime,
        "torch": _torch,
        **{
            f"one {title}": partial(_no_clash, names) for title, names in _CLASHING_PACKAGES.items()
        },
        "cache": _cache,
        "GPU": gpu.require_gpu,
        **{
            f"{name} engine": partial(_engine, name)
            for name in ("cpu", "openvino", "cuda", "tensorrt", "torch")
        },
        "cameras": _cameras,
        "GStreamer": _gstreamer,
    }
    return [_diagnose(subject, check) for subject, check in checks.items()]


def as_table(diagnoses: list[Diagnosis]) -> str:
    return table([(each.subject, each.state, each.detail) for each in diagnoses])


def _diagnose(subject: str, check: Callable[[], str]) -> Diagnosis:
    try:
        return Diagnosis(subject, "ok", check())
    except UnavailableError as error:
        return Diagnosis(subject, "absent", str(error))
    except FewsightError as error:
        return Diagnosis(subject, "problem", " ".join(str(error).split()))
    except Exception as error:  # A broken installation can fail in any way.
        return Diagnosis(subject, "problem", f"{_cause(error)}. Mend the packages above first.")


def _cause(error: Exception) -> str:
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"


def _system() -> str:
    board = _JETSON_RELEASE.read_text().partition(", GCID")[0] if _JETSON_RELEASE.exists() else ""
    facts = [f"fewsight {version('fewsight')}", f"Python {platform.python_version()}"]
    facts.append(f"{platform.system()} {platform.machine()}")
    return ", ".join([*facts, f"Jetson {board}"] if board else facts)


def _package(name: str) -> str:
    try:
        return str(importlib.import_module(name).__version__)
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and error.name in NEEDED_TO_TRAIN:
            raise UnavailableError("Only training, and exporting an encoder, need it.") from error
        raise FewsightError(
            f"{_cause(error)}. Install it again, in a build for this NumPy and this Torch."
        ) from error


def _onnx_runtime() -> str:
    """Import ONNX Runtime in another process first, since it can abort the one that imports it."""
    if "onnxruntime" not in sys.modules:
        trial = subprocess.run([sys.executable, "-c", "import onnxruntime"], capture_output=True)
        if trial.returncode < 0:
            sys.modules["onnxruntime"] = None  # type: ignore[assignment]  # Later imports only fail.
            raise FewsightError(
                f"Importing it ends the process ({signal.strsignal(-trial.returncode)}). On a "
                "Jetson, some releases do so while cores are offline: choose a power mode with "
                "all cores in `nvpmodel`, or install another release."
            )
    return _package("onnxruntime")


def _torch() -> str:
    found = _package("torch")
    if tuple(map(int, found.split(".")[:2])) < _OLDEST_TORCH:
        raise FewsightError(
            f"Torch {found} is too old to adapt with: 2.6 or later is needed. For JetPack 6, the "
            "package index of NVIDIA's Jetson AI Lab has newer builds."
        )
    return found


def _no_clash(names: tuple[str, ...]) -> str:
    installed = {
        (found.metadata["Name"] or "").lower().replace("_", "-") for found in distributions()
    }
    if len(present := [name for name in names if name in installed]) > 1:
        raise FewsightError(
            f"{' and '.join(present)} overwrite each other's files. Run `pip uninstall "
            f"{' '.join(present)}`, then install one."
        )
    return present[0] if present else "not from pip"


def _cache() -> str:
    try:
        folder = cache_folder()
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise FewsightError(
            f"{error}. Set FEWSIGHT_CACHE to a folder that can be written."
        ) from error
    return f"{folder}, {shutil.disk_usage(folder).free / 1e9:.0f} GB free"


def _engine(name: str) -> str:
    from ...export.engines.self_test import try_engine

    return try_engine(name)


def _cameras() -> str:
    if not (cameras := sorted(_DEVICES.glob("video*"))):
        raise UnavailableError("No /dev/video device. Files and network cameras need none.")
    if closed := [str(path) for path in cameras if not os.access(path, os.R_OK | os.W_OK)]:
        raise FewsightError(
            f"This user may not open {closed[0]}. Join the group `video`, and log in again."
        )
    return ", ".join(map(str, cameras))


def _gstreamer() -> str:
    if not shutil.which("gst-inspect-1.0"):
        raise UnavailableError("CSI cameras and pipelines need it: install gstreamer1.0-tools.")
    has_csi = subprocess.run(["gst-inspect-1.0", "--exists", "nvarguscamerasrc"]).returncode == 0
    return "with CSI cameras" if has_csi else "without nvarguscamerasrc, which CSI cameras need"
