"""What users wrote against release 0.1.0 still works: programs, Python calls, profile readers."""

import os
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import leeway
from graphs import Graph
from leeway import demo

ROOT = Path(__file__).parents[2]
RELEASE = ROOT / "tests" / "fixtures" / "0.1.0"
COMMAND = Path(os.environ["LEEWAY_COMMAND"])
IMAGES = demo.images()
EDGES_PSNR = {"exact": np.inf, "rows_4": 38.68, "rows_3": 38.12, "rows_2": 33.09}


@pytest.fixture(autouse=True)
def scratch_folder_without_sensors(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LEEWAY_SYSFS", "/nonexistent")


def reference(model, samples):
    session = onnxruntime.InferenceSession(model)
    return session.run(None, {session.get_inputs()[0].name: samples.astype(np.float32)})[0]


def output_of(*command, stdin=None):
    return subprocess.check_output(command, input=stdin).decode().splitlines()


def build(compiler, example, *libraries):
    headers = [f"-I{ROOT}/include", f"-I{ROOT}/include/hpvm"]
    linking = [f"-L{COMMAND.parent}", f"-Wl,-rpath,{COMMAND.parent}", *libraries]
    source = RELEASE / "examples" / example
    output_of(compiler, "-Wall", "-Werror", *headers, source, *linking, "-o", "example")
    return "./example"


def as_frame(image):
    """A demo image in the middle of a black BGR frame of 640x480."""
    grey = np.pad(image[0].repeat(17, 0).repeat(17, 1), ((2, 2), (82, 82)))
    return np.dstack([grey] * 3)


def profile_form(path):
    """The lines without their figures, and with one line for each run of ops."""
    text = re.sub(r"\d+\.\d{6}\b", "FIGURE", Path(path).read_text())
    return re.sub(r"(?m)(^\S+ FIGURE FIGURE\n)+", "OPS\n", text).splitlines()


def test_on_time():
    files = [RELEASE / name for name in ("model.onnx", "tuned.txt", "x.npy")]
    (line,) = output_of(build("cc", "on_time.c", "-lleeway"), *files)
    found = re.fullmatch(
        r"batch 0: \S+ of \S+ ms, [0-4] of 4 samples exact, first score (.+)", line
    )
    # The timings decide which of the two configs runs.
    scores = reference(files[0], np.load(files[2]))[0, 0], np.load(RELEASE / "conf1.npy")[0, 0]
    assert min(abs(float(found[1]) - score) for score in scores) < 2e-3


def test_camera_in_cxx():
    scores = reference(demo.MODEL, IMAGES[:200])
    margins = np.diff(np.sort(scores)[:, -2:])[:, 0]
    clearest = np.argsort(margins)[-12:]  # so that every config gives the same class
    frames = b"".join(as_frame(IMAGES[i]).tobytes() for i in clearest)
    lines = output_of(build("c++", "camera.cc", "-lleeway"), demo.MODEL, demo.CONFIGS, stdin=frames)
    for line, i in zip(lines, clearest, strict=True):
        assert line.startswith((f"class {scores[i].argmax()} by ", "dropped: "))


def test_camera_in_python():
    lines = output_of(sys.executable, RELEASE / "examples" / "camera.py")
    names = [demo.classes()[label] for label in demo.labels()[:60]]
    answers = zip(lines[:60], names, strict=True)
    assert sum(line.startswith((name, "dropped: ")) for line, name in answers) > 45
    assert "# TYPE leeway_batch_seconds summary" in lines[60:]


def test_edges_and_the_profile_of_a_linked_program():
    program = build("cc", "edges.c", "-ltensor_runtime", "-lm")
    rows = [line.split() for line in output_of(program, RELEASE / "examples" / "edges.txt")[1:]]
    psnr = {row[0]: float(row[3]) for row in rows}
    assert psnr == pytest.approx(EDGES_PSNR, abs=0.5)
    form, stored = profile_form("profile_info.txt"), profile_form(RELEASE / "profile_info.txt")
    iterations = stored.index("Total Compute Time  : FIGURE")
    assert form[:iterations] == stored[:iterations]
    assert form[iterations - len(stored) :] == stored[iterations:]


def test_the_profile_of_the_command():
    flags = ["-i", RELEASE / "x.npy", "-b2", "-t1", "--profile=new.txt"]
    output_of(COMMAND, "run", RELEASE / "model.onnx", *flags)
    paths = Path("new.txt"), RELEASE / "profile_info.txt"
    assert profile_form(paths[0]) == profile_form(paths[1])
    new, stored = (re.findall(r"(?m)^tensor\S+", path.read_text()) for path in paths)
    assert new == stored


def test_the_readme_example():
    session = leeway.InferenceSession(leeway.demo.MODEL, leeway.demo.CONFIGS, deadline_ms=2)
    result = session.run(None, {"image": leeway.demo.images()[:1]})
    assert leeway.demo.classes()[result[0].argmax()] == "Ankle boot"
    report = result.report
    assert report.config in [point.name for point in leeway.Configs(demo.CONFIGS).points]
    assert report.expected_loss < 5
    assert report.late_ms == pytest.approx(report.ms - 2, abs=1e-3)
    assert report.missed == (report.late_ms > 0)


def test_the_calls_of_onnx_runtime():
    session = leeway.InferenceSession(demo.MODEL, providers=["CPUExecutionProvider"])
    (image,), (logits,) = session.get_inputs(), session.get_outputs()
    assert (image.name, image.type, image.shape) == ("image", "tensor(float)", ["N", 1, 28, 28])
    assert (logits.name, logits.type, logits.shape) == ("logits", "tensor(float)", ["N", 10])
    for count, dtype in (1, np.uint8), (3, np.float64), (2, np.int32):
        (scores,) = session.run(["logits"], {"image": IMAGES[:count].astype(dtype)})
        assert scores.dtype == np.float32
        np.testing.assert_allclose(scores, reference(demo.MODEL, IMAGES[:count]), atol=2e-3)


def test_deadlines_policies_and_statistics():
    goals = {"deadline_ms": 1e6, "max_loss": 3, "miss_rate": 0.02}
    sharing = {"threads": 1, "cpus": os.sched_getaffinity(0), "spin": False, "memory_limit": 2**30}
    session = leeway.InferenceSession(demo.MODEL, demo.CONFIGS, batch=2, **goals, **sharing)
    feed = {"image": IMAGES[:2]}
    assert session.run(None, feed).report.config == "exact"
    approximate = leeway.Configs(demo.CONFIGS).front("speedup")[1]
    session.use(approximate.name)
    report = session.run(None, feed).report
    assert (report.config, report.expected_loss) == (approximate.name, max(approximate.loss, 0))
    session.set_policy("deadline")
    session.set_deadline(2e6)
    session.set_max_loss(2)
    session.set_miss_rate(0.01)
    now = time.monotonic()
    assert session.run(None, feed, ready=now - 1, due=now + 1e3).report.ms > 1e3
    with pytest.raises(leeway.StaleError):
        session.run(None, feed, ready=now - 2, due=now - 1, refuse_stale=True)
    statistics = session.statistics()
    assert (statistics.batches, statistics.samples, statistics.stale) == (3, 6, 1)
    assert 'leeway_stale_requests_total{model="model.onnx"} 1\n' in session.metrics()

    session.save_timings("timings.txt")
    again = leeway.InferenceSession(
        demo.MODEL, demo.CONFIGS, batch=2, timings="timings.txt", **goals, **sharing
    )
    assert again.run(None, feed).report.config == "exact"


@pytest.mark.parametrize("frames", [leeway.Frames(fit="letterbox"), leeway.IMAGENET])
def test_frames(frames):
    g = Graph(x=["N", 3, 8, 8])
    Path("m.onnx").write_bytes(g.model(g.op("Conv", "x", g.floats(2, 3, 1, 1))).SerializeToString())
    session = leeway.InferenceSession("m.onnx", frames=frames)
    frame = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)
    samples = frames.convert("m.onnx", [frame[..., ::-1]])
    expected = reference("m.onnx", samples)
    np.testing.assert_allclose(
        session.run_frames(frame, bgr=True)[0], expected, rtol=1e-3, atol=1e-3
    )


