"""An ONNX model as PyTorch's own calls, so that both engines run the same graph.

It runs as PyTorch runs best without a compiler: in fp16, channels last, with its fused attention
and SiLU, cuDNN's timed algorithms, and replayed as one CUDA graph.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch.nn import functional

from engines import Floats


@dataclass
class Step:
    kind: str
    inputs: list[str]
    output: str
    attributes: dict[str, Any]


def sliced(x: Any, *bounds: list[int]) -> Any:
    index = [slice(None)] * x.dim()
    for start, end, axis, step in zip(*bounds, strict=True):
        index[axis] = slice(start, end, step)
    return x[tuple(index)]


def attention(*operands: Any, q_num_heads: int, kv_num_heads: int) -> Any:
    heads = (x.unflatten(2, (q_num_heads, -1)).transpose(1, 2) for x in operands)
    return functional.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2)


def window(attributes: dict[str, Any]) -> tuple[Any, Any]:
    return attributes.get("strides", 1), attributes.get("pads", [0, 0])[:2]


CALLS: dict[str, Callable[..., Any]] = {
    "Add": torch.add,
    "Attention": attention,
    "Clip": functional.hardtanh_,
    "Concat": lambda *parts, axis: torch.cat(parts, axis),
    "Conv": lambda x, w, b, **a: functional.conv2d(x, w, b, *window(a), 1, a.get("group", 1)),
    "Flatten": lambda x: x.flatten(1),
    "Gelu": functional.gelu,
    "Gemm": lambda x, w, b, **_: functional.linear(x, w, b),
    "GlobalAveragePool": lambda x: functional.adaptive_avg_pool2d(x, 1),
    "LayerNormalization": lambda x, w, b, epsilon: functional.layer_norm(x, w.shape, w, b, epsilon),
    "MaxPool": lambda x, **a: functional.max_pool2d(x, a["kernel_shape"], *window(a)),
    "Pad": lambda x, pads: functional.pad(
        x, [pads[axis + end] for axis in reversed(range(x.dim())) for end in (0, x.dim())]
    ),
    "Relu": torch.relu_,
    "Reshape": lambda x, shape: x.reshape(len(x), *shape[1:]),
    "Resize": lambda x, _, scales, **__: functional.interpolate(x, scale_factor=scales[2:]),
    "Sigmoid": torch.sigmoid,
    "SiLU": lambda x: functional.silu(x, inplace=True),
    "Slice": sliced,
    "Transpose": lambda x, perm: x.permute(perm),
}


def read_steps(graph: onnx.GraphProto, arrays: dict[str, Any]) -> list[Step]:
    """Puts back together what exporters take apart: SiLU, and a dense layer and its bias."""
    steps: dict[str, Step] = {}
    for node in graph.node:
        attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        step = Step(node.op_type, list(node.input), node.output[0], attributes)
        if step.kind == "Mul" and steps.pop(step.inputs.pop()).kind == "Sigmoid":
            step.kind = "SiLU"
        elif step.kind == "Add" and steps[step.inputs[0]].kind == "MatMul":
            x, matrix = steps.pop(step.inputs[0]).inputs
            arrays[matrix] = arrays[matrix].T
            step.kind, step.inputs = "Gemm", [x, matrix, step.inputs[1]]
        steps[step.output] = step
    return list(steps.values())


class TorchModel:
    def __init__(self, model: Path, dtype: Any, device: str) -> None:
        graph = onnx.load(model).graph
        arrays = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
        self.dtype, self.device, self.port = dtype, device, graph.input[0].name
        self.steps = read_steps(graph, arrays)
        settings = ("Clip", "Pad", "Reshape", "Resize", "Slice")
        numbers = {name for s in self.steps if s.kind in settings for name in s.inputs[1:]}
        self.constants = {
            name: array.tolist() if name in numbers else self.upload(array)
            for name, array in arrays.items()
        }
        self.last_reader = {name: step for step in self.steps for name in step.inputs}

    def upload(self, array: Floats) -> Any:
        tensor = torch.from_numpy(array.copy()).to(self.device, self.dtype)
        return tensor.contiguous(memory_format=torch.channels_last) if array.ndim == 4 else tensor

    def __call__(self, x: Any) -> Any:
        values = self.constants | {self.port: x}
        for step in self.steps:
            x = CALLS[step.kind](*(values[name] for name in step.inputs), **step.attributes)
            values[step.output] = x
            for name in step.inputs:
                if self.last_reader[name] is step:
                    values.pop(name, None)
        return x


def exact_outputs(model: Path, batch: Floats, device: str) -> Floats:
    torch.backends.cudnn.benchmark = torch.backends.cudnn.allow_tf32 = False
    network = TorchModel(model, torch.float32, device)
    return np.asarray(network(network.upload(batch)).cpu().numpy(), np.float32)


class TorchEngine:
    """On the CPU it runs eagerly in fp32, which serves only to rehearse."""

    def __init__(self, model: Path, batch: Floats, device: str) -> None:
        torch.backends.cudnn.benchmark = True
        self.on_gpu = device == "cuda"
        self.network = TorchModel(model, torch.float16 if self.on_gpu else torch.float32, device)
        self.input = self.network.upload(batch)
        self.output = self.network(self.input)
        self.staged, self.result = (
            torch.empty(each.shape, pin_memory=self.on_gpu) for each in (batch, self.output)
        )
        if self.on_gpu:
            self.graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self.graph):
                self.output = self.network(self.input)

    def queue(self) -> None:
        if self.on_gpu:
            self.graph.replay()
        else:
            self.output = self.network(self.input)

    def wait(self) -> None:
        if self.on_gpu:
            torch.cuda.synchronize()

    def on_device(self, _: object) -> None:
        """Its input is in place already, in its own type and layout, and its output stays fp16."""
        self.queue()
        self.wait()

    def __call__(self, batch: Floats) -> Floats:
        """From floats on the host to floats on the host, through pinned memory."""
        self.staged.copy_(torch.from_numpy(batch))
        self.input.copy_(self.staged.to(self.input.device, non_blocking=True))
        self.queue()
        self.result.copy_(self.output.float().contiguous(), non_blocking=True)
        self.wait()
        return np.asarray(self.result.numpy(), np.float32)
