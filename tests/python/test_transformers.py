"""Attention, norms and rotary embeddings in their many spellings, and the knobs on tokens."""

import json

import numpy as np
import onnxruntime
import pytest

from graphs import Graph
from peer import assert_matches
from test_variants import assert_runs_as, write_config
from transformers_by_hand import HEADS, SIZE, WIDTH, Transformer, Vit

TOKENS = 29
LOWEST = float(np.finfo(np.float32).min)


def kernels(table):
    """The report's rows, less the names of the nodes."""
    return " ".join(word for line in table.splitlines() for word in line.split()[1:])


def assert_fused(leeway, path, feeds, *wanted, unwanted=("softmax", "reduce")):
    table = kernels(assert_matches(leeway, path, feeds))
    assert all(name in table for name in wanted), table
    assert not any(name in table for name in unwanted), table


def padding(batch=3, tokens=TOKENS):
    return (np.arange(tokens) < np.array([tokens, 5, 17])[:batch, None]).astype(np.int64)


def added_padding(g, scores):
    mask = g.op("Cast", g.op("Unsqueeze", "mask", [1, 2]), to=1)
    return g.op("Add", scores, g.op("Mul", g.op("Sub", 1.0, mask), LOWEST))


def filled_padding(g, scores):
    hidden = g.op("Equal", g.op("Unsqueeze", "mask", [1, 2]), np.int64(0))
    return g.op("Where", g.op("Expand", hidden, g.op("Shape", scores)), -1e9, scores)


def causal_window(g, scores):
    distance = np.subtract.outer(range(TOKENS), range(TOKENS))
    return added_padding(g, g.op("Where", (distance >= 0) & (distance < 7), scores, -1e30))


def relative_bias(g, scores):
    return added_padding(g, g.op("Add", g.floats(HEADS, TOKENS, TOKENS), scores))


@pytest.mark.parametrize("mask", [added_padding, filled_padding, causal_window, relative_bias])
@pytest.mark.parametrize("scaled", ["scores", "both"])
def test_attention_is_one_op_under_any_mask(leeway, mask, scaled):
    g = Transformer(x=["N", TOKENS, WIDTH], mask=["N", TOKENS]).typed(mask=np.int64)
    q, v = (g.split_heads(g.dense("x", WIDTH, WIDTH)) for _ in range(2))
    k = g.split_heads(g.dense("x", WIDTH, WIDTH), perm=(0, 2, 3, 1))
    if scaled == "both":
        scores = g.op("MatMul", g.op("Mul", q, SIZE**-0.25), g.op("Mul", k, SIZE**-0.25))
    else:
        scores = g.op("Div", g.op("MatMul", q, k), SIZE**0.5)
    weights = g.op("Softmax", mask(g, scores), axis=-1)
    if scaled == "both":
        weights = g.op("Where", g.op("IsNaN", weights), 0.0, weights)
    y = g.dense(g.join_heads(g.op("MatMul", weights, v)), WIDTH, 8)
    feeds = {"x": g.floats(3, TOKENS, WIDTH), "mask": padding()}
    unwanted = "softmax", "matmul", "transpose"
    assert_fused(leeway, g.save(y), feeds, "attention", unwanted=unwanted)


def test_attention_in_shifted_windows(leeway):
    windows, tokens = 4, 9
    g = Transformer(x=["N", windows * tokens, WIDTH])
    x = g.op("Reshape", "x", [-1, tokens, WIDTH])
    q, k, v = (g.split_heads(g.dense(x, WIDTH, WIDTH)) for _ in range(3))
    scores = g.op("MatMul", q, g.op("Transpose", k, perm=[0, 1, 3, 2]))
    scores = g.op("Add", g.op("Mul", scores, 0.2), g.floats(1, HEADS, tokens, tokens))
    scores = g.op("Reshape", scores, [-1, windows, HEADS, tokens, tokens])
    scores = g.op("Add", scores, np.float32(-100) * (g.floats(windows, 1, tokens, tokens) > 0.5))
    weights = g.op("Softmax", g.op("Reshape", scores, [-1, HEADS, tokens, tokens]), axis=-1)
    y = g.op("Reshape", g.join_heads(g.op("MatMul", weights, v)), [-1, windows * tokens, WIDTH])
    assert_fused(leeway, g.save(y), {"x": g.floats(2, windows * tokens, WIDTH)}, "attention")


