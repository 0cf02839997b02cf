"""One precision throughout, with no config file."""

import numpy as np
import pytest

import leeway as package
from graphs import Graph
from mixed_network import network
from peer import assert_matches, expected_outputs


@pytest.mark.parametrize(
    ("precision", "error"), [("fp32", 1e-5), ("fp16", 5e-3), ("int16", 5e-3), ("INT8", 0.08)]
)
def test_a_precision_needs_no_config_file(leeway, precision, error):
    model, x = network()
    table = assert_matches(leeway, model, {"x": x}, f"--precision={precision}", tolerance=error)
    assert ("int" in table.split("\n", 1)[1]) or "fp" in precision
    result = package.InferenceSession(model, precision=precision).run(None, {"x": x})
    np.testing.assert_array_equal(result[0], np.load("out0.npy"))
    assert np.isnan(result.report.expected_loss) == (precision != "fp32")


@pytest.mark.parametrize(("precision", "error"), [("fp32", 1e-4), ("int16", 5e-3), ("int8", 0.08)])
@pytest.mark.parametrize("size", [1, 3, 5])
@pytest.mark.parametrize("reader", ["none", "a later layer", "its own layer", "the layer before"])
def test_a_sum_spares_a_shortcut_that_is_still_read(leeway, precision, error, size, reader):
    g = Graph(x=["N", 32, 56, 56])

    def conv(x):
        weights = g.floats(32, 32, size, size) * np.float32(0.3 / size)
        return g.op("Conv", x, weights, pads=[size // 2] * 4)

    shortcut = g.op("Relu", conv("x"))
    if reader == "its own layer":
        source = shortcut
    else:
        source = g.op("Relu", conv(shortcut if reader == "the layer before" else "x"))
    y = conv(g.op("Relu", g.op("Add", conv(source), shortcut)))
    model = g.save(g.op("Add", y, conv(shortcut)) if reader == "a later layer" else y)
    feeds = {"x": g.floats(3, 32, 56, 56)}
    for batch in 1, 3:
        flags = f"--precision={precision}", f"--batch={batch}"
        assert_matches(leeway, model, feeds, *flags, tolerance=error)


def bottlenecks(size):
    """MobileNetV2's blocks, whose values between layers are of the order of `size`."""
    g = Graph(x=["N", 24, 12, 28])

    def conv(x, *shape, **window):
        weights = g.floats(*shape) / np.float32(np.sqrt(np.prod(shape[1:]) / 3))
        return g.op("Conv", x, weights, g.floats(shape[0]) * np.float32(size), **window)

    x = "x"
    for _ in range(2):
        y = g.op("Clip", conv(x, 72, 24, 1, 1), 0.0, 6.0)
        y = g.op("Clip", conv(y, 72, 1, 3, 3, group=72, pads=[1] * 4), 0.0, 6.0)
        x = g.op("Add", conv(y, 24, 72, 1, 1), x)
    return g.save(x), g.floats(3, 24, 12, 28) * np.float32(2 * size)


@pytest.mark.parametrize("kernels", ["", "portable"])
@pytest.mark.parametrize("size", [0.01, 0.2, 2, 20])
@pytest.mark.parametrize("flag", ["--batch=2", "--sequence"])
def test_int8_follows_a_relu6_whether_or_not_values_reach_its_bound(leeway, kernels, size, flag):
    model, x = bottlenecks(size)
    np.save("x.npy", x)
    leeway("run", model, "-ix.npy", "-oy.npy", "--precision=int8", flag, LEEWAY_ISA=kernels)
    (exact,) = expected_outputs(model, {"x": x}, one_by_one=False)
    assert np.linalg.norm(np.load("y.npy") - exact) < 0.015 * np.linalg.norm(exact)


def test_a_precision_is_never_taken_for_a_measured_loss(leeway):
    model, x = network()
    np.save("x.npy", x)
    flags = "run", model, "--input=x.npy"
    assert "fp32, fp16, int16 or int8" in leeway(*flags, "--precision=int4", status=2).stderr
    with pytest.raises(package.LeewayError, match="not measured"):
        package.InferenceSession(model, precision="int8", max_loss=1).run(None, {"x": x})
    with pytest.raises(package.LeewayError, match="exclude each other"):
        package.InferenceSession(package.demo.MODEL, package.demo.CONFIGS, precision="int8").run(
            None, {"image": package.demo.images()[:1]}
        )
