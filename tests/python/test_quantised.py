"""Quantised files, against ONNX Runtime."""

import json

import numpy as np
import onnx
import pytest
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

from graphs import Graph
from mixed_network import network
from peer import assert_matches, expected_outputs


def perceptron():
    g = Graph(x=["N", 7, 96]).typed()
    hidden = g.op("Relu", g.op("Add", g.op("MatMul", "x", g.floats(96, 80)), g.floats(80)))
    return g.save(g.op("MatMul", hidden, g.floats(80, 24))), g.floats(3, 7, 96)


class Samples(quantization.CalibrationDataReader):
    def __init__(self, x):
        self.feeds = iter([{"x": x}])

    def get_next(self):
        return next(self.feeds, None)


def quantise(model, x, **options):
    quantization.quantize_static(model, "quantised.onnx", Samples(x), **options)
    return "quantised.onnx"


def assert_within_levels(leeway, model, x, expected):
    """A sum that lies between two levels may round either way, and later layers pass that on."""
    table = assert_matches(leeway, model, {"x": x}, expected=expected, tolerance=0.03)
    # Over all outputs, since one pooled value that rounds the other way moves a row of scores.
    agree = [np.isclose(np.load(f"out{i}.npy"), y, 1e-4, 1e-6) for i, y in enumerate(expected)]
    assert np.concatenate(agree, None).mean() > 0.9
    assert "reference" not in table
    return table


@pytest.mark.parametrize("form", [QuantFormat.QDQ, QuantFormat.QOperator])
@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("activations", [QuantType.QUInt8, QuantType.QInt8])
def test_static_files_give_their_answers_in_integers(leeway, form, per_channel, activations):
    model, x = network()
    options = {"per_channel": per_channel, "activation_type": activations}
    # Without VNNI, ONNX Runtime's own integer kernels saturate on 8-bit weights.
    options["reduce_range"] = form == QuantFormat.QOperator
    quantised = quantise(model, x, quant_format=form, **options)
    table = assert_within_levels(leeway, quantised, x, expected_outputs(quantised, {"x": x}, False))
    assert "int8" in table or "int16" in table
    assert "lookup" in table


def test_small_float_weights_are_not_taken_for_level_zero(leeway):
    g = Graph(x=[1, 512, 4, 4])
    levels = 0.02, np.uint8(0)
    rounded = g.op("DequantizeLinear", g.op("QuantizeLinear", "x", *levels), *levels)
    weights = g.floats(16, 512, 1, 1, low=0, high=2.5e-4)
    weights[:, 0] = 1
    model = g.save(g.op("Conv", rounded, weights))
    assert_matches(leeway, model, {"x": g.floats(1, 512, 4, 4, low=0)})


def test_32_bit_sums_take_the_files_bytes(leeway, monkeypatch):
    monkeypatch.setenv("LEEWAY_ISA", "portable")
    model, x = network()
    quantised = quantise(model, x, per_channel=True)
    table = assert_within_levels(leeway, quantised, x, expected_outputs(quantised, {"x": x}, False))
    assert "direct 1x1 int8" in table
    assert "int16" not in table


@pytest.mark.parametrize(
    "types",
    [
        (QuantType.QUInt16, QuantType.QInt8),
        (QuantType.QUInt8, QuantType.QUInt8),
        (QuantType.QUInt8, QuantType.QInt4),
    ],
)
def test_other_types_give_their_answers(leeway, types):
    model, x = perceptron()
    quantised = quantise(model, x, activation_type=types[0], weight_type=types[1])
    assert_within_levels(leeway, quantised, x, expected_outputs(quantised, {"x": x}, False))


@pytest.mark.parametrize("make", [network, perceptron])
def test_dynamic_files_take_their_range_from_the_whole_batch(leeway, make):
    model, x = make()
    x[0] *= 3
    quantization.quantize_dynamic(model, "quantised.onnx", weight_type=QuantType.QUInt8)
    assert_matches(leeway, "quantised.onnx", {"x": x}, tolerance=5e-3)


@pytest.mark.parametrize(("bits", "has_zeros"), [(4, False), (4, True), (8, True)])
def test_weights_in_blocks_give_their_answers(leeway, bits, has_zeros):
    g = Graph(x=[5, 80])
    weights = g.random.integers(0, 256, (24, 3, 4 * bits), np.uint8)
    zeros = [g.random.integers(0, 256, (24, (3 * bits + 7) // 8), np.uint8)] * has_zeros
    sizes = {"K": 80, "N": 24, "bits": bits, "block_size": 32, "domain": "com.microsoft"}
    model = g.model(g.op("MatMulNBits", "x", weights, g.floats(24, 3), *zeros, **sizes))
    onnx.save(model, "model.onnx")
    assert_matches(leeway, "model.onnx", {"x": g.floats(5, 80)})


def test_a_quantised_file_can_be_tuned_and_holds_a_deadline(leeway):
    model, x = network()
    quantised = quantise(model, x)
    np.save("x.npy", np.random.default_rng(0).uniform(-1, 1, (96, 3, 40, 40)).astype(np.float32))
    flags = quantised, "--input=x.npy", "--batch=8"
    leeway(
        "tune", *flags, "--measure=error", "--max-loss=50", "--time-limit=3s", "-o", "configs.txt"
    )
    done = leeway("run", *flags, "--config=configs.txt", "--deadline=0.8x", "--json")
    assert json.loads(done.stdout)["samples"] == 96


def test_a_quantised_file_is_not_emitted(leeway):
    model, x = perceptron()
    leeway("emit", quantise(model, x), "-o", "out", status=1)
