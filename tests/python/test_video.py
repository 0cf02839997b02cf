"""Reuse between frames, against the dense path and ONNX Runtime."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import leeway as binding
from graphs import Graph, RandomNetwork

pytestmark = pytest.mark.filterwarnings("ignore::leeway.LeewayWarning")
HEIGHT, WIDTH = 160, 208
YOLOX = Path(os.environ.get("LEEWAY_TEST_DATA", "/nonexistent"), "models", "yolox_nano_coco.onnx")
needs_ffmpeg = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="ffmpeg is not installed")


@pytest.fixture(autouse=True)
def on_cpu(leeway, monkeypatch):
    monkeypatch.setenv("LEEWAY_DEVICE", "cpu")


def conv(g, x, filters, channels, size, stride=1, **attributes):
    weights = g.floats(filters, channels, size, size) * np.float32(2 / size / channels**0.5)
    return g.op(
        "Conv",
        x,
        weights,
        g.floats(filters) / 4,
        pads=[size // 2] * 4,
        strides=[stride] * 2,
        **attributes,
    )


def pyramid(g, x="x"):
    """Strides, Winograd, depthwise, residuals, pools, a split, an upsampling and concats."""
    fine = g.op("Relu", conv(g, x, 32, 3, 3, 2))
    fine = g.op("Relu", g.op("Add", conv(g, fine, 32, 32, 3), fine))
    coarse = g.op(
        "MaxPool", conv(g, fine, 32, 32, 1), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4
    )
    left, right = g.op("Split", coarse, [16, 16], axis=1, outputs=2)
    right = conv(g, g.op("Tanh", conv(g, right, 16, 1, 3, group=16)), 16, 16, 1)
    coarse = g.op("Concat", left, g.op("Mul", right, left), axis=1)
    up = g.op("Resize", coarse, "", np.float32([1, 1, 2, 2]))
    return conv(g, g.op("Concat", up, fine, axis=1), 8, 64, 1), coarse


def save_pyramid():
    g = Graph(x=[1, 3, HEIGHT, WIDTH])
    return g.save(*pyramid(g))


def write_configs(*blocks):
    """Each block is a name, a loss, a precision and further lines."""
    nodes = onnx.load("model.onnx").graph.node
    kinds = [
        {"Conv": "conv"}.get(n.op_type, "mul")
        for n in nodes
        if n.op_type in ("Conv", "Gemm", "MatMul")
    ]
    text = "leeway-config 1\n"
    for i, (name, loss, precision, lines) in enumerate([("exact", 0, "fp32", ""), *blocks]):
        ops = "".join(f"{k} cpu {kind} {precision} 0\n" for k, kind in enumerate(kinds, 1))
        text += f"+++++\n{name} {i + 1} 1 90 {loss}\n{lines}\n{ops}-----\n"
    Path("c.txt").write_text(text)
    return "c.txt"


def reusing(line, precision="fp32", **options):
    session = binding.InferenceSession(
        "model.onnx", write_configs(("r", 1, precision, line)), sequence=True, **options
    )
    session.use("r")
    return session


def scene(seed=0, shape=(3, HEIGHT, WIDTH)):
    return np.random.default_rng(seed).random((1, *shape), np.float32)


def with_object(frame, y, x, side=6):
    frame = frame.copy()
    frame[:, :, y : y + side, x : x + side] = 1 - frame[:, :, y : y + side, x : x + side]
    return frame


def assert_dense(outputs, frame, tolerance=1e-4):
    expected = onnxruntime.InferenceSession("model.onnx").run(None, {"x": frame})
    for ours, theirs in zip(outputs, expected, strict=True):
        assert np.abs(ours - theirs).max() <= tolerance * np.abs(theirs).max() + 1e-6


@pytest.mark.parametrize(
    ("precision", "tolerance"), [("fp32", 1e-4), ("int16", 3e-3), ("int8", 0.06)]
)
@pytest.mark.parametrize("threads", [1, 2])
def test_a_margin_over_the_receptive_field_gives_the_dense_outputs(precision, tolerance, threads):
    save_pyramid()
    session, still = reusing("reuse 0 1", precision, threads=threads), scene()
    places = [
        (0, 0),
        (HEIGHT - 6, WIDTH - 6),
        (70, 93),
        (15, WIDTH - 6),
        (HEIGHT - 6, 31),
        (77, 99),
    ]
    for number, place in enumerate(places):
        result = session.run(None, frame := with_object(still, *place))
        assert_dense(result, frame, tolerance)
        assert (result.report.recomputed_share < 0.4) == (number > 0)


class WideNetwork(RandomNetwork):
    """Random layers on a large image, with flips, transposes, pads and global ops among them."""

    def __init__(self, seed):
        Graph.__init__(self, seed=seed)
        self.inputs = {"x": [1, 3, self.between(150, 200), self.between(150, 200)]}
        self.tensors = [conv(self, "x", 8, 3, 3, 2)]
        local = [
            self.layer_conv,
            self.layer_residual,
            self.layer_pool,
            self.layer_norm,
            self.layer_gate,
        ]
        others = [
            self.layer_arithmetic,
            self.layer_pad,
            self.layer_slice,
            self.layer_concat,
            self.layer_along_axes,
            self.turn,
        ]
        for _ in range(self.between(3, 6)):
            x = self.tensors[-1]
            self.tensors.append(self.pick(local * 2 + others)(x, self.sizes(x)))
        self.outputs = [self.layer_conv(x, self.sizes(x)) for x in self.tensors[-2:]]

    def turn(self, x, _sizes):
        return self.op("Transpose", x, perm=[0, 1, 3, 2])


@pytest.mark.parametrize("seed", range(40))
def test_random_networks_give_the_dense_outputs(seed):
    network = WideNetwork(seed)
    network.save(*network.outputs)
    session, still = reusing("reuse 0 3", threads=1), scene(seed, network.inputs["x"][1:])
    for y, x in ((0, 0), (3, 2), (140, 5), (144, 144)):
        frame = with_object(still, y, x)
        assert_dense(session.run(None, frame), frame, 3e-4)


@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
def test_a_small_object_is_found_in_its_first_frame(dtype):
    """The model takes its channels last, and has sides that are no multiple of a tile's."""
    g = Graph(x=[1, 141, 203, 3])
    g.save(
        conv(
            g, g.op("Relu", conv(g, g.op("Transpose", "x", perm=[0, 3, 1, 2]), 8, 3, 3, 2)), 4, 8, 3
        )
    )
    session = binding.InferenceSession("model.onnx", sequence=True)
    frame = (200 * scene(shape=(141, 203, 3))).astype(dtype)
    for _ in range(5):
        report = session.run(None, frame).report
    assert (report.config, report.changed_share, np.isnan(report.expected_loss)) == (
        "reuse",
        0,
        True,
    )
    frame[0, 139:, 201:] = 255
    result = session.run(None, frame)
    assert_dense(result, frame.astype(np.float32))
    assert result.report.tiles[-2:, -2:].all()
    assert result.report.recomputed_share < 0.1


