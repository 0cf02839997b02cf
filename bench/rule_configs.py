"""Config files written by rule, from nothing but a model's structure."""

from collections.abc import Callable
from pathlib import Path

import onnx

# From a layer's place among the convolutions and products, their number, and its node.
Rule = Callable[[int, int, onnx.NodeProto], str]

INTEGER_RULES: dict[str, Rule] = {
    "int8": lambda _place, _count, _node: "int8 0",
    "int8, ends int16": lambda place, count, _: "int8 0" if 0 < place < count - 1 else "int16 0",
    "int8, first quarter int16": lambda place, count, _: (
        "int8 0" if count // 4 <= place < count - 1 else "int16 0"
    ),
    "int16": lambda _place, _count, _node: "int16 0",
}


def write_config(model: Path, rule: Rule, to: Path) -> Path:
    """Writes one block. Its figures are placeholders, which nothing reads."""
    kinds = {"Conv": "conv", "Gemm": "mul", "MatMul": "mul"}
    layers = [node for node in onnx.load(model).graph.node if node.op_type in kinds]
    lines = [
        f"{place + 1} cpu {kinds[node.op_type]} {rule(place, len(layers), node)}"
        for place, node in enumerate(layers)
    ]
    to.write_text("\n".join(["+++++", "by_rule 1 1 0 0", *lines, "-----", ""]))
    return to
