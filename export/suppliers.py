"""For each engine: whether this device has it, which variants it runs, and how one is loaded."""

from __future__ import annotations

import platform
from collections.abc import Callable
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Protocol

import onnxruntime

from ..toolkit.errors import FewsightError, UnavailableError
from . import variants
from .backends import gpu
from .backends.backend import Backend
from .backends.onnx_runtime import CpuBackend, CudaBackend, require_cuda_provider
from .backends.open_vino import OpenVinoBackend, openvino_library
from .plan_cache import TensorRt
from .subject import Subject
from .variants import FP16, FP32, Ladder, gpu_ladders


class Supplier(Protocol):
    """Making one raises `UnavailableError` if this device lacks the engine."""

    name: str
    device: list[str]  # all of the device that results depend on

    def ladders(self, precision: str) -> list[Ladder]:
        """The rivals for a precision, the most faithful first; none if it has no such thing."""

    def load(self, variant: str) -> Backend: ...

    def file(self, variant: str) -> Path:
        """What `load` reads."""

    def is_cached(self, variant: str) -> bool: ...

    def forget(self, variant: str) -> None:
        """Drop what was cached for it."""


class _GraphRunner:
    _backend: Callable[[Path], Backend]

    def __init__(self, subject: Subject, hardware: str) -> None:
        self._subject = subject
        self.device = [platform.node(), hardware, onnxruntime.__version__]

    def load(self, variant: str) -> Backend:
        return type(self)._backend(self.file(variant))

    def file(self, variant: str) -> Path:
        return variants.variant_path(self._subject, variant)

    def is_cached(self, variant: str) -> bool:
        return variants.has_variant(self._subject, variant)

    def forget(self, variant: str) -> None:
        variants.forget_variant(self._subject, variant)


class Cpu(_GraphRunner):
    name, _backend = "cpu", CpuBackend

    def __init__(self, subject: Subject) -> None:
        super().__init__(subject, platform.machine())

    def ladders(self, precision: str) -> list[Ladder]:
        int8: Ladder = (variants.DYNAMIC, variants.BLOCKWISE)
        if variants.is_convolutional(self._subject):
            int8 = tuple(variants.STATICS)
        return _cpu_ladders(precision, int8)


class OpenVino(_GraphRunner):
    name, _backend = "openvino", OpenVinoBackend

    def __init__(self, subject: Subject) -> None:
        super().__init__(subject, f"{platform.machine()} {openvino_library().__version__}")

    def ladders(self, precision: str) -> list[Ladder]:
        is_convolutional = variants.is_convolutional(self._subject)
        return _cpu_ladders(precision, (variants.STATIC if is_convolutional else variants.WEIGHTS,))


class Cuda(_GraphRunner):
    name, _backend = "cuda", CudaBackend

    def __init__(self, subject: Subject) -> None:
        super().__init__(subject, gpu.require_gpu())
        require_cuda_provider()

    def ladders(self, precision: str) -> list[Ladder]:
        return gpu_ladders(precision)


class Torch:
    name = "torch"

    def __init__(self, subject: Subject) -> None:
        if find_spec("torch") is None:
            raise UnavailableError("Torch is not installed. Use --engine auto.")
        self._subject, self._gpu = subject, gpu.gpu_name()
        self.device = [platform.node(), self._gpu or platform.machine(), version("torch")]

    def ladders(self, precision: str) -> list[Ladder]:
        return gpu_ladders(precision) if self._gpu else [(FP32,)] * (precision in ("auto", FP32))

    def load(self, variant: str) -> Backend:
        import torch

        from ..toolkit.devices import choose_device
        from .backends.torch_graph import TorchBackend

        if self._gpu and not torch.cuda.is_available():
            raise UnavailableError("This Torch cannot use the GPU. Use --engine cpu.")
        device = choose_device("cuda" if self._gpu else "cpu")
        try:
            return TorchBackend(self._subject.encoder(), device, half=variant == FP16)
        except RuntimeError as error:
            raise FewsightError(f"Torch failed on {device}: {error}") from error

    def file(self, variant: str) -> Path:
        return self._subject.graph()

    def is_cached(self, variant: str) -> bool:
        return False

    def forget(self, variant: str) -> None:
        """It caches nothing."""


def _cpu_ladders(precision: str, int8: Ladder) -> list[Ladder]:
    exact: Ladder = (FP32,)
    return {"auto": [exact, int8], FP32: [exact], "int8": [int8]}.get(precision, [])


def supplier_of(engine: str, subject: Subject) -> Supplier:
    kinds: dict[str, Callable[[Subject], Supplier]] = {
        "cpu": Cpu,
        "openvino": OpenVino,
        "tensorrt": TensorRt,
        "cuda": Cuda,
        "torch": Torch,
    }
    return kinds[engine](subject)
