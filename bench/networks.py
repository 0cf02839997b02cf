"""Builds the benchmark's larger networks as ONNX, with batch norms folded as exporters do."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from engines import Floats

Weights = Mapping[str, Floats]


class Network:
    """A graph in the making. Each method adds a layer, and gives the name of its output."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self.random = np.random.default_rng(0)

    def op(self, kind: str, *inputs: str | Floats, **attributes: Any) -> str:
        name = f"{kind.lower()}{sum(node.op_type == kind for node in self.nodes) + 1}"
        names = []
        for i, operand in enumerate(inputs):
            names.append(operand if isinstance(operand, str) else f"{name}.{i}")
            if not isinstance(operand, str):
                self.constants.append(numpy_helper.from_array(operand, names[-1]))
        self.nodes.append(helper.make_node(kind, names, [name], name, **attributes))
        return name

    def conv(self, x: str, weights: tuple[Floats, Floats], stride: int = 1, groups: int = 1) -> str:
        size = weights[0].shape[2]
        window = {"kernel_shape": [size] * 2, "strides": [stride] * 2, "pads": [size // 2] * 4}
        return self.op("Conv", x, *weights, group=groups, **window)

    def seeded(self, *shape: int) -> tuple[Floats, Floats]:
        """Weights and a bias that keep activations at an ordinary size."""
        spread = np.float32(np.sqrt(2 / np.prod(shape[1:])))
        bias = self.random.standard_normal(shape[0], np.float32) * np.float32(0.1)
        return self.random.standard_normal(shape, np.float32) * spread, bias

    def classify(self, x: str, weights: tuple[Floats, Floats]) -> str:
        return self.op("Gemm", self.op("Flatten", x), *weights, transB=1)

    def finish(self, sample: tuple[int, ...], opset: int = 13) -> onnx.ModelProto:
        image = helper.make_tensor_value_info("image", TensorProto.FLOAT, ["N", *sample])
        result = helper.make_tensor_value_info(self.nodes[-1].name, TensorProto.FLOAT, None)
        graph = helper.make_graph(self.nodes, "network", [image], [result], self.constants)
        opsets = [helper.make_opsetid("", opset)]
        version = helper.find_min_ir_version_for(opsets)
        return helper.make_model(graph, opset_imports=opsets, ir_version=version)


def folded(state: Weights, conv: str, norm: str) -> tuple[Floats, Floats]:
    scale = state[f"{norm}.weight"] / np.sqrt(state[f"{norm}.running_var"] + np.float32(1e-5))
    bias = state[f"{norm}.bias"] - state[f"{norm}.running_mean"] * scale
    return state[f"{conv}.weight"] * scale[:, None, None, None], bias


def resnet(state: Weights) -> onnx.ModelProto:
    """An ImageNet ResNet of either kind of block, from timm's weights."""
    net = Network()
    x = net.op("Relu", net.conv("image", folded(state, "conv1", "bn1"), 2))
    x = net.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for block in sorted({key[: len("layer1.0")] for key in state if key.startswith("layer")}):
        stride = 2 if block.endswith(".0") and block != "layer1.0" else 1
        depth = 3 if f"{block}.conv3.weight" in state else 2
        y = x
        for i in range(1, depth + 1):
            weights = folded(state, f"{block}.conv{i}", f"{block}.bn{i}")
            y = net.conv(y, weights, stride if i == depth - 1 else 1)
            y = net.op("Relu", y) if i < depth else y
        if f"{block}.downsample.0.weight" in state:
            shortcut = f"{block}.downsample"
            x = net.conv(x, folded(state, f"{shortcut}.0", f"{shortcut}.1"), stride)
        x = net.op("Relu", net.op("Add", y, x))
    net.classify(net.op("GlobalAveragePool", x), (state["fc.weight"], state["fc.bias"]))
    return net.finish((3, 224, 224))


def seeded_resnet50() -> onnx.ModelProto:
    """For a machine that cannot download the real weights."""
    source = Network()
    state: dict[str, Floats] = {}

    def add(conv: str, norm: str, shape: tuple[int, ...], gain: float = 1) -> None:
        state[f"{conv}.weight"], state[f"{norm}.bias"] = source.seeded(*shape)
        for part, value in (("weight", gain), ("running_mean", 0), ("running_var", 1)):
            state[f"{norm}.{part}"] = np.full(shape[0], value, np.float32)

    add("conv1", "bn1", (64, 3, 7, 7))
    channels = 64
    for stage, (width, blocks) in enumerate(((64, 3), (128, 4), (256, 6), (512, 3)), 1):
        shortcut = f"layer{stage}.0.downsample"
        add(f"{shortcut}.0", f"{shortcut}.1", (4 * width, channels, 1, 1), 0.7)
        for block in (f"layer{stage}.{number}" for number in range(blocks)):
            add(f"{block}.conv1", f"{block}.bn1", (width, channels, 1, 1))
            add(f"{block}.conv2", f"{block}.bn2", (width, width, 3, 3))
            add(f"{block}.conv3", f"{block}.bn3", (4 * width, width, 1, 1), 0.2)
            channels = 4 * width
    state["fc.weight"], state["fc.bias"] = source.seeded(1000, channels)
    return resnet(state)


def vgg16() -> onnx.ModelProto:
    """VGG-16 at CIFAR size, with seeded weights."""
    net = Network()
    x, channels = "image", 3
    for width, depth in ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3)):
        for _ in range(depth):
            x, channels = net.op("Relu", net.conv(x, net.seeded(width, channels, 3, 3))), width
        x = net.op("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])
    x = net.op("Relu", net.classify(x, net.seeded(512, 512)))
    net.op("Gemm", x, *net.seeded(10, 512), transB=1)
    return net.finish((3, 32, 32))


def mobilenet_v2(state: Weights | None = None) -> onnx.ModelProto:
    """From timm's weights, or with seeded ones."""
    net = Network()

    def weights(conv: str, norm: str, *shape: int) -> tuple[Floats, Floats]:
        return folded(state, conv, norm) if state else net.seeded(*shape)

    def relu6(x: str) -> str:
        return net.op("Clip", x, np.array(0, np.float32), np.array(6, np.float32))

    x, channels = relu6(net.conv("image", weights("conv_stem", "bn1", 32, 3, 3, 3), 2)), 32
    stages = (
        (1, 16, 1, 1),
        (6, 24, 2, 2),
        (6, 32, 3, 2),
        (6, 64, 4, 2),
        (6, 96, 3, 1),
        (6, 160, 3, 2),
        (6, 320, 1, 1),
    )
    for stage, (expansion, width, blocks, stride) in enumerate(stages):
        convs = ("conv_pw", "conv_dw", "conv_pwl") if expansion > 1 else ("conv_dw", "conv_pw")
        for block in range(blocks):
            at, wide = f"blocks.{stage}.{block}", channels * expansion
            names = [(f"{at}.{conv}", f"{at}.bn{i}") for i, conv in enumerate(convs, 1)]
            y = relu6(net.conv(x, weights(*names[0], wide, channels, 1, 1))) if stage else x
            y = relu6(net.conv(y, weights(*names[-2], wide, 1, 3, 3), 1 if block else stride, wide))
            y = net.conv(y, weights(*names[-1], width, wide, 1, 1))
            x, channels = net.op("Add", x, y) if block else y, width
    x = relu6(net.conv(x, weights("conv_head", "bn2", 1280, channels, 1, 1)))
    head = (state["classifier.weight"], state["classifier.bias"]) if state else None
    net.classify(net.op("GlobalAveragePool", x), head or net.seeded(1000, 1280))
    return net.finish((3, 224, 224))


def vit_small(state: Weights | None = None) -> onnx.ModelProto:
    """ViT-S/16, from timm's weights or with seeded ones."""
    net = Network()
    width, heads, tokens = 384, 6, 197

    def weights(name: str, *shape: int) -> tuple[Floats, Floats]:
        return (state[f"{name}.weight"], state[f"{name}.bias"]) if state else net.seeded(*shape)

    def dense(x: str, name: str, outputs: int, inputs: int) -> str:
        matrix, bias = weights(name, outputs, inputs)
        return net.op("Add", net.op("MatMul", x, matrix.T.copy()), bias)

    def norm(x: str, name: str) -> str:
        plain = np.ones(width, np.float32), np.zeros(width, np.float32)
        return net.op("LayerNormalization", x, *(weights(name) if state else plain), epsilon=1e-6)

    patches = weights("patch_embed.proj", width, 3, 16, 16)
    x = net.op("Conv", "image", *patches, kernel_shape=[16, 16], strides=[16, 16])
    x = net.op("Transpose", net.op("Reshape", x, np.array([0, width, -1])), perm=[0, 2, 1])
    positions = state["pos_embed"].copy() if state else net.seeded(1, tokens, width)[0]
    positions[:, :1] += state["cls_token"] if state else 0
    x = net.op("Add", net.op("Pad", x, np.array([0, 1, 0, 0, 0, 0])), positions)
    for at in (f"blocks.{block}" for block in range(12)):
        y = dense(norm(x, f"{at}.norm1"), f"{at}.attn.qkv", 3 * width, width)
        parts = [
            net.op("Slice", y, *(np.array([n]) for n in (start, start + width, 2, 1)))
            for start in range(0, 3 * width, width)
        ]
        y = net.op("Attention", *parts, q_num_heads=heads, kv_num_heads=heads)
        x = net.op("Add", x, dense(y, f"{at}.attn.proj", width, width))
        y = net.op("Gelu", dense(norm(x, f"{at}.norm2"), f"{at}.mlp.fc1", 4 * width, width))
        x = net.op("Add", x, dense(y, f"{at}.mlp.fc2", width, 4 * width))
    x = net.op("Slice", norm(x, "norm"), *(np.array([n]) for n in (0, 1, 1, 1)))
    net.classify(x, weights("head", 1000, width))
    return net.finish((3, 224, 224), opset=23)


def single_layer(channels: int, side: int, size: int) -> onnx.ModelProto:
    net = Network()
    net.op("Relu", net.conv("image", net.seeded(channels, channels, size, size)))
    return net.finish((channels, side, side))
