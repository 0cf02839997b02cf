"""The Python package, against ONNX Runtime."""

import contextlib
import gc
import locale
import multiprocessing
import re
import subprocess
import sys
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import leeway
from boards import BOARDS, make_sys
from graphs import Graph, RandomNetwork
from leeway import demo

ROOT = Path(__file__).parents[2]
IMAGES = demo.images()


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def session():
    return leeway.InferenceSession(demo.MODEL, demo.CONFIGS, batch=4, threads=2)


@pytest.mark.parametrize("seed", range(10))
def test_it_stands_in_for_onnxruntime(seed):
    net = RandomNetwork(seed)
    path = net.save(*net.outputs)
    ours, theirs = (
        engine.InferenceSession(path, providers=["CPUExecutionProvider"])
        for engine in (leeway, onnxruntime)
    )
    for a, b in zip(ours.get_inputs(), theirs.get_inputs(), strict=True):
        assert (a.name, a.type, a.shape) == (b.name, b.type, b.shape)
    for batch, names in ((1, None), (5, net.outputs[::-1]), (2, net.outputs[:1])):
        feed = {"x": net.floats(batch, *net.inputs["x"][1:])}
        for got, wanted in zip(ours.run(names, feed), theirs.run(names, feed), strict=True):
            assert got == pytest.approx(wanted, abs=1e-4 * float(np.abs(wanted).max()) + 1e-6)


def test_free_sizes_fixed_inputs_and_odd_outputs():
    g = Graph(x=["N", 2, "H", "W"], w=[3, 2, 1, 1])
    y = g.op("Conv", "x", "w")
    path, w = (
        g.save(y, g.op("Neg", g.floats(4, 3)), g.op("ReduceSum", y, keepdims=0)),
        g.floats(3, 2, 1, 1),
    )
    ours, theirs = leeway.InferenceSession(path, fixed={"w": w}), onnxruntime.InferenceSession(path)
    for shape in ((1, 2, 5, 4), (3, 2, 2, 6), (2, 2, 2, 6), (1, 2, 5, 4)):
        x = g.floats(*shape)
        for got, wanted in zip(ours.run(None, x), theirs.run(None, {"x": x, "w": w}), strict=True):
            assert got.shape == wanted.shape
            assert got == pytest.approx(wanted, abs=1e-4)


def test_any_array_is_taken_and_results_are_the_callers(session):
    x = IMAGES[:3]
    (first,) = session.run(None, x)
    kept = first.copy()
    for other in (
        x.astype(">f8"),
        np.asfortranarray(x),
        x.astype(np.int64),
        x.tolist(),
        x.astype(np.float16),
    ):
        assert np.array_equal(session.run(["logits"], {"image": other})[0], kept)
    session.run(None, IMAGES[3:7])
    assert np.array_equal(first, kept)


def test_arrays_are_not_copied():
    g = Graph(x=["N", 1 << 20])
    session, x = leeway.InferenceSession(g.save(g.op("Neg", "x"))), g.floats(1, 1 << 20)
    tracemalloc.start()
    session.run(None, {"x": x})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert x.nbytes <= peak < 1.1 * x.nbytes


def test_frames_may_be_views(session):
    grey = IMAGES[0, 0]
    (expected,) = session.run(None, IMAGES[:1])
    colour = np.pad(np.dstack([grey] * 3), ((5, 5), (9, 9), (0, 0)))[5:-5, 9:-9]
    views = grey, colour, colour[..., ::-1], grey[::-1].copy()[::-1]
    assert session.run_frames(*views, bgr=True)[0] == pytest.approx(expected.repeat(4, 0), abs=1e-3)
    halved = leeway.Frames(mean=1, scale=0.5).convert(session.model, [colour])
    assert halved == pytest.approx((IMAGES[:1] - 1.0) / 2, abs=1e-3)
    with pytest.raises(leeway.InvalidError, match="a frame is uint8"):
        session.run_frames(grey / 255)


