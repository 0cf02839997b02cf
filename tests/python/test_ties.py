"""A tuned file holds for its model's structure and weights, however the ONNX file stores them."""

import json
import re
import zlib
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from safetensors.numpy import save_file

from graphs import Graph

EXACT = "1 cpu conv fp32 1\n2 cpu conv fp32 1\n3 cpu mul fp32 1\n"
ROUGH = EXACT.replace("fp32 1", "perf 121", 1)
BLOCKS = f"+++++\nexact 1 1 90 0\n{EXACT}-----\n+++++\nrough 2 1 89 1\n{ROUGH}-----\n"
PROFILE = [
    "profile",
    "model.onnx",
    "--measure=error",
    "-ix.npy",
    "-b4",
    "-t1",
    "-cc.txt",
    "-oc.txt",
]


@pytest.fixture
def model(leeway):
    """Two alike convolutions side by side, so that the file may list them in either order."""
    g = Graph(x=["N", 3, 6, 6])
    left, right = (g.op("Conv", "x", g.floats(4, 3, 3, 3), pads=[1] * 4) for _ in range(2))
    gain = g.op("Constant", value=numpy_helper.from_array(np.float32([2])))
    body = g.op("LeakyRelu", g.op("Mul", g.op("Sub", left, right), gain), alpha=0.1)
    flat = g.op("Reshape", body, [-1, 144])
    np.save("x.npy", g.floats(16, 3, 6, 6))
    return onnx.load(g.save(g.op("Gemm", flat, g.floats(144, 5))))


def tie_by_hand(leeway, head):
    """Profiling a single block is quick, and gives the line for a whole file."""
    Path("c.txt").write_text(f"leeway-config 1\n+++++\nexact 1 1 90 0\n{EXACT}-----\n")
    leeway(*PROFILE)
    (line,) = re.findall("model-fingerprint.*\n", Path("c.txt").read_text())
    Path("c.txt").write_text(f"leeway-config 1\n{head}{line}{BLOCKS}")


def run(leeway, status=0):
    flags = ["-ix.npy", "-cc.txt", "--use=rough", "-oy.npy"]
    done = leeway("run", "model.onnx", *flags, status=status)
    return done.stderr if status else np.load("y.npy")


def add_notes(m):
    m.doc_string = m.graph.doc_string = m.graph.node[0].doc_string = m.producer_name = "notes"
    helper.set_model_props(m, {"author": "someone"})


def rename(m):
    for node in m.graph.node:
        node.name += "_"
        for names in (node.input, node.output):
            names[:] = [f"{name}_" for name in names]
    for value in (*m.graph.initializer, *m.graph.input, *m.graph.output):
        value.name += "_"


def swap_convolutions(m):
    first, second, *rest = list(m.graph.node)
    m.graph.ClearField("node")
    m.graph.node.extend([second, first, *rest])
    m.graph.initializer.reverse()


def store_as_lists(m):
    for t in m.graph.initializer:
        t.CopyFrom(helper.make_tensor(t.name, t.data_type, t.dims, numpy_helper.to_array(t).flat))


def store_outside(m):
    onnx.external_data_helper.convert_model_to_external_data(
        m, location="w.data", size_threshold=0, convert_attribute=True
    )


def fix_the_batch(m):
    m.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 4


def change_a_weight(m):
    weights = numpy_helper.to_array(m.graph.initializer[0]).copy()
    weights.flat[-1] += 1e-3
    m.graph.initializer[0].raw_data = weights.tobytes()


def change_a_constant(m):
    m.graph.node[2].attribute[0].t.raw_data = np.float32([3]).tobytes()


def change_a_connection(m):
    m.graph.node[3].input.reverse()


def change_an_operator(m):
    m.graph.node[3].op_type = "Add"


def change_an_attribute(m):
    m.graph.node[5].attribute[0].f = 0.2


def edit(model, *changes):
    for change in changes:
        change(model)
    onnx.save(model, "model.onnx")


