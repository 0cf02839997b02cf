"""The command on a GPU, real or emulated, against the CPU."""

import json
import os
import re
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

from boards import BOARDS, GPU_HZ, fill, make_sys
from graphs import Graph
from many import assert_close, many_networks
from programs import build, run, with_knobs

MODULE = os.environ["LEEWAY_GPU_MODULE"]
emulated = pytest.mark.skipif("emulated" not in MODULE, reason="it needs the double's switches")


@pytest.fixture
def cpu(leeway):
    return lambda *arguments: leeway(*arguments, LEEWAY_DEVICE="cpu")


@pytest.fixture
def gpu(leeway):
    return lambda *arguments, **more: leeway(*arguments, LD_PRELOAD=MODULE, **more)


@pytest.fixture
def small(cpu):
    """Arguments for a residual network of four convolutions and a product, and its exact result."""
    g = Graph(x=["N", 3, 12, 12])

    def conv(x, channels, filters=16):
        weights = g.floats(filters, channels, 3, 3) / np.float32(channels**0.5)
        return g.op("Conv", x, weights, g.floats(filters), pads=[1] * 4)

    x = g.op("Relu", conv("x", 3))
    x = g.op("Relu", g.op("Add", conv(g.op("Relu", conv(x, 16)), 16), x))
    x = g.op("Relu", conv(g.op("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2]), 16))
    g.save(g.op("Gemm", g.op("Flatten", g.op("GlobalAveragePool", x)), g.floats(16, 10)))
    np.save("x.npy", g.floats(22, 3, 12, 12))
    arguments = ["model.onnx", "-ix.npy", "-b4", "-oy.npy", "--json"]
    cpu("run", *arguments)
    return arguments, np.load("y.npy")


def write_configs(*blocks, head=""):
    """Each block has a device and a knob for each of the small network's five layers."""
    text = "leeway-config 1\n"
    for number, layers in enumerate(blocks):
        text += f"+++++\nc{number} {number + 1} 1 0 {number}\n{head}"
        for i, (device, knob) in enumerate(layer.split(" ", 1) for layer in layers):
            text += f"{i + 1} {device} {'mul' if i == 4 else 'conv'} {knob}\n"
        text += "-----\n"
    Path("c.txt").write_text(text)
    return "-cc.txt"


def count_calls(gpu, *arguments, **variables):
    gpu(*arguments, DOUBLE_COUNTS="counts", **variables)
    lines = Path("counts").read_text().splitlines()
    return {call: int(times) for call, times in (line.rsplit(" ", 1) for line in lines)}


@pytest.mark.parametrize("config", ["exact", "skipping"])
@pytest.mark.parametrize("share_on_gpu", [1, 0.5])
def test_random_networks_on_either_device(cpu, gpu, config, share_on_gpu):
    arguments, outputs = many_networks(range(200, 240))
    cpu("run", *arguments, "--use", config)
    expected = {name: np.load(name) for name in outputs}
    random = np.random.default_rng(0)
    text = Path("c.txt").read_text()
    moved = re.sub(" cpu ", lambda _: " gpu " if random.random() < share_on_gpu else " cpu ", text)
    Path("c.txt").write_text(moved)
    done = gpu("run", *arguments, "--use", config, "-b2", "--repeat=3", "--json")
    assert json.loads(done.stdout)["kernels"] == "cuda"
    for name, values in expected.items():
        assert_close(name, values)


@pytest.mark.parametrize(
    ("knob", "kernel", "tolerance"),
    [
        ("fp32 1", "fp32", 1e-5),
        ("tf32 0", "32", 5e-3),
        ("fp16 1", "fp16", 1e-2),
        ("int8 0", "fp16", 5e-2),
        ("perf_fp16 160", "perforated", 1e-2),
        ("samp_fp16 265", "cublas fp16, sampled", 1e-2),
        ("keep 50 fp16 1", "fp16", 1e-2),
    ],
)
def test_knobs_mean_what_they_do_on_the_cpu(cpu, gpu, small, knob, kernel, tolerance):
    flags = [*small[0], write_configs([f"gpu {knob}"] * 4 + ["gpu fp32 1"])]
    assert "run on the CPU" in cpu("run", *flags).stderr
    expected = np.load("y.npy")
    done = gpu("run", *flags, "--per-op")
    assert not done.stderr
    assert_close("y.npy", expected, tolerance)
    layers = [layer for layer in json.loads(done.stdout)["layers"] if "Conv" in layer["name"]]
    assert sum(kernel in layer["kernel"] and layer["ms"] > 0 for layer in layers) >= 4


def test_a_smaller_input(cpu, gpu, small):
    flags = [*small[0], write_configs(["gpu fp32 1"] * 5, head="input-size 8 8\n")]
    cpu("run", *flags)
    expected = np.load("y.npy")
    assert np.abs(expected - small[1]).max() > 1e-3
    gpu("run", *flags)
    assert_close("y.npy", expected)


@pytest.mark.parametrize("split", ["flatten", "auto", "dynamic"])
def test_a_gpu_is_a_leaf_beside_the_cores(gpu, small, split):
    arguments, expected = small
    done = gpu("run", *arguments, "-b22", "--devices=auto", "--split", split, DOUBLE_GPUS="2")
    leaves = json.loads(done.stdout)["leaves"]
    assert "gpu0" in leaves
    assert sum(leaves.values()) == pytest.approx(22)
    assert split != "flatten" or len(leaves) > 22 or leaves["gpu0"] > 0
    assert_close("y.npy", expected)


def test_the_controller_switches_on_a_gpu(gpu, small):
    arguments, expected = small
    flags = [*arguments, write_configs(["gpu fp32 1"] * 5, ["gpu perf 121"] * 4 + ["cpu fp32 1"])]
    assert json.loads(gpu("run", *flags, "--deadline=100s").stdout)["configs"] == {"c0": 22}
    assert_close("y.npy", expected)
    assert json.loads(gpu("run", *flags, "--policy=iterate").stdout)["configs"]["c1"] == 10


def test_tune_profile_and_sweep(gpu, small):
    samples = small[0][:3]
    gpu("tune", *samples, "--measure=error", "--max-loss=30", "--time-limit=4", "-otuned.txt")
    assert set(re.findall(r"\n\d+ (\w+) ", Path("tuned.txt").read_text())) == {"gpu"}
    done = gpu("profile", *samples, "--measure=error", "-ctuned.txt", "-oagain.txt", "--json")
    assert "cuda kernels" in json.loads(done.stdout)["method"]
    root = make_sys(BOARDS[-2])
    flags = ["-cagain.txt", "--deadline=2x", "--batches=2", "-osweep"]
    gpu("sweep", *samples, *flags, LEEWAY_SYSFS=str(root))
    assert all(str(hz) in Path("sweep/levels.csv").read_text() for hz in GPU_HZ)


def test_the_controller_follows_the_gpus_clock(gpu, small):
    root = make_sys(BOARDS[-2])
    gpu("run", *small[0], "--log=log", LEEWAY_SYSFS=str(root))
    assert json.loads(Path("log").read_text().splitlines()[-1])["clock_hz"] == GPU_HZ[-1]


@pytest.mark.skipif(os.environ["LEEWAY_SANITIZED"] == "1", reason="the program is not sanitized")
@pytest.mark.parametrize("knobs", [["fp32 11"], ["perf 129", "samp 238", "perf_fp16 151"]])
@pytest.mark.parametrize("devices", [["gpu"], ["cpu", "gpu"]])
def test_an_emitted_program(cpu, small, knobs, devices):
    cpu("emit", *small[0][:3], "-oprogram")
    config = Path(with_knobs(*knobs))
    cpu("run", *small[0], "-c", config)
    parts = re.split(" [cg]pu ", config.read_text())
    lines = (f" {devices[i % len(devices)]} {part}" for i, part in enumerate(parts[1:]))
    config.write_text(parts[0] + "".join(lines))
    assert "CPU" not in run(build(), "-c", config, "-o", "out.bin", LD_PRELOAD=MODULE)
    np.save("out.npy", np.fromfile("out.bin", np.float32).reshape(-1, 10))
    assert_close("out.npy", np.load("y.npy"), 1e-2 if len(knobs) > 1 else 1e-4)
    (total,) = re.findall(r"Total Time.*", Path("profile_info.txt").read_text())[:1]
    assert float(total.split()[-1]) > 0


@pytest.mark.parametrize("atomic", "01")
def test_spatter(gpu, atomic):
    fill(Path("sys/fs/cgroup"), **{"memory.max": 4_000_000})
    fill(Path("sys/fs/cgroup/memory"), **{"memory.limit_in_bytes": 4_000_000})
    inner = {"pattern-gather": [3, 0, 2], "pattern-scatter": [1, 2, 0]}
    suite = [
        {
            "kernel": kernel,
            "pattern": [9, 0, 4, 30],
            "count": 700,
            "wrap": wrap,
            "nruns": 1,
            **inner,
        }
        | {"delta": delta, "delta-scatter": delta, "local-work-size": 96}
        for kernel in ("gather", "scatter", "gs", "multigather", "multiscatter")
        for wrap, delta in ((1, 40), (3, 1), (900, 0))
    ]
    Path("suite.json").write_text(json.dumps(suite))
    flags = ["-fsuite.json", f"--atomic-writes={atomic}", "--validate", "--json"]
    result = json.loads(gpu("spatter", *flags, LEEWAY_SYSFS="sys").stdout)
    assert result["backend"] == "cuda"
    assert all(each["validated"] and "cuda" in each["method"] for each in result["configs"])
    assert "at most 1024" in gpu("spatter", "-p0", "-z2048", status=2).stderr


@emulated
@pytest.mark.parametrize(
    ("fault", "cause"),
    [({"DOUBLE_GPUS": "0"}, "cudaGetDeviceCount"), ({"DOUBLE_FORCES_TF32": "1"}, "self-check")],
)
def test_auto_falls_back_and_cuda_does_not(gpu, small, fault, cause):
    arguments, expected = small
    info = json.loads(gpu("info", "--json", LEEWAY_DEVICE="auto", **fault).stdout)
    assert info["gpu"] is None
    assert cause in info["gpu_note"]
    done = gpu("run", *arguments, LEEWAY_DEVICE="auto", **fault)
    assert json.loads(done.stdout)["kernels"] == info["kernels"]
    assert_close("y.npy", expected)
    assert cause in gpu("run", *arguments, status=1, **fault).stderr


@emulated
def test_a_wrong_layer_is_named_and_never_used(gpu, small):
    arguments, expected = small
    fault = {"DOUBLE_SKIPS": "pool"}
    done = gpu("run", *arguments, LEEWAY_DEVICE="auto", **fault)
    assert re.search("layer 'MaxPool.*where the CPU gives.*so the CPU runs", done.stderr)
    assert json.loads(done.stdout)["kernels"] != "cuda"
    assert_close("y.npy", expected)
    assert "layer 'MaxPool" in gpu("run", *arguments, status=1, **fault).stderr
    tuning = ["--measure=error", "--max-loss=30", "-otuned.txt"]
    assert "layer 'MaxPool" in gpu("tune", *arguments[:3], *tuning, status=1, **fault).stderr
    gpu("tune", *arguments[:3], *tuning, "--time-limit=1", LEEWAY_DEVICE="auto", **fault)
    assert " gpu " not in Path("tuned.txt").read_text()
    gpu(
        "run",
        *arguments,
        "-b22",
        "--devices=auto",
        "--split=flatten",
        LEEWAY_DEVICE="auto",
        **fault,
    )
    assert_close("y.npy", expected)


@emulated
@pytest.mark.skipif(os.environ["LEEWAY_SANITIZED"] == "1", reason="the program is not sanitized")
def test_a_wrong_kernel_stops_a_linked_program(cpu, small):
    cpu("emit", *small[0][:3], "-oprogram")
    Path("c.txt").write_text(Path("program/config.txt").read_text().replace(" cpu ", " gpu "))
    fault = {"LD_PRELOAD": MODULE, "DOUBLE_SKIPS": "pool"}
    errors = run(build(), "-c", "c.txt", status=-signal.SIGABRT, **fault)
    assert "where the CPU gives" in errors


@pytest.mark.parametrize("function", ["Exp", "Reciprocal", "Floor"])
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_overflows_poles_and_steps_are_no_mismatch(gpu, function, precision):
    g = Graph(x=["N", 8, 9, 9])
    g.save(g.op(function, g.op("Conv", "x", 40 * g.floats(16, 8, 3, 3))))
    np.save("x.npy", g.floats(1, 8, 9, 9))
    assert not gpu("run", "model.onnx", "-ix.npy", f"--precision={precision}").stderr


@emulated
def test_ops_without_a_gpu_kernel_share_one_turn_on_the_cpu(cpu, gpu):
    g = Graph(x=["N", 8])
    x, branches = g.op("MatMul", "x", g.floats(8, 8)), []
    for _ in range(3):
        branches.append(g.op("MatMul", g.op("Atan", x), g.floats(8, 8)))
    g.save(g.op("Sum", *branches))
    np.save("x.npy", g.floats(1, 8))
    arguments = "run", "model.onnx", "-ix.npy", "-oy.npy"
    cpu(*arguments)
    expected = np.load("y.npy")
    few, many = (count_calls(gpu, *arguments, f"--repeat={n}") for n in (1, 2))
    assert many["cudaGraphLaunch"] - few["cudaGraphLaunch"] == 2
    assert_close("y.npy", expected)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float16, np.float64])
def test_an_input_crosses_in_the_narrower_type(cpu, gpu, small, dtype):
    np.save("x.npy", (np.abs(np.load("x.npy")) * 50).astype(dtype))
    cpu("run", *small[0])
    expected = np.load("y.npy")
    gpu("run", *small[0])
    assert_close("y.npy", expected)
    if "emulated" in MODULE:
        assert ("lw_launch_widen" in count_calls(gpu, "run", *small[0])) == (dtype != np.float64)


@emulated
@pytest.mark.parametrize(
    ("reasons", "clock_hz"), [({}, 1980e6), ({"FAKE_NVML_REASONS": "4"}, 990e6)]
)
def test_a_server_gpu_is_read_through_nvml(gpu, small, reasons, clock_hz):
    Path("sys").mkdir()
    variables = {"LEEWAY_SYSFS": "sys", "LD_LIBRARY_PATH": os.environ["LEEWAY_FAKE_NVML"]}
    gpu("run", *small[0], "--period=20", "--log=log", **variables, **reasons)
    last = json.loads(Path("log").read_text().splitlines()[-1])
    assert last["clock_hz"] == clock_hz
    assert last["energy_mj"] / last["ms"] == pytest.approx(30.5, rel=0.2)  # that GPU's watts alone


@emulated
@pytest.mark.parametrize("capability", ["53", "72", "110"])
def test_other_generations(gpu, small, capability):
    arguments, expected = small
    layers = ["gpu tf32 0", "gpu fp16 1", "gpu fp16 1", "gpu fp32 1", "gpu fp16 1"]
    gpu("run", *arguments, write_configs(layers), DOUBLE_CAPABILITY=capability)
    assert_close("y.npy", expected, 1e-2)


@emulated
def test_a_batch_is_one_launch_and_one_wait(gpu, small):
    few, many = (count_calls(gpu, "run", *small[0], f"--repeat={n}") for n in (2, 3))
    added = {call: many[call] - few[call] for call in many if many[call] != few[call]}
    assert added["cudaGraphLaunch"] == 5  # the last batch is a smaller one
    assert (added["cudaStreamSynchronize"], added["cudaMemcpyAsync"]) == (6, 12)
    assert "cudaStreamBeginCapture" not in added
    few, many = (count_calls(gpu, "run", *small[0], f"--repeat={n}", "--per-op") for n in (1, 2))
    assert many["cudaStreamSynchronize"] - few["cudaStreamSynchronize"] == 6


@emulated
def test_halves_stay_halves_between_layers(gpu, small):
    config = write_configs(["gpu fp16 1"] * 5)
    few, many = (
        count_calls(gpu, "run", *small[0], config, "--per-op", f"--repeat={n}") for n in "12"
    )
    assert many["lw_launch_pad"] - few["lw_launch_pad"] == 6  # for the first layer alone


@emulated
def test_a_batch_beyond_the_memory_goes_in_chunks(gpu, small):
    arguments, expected = small
    np.save("x.npy", np.tile(np.load("x.npy"), (8, 1, 1, 1)))
    calls = count_calls(gpu, "run", *arguments, "-b176", DOUBLE_MEGABYTES="20")
    assert calls["cudaStreamCreateWithFlags"] == 3  # the self-check's, and two lanes
    assert_close("y.npy", np.tile(expected, (8, 1)))
    assert "memory" in gpu("run", *arguments, DOUBLE_MEGABYTES="1", status=1).stderr


@emulated
def test_any_call_may_fail(gpu, small):
    """Then the run ends with a message, or does without that call and is right."""
    arguments, expected = small
    flags = [*arguments, write_configs(["gpu fp32 1", "cpu fp32 1"] + ["gpu fp32 1"] * 3)]
    outcomes = set()
    for command in (arguments, flags):
        calls = count_calls(gpu, "run", *command)["all"]
        for call in np.random.default_rng(0).integers(1, calls, 40):
            Path("y.npy").unlink(missing_ok=True)
            variables = os.environ | {"LD_PRELOAD": MODULE, "DOUBLE_FAIL_AT": str(call)}
            done = subprocess.run(
                [os.environ["LEEWAY_COMMAND"], "run", *command],
                env=variables,
                capture_output=True,
                check=False,
            )
            assert b"Sanitizer" not in done.stderr
            assert Path("y.npy").exists() == (done.returncode == 0), done.stderr
            outcomes.add(done.returncode)
            if done.returncode == 0:
                assert_close("y.npy", expected)
    assert outcomes == {0, 1}
