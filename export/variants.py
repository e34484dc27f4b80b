"""The graphs that a device derives from the canonical one, by name, and their cache."""

from __future__ import annotations

import math
from pathlib import Path
from typing import TYPE_CHECKING

import onnxruntime

from ..toolkit.errors import UsageError
from ..toolkit.files import cache_path, cached
from .subject import Subject

if TYPE_CHECKING:
    from .cpu_int8 import Weights

REVISION = 3  # raise when the same model would be converted or judged differently

FP32, FP16 = "fp32", "fp16"
SYMMETRIC, WEIGHTS = "int8 (symmetric)", "int8 (weights)"
STATIC, STATIC_7BIT = "int8 (static)", "int8 (static, 7-bit weights)"
STATIC_UNSIGNED = "int8 (static, unsigned weights)"
DYNAMIC, BLOCKWISE = "int8 (dynamic)", "int8 (blockwise)"
STATICS: dict[str, Weights] = {STATIC: "signed", STATIC_7BIT: "7-bit", STATIC_UNSIGNED: "unsigned"}
CALIBRATED = (SYMMETRIC, *STATICS)

Ladder = tuple[str, ...]  # variants, of which the first that agrees with FP32 is taken


def gpu_ladders(precision: str) -> list[Ladder]:
    ladders: dict[str, list[Ladder]] = {"auto": [(FP16, FP32)], FP16: [(FP16,)], FP32: [(FP32,)]}
    return ladders.get(precision, [])


def is_convolutional(subject: Subject) -> bool:
    import onnx

    graph = onnx.load(subject.graph()).graph
    sizes = {tensor.name: math.prod(tensor.dims) for tensor in graph.initializer}
    in_convolutions = sum(sizes.get(n.input[1], 0) for n in graph.node if n.op_type == "Conv")
    return 2 * in_convolutions > sum(sizes.values())


def variant_key(subject: Subject, variant: str) -> list[object]:
    ranges = subject.calibration_key if variant in CALIBRATED else None
    return [REVISION, onnxruntime.__version__, subject.graph_key, variant, ranges]


def variant_path(subject: Subject, variant: str) -> Path:
    if variant == FP32:
        return subject.graph()
    return cached(_place(subject, variant), lambda: derive(subject, variant))


def has_variant(subject: Subject, variant: str) -> bool:
    return _place(subject, variant).exists()


def forget_variant(subject: Subject, variant: str) -> None:
    _place(subject, variant).unlink(missing_ok=True)


def derive(subject: Subject, variant: str, any_batch: bool = False) -> bytes:
    from . import cpu_int8
    from .half import to_half
    from .symmetric_int8 import quantize_symmetrically, quantize_weights

    if variant in CALIBRATED and not len(subject.calibration):
        raise UsageError("INT8 needs typical pictures, and this model has none. Give --pictures.")
    if variant in STATICS:
        return cpu_int8.quantize_statically(subject.graph(), subject.calibration, STATICS[variant])
    if variant in (DYNAMIC, BLOCKWISE):
        return cpu_int8.quantize_products(subject.graph(), variant == BLOCKWISE, any_batch)
    graph = subject.graph().read_bytes()
    if variant == WEIGHTS:
        return quantize_weights(graph)
    if variant == SYMMETRIC:
        return quantize_symmetrically(graph, subject.calibration)
    return to_half(graph) if variant == FP16 else graph


def _place(subject: Subject, variant: str) -> Path:
    return cache_path("graphs", variant_key(subject, variant), ".onnx")