def test_attention_on_the_channels_of_an_image(leeway):
    g = Transformer(x=["N", 16, 5, 7])
    x = g.op("Reshape", g.op("Conv", "x", g.floats(2 * 32, 16, 1, 1)), [0, 2, 32, 35])
    q, k, v = g.op("Split", x, [8, 8, 16], axis=2, outputs=3)
    scores = g.op("Mul", g.op("MatMul", g.op("Transpose", q, perm=[0, 1, 3, 2]), k), 0.1)
    weights = g.op("Transpose", g.op("Softmax", scores, axis=-1), perm=[0, 1, 3, 2])
    y = g.op("Reshape", g.op("MatMul", v, weights), [0, 32, 5, 7])
    y = g.op("Conv", y, g.floats(4, 32, 1, 1))
    assert_fused(leeway, g.save(y), {"x": g.floats(2, 16, 5, 7)}, "attention")


def test_weights_that_are_an_output_are_still_given(leeway):
    g = Transformer(x=["N", HEADS, TOKENS, SIZE])
    weights = g.op("Softmax", g.op("MatMul", "x", g.op("Transpose", "x", perm=[0, 1, 3, 2])))
    path = g.save(g.op("MatMul", weights, "x"), weights)
    assert_fused(leeway, path, {"x": g.floats(2, HEADS, TOKENS, SIZE)}, "softmax", unwanted=())