def test_deadlines_reports_and_statistics():
    session = leeway.InferenceSession(demo.MODEL, demo.CONFIGS, deadline_ms=1e6, threads=1)
    report = session.run(None, IMAGES[:1]).report
    assert (report.config, report.configs, report.expected_loss, report.missed) == (
        "exact",
        {"exact": 1},
        0,
        False,
    )
    session.set_max_loss(0.2)
    report = session.run(
        None, IMAGES[:1], ready=time.monotonic() - 2, due=time.monotonic() - 1
    ).report
    assert report.config in ("exact", "conf1")  # whichever is faster on this CPU
    assert (report.expected_loss, report.late_ms > 1000) == (0, True)
    with pytest.raises(leeway.StaleError):
        session.run(None, IMAGES[:1], due=time.monotonic(), refuse_stale=True)
    statistics = session.statistics()
    assert (statistics.batches, statistics.missed, statistics.stale) == (2, 1, 1)
    assert statistics.config_ms["conf1"] > 0 == statistics.config_ms["conf2"]
    assert 'leeway_stale_requests_total{model="model.onnx"} 1\n' in session.metrics()
    session.save_timings("t")
    leeway.InferenceSession(demo.MODEL, demo.CONFIGS, timings="t", threads=1).save_timings("u")
    assert Path("t").read_text() == Path("u").read_text()
    session.use("conf5")
    assert session.run(None, IMAGES[:9]).report.configs == {"conf5": 9}


def test_errors_are_exceptions(session):
    with pytest.raises(OSError, match=r"absent\.onnx"):
        leeway.Model("absent.onnx")
    with pytest.raises(leeway.InvalidError, match="the model takes"):
        session.run(None, {"x": IMAGES[:1]})
    with pytest.raises(ValueError, match="has 5 samples"):
        session.run(None, IMAGES[:5])
    with pytest.raises(ValueError, match="the model takes"):
        session.run(None, IMAGES[:1, 0])
    with pytest.raises(TypeError, match="real numbers"):
        session.run(None, IMAGES[:1] * 1j)
    with pytest.raises(leeway.LeewayError, match="no config 'x'"):
        session.use("x")
    with pytest.warns(leeway.LeewayWarning, match="no allowed config meets"):
        leeway.InferenceSession(demo.MODEL, deadline_ms=1e-6).run(None, IMAGES[:1])


def test_likely_mistakes_are_named(session):
    for name, value in (("memory_limit", -1), ("memory_limit", "200M"), ("batch", 1.5)):
        with pytest.raises(leeway.InvalidError, match=f"{name} is a whole number"):
            leeway.InferenceSession(demo.MODEL, **{name: value})
    with pytest.raises(leeway.InvalidError, match="CPU 1000 "):
        leeway.InferenceSession(demo.MODEL, cpus="1000")
    with pytest.raises(leeway.InvalidError, match="by its path"):
        leeway.InferenceSession(7)
    with pytest.raises(leeway.InvalidError, match="is a list"):
        session.run("logits", IMAGES[:1])
    with pytest.raises(leeway.InvalidError, match="monotonic"):
        session.run(None, IMAGES[:1], due=time.time())
    with pytest.raises(leeway.InvalidError, match="one frame"):
        leeway.Frames().convert(demo.MODEL, np.zeros((30, 40, 3), np.uint8))
    with pytest.warns(leeway.LeewayWarning, match="from 0 to 255"):
        leeway.InferenceSession(demo.MODEL, frames=leeway.Frames(mean=0.5))


def test_threads_share_a_session(session):
    expected = [session.run(None, IMAGES[i : i + 1])[0] for i in range(40)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda i: session.run(None, IMAGES[i : i + 1])[0], range(40)))
    assert np.array_equal(results, expected)


def test_a_call_releases_the_gil():
    session, started, turns = leeway.InferenceSession(demo.MODEL, batch=500), threading.Event(), []
    other = threading.Thread(target=lambda: started.wait() and turns.append("other"))
    other.start()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    started.set()
    session.run(None, IMAGES[:500])
    turns.append("own")
    sys.setswitchinterval(interval)
    other.join()
    assert turns == ["other", "own"]


def test_a_forked_child_has_threads_and_sensors_again(monkeypatch):
    monkeypatch.setenv("LEEWAY_SYSFS", str(make_sys(BOARDS[0])))
    session = leeway.InferenceSession(demo.MODEL, threads=2)
    (expected,) = session.run(None, IMAGES[:1])

    def child():
        session.set_energy_budget(1e9)  # which waits for the meter
        result = session.run(None, IMAGES[:1])
        sys.exit(not (np.array_equal(result[0], expected) and result.report.energy_mj > 0))

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join(60)
    assert process.exitcode == 0


