"""A config file that gives every layer the same knob."""

from pathlib import Path

import onnx


def write_config(
    model: Path, knob: str, to: Path, device: str = "cpu", extension: str = ""
) -> Path:
    """Writes one block. Its figures are placeholders, which nothing reads."""
    kinds = {"Conv": "conv", "Gemm": "mul", "MatMul": "mul"}
    layers = [kinds[node.op_type] for node in onnx.load(model).graph.node if node.op_type in kinds]
    lines = [f"{i + 1} {device} {kind} {knob}" for i, kind in enumerate(layers)]
    block = ["+++++", "uniform 1 1 0 0", extension, *lines, "-----", ""]
    to.write_text("\n".join(["leeway-config 1", *block]))
    return to
