"""Train the default network on Fashion-MNIST and write it with its sample images.

Needs torch, onnx, numpy and Debian's dataset-fashion-mnist.
"""

import argparse
import gzip
import struct
from pathlib import Path

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from torch import nn

MEAN, SPREAD = 72.9, 90.0  # of the training pixels, on 0..255
SHIPPED_IMAGES = 2000
BATCH = 128


def read_idx(path: Path) -> NDArray[np.uint8]:
    data = gzip.decompress(path.read_bytes())
    rank = data[3]
    shape = struct.unpack_from(f">{rank}I", data, 4)
    return np.frombuffer(data, np.uint8, offset=4 + 4 * rank).reshape(shape).copy()


def write_idx(path: Path, array: NDArray[np.uint8]) -> None:
    header = struct.pack(f">4B{array.ndim}I", 0, 0, 8, array.ndim, *array.shape)
    path.write_bytes(gzip.compress(header + array.tobytes(), mtime=0))


def make_network() -> nn.Sequential:
    def conv(inputs: int, outputs: int) -> list[nn.Module]:
        layer = nn.Conv2d(inputs, outputs, 5, padding=2, bias=False)
        return [layer, nn.BatchNorm2d(outputs), nn.ReLU()]

    return nn.Sequential(
        *conv(1, 32),
        nn.MaxPool2d(2),
        *conv(32, 64),
        *conv(64, 64),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Dropout(0.3),
        nn.Linear(64 * 7 * 7, 10),
    )


def normalise(images: NDArray[np.uint8]) -> torch.Tensor:
    return (torch.from_numpy(images).float().unsqueeze(1) - MEAN) / SPREAD


def train(network: nn.Module, images: torch.Tensor, labels: torch.Tensor, epochs: int) -> None:
    steps = len(images) // BATCH
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 3e-3, total_steps=epochs * steps)
    padded = nn.functional.pad(images, (1, 1, 1, 1), value=-MEAN / SPREAD)
    network.train()
    for epoch in range(epochs):
        for chosen in torch.randperm(len(images))[: steps * BATCH].view(steps, BATCH):
            top, left, mirror = torch.randint(3, (3,)).tolist()
            batch = padded[chosen, :, top : top + 28, left : left + 28]
            batch = batch.flip(3) if mirror == 0 else batch
            batch = batch.contiguous(memory_format=torch.channels_last)
            loss = nn.functional.cross_entropy(network(batch), labels[chosen])
            optimiser.zero_grad()
            torch.autograd.backward(loss)
            optimiser.step()
            schedule.step()
        print(f"epoch {epoch + 1} of {epochs}: loss {loss.item():.3f}", flush=True)
    network.eval()


def to_onnx(network: nn.Sequential) -> onnx.ModelProto:
    nodes: list[onnx.NodeProto] = []
    weights: list[TensorProto] = []

    def add(op: str, *constants: torch.Tensor | None, **attributes: int | list[int]) -> None:
        name = f"{op.lower()}{sum(node.op_type == op for node in nodes) + 1}"
        inputs = [nodes[-1].output[0] if nodes else "image"]
        for constant in constants:
            assert constant is not None
            inputs.append(f"{name}.{len(inputs)}")
            weights.append(numpy_helper.from_array(constant.detach().numpy(), inputs[-1]))
        nodes.append(helper.make_node(op, inputs, [name], name))
        nodes[-1].attribute.extend(helper.make_attribute(*item) for item in attributes.items())

    add("Sub", torch.tensor(MEAN))
    add("Div", torch.tensor(SPREAD))
    for layer in network:
        if isinstance(layer, nn.Conv2d):
            add("Conv", layer.weight, kernel_shape=[5, 5], pads=[2, 2, 2, 2])
        elif isinstance(layer, nn.BatchNorm2d):
            statistics = layer.running_mean, layer.running_var
            add("BatchNormalization", layer.weight, layer.bias, *statistics)
        elif isinstance(layer, nn.ReLU):
            add("Relu")
        elif isinstance(layer, nn.MaxPool2d):
            add("MaxPool", kernel_shape=[2, 2], strides=[2, 2])
        elif isinstance(layer, nn.Flatten):
            add("Flatten")
        elif isinstance(layer, nn.Linear):
            add("Gemm", layer.weight, layer.bias, transB=1)
    nodes[-1].output[0] = "logits"

    image = helper.make_tensor_value_info("image", TensorProto.FLOAT, ["N", 1, 28, 28])
    logits = helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["N", 10])
    graph = helper.make_graph(nodes, "fashion", [image], [logits], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=7)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--out", type=Path, default=Path(__file__).parent)
    parser.add_argument("--epochs", type=int, default=7)
    args = parser.parse_args()

    torch.manual_seed(0)
    network = make_network()
    train(
        network,
        normalise(read_idx(args.data / "train-images-idx3-ubyte.gz")),
        torch.from_numpy(read_idx(args.data / "train-labels-idx1-ubyte.gz")).long(),
        args.epochs,
    )

    images = read_idx(args.data / "t10k-images-idx3-ubyte.gz")
    labels = read_idx(args.data / "t10k-labels-idx1-ubyte.gz")
    with torch.no_grad():
        guesses = torch.cat([network(part).argmax(1) for part in normalise(images).split(500)])
    print(f"top-1 on the test set: {100 * np.mean(guesses.numpy() == labels):.2f}%")

    model = to_onnx(network)
    onnx.checker.check_model(model, full_check=True)
    onnx.save(model, args.out / "model.onnx")
    write_idx(args.out / "images.idx.gz", images[:SHIPPED_IMAGES])
    write_idx(args.out / "labels.idx.gz", labels[:SHIPPED_IMAGES])


if __name__ == "__main__":
    main()
