"""Fronts that hold a smaller model beside the first."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import leeway as binding
from graphs import Graph

pytestmark = pytest.mark.filterwarnings("ignore::leeway.LeewayWarning")
SMALL = "models/a small #1.onnx"


def save_network(path, width, classes=6):
    """All widths give nearly the same scores, since the wide branch weighs almost nothing."""
    g = Graph(x=["N", 8, 8, 8])
    y = g.op("Relu", g.op("Conv", "x", g.floats(16, 8, 3, 3)))
    dense = g.floats(16 * 36, classes)
    if width:
        wide = g.op("Relu", g.op("Conv", y, g.floats(width, 16, 5, 5), pads=[2] * 4))
        y = g.op(
            "Max", y, g.op("Conv", wide, g.floats(16, width, 5, 5) / np.float32(1e5), pads=[2] * 4)
        )
    onnx.save(g.model(g.op("Gemm", g.op("Flatten", y), dense)), path)


@pytest.fixture
def tuned(leeway, monkeypatch):
    monkeypatch.setenv("LEEWAY_DEVICE", "cpu")
    for folder in ("models", "fronts"):
        Path(folder).mkdir()
    save_network("models/big.onnx", 256)
    save_network(SMALL, 0)
    np.save("x.npy", Graph().floats(60, 8, 8, 8))
    flags = ["--measure=cosine", "--max-loss=1", "--knobs=integers", "--time-limit=5", "-b4", "-t1"]
    done = leeway(
        "tune", "models/big.onnx", "--also", SMALL, "-ix.npy", *flags, "-ofronts/c.txt", "--json"
    )
    return json.loads(done.stdout)["configs"]


def test_a_sibling_joins_the_front_and_moves_with_it(leeway, tuned):
    fastest = tuned[-1]
    assert fastest["name"].startswith("a_small__1-")
    assert f"the model ../{SMALL}" in fastest["changes"]
    Path("moved").mkdir()
    for folder in ("models", "fronts"):
        shutil.move(folder, "moved")
    job = "moved/models/big.onnx", "-ix.npy"
    leeway("profile", *job, "--measure=cosine", "-cmoved/fronts/c.txt", "-ohere.txt")
    (expected,) = onnxruntime.InferenceSession(f"moved/{SMALL}").run(None, {"x": np.load("x.npy")})
    for config in ("moved/fronts/c.txt", "here.txt"):
        leeway("run", *job, "-c", config, "--use", fastest["name"], "-oy.npy")
        assert np.abs(np.load("y.npy") - expected).max() < 0.03 * np.abs(expected).max()
    report = leeway("run", *job, "-chere.txt", "--deadline=0.3x", "-b4", "--json").stdout
    assert any(name.startswith("a_small") for name in json.loads(report)["configs"])


def test_a_sibling_is_protected_and_tied(leeway, tuned):
    job = "run", "models/big.onnx", "-ix.npy", "-cfronts/c.txt"
    assert "reads this file" in leeway(*job, "-o", SMALL, status=1).stderr
    model = onnx.load(SMALL)
    model.graph.initializer[0].raw_data = bytes(len(model.graph.initializer[0].raw_data))
    onnx.save(model, SMALL)
    assert "tuned for another model" in leeway(*job, status=1).stderr
    Path(SMALL).unlink()
    assert "fronts/c.txt:" in leeway(*job, status=1).stderr


def test_a_sibling_must_have_the_same_job(leeway):
    save_network("big.onnx", 8)
    save_network("other.onnx", 0, classes=7)
    x, options = Graph().floats(40, 8, 8, 8), {"measure": "cosine", "max_loss": 1, "time_limit": 1}
    with pytest.raises(binding.InvalidError, match=r"other\.onnx cannot stand in for big\.onnx"):
        binding.tune("big.onnx", x, "c.txt", also=["other.onnx"], **options)
    g = Graph(seed=5, x=["N", 8, 8, 8])
    g.save(g.op("Gemm", g.op("Flatten", "x"), g.floats(512, 6)))
    with pytest.warns(binding.LeewayWarning, match="model.onnx is left out"):
        front = binding.tune("big.onnx", x, "c.txt", also="model.onnx", **options)
    assert not any("model" in point.changes for point in front.points)
