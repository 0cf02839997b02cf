"""Emitted programs, built and run as HPVM's would be, against `leeway run`."""

import gzip
import json
import os
import re
import signal
from pathlib import Path

import numpy as np
import pytest

from graphs import Graph, RandomNetwork
from programs import build, run, with_knobs

ROOT = Path(__file__).parents[2]


def assert_same(leeway, program, model, config, *flags, tolerance=1e-5):
    run(program, "-c", config, "-o", "out.bin")
    done = leeway("run", model, "-ix.npy", "-c", config, "-oout.npy", "--json", *flags)
    expected = np.load("out.npy").ravel()
    error = np.abs(np.fromfile("out.bin", np.float32) - expected).max()
    assert error <= tolerance * np.abs(expected).max() + 1e-6
    return json.loads(done.stdout)


@pytest.mark.parametrize("name", ["resnet20", "lenet5", "resnet8_mlperf", "dwnet_gelu"])
def test_trained_model_through_llvm(leeway, name):
    if not os.environ.get("LEEWAY_TEST_DATA"):
        pytest.skip("LEEWAY_TEST_DATA is not set")
    data = Path(os.environ["LEEWAY_TEST_DATA"])
    model = data / "models" / f"{name}_cifar10.onnx"
    np.save("x.npy", np.load(data / "cifar10" / "test_x.npy")[:64])
    np.save("y.npy", np.load(data / "cifar10" / "test_y.npy")[:64])
    leeway("emit", model, "--input", "x.npy", "--labels", "y.npy", "-o", "program")
    program = build("network-llvm")
    summary = assert_same(leeway, program, model, "program/config.txt", "--labels", "y.npy")
    assert float(Path("final_accuracy").read_text()) == summary["accuracy"]
    (total,) = (
        row for row in Path("profile_info.txt").read_text().splitlines() if "Total Time" in row
    )
    assert float(total.split()[3]) > 0
    assert_same(
        leeway, program, model, with_knobs("perf 129", "samp 238", "perf_fp16 151"), tolerance=1e-3
    )
    assert_same(leeway, program, model, with_knobs("int16 0", "int8 0"), tolerance=2e-2)


class ExpressibleNetwork(RandomNetwork):
    def layer_enlarge(self, x, _sizes):
        return self.op("Resize", x, "", np.float32([1, 1, 2, 1]))

    def layer_along_axes(self, x, _sizes):
        if self.between(0, 1):
            return self.op("Softmax", x, axis=1)
        return self.op("Mul", x, self.op("ReduceMean", x, [2, 3]))

    def layer_product(self, x, sizes):
        weights = self.floats(4, int(np.prod(sizes))), self.floats(4)
        y = self.op("Gemm", self.op("Flatten", x), *weights, transB=1, alpha=self.pick([1.0, 0.5]))
        return self.op("Reshape", self.op("Tanh", y), [0, 1, 2, 2])


@pytest.mark.parametrize("seed", range(40))
def test_random_network(leeway, seed):
    net = ExpressibleNetwork(seed)
    means = [net.op("Flatten", net.op("GlobalAveragePool", x)) for x in net.tensors]
    model = net.save(net.op("Concat", net.op("Flatten", net.tensors[-1]), *means, axis=1))
    np.save("x.npy", net.floats(5, *net.inputs["x"][1:]))
    leeway("emit", model, "-ix.npy", "-b2", "-o", "program")
    assert_same(leeway, build(), model, "program/config.txt", tolerance=1e-4)


@pytest.mark.parametrize(
    "padding", [{"auto_pad": "SAME_UPPER"}, {"ceil_mode": 1, "pads": [1, 0, 1, 0]}]
)
@pytest.mark.parametrize("counted", [0, 1])
def test_a_mean_with_unequal_padding(leeway, padding, counted):
    g = Graph(x=["N", 2, 6, 6])
    window = {"kernel_shape": [3, 3], "strides": [2, 2], "count_include_pad": counted}
    model = g.save(g.op("AveragePool", "x", **window, **padding))
    np.save("x.npy", g.floats(3, 2, 6, 6))
    leeway("emit", model, "-ix.npy", "-o", "program")
    assert_same(leeway, build(), model, "program/config.txt")


@pytest.fixture
def small(leeway):
    g = Graph(x=["N", 8, 6, 6])
    y = g.op("Relu", g.op("Conv", "x", g.floats(4, 8, 3, 3), g.floats(4)))
    g.nodes[0].name = '*/ "\\\n#error ??/ %s'
    np.save("x.npy", g.floats(6, 8, 6, 6))
    model = g.save(g.op("Gemm", g.op("Flatten", y), g.floats(64, 3)))
    leeway("emit", model, "-ix.npy", "-b2", "-o", "program")
    return build()


