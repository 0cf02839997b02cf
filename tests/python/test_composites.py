"""Operators that are built from simpler ops, on batches, against ONNX Runtime."""

import itertools
import math

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from graphs import Graph
from peer import assert_matches


def check(leeway, g, *outputs, **feeds):
    """Inputs without a feed get random floats, and five samples if their number is free."""
    for name, shape in g.inputs.items():
        if name not in feeds:
            feeds[name] = g.floats(*(5 if size == "N" else size for size in shape))
    model = g.model(*outputs)
    onnx.save(model, "model.onnx")
    return assert_matches(leeway, "model.onnx", feeds, "-b2")


@pytest.mark.parametrize("seed", range(12))
def test_windows_along_three_axes(leeway, seed):
    g = Graph(opset=19, seed=seed, x=["N", 4, 5, 6, 7]).typed()
    sizes = [g.between(1, 3) for _ in range(3)]
    window = {
        "strides": [g.between(1, 2) for _ in sizes],
        "pads": [g.between(0, size - 1) for size in sizes * 2],
    }
    groups = g.pick([1, 2, 4])
    y = g.op(
        "Conv",
        "x",
        g.floats(8, 4 // groups, *sizes),
        g.floats(8),
        group=groups,
        dilations=[g.between(1, 2), 1, 1],
        **window,
    )
    window |= {"kernel_shape": sizes, "ceil_mode": seed % 2}
    pools = [
        g.op("AveragePool", "x", count_include_pad=seed // 2 % 2, **window),
        g.op("MaxPool", "x", **window),
    ]
    assert "of up to 2" in check(leeway, g, g.op("Relu", y), *pools)


@pytest.mark.parametrize(("axes", "order"), itertools.product([1, 2, 3], [0, 1]))
def test_a_pools_indices_lead_back(leeway, axes, order):
    g = Graph(x=["N", 3, *[6, 8, 4][:axes]]).typed()
    window = {"kernel_shape": [2] * axes, "strides": [2] * axes}
    y, places = g.op("MaxPool", "x", storage_order=order, outputs=2, **window)
    padded = g.op("MaxPool", "x", kernel_shape=[3] * axes, pads=[1] * 2 * axes, outputs=2)[1]
    check(leeway, g, places, padded, g.op("MaxUnpool", y, places, **window))


@pytest.mark.parametrize("reduction", ["none", "add", "mul", "max", "min"])
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_elements_by_indices_from_data(leeway, axis, reduction):
    g = Graph(x=[4, 5, 6], i=[4, 3, 4], u=[4, 3, 4]).typed(i="int64")
    indices = (
        g.random.random((4, 3, 4)).argsort(axis)
        if reduction == "none"
        else g.random.integers(-4, 4, (4, 3, 4))
    )
    outputs = [
        g.op("GatherElements", "x", "i", axis=axis),
        g.op("ScatterElements", "x", "i", "u", axis=axis, reduction=reduction),
    ]
    feeds = {"x": g.floats(4, 5, 6), "i": indices, "u": g.floats(4, 3, 4)}
    assert_matches(leeway, g.save(*outputs), feeds)


def test_tuples_of_indices_from_data(leeway):
    g = Graph(x=["N", 5, 6, 3], i=["N", 4, 2], u=["N", 4, 6, 3]).typed(i="int64")
    outputs = [g.op("GatherND", "x", "i", batch_dims=axes) for axes in (0, 1)]
    check(
        leeway,
        g,
        *outputs,
        g.op("ScatterND", "x", "i", "u", reduction="add"),
        i=g.random.integers(-5, 5, (5, 4, 2)),
    )


@pytest.mark.parametrize("kind", ["GatherND", "ScatterND"])
def test_each_index_of_a_tuple_is_checked(leeway, kind):
    g = Graph(x=[1, 4, 4], i=[1, 3]).typed(i="int64")
    np.save("x.npy", g.floats(1, 4, 4))
    np.save("i.npy", [[0, 0, 4]])
    model = g.save(g.op(kind, "x", "i", *[g.floats(1)] * (kind == "ScatterND")))
    assert "out of range" in leeway("run", model, "-ix.npy", "-ii.npy", status=1).stderr


@pytest.mark.parametrize(("kind", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
@pytest.mark.parametrize("seed", range(6))
def test_recurrent_layers(leeway, kind, gates, seed):
    g = Graph(seed=seed, x=["N", 7, 4], n=["N"], h=["N", 1 + (seed % 3 == 2), 6]).typed(n="int32")
    ways = g.inputs["h"][1]
    state = g.op("Transpose", "h", perm=[1, 0, 2])
    inputs = [
        g.op("Transpose", "x", perm=[1, 0, 2]),
        g.floats(ways, gates * 6, 4),
        g.floats(ways, gates * 6, 6),
        g.pick(["", g.floats(ways, gates * 12)]),
        "n" if seed % 2 else "",
        g.pick(["", state]),
    ]
    settings = {"hidden_size": 6, "direction": ["forward", "reverse", "bidirectional"][seed % 3]}
    if kind == "LSTM":
        inputs += [g.pick(["", state]), g.pick(["", g.floats(ways, 18)])]
    elif kind == "GRU":
        settings |= {"linear_before_reset": seed // 3}
    else:
        settings |= {"activations": ["Relu", "Tanh"][:ways], "clip": 1.5}
    results = g.op(kind, *inputs, outputs=2 + (kind == "LSTM"), **settings)
    check(leeway, g, *results, n=np.int32([7, 1, 3, 6, 7]))


@pytest.mark.parametrize(
    "equation",
    [
        "bij,bjk->bik",
        "bij,jk->bki",
        "bij,bij->b",
        "bij,bkl->bjl",
        "bii->bi",
        "...ij,...kj->...ik",
        "bij,jk,kl->bil",
        "bji",
        "b i j , b j -> b i",
        "biij,jk->kbi",
        "bij->",
        "b...,b...->b...",
    ],
)
def test_einsum(leeway, equation):
    sizes = {"b": "N", "i": 3, "j": 4, "k": 6, "l": 2}
    terms = (
        equation.replace(" ", "")
        .replace("b...", "bij")
        .replace("...", "bl")
        .split("->")[0]
        .split(",")
    )
    shapes = [[sizes[label] for label in term] for term in terms]
    g = Graph(**{f"x{i}": shape for i, shape in enumerate(shapes) if shape[0] == "N"})
    operands = [f"x{i}" if shape[0] == "N" else g.floats(*shape) for i, shape in enumerate(shapes)]
    check(leeway, g, g.op("Einsum", *operands, equation=equation))


@pytest.mark.parametrize(
    "equation", ["ij,jk->iz", "ij->ij", "ijk,kl", "i.j,jk", "ij,jk->ii", "ij,jk-"]
)
def test_a_wrong_equation_is_named(leeway, equation):
    g = Graph(x=[2, 3])
    model = g.save(g.op("Einsum", "x", g.floats(3, 4), equation=equation))
    assert f"'{equation}' does not fit" in leeway("info", model, status=1).stderr


@pytest.mark.parametrize("mode", ["linear", "nearest", "cubic"])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
def test_grid_sample(leeway, mode, padding):
    g = Graph(opset=20, x=["N", 3, 6, 7], grid=["N", 4, 5, 2])
    outputs = [
        g.op("GridSample", "x", "grid", mode=mode, padding_mode=padding, align_corners=aligns)
        for aligns in (0, 1)
    ]
    assert "of up to 2" in check(leeway, g, *outputs, grid=g.floats(5, 4, 5, 2) * 2.5)


@pytest.mark.parametrize(("mode", "samples"), itertools.product(["avg", "max"], [0, 2]))
def test_roi_align(leeway, mode, samples):
    g = Graph(x=["N", 3, 12, 14], boxes=["N", 4])
    settings = {
        "mode": mode,
        "sampling_ratio": samples,
        "output_height": 3,
        "output_width": 2,
        "spatial_scale": 0.5,
    }
    outputs = [
        g.op(
            "RoiAlign",
            "x",
            "boxes",
            [0, 4, 2, 2, 1],
            coordinate_transformation_mode=how,
            **settings,
        )
        for how in ("half_pixel", "output_half_pixel")
    ]
    corners = g.floats(5, 2, low=-4, high=15)
    check(
        leeway, g, *outputs, boxes=np.hstack([corners, corners + g.floats(5, 2, low=0.5, high=20)])
    )


@pytest.mark.parametrize(("groups", "parts"), [(1, 1), (2, 1), (1, 2), (2, 4)])
def test_deformable_convolution(leeway, groups, parts):
    g = Graph(
        opset=19, x=["N", 4, 7, 6], offsets=["N", parts * 12, 4, 7], mask=["N", parts * 6, 4, 7]
    )
    settings = {"group": groups, "offset_group": parts, "strides": [2, 1], "pads": [1] * 4}
    check(
        leeway,
        g,
        g.op(
            "DeformConv",
            "x",
            g.floats(6, 4 // groups, 3, 2),
            "offsets",
            g.floats(6),
            "mask",
            **settings,
        ),
    )


def test_spectra(leeway):
    g = Graph(opset=20, x=["N", 50, 1], z=["N", 9, 2])
    frames = g.op("STFT", "x", 7, g.op("HannWindow", 16))
    both_ways = [
        g.op("DFT", "z", *length, inverse=way) for way in (0, 1) for length in ([], [12], [4])
    ]
    check(leeway, g, frames, *both_ways)


def test_the_nodes_that_onnx_runtimes_optimiser_writes(leeway):
    g = Graph(x=["N", 3, 6, 6], t=["N", 4, 8])

    def fused(kind, *inputs, **settings):
        return g.op(kind, *inputs, domain="com.microsoft", **settings)

    weights = g.floats(3, 3, 1, 1), g.floats(3)
    outputs = [
        fused("FusedConv", "x", *weights, activation="Relu"),
        fused("FusedConv", "x", *weights, "x", activation="Clip", activation_params=[-0.5, 0.3]),
        fused("FusedConv", "x", *weights, activation="HardSigmoid", activation_params=[0.3, 0.4]),
        fused(
            "FusedGemm",
            g.op("Flatten", "t"),
            g.floats(32, 5),
            g.floats(5),
            activation="LeakyRelu",
            activation_alpha=0.2,
        ),
        fused("FusedMatMul", "t", "t", transB=1, alpha=0.3),
        fused("Gelu", "t"),
        fused("QuickGelu", "t"),
        *(fused(kind, "t", g.floats(8)) for kind in ("BiasGelu", "FastGelu")),
        *fused(
            "SkipLayerNormalization", "t", "t", g.floats(8), g.floats(8), g.floats(8), outputs=4
        )[::3],
        fused("SkipSimplifiedLayerNormalization", "t", "t", g.floats(8)),
        g.op("SimplifiedLayerNormalization", "t", g.floats(8)),
    ]
    check(leeway, g, *outputs)


def test_erfc_and_bfloat16_weights(leeway):
    g = Graph(x=["N", 3])
    g.constants.append(helper.make_tensor("w", TensorProto.BFLOAT16, [3], [1.5, -0.25, 2.0**100]))
    x = g.floats(4, 3)
    model = g.save(g.op("Mul", g.op("Erfc", "x"), g.op("Cast", "w", to=1)))
    expected = np.float32(
        [[math.erfc(value) for value in row] for row in x] * np.float64([1.5, -0.25, 2.0**100])
    )
    assert_matches(leeway, model, {"x": x}, expected=[expected])
    np.testing.assert_allclose(np.load("out0.npy"), expected, rtol=1e-5)


def test_float64_arithmetic_runs_in_float64(leeway):
    g = Graph(x=["N", 1]).typed(x="float64")
    model = g.save(g.op("Sub", g.op("Add", "x", np.float64([1])), "x"))
    assert_matches(leeway, model, {"x": np.float64([[1e9]])}, expected=[np.float32([[1]])])


def test_bytes_are_resized_to_the_nearest_level(leeway):
    g = Graph(x=["N", 1, 1, 2]).typed(x="uint8")
    model = g.save(g.op("Resize", "x", "", np.float32([1, 1, 1, 2]), mode="linear"))
    assert_matches(
        leeway, model, {"x": np.uint8([[[[0, 255]]]])}, expected=[np.uint8([[[[0, 64, 191, 255]]]])]
    )


@pytest.mark.parametrize("kind", ["volume", "indices"])
def test_emit_refuses_what_hpvm_cannot_do(leeway, kind):
    g = Graph(x=[1, 2, 4, 4, 4] if kind == "volume" else [1, 2, 4, 4]).typed()
    y = (
        g.op("Conv", "x", g.floats(2, 2, 3, 3, 3))
        if kind == "volume"
        else g.op("MaxPool", "x", kernel_shape=[2, 2], outputs=2)[1]
    )
    leeway("emit", g.save(y), "-o", "program", status=1)