def test_nothing_is_reused_without_the_flag():
    save_pyramid()
    with pytest.warns(binding.LeewayWarning, match="slower than stated"):
        session = binding.InferenceSession(
            "model.onnx", write_configs(("r", 1, "fp32", "reuse 200 0"))
        )
    session.use("r")
    for frame in (scene(), with_object(scene(), 50, 50)):
        result = session.run(None, frame)
        assert_dense(result, frame)
        assert result.report.tiles is None


def test_a_moved_gate_leaves_no_stale_tiles():
    g = Graph(x=[1, 3, HEIGHT, WIDTH])
    y = g.op("Relu", conv(g, "x", 16, 3, 3, 2))
    gate = g.op("Sigmoid", g.op("Mul", conv(g, g.op("GlobalAveragePool", y), 16, 16, 1), 3.0))
    g.save(conv(g, g.op("Add", g.op("Mul", y, gate), y), 8, 16, 3))
    session, frame = reusing("reuse 1 1"), scene()
    session.run(None, frame)
    frame[:, :, :48, :48] += 3
    result = session.run(None, frame)
    assert result.report.recomputed_share < 0.2
    assert_dense(result, frame)


def test_every_tile_is_refreshed_so_a_change_below_the_threshold_arrives():
    save_pyramid()
    session, frame = reusing("reuse 20 0"), scene()
    session.run(None, frame)
    frame = frame + np.float32(0.03)
    reports = [session.run(None, frame).report for _ in range(200)]
    assert max(r.oldest_tile_age for r in reports) < 60
    assert max(r.recomputed_share for r in reports) < 0.03
    assert_dense(session.run(None, frame), frame, 1e-3)


