"""A transformer's INT8 graphs for OpenVINO. Neither needs pictures, so no range can clip an input.

The first block's MLP reads its input in FP32. On plain backgrounds the tokens differ there by
less than a step of INT8, which would put DINOv2's embedding of handwriting 30% off.
"""

from __future__ import annotations

from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper

from ...toolkit.common.arrays import Arrays, Floats
from ..graph.simplify import rebuilt, weights_of
from .int8_cpu import weight_scales

_FIRST_BLOCK = ".blocks.0."
_EXACT_MATRIX = ".blocks.0.mlp.fc1.weight"
_LEAST_GELU = -0.17
_GELU_ZERO_POINT = 32  # A GELU is never far below 0, so most of the steps go above it.
# The normal distribution is 0.5 plus this odd polynomial in x / reach, and flat beyond the reach.
# The GELU that it gives is off by less than 0.001.
_GELU_REACH = 3.75
_GELU_COEFFICIENTS = (1.48614, -3.28975, 5.7636, -6.31149, 3.81422, -0.96272)


class _Builder:
    """Collects the nodes and weights of a new graph."""

    def __init__(self, weights: Arrays) -> None:
        self.weights = weights
        self.nodes: list[onnx.NodeProto] = []
        self._names = (f"int8.{number}" for number in count())

    def node(self, kind: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        output = output or next(self._names)
        self.nodes.append(helper.make_node(kind, inputs, [output], **attributes))
        return output

    def constant(self, values: Any, kind: type = np.float32) -> str:
        name = next(self._names)
        self.weights[name] = np.asarray(values, kind)
        return name


def quantize_for_openvino(graph: Path, by_token: bool) -> bytes:
    """Quantise the matrices. OpenVINO then quantises their inputs as they come, in blocks.

    With `by_token`, the graph does that itself after the first block, with one range for each
    token. Its products are twice as fast, but their sums can overflow without VNNI.
    """
    model = onnx.load(graph)
    new = _Builder(weights_of(model))
    model = rebuilt(model, list(model.graph.node), {})  # This frees its copy of the weights.
    nodes = model.graph.node
    # Torch stores a layer's matrix as outputs x inputs, and the graph transposes it.
    matrices = {
        node.output[0]: node.input[0]
        for node in nodes
        if node.op_type == "Transpose" and np.ndim(new.weights.get(node.input[0], 0)) == 2
    }
    scaled = {
        transposed for transposed, name in matrices.items() if by_token and _FIRST_BLOCK not in name
    }
    signed = {matrices[transposed] for transposed in scaled}
    for name in dict.fromkeys(matrices.values()):
        if not name.endswith(_EXACT_MATRIX):
            (_signed_matrix if name in signed else _compressed_matrix)(new, name)
    gelus = {node.output[0] for node in nodes if node.op_type == "Gelu"}
    for node in nodes:
        if node.op_type == "MatMul" and node.input[1] in scaled:
            _product_by_token(new, node, node.input[0] in gelus)
        elif node.op_type == "Gelu" and by_token:
            _polynomial_gelu(new, node)
        else:
            new.nodes.append(node)
    return bytes(rebuilt(model, new.nodes, new.weights).SerializeToString())


def _rounded(matrix: Floats) -> tuple[Floats, Floats]:
    """Return whole numbers from -127 to 127, and a column with each row's scale."""
    scales = weight_scales(matrix, 1, 127)[:, None]
    return np.round(matrix / scales), scales


def _compressed_matrix(new: _Builder, name: str) -> None:
    """Write the form for which OpenVINO quantises the inputs."""
    steps, scales = _rounded(new.weights.pop(name))
    values, zero = (
        new.node("Cast", new.constant(part, np.uint8), to=TensorProto.FLOAT)
        for part in (steps + 128, np.full(scales.shape, 128))
    )
    new.node("Mul", new.node("Sub", values, zero), new.constant(scales), output=name)


def _signed_matrix(new: _Builder, name: str) -> None:
    steps, scales = _rounded(new.weights.pop(name))
    zero = new.constant(np.zeros(len(scales)), np.int8)
    parts = new.constant(steps, np.int8), new.constant(scales[:, 0]), zero
    new.node("DequantizeLinear", *parts, output=name, axis=0)


def _product_by_token(new: _Builder, product: onnx.NodeProto, reads_gelu: bool) -> None:
    """Divide each token by its largest value before an INT8 product, and multiply it back after."""
    tokens, matrix = product.input
    if reads_gelu:
        zero, sizes = _GELU_ZERO_POINT, tokens
        least_range = -_LEAST_GELU * (255 - zero) / zero
    else:
        zero, sizes = 128, new.node("Abs", tokens)
        least_range = 1e-12
    largest = new.node("ReduceMax", sizes, new.constant([-1], np.int64))
    ranges = new.node("Max", largest, new.constant(least_range))
    shares = new.node("Mul", tokens, new.node("Reciprocal", ranges))
    steps = new.constant(1 / (255 - zero)), new.constant(zero, np.uint8)
    rounded = new.node("DequantizeLinear", new.node("QuantizeLinear", shares, *steps), *steps)
    new.node("Mul", new.node("MatMul", rounded, matrix), ranges, output=product.output[0])


def _polynomial_gelu(new: _Builder, gelu: onnx.NodeProto) -> None:
    """Use only products and sums. OpenVINO's own GELU takes three times as long."""
    shares = new.node("Mul", gelu.input[0], new.constant(1 / _GELU_REACH))
    shares = new.node("Clip", shares, new.constant(-1), new.constant(1))
    squares = new.node("Mul", shares, shares)
    total = new.constant(_GELU_COEFFICIENTS[-1])
    for coefficient in _GELU_COEFFICIENTS[-2::-1]:
        total = new.node("Add", new.node("Mul", squares, total), new.constant(coefficient))
    probability = new.node("Add", new.node("Mul", shares, total), new.constant(0.5))
    new.node("Mul", gelu.input[0], probability, output=gelu.output[0])
