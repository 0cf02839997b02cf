"""A large model's weights stay in its file until they are packed."""

import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

import leeway as package
from graphs import Graph
from peer import assert_matches
from test_variants import write_config


def large_model(dtype=np.float32, layers=3, **options):
    """A convolution with a batch norm, and dense layers in both orders. One weight is data too."""
    g = Graph(x=["N", 64, 4, 4]).typed(x=dtype)

    def weights(*shape):
        return (g.floats(*shape) / 20).astype(dtype)

    norm = [g.floats(64, low=0.5).astype(dtype) for _ in range(4)]
    x = g.op("BatchNormalization", g.op("Conv", "x", weights(64, 64, 3, 3), pads=[1] * 4), *norm)
    x = g.op("Flatten", x)
    for _ in range(layers):
        x = g.op("Gemm", g.op("MatMul", x, weights(1024, 1000)), weights(1024, 1000), transB=1)
    tied = g.operand(weights(1024, 24))
    y = g.op("Add", g.op("MatMul", x, tied), g.op("ReduceMean", tied, [0]))
    return g.save(y, **options), g.floats(2, 64, 4, 4).astype(dtype)


@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float16, 5e-3)])
def test_weights_in_a_file_give_the_same_results(leeway, dtype, tolerance, external):
    path, x = large_model(dtype, save_as_external_data=external, location="weights")
    assert_matches(leeway, path, {"x": x}, tolerance=tolerance)
    in_memory = package.InferenceSession(onnx.load(path).SerializeToString())
    np.testing.assert_array_equal(in_memory.run(None, {"x": x})[0], np.load("out0.npy"))
    write_config("conv fp32 0", "mul fp32 0", "mul keep 50", *["mul int8 0"] * 5)
    leeway("run", path, "-ix.npy", "-cc.txt")


def test_a_file_that_is_written_over_gives_an_error_and_no_other_weights(leeway):
    path, x = large_model()
    model = package.Model(path)
    session = package.InferenceSession(model)
    before = session.run(None, {"x": x})[0]
    Path(path).write_bytes(b"half an export")
    np.testing.assert_array_equal(session.run(None, {"x": x})[0], before)
    np.testing.assert_allclose(session.run(None, {"x": x[:1]})[0], before[:1], atol=1e-5)
    with pytest.raises(package.LeewayError, match="written over since it was loaded"):
        package.InferenceSession(model).run(None, {"x": x})


def test_a_file_that_is_deleted_does_no_harm(leeway):
    path, x = large_model()
    before = package.InferenceSession(path).run(None, {"x": x})[0]
    model = package.Model(path)
    Path(path).unlink()
    np.testing.assert_array_equal(package.InferenceSession(model).run(None, {"x": x})[0], before)


def test_weights_are_held_once(leeway):
    path, x = large_model(layers=16)
    np.save("x.npy", x)
    command = ["time", "-f%M", os.environ["LEEWAY_COMMAND"], "run", path, "-ix.npy"]
    peak = 1024 * int(subprocess.run(command, capture_output=True, check=True).stderr.split()[-1])
    assert peak < 1.4 * Path(path).stat().st_size