def test_weights_that_are_inputs():
    g = Graph(x=["N", 4], w=[4, 3])
    Path("m.onnx").write_bytes(g.model(g.op("MatMul", "x", "w")).SerializeToString())
    x, w = np.arange(8.0).reshape(2, 4), np.arange(12.0).reshape(4, 3)
    session = leeway.InferenceSession("m.onnx", fixed={"w": w})
    np.testing.assert_array_equal(session.run(None, {"x": x})[0], x @ w)


@pytest.mark.filterwarnings("ignore::leeway.LeewayWarning")
def test_tuning_and_fronts():
    images, labels = IMAGES[:100], demo.labels()[:100]
    configs = leeway.tune(
        leeway.demo.MODEL, images, "configs.txt", labels=labels, max_loss=3, time_limit=1
    )
    front = configs.front("speedup")
    assert (front[0].name, front[0].speedup, front[0].loss) == ("exact", 1, 0)
    assert front[0].accuracy > 80
    assert leeway.Configs("configs.txt").front("speedup") == front

    stored = RELEASE / "model.onnx", RELEASE / "tuned.txt"
    measured = leeway.profile(*stored, np.load(RELEASE / "x.npy"), "again.txt", measure="top1")
    assert [point.name for point in measured.points] == ["exact", "conf1"]


def test_errors():
    built_ins = {
        leeway.InvalidError: ValueError,
        leeway.UnsupportedError: NotImplementedError,
        leeway.FileError: OSError,
        leeway.OutOfMemoryError: MemoryError,
        leeway.StaleError: TimeoutError,
    }
    for error, built_in in built_ins.items():
        assert {leeway.LeewayError, built_in} <= set(error.__mro__)
    with pytest.raises(leeway.FileError, match="missing"):
        leeway.InferenceSession("missing.onnx")
    with pytest.raises(leeway.InvalidError):
        leeway.InferenceSession(demo.MODEL).run(None, {"other": IMAGES[:1]})
    Path("newer.txt").write_text("leeway-config 999\n")
    with pytest.raises(leeway.UnsupportedError, match="newer Leeway"):
        leeway.Configs("newer.txt")
    with pytest.warns(leeway.LeewayWarning, match="from 0 to 255"):
        leeway.Frames(mean=0.5).convert(demo.MODEL, [as_frame(IMAGES[0])])