def test_a_config_that_does_not_fit_names_its_line_and_the_call(small):
    Path("bad.txt").write_text(Path("program/config.txt").read_text().replace("relu", "tanh"))
    message = run(small, "-c", "bad.txt", status=-signal.SIGABRT)
    assert "wrapper_ConvLayer2: bad.txt:4: config 'conf0' has 'conv add tanh'" in message
    assert "absent.txt: cannot open" in run(small, "-c", "absent.txt", status=-signal.SIGABRT)


def test_labels_of_an_earlier_input_are_set_aside(leeway, small):
    np.save("y.npy", np.zeros(6))
    leeway("emit", "model.onnx", "-ix.npy", "--labels", "y.npy", "-o", "program")
    assert "labels.bin.old" in leeway("emit", "model.onnx", "-ix.npy", "-o", "program").stderr
    run(small)
    assert not Path("final_accuracy").exists()


def test_promise_is_seeded_and_labelled_through_both_doors(leeway, small):
    config = Path(with_knobs("promise 7"))
    assert "leeway-config 1" in leeway("front", config, status=1).stderr
    config.write_text("leeway-config 1\n" + config.read_text())
    outputs = []
    for seed in "112":
        assert "simulated" in run(small, "-c", config, "-o", "out.bin", LEEWAY_SEED=seed)
        flags = ["-c", config, "--seed", seed, "-b2", "-oout.npy", "--profile", "ours", "--json"]
        summary = json.loads(leeway("run", "model.onnx", "-ix.npy", *flags).stdout)
        outputs.append([Path("out.bin").read_bytes(), Path("out.npy").read_bytes()])
    assert outputs[0] == outputs[1]
    assert all(a != b for a, b in zip(outputs[0], outputs[2], strict=True))
    assert summary["promise"]["simulated"]
    rows = [
        [row for row in Path(name).read_text().splitlines() if "PROMISE(simulated)" in row]
        for name in ("profile_info.txt", "ours")
    ]
    assert len(rows[0]) == 3
    assert rows[0] == rows[1]


def test_a_tuned_file_runs_on_the_emitted_program(leeway):
    fashion = ROOT / "examples" / "fashion"
    model = fashion / "model.onnx"
    raw = gzip.decompress((fashion / "images.idx.gz").read_bytes())[16:]
    np.save("x.npy", np.frombuffer(raw, np.uint8).reshape(-1, 28, 28)[:200])
    leeway("emit", model, "-ix.npy", "-o", "program")
    program = build()
    flags = ["--knobs=hpvm,integers", "--max-loss=10", "--time-limit=5", "-otuned.txt"]
    leeway("tune", model, "-ix.npy", "--measure=top1", *flags)
    run(program, "-c", "tuned.txt", "-b8", LEEWAY_POLICY="iterate")
    head, exact, *others = Path("tuned.txt").read_text().split("+++++")
    assert exact.splitlines()[2:] == Path("program/config.txt").read_text().splitlines()[3:]
    Path("fastest.txt").write_text(f"{head}+++++{[exact, *others][-1]}")
    assert_same(leeway, program, model, "fastest.txt", tolerance=0.1)

    refusal = run(program, "-c", ROOT / "configs" / "fashion.txt", status=-signal.SIGABRT)
    assert re.search(r"fashion.txt:\d+: '(keep|refit)' changes the network", refusal)


def test_hpvms_policies_work_in_the_command(leeway):
    fashion = ROOT / "examples" / "fashion" / "model.onnx"
    configs = ROOT / "configs" / "fashion.txt"
    front = [
        point["name"] for point in json.loads(leeway("front", configs, "--json").stdout)["speedup"]
    ]
    np.save("x.npy", np.zeros((len(front) + 1, 28, 28)))
    leeway("run", fashion, "-ix.npy", "-b1", "-c", configs, "--policy", "iterate", "--log", "log")
    lines = [json.loads(line) for line in Path("log").read_text().splitlines()]
    assert [name for line in lines for name in line["configs"]] == [*front, front[0]]


def test_what_cannot_be_expressed_is_named_and_nothing_is_written(leeway):
    g = Graph(x=["N", 1, 9, 9])
    model = g.save(g.op("Conv", "x", g.floats(1, 1, 3, 3), dilations=[2, 2]))
    assert (
        "'Conv0' (Conv): HPVM's calls have no dilation"
        in leeway("emit", model, "-oprogram", status=1).stderr
    )
    assert not Path("program").exists()
    g = Graph(x=["N", 3])
    model = g.save(g.op("Div", "x", g.op("Cast", g.op("Shape", "x", end=1), to=1)))
    assert "computes with the batch size" in leeway("emit", model, "-oprogram", status=1).stderr