def test_a_child_forked_during_a_call_does_not_hang():
    session = leeway.InferenceSession(demo.MODEL, batch=len(IMAGES), threads=2)
    stop = threading.Event()

    def serve():
        while not stop.is_set():
            session.run(None, IMAGES)

    def child():
        with contextlib.suppress(leeway.InvalidError):
            session.run(None, IMAGES[:1])

    server = threading.Thread(target=serve)
    server.start()
    children = [
        multiprocessing.get_context("fork").Process(target=child, daemon=True) for _ in range(5)
    ]
    for process in children:
        process.start()
        process.join(20)
    stop.set()
    server.join()
    assert [process.exitcode for process in children] == [0] * 5


def test_outputs_have_the_models_integer_and_bool_types():
    g = Graph(x=["N", 5], y=["M", 5]).typed()
    scores = g.op("MatMul", "x", g.op("Transpose", "y"))
    halves = g.op("Cast", scores, to=10)
    path = g.save(g.op("ArgMax", scores, axis=1), g.op("Greater", scores, 0.0), halves)
    ours, theirs = leeway.InferenceSession(path), onnxruntime.InferenceSession(path)
    for queries, gallery in ((3, 3), (2, 3), (2, 7), (1, 1)):
        feed = {"x": g.floats(queries, 5), "y": g.floats(gallery, 5)}
        got, wanted = ours.run(None, feed), theirs.run(None, feed)
        np.testing.assert_array_equal(got[0], wanted[0], strict=True)
        np.testing.assert_array_equal(got[1], wanted[1], strict=True)
        assert got[2].dtype == np.float32


def test_switching_leaves_nothing_behind(session):
    def run(count):
        for i in range(count):
            session.run_frames(IMAGES[i, 0], due=time.monotonic() + (-1 if i % 9 else 9)).report  # noqa: B018
            session.metrics(), session.statistics()
        gc.collect()
        return sys.getallocatedblocks()

    before = run(100)
    assert run(2000) - before < 200


@pytest.mark.filterwarnings("ignore::leeway.LeewayWarning")
def test_tune_profile_and_fronts():
    stages, options = set(), {"labels": demo.labels()[:200], "batch": 4, "threads": 1}
    tuned = leeway.tune(
        demo.MODEL,
        IMAGES[:200],
        "c.txt",
        max_loss=20,
        time_limit=3,
        progress=lambda stage, _: stages.add(stage),
        **options,
    )
    assert stages
    assert tuned.front() == leeway.Configs("c.txt").front() == tuned.points
    again = leeway.profile(demo.MODEL, tuned, IMAGES[:200], "d.txt", **options)
    assert "200 samples" in again.method

    def interrupt(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        leeway.tune(demo.MODEL, IMAGES[:200], "e.txt", max_loss=5, progress=interrupt, **options)
    assert leeway.Configs("e.txt").points[0].name == "exact"
    whole = Path("c.txt").read_text()
    with pytest.raises(KeyboardInterrupt):
        leeway.tune(demo.MODEL, IMAGES[:200], "c.txt", max_loss=5, progress=interrupt, **options)
    assert Path("c.txt").read_text() == whole
    assert "model-fingerprint" in whole


def test_the_example():
    lines = subprocess.check_output(
        [sys.executable, ROOT / "examples" / "camera.py"], text=True
    ).splitlines()
    truth = [demo.classes()[label] for label in demo.labels()[:60]]
    assert (
        sum(line.startswith((name, "dropped")) for line, name in zip(lines, truth, strict=False))
        > 45
    )


def test_a_locale_with_a_decimal_comma_changes_nothing(tmp_path, monkeypatch):
    subprocess.run(["localedef", "-ide_DE", "-fUTF-8", tmp_path / "comma"], check=True)
    monkeypatch.setenv("LOCPATH", str(tmp_path))
    expected = leeway.Configs(demo.CONFIGS).front("speedup")
    usual = locale.setlocale(locale.LC_NUMERIC)
    locale.setlocale(locale.LC_NUMERIC, "comma")
    try:
        assert locale.str(0.5) == "0,5"
        assert leeway.Configs(demo.CONFIGS).front("speedup") == expected
        session = leeway.InferenceSession(demo.MODEL, demo.CONFIGS, threads=1, deadline_ms=1.5)
        session.run(None, {"image": IMAGES[:1]})
        session.save_timings("timings.txt")
        metrics = session.metrics()
        leeway.tune(
            demo.MODEL, IMAGES[:60], "tuned.txt", max_loss=5.5, measure="top1", time_limit=1
        )
    finally:
        locale.setlocale(locale.LC_NUMERIC, usual)
    for text in (metrics, Path("timings.txt").read_text(), Path("tuned.txt").read_text()):
        assert re.search(r"\d\.\d", text)
        assert not re.search(r"\d,\d", text)
