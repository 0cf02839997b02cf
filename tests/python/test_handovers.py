"""Changing config inside a sample, against configs that have those knobs from the start."""

import json
import os
import re
import signal
import subprocess
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import leeway as binding
from graphs import Graph

pytestmark = pytest.mark.filterwarnings("ignore::leeway.LeewayWarning")
LAYERS = 8


@pytest.fixture(autouse=True)
def x(leeway, monkeypatch):
    """Images that take several bands, a long skip, and an early output."""
    monkeypatch.setenv("LEEWAY_DEVICE", "cpu")
    g = Graph(x=["N", 32, 40, 40])
    values = ["x"]
    for i in range(LAYERS):
        size = 1 if i % 3 == 1 else 5
        weights = g.floats(32, 32, size, size) * np.float32(0.45 / size)
        y = g.op("Conv", values[-1], weights, pads=[size // 2] * 4)
        values.append(g.op("Relu", g.op("Add", y, values[2]) if i == 5 else y))
    g.save(g.op("Flatten", g.op("Add", values[-1], "x")), g.op("Flatten", values[4]))
    np.save("x.npy", g.floats(3, 32, 40, 40))
    return np.load("x.npy")


def write_configs(path="c.txt", extra="", **knobs):
    """Each config has the same knobs in every layer, or a list of them."""
    text = "leeway-config 1\n"
    for loss, (name, own) in enumerate(knobs.items()):
        own = [own] * LAYERS if isinstance(own, str) else own
        lines = "".join(f"{i} cpu conv {knob}\n" for i, knob in enumerate(own, 1))
        text += f"+++++\n{name} {1 + loss} 1 0 {loss}\n{extra if loss else ''}{lines}-----\n"
    Path(path).write_text(text)


def profile(leeway, config="c.txt"):
    leeway("profile", "model.onnx", "-ix.npy", f"-c{config}", "-op.txt", "-b1", "--measure=cosine")
    return Path("p.txt").read_text()


def joined(first, second, layers):
    return [first] * layers + [second] * (LAYERS - layers)


def outputs_under(knobs, x):
    write_configs("one.txt", only=knobs)
    session = binding.InferenceSession("model.onnx", "one.txt", batch=1, threads=1)
    return [
        np.concatenate(each)
        for each in zip(*(session.run(None, one[None]) for one in x), strict=True)
    ]


def cosine_loss(exact, ours):
    a, b = (each.reshape(len(each), -1).astype(np.float64) for each in (exact, ours))
    return 100 * np.mean(1 - (a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1))


@pytest.mark.parametrize("rough", ["perf 121", "int8 0 samp 231", "int8 0 samp 231 levels 107520"])
def test_a_measured_handover_loses_what_the_joined_knobs_do(leeway, x, rough):
    knobs = {"exact": "fp32 1", "rough": rough}
    write_configs(extra="handover gone 3 9 9\n", **knobs)
    text, exact = profile(leeway), outputs_under("fp32 1", x)
    assert "gone" not in text
    found = re.findall(r"handover (\w+) (\d+) (\S+) (\S+)", text)
    assert {first for first, *_ in found} == set(knobs)
    for first, layers, loss, high in found:
        second = next(own for name, own in knobs.items() if name != first)
        ours = outputs_under(joined(knobs[first], second, int(layers)), x)
        assert float(loss) == pytest.approx(max(map(cosine_loss, exact, ours)), rel=0.02, abs=0.02)
        assert float(high) >= float(loss)


def test_tensors_that_lack_channels_are_never_handed_over(leeway):
    write_configs(exact="fp32 1", narrow=["fp32 1"] * 6 + ["keep 50"] * 2)
    assert set(re.findall(r"handover \w+ (\d+)", profile(leeway))) <= set("12345")


def test_profiling_at_another_batch_keeps_the_handovers(leeway):
    write_configs(exact="fp32 1", rough="perf 123")
    lines = re.findall("handover.*", profile(leeway))
    leeway("profile", "model.onnx", "-ix.npy", "-cp.txt", "-oq.txt", "-b3", "--measure=cosine")
    assert lines
    assert re.findall("handover.*", Path("q.txt").read_text()) == lines


def run_with_pauses(*flags):
    """The process is stopped now and then, as by a rival. Gives the log of 3 x 40 frames."""
    command = [os.environ["LEEWAY_COMMAND"], "run", "model.onnx", "-imany.npy", "-cc.txt", "-b1"]
    Path("log").unlink(missing_ok=True)
    with subprocess.Popen(
        [*command, "-t1", "-oy.npy", "--log=log", "--json", "--deadline=1.3x", *flags],
        stdout=subprocess.PIPE,
    ) as process:
        while process.poll() is None:
            time.sleep(0.011)
            if Path("log").exists():
                process.send_signal(signal.SIGSTOP)
                time.sleep(0.003)
                process.send_signal(signal.SIGCONT)
        summary = json.loads(process.stdout.read())
    return [json.loads(line) for line in Path("log").read_text().splitlines()], summary


def test_a_stalled_sample_is_finished_by_another_config(x):
    knobs = {"exact": "fp32 1", "rough": "perf 123"}
    write_configs(**knobs)
    np.save("many.npy", np.tile(x[:1], (120, 1, 1, 1)))
    for _ in range(10):
        log, summary = run_with_pauses("--report=run.html", "--per-op")
        if any(len(line["route"]) == 2 for line in log):
            break
    else:
        pytest.fail("no sample was handed over")
    results = {
        (first, layers): outputs_under(joined(knobs[first], knobs[second], layers), x[:1])[0][0]
        for first, second in (("exact", "rough"), ("rough", "exact"))
        for layers in range(1, LAYERS + 1)
    }
    for line, y in zip(log, np.load("y.npy"), strict=True):
        route = line["route"] or list(line["configs"])
        cuts = range(1, LAYERS) if len(route) == 2 else [LAYERS]
        assert len(route) > 2 or any(np.allclose(y, results[route[0], k], atol=1e-4) for k in cuts)
        is_exact = route == ["exact"]
        assert line["expected_loss"] == (not is_exact)
        assert line["configs"] == {"exact" if is_exact else "rough": 1}
        assert (line["cause"] is None) == (
            is_exact and not line["missed"] and not line["restarted"]
        )
    assert "rival" in {line["cause"] for line in log}
    assert sum(summary["missed_by"].values()) == summary["deadline_misses"]
    assert "<td>rival" in Path("run.html").read_text()


def test_the_page_of_a_long_run_is_bounded_and_keeps_text_as_text(leeway):
    g = Graph(x=["N", 1, 4, 4])
    g.save(g.op("Conv", "x", g.floats(1, 1, 1, 1)))
    np.save("x.npy", g.floats(100, 1, 4, 4))
    Path("c.txt").write_text("+++++\n<b>&a 1 1 0 0\n1 cpu conv fp32 1\n-----\n")
    flags = "-ix.npy", "-cc.txt", "-b1", "--repeat=90", "--deadline=0.000001ms"
    summary = leeway("run", "model.onnx", *flags, "--report=run.html").stdout
    page = Path("run.html").read_text()
    assert re.search(r"late for +narrow front: 9000", summary)
    assert "worst of every 8" in page
    assert "<b>" not in page
    assert "&#60;b&#62;&#38;a" in page
    assert page.count("<circle") < 2 * 2048 + 10
    assert "x.npy" in leeway("run", "model.onnx", *flags, "--report=x.npy", status=1).stderr


@pytest.mark.parametrize("batch", [1, 3])
def test_sessions_of_one_scheduler_give_their_own_results(x, batch):
    write_configs(exact="fp32 1", rough="perf 123")
    expected = outputs_under("fp32 1", x)[0][:batch]
    scheduler, found = binding.Scheduler(), []
    sessions = [
        binding.InferenceSession("model.onnx", *rest, batch=batch, scheduler=scheduler, **options)
        for rest, options in [
            (["c.txt"], {"deadline_ms": 1e5}),
            ([], {"deadline_ms": 50}),
            ([], {}),
        ]
    ]
    del scheduler

    def serve(session):
        found.extend(session.run(None, x[:batch])[0] for _ in range(5))

    threads = [threading.Thread(target=serve, args=(session,)) for session in sessions]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(found) == 15
    assert all(np.allclose(y, expected, atol=1e-4) for y in found)
    assert [session.statistics().samples for session in sessions] == [5 * batch] * 3


def test_a_session_can_join_others_that_never_pause(x):
    write_configs(exact="fp32 1", rough="perf 123")
    scheduler, has_joined = binding.Scheduler(), threading.Event()

    def serve():
        session = binding.InferenceSession("model.onnx", deadline_ms=5, scheduler=scheduler)
        while not has_joined.is_set():
            session.run(None, x[:1])

    threads = [threading.Thread(target=serve, daemon=True) for _ in range(2)]
    for thread in threads:
        thread.start()
    late = binding.InferenceSession("model.onnx", "c.txt", scheduler=scheduler)
    assert late.run(None, x[:1]).report.config == "exact"
    has_joined.set()
    for thread in threads:
        thread.join()