def test_another_way_to_store_the_model_gives_the_same_results(leeway, model):
    tie_by_hand(leeway, "")
    expected = run(leeway)
    for change in (add_notes, rename, swap_convolutions, fix_the_batch, store_as_lists):
        edit(model, change)
        np.testing.assert_allclose(run(leeway), expected, atol=1e-4, err_msg=change.__name__)


def test_external_weights_count_by_their_values(leeway, model):
    tie_by_hand(leeway, "")
    expected = run(leeway)
    edit(model, store_outside)
    assert np.array_equal(run(leeway), expected)
    Path("w.data").write_bytes(b"\0\0\0\0" + Path("w.data").read_bytes()[4:])
    assert "tuned for another model" in run(leeway, status=1)


def test_a_file_made_on_reordered_nodes_fits_the_usual_order(leeway, model):
    edit(model, swap_convolutions)
    tie_by_hand(leeway, "")
    text = Path("c.txt").read_text()
    assert " layer-order 2 1 3\n" in text
    expected = run(leeway)
    edit(model, swap_convolutions)
    np.testing.assert_allclose(run(leeway), expected, atol=1e-4)
    leeway(*PROFILE)
    np.testing.assert_allclose(run(leeway), expected, atol=1e-4)
    for wrong in ("2 2 3", "3 1 2", "2 1", "2 1 4"):
        Path("c.txt").write_text(text.replace("2 1 3", wrong))
        assert "c.txt:2: 'layer-order' does not fit" in run(leeway, status=1)


def test_any_other_model_is_refused(leeway, model):
    tie_by_hand(leeway, "")
    changes = change_a_weight, change_a_constant, change_a_connection
    for change in (*changes, change_an_operator, change_an_attribute):
        edit(onnx.load_from_string(model.SerializeToString()), change)
        message = run(leeway, status=1)
        assert "c.txt:2: it was tuned for another model" in message
        assert "'leeway profile' measures them" in message
    Path("c.txt").write_text(BLOCKS)
    assert run(leeway).shape == (16, 5)


@pytest.mark.parametrize("knobs", ["integers", "hpvm"])
def test_tune_ties_its_file_and_profile_ties_it_anew(leeway, model, knobs):
    flags = ["model.onnx", "-ix.npy", "-b4", "-t1"]
    leeway(
        "tune",
        *flags,
        "--measure=error",
        "--max-loss=0",
        "--time-limit=0.5",
        "--knobs",
        knobs,
        "-oc.txt",
    )
    Path("c.txt").write_text(
        re.sub("(model-fingerprint.*)", r"\1 # mine", Path("c.txt").read_text())
    )
    edit(model, change_a_weight)
    assert "leeway profile" in leeway("run", *flags, "-cc.txt", status=1).stderr
    leeway(*PROFILE)
    assert json.loads(leeway("run", *flags, "-cc.txt", "--json").stdout)["samples"] == 16
    assert len(re.findall(r"model-fingerprint \w{16} # mine\n", Path("c.txt").read_text())) == 1
    edit(model, change_a_weight)
    assert "leeway profile" in leeway("run", *flags, "-cc.txt", status=1).stderr


def test_refitted_weights_follow_their_layer_and_fit_no_other_model(leeway, model):
    g = Graph(seed=1)
    fit = {"conv1.refit1.weight": g.floats(4, 3, 3, 3), "conv1.refit1.bias": g.floats(4)}
    origin = f"crc32:{zlib.crc32(Path('model.onnx').read_bytes()):08x}"
    save_file(fit, "w.safetensors", {"format": "leeway-weights", "version": "1", "model": origin})
    checksum = zlib.crc32(Path("w.safetensors").read_bytes())
    tie_by_hand(leeway, f"weights w.safetensors crc32:{checksum:08x}\n")
    Path("c.txt").write_text(Path("c.txt").read_text().replace("perf 121", "refit 1"))
    expected = run(leeway)
    edit(model, add_notes, swap_convolutions)
    np.testing.assert_allclose(run(leeway), expected, atol=1e-4)
    edit(model, change_a_weight)
    assert "run 'leeway tune' again" in run(leeway, status=1)
    assert "run 'leeway tune' again" in leeway(*PROFILE, status=1).stderr