def test_noise_and_slow_light_are_no_change_but_a_cut_is():
    save_pyramid()
    session, random = (
        binding.InferenceSession("model.onnx", sequence=True),
        np.random.default_rng(0),
    )
    shares = []
    for number in range(130):
        frame = 200 * scene() + number / 20 + random.normal(0, 3, scene().shape).astype(np.float32)
        shares.append(session.run(None, frame).report.recomputed_share)
    assert np.mean(shares[1:]) < 0.06
    for frame in (scene(1), np.roll(scene(1), 3, 3), scene() * np.float32("nan"), scene()):
        result = session.run(None, frame)
        assert result.report.recomputed_share == 1
    assert_dense(result, frame)


def test_streams_keep_apart_and_can_be_reset():
    save_pyramid()
    session = reusing("reuse 0 1", streams=2)
    for number in range(4):
        for stream in (0, 1):
            result = session.run(
                None, frame := with_object(scene(stream), 30 * number, 40), stream=stream
            )
            assert_dense(result, frame)
            assert (result.report.recomputed_share == 1) == (number == 0)
    session.reset(1)
    assert session.run(None, frame, stream=1).report.recomputed_share == 1
    assert session.run(None, scene(), stream=0).report.recomputed_share < 0.3
    with pytest.raises(binding.InvalidError, match="no stream 2"):
        session.run(None, frame, stream=2)


def test_a_stream_starts_afresh_when_its_frames_change_size():
    g = Graph(x=["N", 3, "H", "W"])
    g.save(*pyramid(g))
    session = reusing("reuse 0 1")
    for shape, is_whole in (
        ((3, 160, 208), True),
        ((3, 208, 160), True),
        ((3, 208, 160), False),
        ((3, 160, 208), True),
    ):
        result = session.run(None, frame := scene(shape=shape))
        assert_dense(result, frame)
        assert (result.report.recomputed_share == 1) == is_whole
    with pytest.raises(binding.InvalidError, match="one frame at a time"):
        session.run(None, np.concatenate([frame, frame]))


def test_a_switch_of_config_goes_on_from_the_kept_tiles():
    save_pyramid()
    configs = write_configs(("a", 1, "int16", "reuse 0 1"), ("b", 2, "fp32", "reuse 2 1"))
    session = binding.InferenceSession("model.onnx", configs, sequence=True)
    for number, name in enumerate(["exact", "a", "b", "exact", "b"]):
        session.use(name)
        result = session.run(None, frame := with_object(scene(), 20 * number, 60))
        assert_dense(result, frame, 3e-3)
        assert (result.report.recomputed_share == 1) == (name == "exact")


def test_a_late_frame_leaves_tiles_to_later_ones_unless_the_loss_is_limited():
    save_pyramid()
    session = binding.InferenceSession(
        "model.onnx", write_configs(("r", 1, "fp32", "reuse 3 1")), sequence=True
    )
    session.run(None, scene())
    session.set_deadline(1e-6)
    report = session.run(None, scene(1)).report
    assert (report.config, report.changed_share, np.isnan(report.expected_loss)) == ("r", 1, True)
    assert report.deferred_share == pytest.approx(1 - report.recomputed_share)
    assert report.recomputed_share < 0.1
    session.set_max_loss(5)
    result = session.run(None, scene(1))
    assert (result.report.deferred_share, result.report.recomputed_share) == (0, 1)
    assert_dense(result, scene(1))


def test_a_model_whose_outputs_depend_on_the_data_reuses_its_first_part():
    g = Graph(x=[1, 3, HEIGHT, WIDTH]).typed()
    g.save(g.op("NonZero", g.op("Greater", conv(g, "x", 2, 3, 3, 2), 20.0)))
    session, frame = reusing("reuse 0 1"), scene()
    session.run(None, frame)
    frame[:, :, 40:44, 40:44] = 100 * (scene(1, (3, 4, 4)) - 0.5)
    result = session.run(None, frame)
    assert result[0].size > 0
    assert result.report.recomputed_share < 0.2
    assert_dense(result, frame)


def moving_frames(count):
    return np.concatenate(
        [with_object(scene(), 70, 2 * number % 190, 12) for number in range(count)]
    )


