"""Knobs that change the graph, against ONNX Runtime on a model that is changed to match."""

import json
import os
import re
import zlib
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from PIL import Image
from safetensors.numpy import save_file

from graphs import Graph, RandomNetwork


def write_config(*ops, head="", block=""):
    lines = "".join(f"{i} cpu {op}\n" for i, op in enumerate(ops, 1))
    Path("c.txt").write_text(f"leeway-config 1\n{head}+++++\na 1 1 0 0\n{block}{lines}-----\n")


def exact(g, outputs, x):
    return onnxruntime.InferenceSession(g.model(*outputs).SerializeToString()).run(None, {"x": x})


def assert_runs_as(leeway, x, expected, tolerance=2e-4):
    np.save("x.npy", x)
    flags = [f"-o{i}.npy" for i in range(len(expected))]
    done = leeway("run", "model.onnx", "-ix.npy", "-cc.txt", "--per-op", *flags)
    for i, wanted in enumerate(expected):
        assert np.abs(np.load(f"{i}.npy") - wanted).max() <= tolerance * np.abs(wanted).max() + 1e-6
    return done.stdout


class HollowNetwork(RandomNetwork):
    """Its layers have only zeros for the channels that their knobs drop."""

    def __init__(self, seed):
        Graph.__init__(self, seed=seed)
        self.inputs, self.ops = {"x": ["N", 24, 6, 5]}, []
        self.tensors = ["x"]
        usual = [self.layer_conv, self.layer_residual, self.layer_depthwise, self.layer_excite] * 3
        others = [getattr(self, name) for name in dir(self) if name.startswith("layer_")]
        others.remove(self.layer_product)
        for _ in range(self.between(4, 9)):
            x = self.tensors[-1] if self.between(0, 4) else self.pick(self.tensors)
            self.tensors.append(self.pick(usual + others)(x, self.sizes(x)))
        self.outputs = [self.layer_conv(x, self.sizes(x)) for x in self.tensors[-2:]]

    def hollow_conv(self, x, channels, filters):
        size, share = self.pick([1, 3]), self.pick([25, 50, 75, 100])
        kept = (
            min(max((channels * share + 400) // 800, 1) * 8, channels) if share < 100 else channels
        )
        weights = self.floats(filters, channels, size, size) / np.float32(size * 2)
        weights[:, self.random.permutation(channels)[kept:]] = 0
        self.ops.append(f"conv keep {share}")
        return self.op("Conv", x, weights, self.floats(filters), pads=[size // 2] * 4)

    def layer_conv(self, x, sizes):
        return self.hollow_conv(x, sizes[0], self.pick([16, 21, 32]))

    def layer_residual(self, x, sizes):
        return self.op("Relu", self.op("Add", self.hollow_conv(x, sizes[0], sizes[0]), x))

    def layer_depthwise(self, x, sizes):
        self.ops.append("group_conv fp32 1")
        return self.op("Conv", x, self.floats(sizes[0], 1, 3, 3), group=sizes[0], pads=[1] * 4)

    def layer_excite(self, x, sizes):
        gate = self.hollow_conv(self.op("GlobalAveragePool", x), sizes[0], sizes[0])
        return self.op("Mul", x, self.op("Sigmoid", gate))


@pytest.mark.parametrize("seed", range(80))
def test_dropping_channels_that_are_not_used_changes_nothing(leeway, seed):
    g = HollowNetwork(seed)
    g.save(*g.outputs)
    write_config(*g.ops)
    x = g.floats(3, 24, 6, 5)
    assert_runs_as(leeway, x, exact(g, g.outputs, x))


def random_knobs(g, node):
    groups = next((each.i for each in node.attribute if each.name == "group"), 1)
    op = "mul" if node.op_type == "MatMul" else "group_conv" if groups > 1 else "conv"
    skips = [f"perf {g.between(121, 138)}", f"samp {g.between(231, 239)}"] * (op == "conv")
    keeps = [f"keep {g.between(20, 90)}"] * (op == "conv")
    return " ".join(
        [
            op,
            g.pick(["fp32 1", "fp32 1", "int16 0"]),
            g.pick(["", *skips]),
            g.pick(["", "", *keeps]),
        ]
    )


@pytest.mark.parametrize("seed", range(60))
def test_random_knobs_match_the_reference_backend(leeway, seed):
    g = (HollowNetwork if seed % 2 else RandomNetwork)(1000 + seed)
    g.save(*g.outputs, g.layer_conv("x", g.sizes("x")))
    ops = [random_knobs(g, node) for node in g.nodes if node.op_type in ("Conv", "MatMul")]
    write_config(*ops)
    x = g.floats(3, *g.inputs["x"][1:])
    np.save("x.npy", x)
    names = [f"wanted{i}.npy" for i in range(len(g.outputs) + 1)]
    leeway(
        "run",
        "model.onnx",
        "-ix.npy",
        "-cc.txt",
        *(f"-o{name}" for name in names),
        LEEWAY_DEVICE="reference",
    )
    assert_runs_as(leeway, x, list(map(np.load, names)), 2e-2 if "int16" in str(ops) else 2e-4)


def residual_net(projects=False, skipped=False, size=("H", "W"), replace=lambda w, b: (w, b)):
    g = Graph(x=["N", 3, *size])

    def conv(x, channels, size=3, change=lambda w, b: (w, b)):
        weights = change(g.floats(16, channels, size, size) / np.float32(4), g.floats(16))
        return g.op("Conv", x, *weights, pads=[size // 2] * 4)

    stem = g.op("Relu", conv("x", 3))
    branch = conv(g.op("Relu", conv(stem, 16)), 16, change=replace)
    shortcut = conv(stem, 16, 1) if projects else stem
    joined = g.op("Relu", shortcut if skipped else g.op("Add", branch, shortcut))
    pooled = g.op("Flatten", g.op("GlobalAveragePool", joined))
    return g, [g.op("Gemm", pooled, g.floats(16, 4))]


EXACT = "conv fp32 1"
X = np.random.default_rng(0).random((3, 3, 32, 40), np.float32)


@pytest.mark.parametrize("projects", [False, True])
def test_a_skipped_branch_is_not_run(leeway, projects):
    g, outputs = residual_net(projects)
    g.save(*outputs)
    write_config(EXACT, EXACT, "conv skip 1", *[EXACT] * projects, "mul fp32 1")
    layers = assert_runs_as(leeway, X, exact(*residual_net(projects, skipped=True), X))
    assert "Conv0" in layers
    assert "Conv2" not in layers


def test_a_smaller_input_is_cropped_and_scaled(leeway):
    g, outputs = residual_net()
    g.save(*outputs)
    write_config(EXACT, EXACT, EXACT, "mul fp32 1", block="input-size 24 30 crop 75\n")
    assert_runs_as(leeway, X, exact(g, outputs, np.ascontiguousarray(X[..., 4:28, 5:35])))

    write_config(EXACT, EXACT, EXACT, "mul fp32 1", block="Input-Size 17 25 CROP 75\n")
    planes = [
        Image.fromarray(plane).resize((25, 17), Image.Resampling.BICUBIC, (5, 4, 35, 28))
        for plane in X.reshape(-1, 32, 40)
    ]
    assert_runs_as(leeway, X, exact(g, outputs, np.stack(planes).reshape(3, 3, 17, 25)), 1e-5)


@pytest.fixture
def refitted(leeway):
    """Writes the weights as the manual describes them, and gives a way to write them wrongly."""
    g, outputs = residual_net()
    g.save(*outputs)
    np.save("x.npy", X)
    tensors = {
        "conv3.refit7.weight": g.floats(16, 8, 3, 3),
        "conv3.refit7.bias": g.floats(16),
        "conv3.refit7.channels": np.array([0, 1, 4, 6, 7, 11, 12, 15], np.int32),
    }
    origin = f"crc32:{zlib.crc32(Path('model.onnx').read_bytes()):08x}"

    def write(changes=None, checksum="", knobs="keep 50 refit 7", **metadata):
        metadata = {"format": "leeway-weights", "version": "1", "model": origin} | metadata
        save_file(tensors | (changes or {}), "w.safetensors", metadata)
        head = f"weights w.safetensors {checksum}\n"
        write_config(EXACT, EXACT, f"conv {knobs}", "mul fp32 1", head=head)
        return tensors

    return write


def test_refitted_weights_replace_the_models(leeway, refitted):
    weight, bias, channels = refitted().values()
    whole = np.zeros((16, 16, 3, 3), np.float32)
    whole[:, channels] = weight
    assert_runs_as(leeway, X, exact(*residual_net(replace=lambda *_: (whole, bias)), X))


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"model": "crc32:00000000"}, "fitted to another model"),
        ({"version": "2"}, "needs a newer Leeway"),
        ({"format": "pt"}, "not a file of Leeway's"),
        ({"checksum": "crc32:00000000"}, "damaged or from another tuning"),
        ({"knobs": "keep 50 refit 8"}, "c.txt:7: "),
        ({"knobs": "refit 7"}, "needs [16, 16, 3, 3]"),
        ({"changes": {"conv3.refit7.bias": np.zeros(3, np.float32)}}, "need 16 entries"),
        ({"changes": {"conv3.refit7.bias": np.zeros(16)}}, "no whole tensor of F32"),
        ({"changes": {"conv3.refit7.channels": np.arange(9, 17, dtype=np.int32)}}, "rising order"),
    ],
)
def test_wrong_weights_are_refused(leeway, refitted, fault, message):
    refitted(**fault)
    assert message in leeway("run", "model.onnx", "-ix.npy", "-cc.txt", status=1).stderr


def test_missing_and_cut_weights_are_refused(leeway, refitted):
    refitted()
    weights = Path("w.safetensors")
    whole = weights.read_bytes()
    for length in (0, 7, 60, len(whole) - 1):
        weights.write_bytes(whole[:length])
        assert "w.safetensors" in leeway("run", "model.onnx", "-ix.npy", "-cc.txt", status=1).stderr
    weights.unlink()
    message = leeway("run", "model.onnx", "-ix.npy", "-cc.txt", status=1).stderr
    assert "c.txt:2: " in message
    assert "w.safetensors: cannot open" in message
    leeway("front", "c.txt")


def test_knobs_that_do_not_fit_name_their_line(leeway):
    g = Graph(x=["N", 3, 32, 40])
    g.save(g.op("Conv", "x", g.floats(4, 3, 1, 1)))
    np.save("x.npy", X)
    for ops, block, message in [
        (["conv skip 1"], "", "c.txt:4: 'skip' needs the last layer of a residual branch"),
        ([EXACT], "input-size 16 20\n", "c.txt:4: the model cannot take an input of 16x20"),
        ([EXACT], "input-size 64 20\n", "its images are only 32x40"),
    ]:
        write_config(*ops, block=block)
        assert message in leeway("run", "model.onnx", "-ix.npy", "-cc.txt", status=1).stderr


def test_the_commented_examples_run(leeway):
    if not os.environ.get("LEEWAY_TEST_DATA"):
        pytest.skip("LEEWAY_TEST_DATA is not set")
    data = Path(os.environ["LEEWAY_TEST_DATA"])
    for part in "xy":
        np.save(f"{part}.npy", np.load(data / "cifar10" / f"test_{part}.npy")[:32])
    examples = Path(__file__).parents[2] / "configs" / "knobs.txt"
    flags = ["-ix.npy", "--labels=y.npy", "-c", examples, "--json", "--use"]
    for name in re.findall(r"\+\n(\w+)", examples.read_text()):
        done = leeway("run", data / "models" / "resnet20_cifar10.onnx", *flags, name)
        assert json.loads(done.stdout)["accuracy"] > 70


def test_levels_round_a_layers_output(leeway):
    g = Graph(x=["N", 8, 6, 6])
    first = g.op("Relu", g.op("Conv", "x", g.floats(32, 8, 1, 1)))
    weights, x = g.floats(16, 32, 1, 1), g.floats(3, 8, 6, 6)
    g.save(g.op("Conv", first, weights))
    step = 2.0**-7
    rounded = g.op("DequantizeLinear", g.op("QuantizeLinear", first, step), step)
    write_config(f"conv fp32 1 levels {256 * (512 - 7 * 16)}", "conv fp32 1")
    assert_runs_as(leeway, x, exact(g, [g.op("Conv", rounded, weights)], x), 2e-3)