@pytest.mark.parametrize("key_heads", [HEADS, 2, 1])
def test_the_standard_attention_and_rotary_embedding(leeway, key_heads):
    g = Transformer(opset=23, x=["N", TOKENS, WIDTH])
    angles = g.floats(2, TOKENS, SIZE // 2) * 3
    q, k, v = (g.dense("x", WIDTH, n * SIZE) for n in (HEADS, key_heads, key_heads))
    tables = np.cos(angles), np.sin(angles)
    q = g.op("RotaryEmbedding", q, *tables, num_heads=HEADS, interleaved=key_heads % 2)
    y = g.op("Attention", q, k, v, q_num_heads=HEADS, kv_num_heads=key_heads, is_causal=1)
    g.inputs["x"][0] = 2
    assert_fused(leeway, g.save(y), {"x": g.floats(2, TOKENS, WIDTH)}, "attention", "rotary")


def test_a_decoder_block_as_pytorch_spells_it(leeway):
    g = Transformer(x=["N", 70, WIDTH])
    square = g.op("ReduceMean", g.op("Pow", "x", 2.0), [-1])
    x = g.op("Mul", "x", g.op("Div", 1.0, g.op("Sqrt", g.op("Add", square, 1e-6))))
    x = g.op("Mul", g.floats(WIDTH), x)
    q = g.split_heads(g.dense(x, WIDTH, WIDTH))
    low, high = (g.op("Slice", q, [a], [a + SIZE // 2], [3]) for a in (0, SIZE // 2))
    turned, angles = g.op("Concat", g.op("Neg", high), low, axis=-1), g.floats(70, SIZE) * 3
    q = g.op("Add", g.op("Mul", q, np.cos(angles)), g.op("Mul", turned, np.sin(angles)))
    gate = g.dense(x, WIDTH, 96)
    gated = g.op("Mul", g.op("Mul", gate, g.op("Sigmoid", gate)), g.dense(x, WIDTH, 96))
    wanted = "layer norm", "rotary", "arithmetic, fused"
    assert_fused(leeway, g.save(q, gated), {"x": g.floats(2, 70, WIDTH)}, *wanted)


@pytest.mark.parametrize("spelling", ["node", "divided", "twice centred", "reciprocal", "power"])
def test_a_layer_norm_is_one_op(leeway, spelling):
    g = Graph(x=["N", 5, 43])
    scale, shift = g.floats(43), g.floats(43)
    centred, again = (g.op("Sub", "x", g.op("ReduceMean", "x", [-1])) for _ in range(2))
    square = g.op("Pow", centred, 2.0) if spelling == "divided" else g.op("Mul", centred, centred)
    variance = g.op("Add", g.op("ReduceMean", square, [-1]), 1e-3)
    y = {
        "reciprocal": g.op("Mul", g.op("Reciprocal", g.op("Sqrt", variance)), centred),
        "power": g.op("Mul", centred, g.op("Pow", variance, -0.5)),
        "twice centred": g.op("Div", again, g.op("Sqrt", variance)),
    }.get(spelling, g.op("Div", centred, g.op("Sqrt", variance)))
    y = g.op("Add", g.op("Mul", y, scale), shift)
    y = g.op("LayerNormalization", "x", scale, shift) if spelling == "node" else y
    path, feeds = g.save(g.op("Tanh", y)), {"x": g.floats(3, 5, 43) + 20}
    assert_fused(leeway, path, feeds, "layer norm", unwanted=("reduce", "arithmetic", "batch norm"))


@pytest.mark.parametrize("mask", ["none", "lengths", "ends and starts", "rows"])
@pytest.mark.parametrize("causal", [0, 1])
def test_onnx_runtimes_attention(leeway, mask, causal):
    masks = {"lengths": [29, 5, 17], "ends and starts": [29, 20, 17, 0, 0, 0], "rows": padding()}
    g = Transformer(x=[3, TOKENS, WIDTH])
    index = np.int32(masks[mask]) if mask in masks else ""
    layer = g.floats(WIDTH, 3 * WIDTH) / 8, g.floats(3 * WIDTH)
    y = g.contrib("Attention", "x", *layer, index, num_heads=HEADS, unidirectional=causal)
    assert_fused(leeway, g.save(y), {"x": g.floats(3, TOKENS, WIDTH)}, "attention")


def test_onnx_runtimes_other_fused_nodes(leeway):
    g = Transformer(ids=[3, TOKENS], mask=[3, TOKENS])
    ids, mask = (g.op("Cast", name, to=6) for name in g.inputs)
    tables = g.floats(50, WIDTH), g.floats(40, WIDTH), g.floats(2, WIDTH)
    affine = g.floats(WIDTH), g.floats(WIDTH)
    x, lengths = g.contrib("EmbedLayerNormalization", ids, mask, *tables, *affine, mask, outputs=2)
    angles = g.floats(40, SIZE // 2) * 3
    q = g.contrib("RotaryEmbedding", x, np.int64([3]), np.cos(angles), np.sin(angles))
    past = g.floats(3, HEADS, 2, SIZE)
    bias = g.floats(1, HEADS, TOKENS, TOKENS + 2)
    inputs = q, x, x, g.floats(3 * WIDTH), "", bias, past, -past
    outputs = g.contrib("MultiHeadAttention", *inputs, num_heads=HEADS, outputs=3)
    levels, scale, zero = g.op("DynamicQuantizeLinear", x, outputs=3)
    layer = np.int8(g.floats(WIDTH, 3 * WIDTH) * 60), g.floats(3 * WIDTH), scale, 0.002
    y = g.contrib("QAttention", levels, *layer, lengths, zero, num_heads=HEADS)
    feeds = {"ids": g.floats(3, TOKENS, low=0, high=50), "mask": np.float32(padding())}
    assert_matches(leeway, g.save(*outputs, y), feeds, tolerance=2e-3)


def test_outlier_channels_do_not_ruin_int8(leeway):
    g = Graph(x=["N", 40, 256])
    weights, x = g.floats(256, 256), g.floats(2, 40, 256)
    weights[[3, 100]] /= 300
    x[..., [3, 100]] *= 300
    path = g.save(g.op("MatMul", "x", weights))
    assert "int8" in assert_matches(leeway, path, {"x": x}, "--precision=int8", tolerance=0.04)


@pytest.fixture(params=[False, True], ids=["three layers", "one layer for q, k and v"])
def vit(request, leeway):
    return Vit(request.param)


def with_knob(vit, knob):
    return [f"mul {knob}" if i in vit.projections else op for i, op in enumerate(vit.ops)]


@pytest.mark.parametrize("merged", [1, 7])
@pytest.mark.parametrize("classifies", [False, True])
def test_merged_tokens_are_restored_for_the_output(leeway, vit, merged, classifies):
    vit.write(classifies)
    write_config(*with_knob(vit, f"merge {merged}"))
    x = vit.floats(3, 3, 24, 24)
    expected = np.stack([vit.compute(image, merged) for image in x])
    assert_runs_as(leeway, x, [expected[:, 0] if classifies else expected])


def test_a_classifiers_last_block_computes_one_token(leeway, vit):
    x = vit.floats(1, 3, 24, 24)
    table = assert_matches(leeway, vit.write(classifies=True), {"x": x}, "--json")
    rows = json.loads(table)["layers"]
    macs = [round(1e6 * row["ms"] * row["gmacs_per_s"]) for row in rows if row["gmacs_per_s"]]
    assert macs[-1] == macs[-2] == 2 * WIDTH * WIDTH


@pytest.mark.parametrize("merged", [0, 3])
def test_dropped_heads_are_not_computed(leeway, vit, merged):
    for (qkv, out, *_), dropped in zip(vit.blocks, [(0, 1), (1, 3), (0, 2)], strict=True):
        out.reshape(HEADS, -1)[list(dropped)] = 0
        qkv.reshape(WIDTH, 3, HEADS, SIZE)[:, 1, list(dropped)] = (
            0  # nor do their keys match tokens
        )
    vit.write(classifies=False)
    write_config(*with_knob(vit, f"heads 50 merge {merged}"))
    x = vit.floats(2, 3, 24, 24)
    table = assert_runs_as(leeway, x, [np.stack([vit.compute(image, merged) for image in x])])
    assert merged or "select" not in kernels(table)


def test_a_smaller_input_interpolates_the_position_embeddings(leeway, vit):
    vit.write(classifies=True)
    g = Graph(x=[1, WIDTH, 6, 6])
    model = g.model(g.op("Resize", "x", "", "", [1, WIDTH, 4, 4], mode="cubic"))
    grid = vit.places[0, 1:].T.reshape(1, WIDTH, 6, 6)
    (grid,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": grid})
    places = np.concatenate([vit.places[0, :1], grid.reshape(WIDTH, -1).T])
    x = np.broadcast_to(vit.floats(2, 3, 1, 1), (2, 3, 24, 24))  # flat, so scaling changes nothing
    write_config(*vit.ops, block="input-size 16 16\n")
    expected = np.stack([vit.compute(image[:, :16, :16], places=places)[0] for image in x])
    assert_runs_as(leeway, x, [expected])


def test_token_knobs_name_a_layer_that_cannot_take_them(leeway, vit):
    vit.write(classifies=True)
    np.save("x.npy", vit.floats(1, 3, 24, 24))
    for knob in ("merge 4", "heads 50"):
        write_config(*vit.ops[:-1], f"mul {knob}")
        done = leeway("run", "model.onnx", "-ix.npy", "-cc.txt", status=1)
        assert "c.txt:" in done.stderr
        assert "reads an attention's heads" in done.stderr


@pytest.mark.parametrize("precision", ["int16", "int8"])
def test_attention_runs_in_integers(leeway, vit, precision):
    path, tolerance = vit.write(classifies=False), {"int16": 3e-3, "int8": 0.15}[precision]
    feeds = {"x": vit.floats(1, 3, 24, 24)}
    table = assert_matches(leeway, path, feeds, f"--precision={precision}", tolerance=tolerance)
    assert "attention int" in table
