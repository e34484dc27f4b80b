"""The head of `toolkit.model.head` as ONNX nodes, for programs that have no Python."""

from __future__ import annotations

from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from ...toolkit.model.head import Head
from .session import OUTPUT

PROBABILITIES, UNKNOWN_SCORE, EMPTY_SCORE = "probabilities", "unknown_score", "empty_score"


def append_head(model: onnx.ModelProto, head: Head) -> None:
    """Add FP32 outputs: B x N class probabilities, B x 1 unknown scores, and any empty scores."""
    graph = model.graph

    def constant(values: Any, kind: type[np.generic] = np.float32) -> str:
        name = f"head.constant.{len(graph.initializer)}"
        graph.initializer.append(numpy_helper.from_array(np.asarray(values, kind), name))
        return name

    def op(kind: str, *inputs: str, name: str | None = None, **attributes: Any) -> str:
        name = name or f"head.{kind}.{len(graph.node)}"
        graph.node.append(helper.make_node(kind, inputs, [name], name, **attributes))
        return name

    across = constant([1], np.int64)

    def squared_length(rows: str) -> str:
        return op("ReduceSum", op("Mul", rows, rows), across)

    def unit(rows: str) -> str:
        return op("Div", rows, op("Max", op("Sqrt", squared_length(rows)), constant(1e-12)))

    z = OUTPUT
    if head.projection is not None:
        z = unit(op("MatMul", unit(z), constant(head.projection)))
    lengths = op("Add", squared_length(z), constant(np.square(head.prototypes).sum(axis=1)[None]))
    nearness = op("Sub", op("MatMul", z, constant(2 * head.prototypes.T)), lengths)
    classes = op("Div", nearness, constant(head.temperature))
    open_distance = squared_length(op("Sub", z, constant(head.open_prototype[None])))
    biases = op("Gather", constant(head.b - head.offsets), op("ArgMax", classes, axis=1))
    unknown = op("Add", op("Mul", open_distance, constant(-head.a / head.temperature)), biases)
    pooled = op("ReduceMax", classes, across)
    if head.pool == "logsumexp":  # spelled out, since not every runtime subtracts the maximum
        total = op("ReduceSum", op("Exp", op("Sub", classes, pooled)), across)
        pooled = op("Add", pooled, op("Log", total))
    op("Sub", unknown, pooled, name=UNKNOWN_SCORE)
    shares, count = op("Softmax", op("Concat", classes, unknown, axis=1), axis=1), len(head.offsets)
    op(
        "Slice",
        shares,
        constant([0], np.int64),
        constant([count], np.int64),
        across,
        name=PROBABILITIES,
    )
    widths = {PROBABILITIES: count, UNKNOWN_SCORE: 1}
    if head.empty:
        cosines = op("MatMul", unit(OUTPUT), constant(head.empty.points.T))
        op("Sub", op("ReduceMax", cosines, across), constant(head.empty.floor), name=EMPTY_SCORE)
        widths[EMPTY_SCORE] = 1
    for name, width in widths.items():
        graph.output.append(
            helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", width])
        )