def test_tuning_on_a_sequence(leeway):
    save_pyramid()
    np.save("x.npy", moving_frames(60))
    job = "model.onnx", "-ix.npy", "-t1"
    flags = "--measure=error", "--json", "-oc.txt"
    done = leeway(
        "tune", *job, *flags, "--sequence", "--knobs=reuse", "--max-loss=3", "--time-limit=10"
    )
    result = json.loads(done.stdout)
    assert "consecutive frames" in result["method"]
    best = result["configs"][-1]
    assert "-reuse" in best["name"]
    assert "\nreuse " in Path("c.txt").read_text()
    assert "only on a sequence" in leeway("profile", *job, *flags, "-cc.txt", status=1).stderr
    leeway("profile", *job, *flags, "--sequence", "-cc.txt")
    leeway("run", *job, "--sequence", "-cc.txt", "--use", best["name"], "--log=log", "--per-op")
    lines = [json.loads(line) for line in Path("log").read_text().splitlines()]
    assert (
        0
        < lines[-1]["changed_share"]
        < lines[-1]["recomputed_share"]
        < lines[0]["recomputed_share"]
    )
    assert 0 < lines[-1]["oldest_tile_age"] < 60


def write_video(frames, path):
    height, width = frames.shape[1:3]
    raw = ["-f", "rawvideo", "-pix_fmt", "rgb24", "-s", f"{width}x{height}", "-i", "-"]
    subprocess.run(
        ["ffmpeg", "-v", "error", *raw, "-c:v", "png", f"file:{path}"],
        input=frames.tobytes(),
        check=True,
    )


@needs_ffmpeg
def test_a_video_file_gives_its_frames(leeway):
    save_pyramid()
    frames = (255 * moving_frames(12)).astype(np.uint8)
    np.save("x.npy", frames)
    write_video(frames.transpose(0, 2, 3, 1), "-a: clip.avi")
    leeway("run", "model.onnx", "--input=./-a: clip.avi", "--sequence", "-ovideo.npy")
    leeway("run", "model.onnx", "-ix.npy", "--sequence", "-oarray.npy")
    np.testing.assert_allclose(np.load("video.npy"), np.load("array.npy"), atol=1e-2)
    tune = (
        "tune",
        "model.onnx",
        "--input=./-a: clip.avi",
        "--measure=error",
        "--max-loss=1",
        "-oc.txt",
    )
    assert "give --sequence" in leeway(*tune, status=1).stderr
    assert "consecutive frames" in leeway(*tune, "--sequence", "--time-limit=1").stdout
    Path("broken.mp4").write_text("no video")
    assert (
        "broken.mp4: ffmpeg could not decode"
        in leeway("run", "model.onnx", "-ibroken.mp4", status=1).stderr
    )
    assert (
        "needs the program ffmpeg"
        in leeway("run", "model.onnx", "-ibroken.mp4", status=1, PATH="/nonexistent").stderr
    )


@needs_ffmpeg
@pytest.mark.skipif(not YOLOX.exists(), reason="LEEWAY_TEST_DATA is not set")
def test_a_detector_finds_what_enters_a_still_scene(leeway):
    from PIL import Image

    pictures = sorted((YOLOX.parents[1] / "imagenet").glob("*.jpg"))
    frames = np.full((4, 624, 832, 3), 120, np.uint8)
    frames[3, 300:524, 500:724] = Image.open(pictures[5]).convert("RGB")
    write_video(frames, "clip.avi")
    flags = "run", YOLOX, "-iclip.avi", "--fit=letterbox", "--bgr", "--boxes=yolox"
    dense, sparse = (
        [json.loads(line) for line in leeway(*flags, *more).stdout.splitlines()]
        for more in ([], ["--sequence"])
    )
    assert [len(line["boxes"]) > 0 for line in sparse[:4]] == [False, False, False, True]
    a, b = dense[3]["boxes"][0], sparse[3]["boxes"][0]
    assert a["class"] == b["class"]
    np.testing.assert_allclose(a["box"], b["box"], atol=8)
    assert 480 < b["box"][0] < b["box"][2] < 740
    assert 280 < b["box"][1] < b["box"][3] < 540
    assert sparse[-1]["recomputed_share"] < 0.4
    example = Path(__file__).parents[2] / "examples" / "detect.py"
    subprocess.run([sys.executable, example, YOLOX, "clip.avi", "drawn.avi"], check=True)
    assert Path("drawn.avi").stat().st_size > 0
