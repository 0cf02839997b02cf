"""What `leeway run` does when nobody is watching: logs that fail, metrics, and learnt timings."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from boards import BOARDS, make_sys

ROOT = Path(__file__).parents[2]


@pytest.fixture
def run(leeway):
    np.save("x.npy", np.random.default_rng(0).integers(0, 255, (6, 28, 28), np.uint8))
    flags = [
        "-ix.npy",
        "-b1",
        "-t1",
        "-c",
        ROOT / "configs" / "fashion.txt",
        "--max-loss=0.2",
        "--json",
    ]
    return lambda *more, **options: leeway(
        "run", ROOT / "examples/fashion/model.onnx", *flags, *more, **options
    )


@pytest.mark.parametrize("log", ["/dev/full", "absent/log", "pipe"])
def test_a_log_that_cannot_be_written_stops_nothing(run, log):
    os.mkfifo("pipe")  # nobody opens its other end
    summary = json.loads(run("--log", log, "-oy.npy").stdout)
    assert (summary["batches"], summary["log_lines_lost"], len(np.load("y.npy"))) == (6, 6, 6)


def test_metrics_are_in_prometheus_format(run):
    run("--metrics=m.prom", "--deadline=1us")
    families = text_string_to_metric_families(Path("m.prom").read_text())
    values = {(s.name, *list(s.labels.values())[1:]): s.value for f in families for s in f.samples}
    assert values["leeway_batch_seconds_count",] == values["leeway_missed_batches_total",] == 6
    assert values["leeway_samples_total", "exact"] + values["leeway_samples_total", "conf1"] == 6
    assert 0 < values["leeway_batch_seconds", "0.5"] <= values["leeway_batch_seconds", "1"]


def test_an_empty_file_of_timings_is_filled(run):
    Path("t").touch()
    assert not run("--timings=t", "--deadline=100s").stderr
    assert "\nconfig 0 " in Path("t").read_text()


def test_timings_outlive_a_run(run):
    assert not run("--timings=t", "--deadline=100s").stderr
    head, rest = Path("t").read_text().split("config 0 ")
    Path("t").write_text(f"{head}config 0 1e9 {rest.split(' ', 1)[1]}")
    assert json.loads(run("--timings=t", "--deadline=100s").stdout)["configs"] == {"conf1": 6}
    assert "for batch 1, but the session has 2" in run("--timings=t", "-d100s", "-b2").stderr
    Path("t").write_text("my notes")
    assert "starts with 'leeway-timings 1'" in run("--timings=t", "-d100s", status=1).stderr
    assert Path("t").read_text() == "my notes"


def test_stale_batches_are_dropped(run):
    flags = ["--period=0.001us", "--deadline=0.001us", "--drop-stale"]
    assert "all 6 batches were stale" in run(*flags, status=1).stderr
    assert json.loads(run(*flags, "-d100s", "--miss-rate=2%").stdout)["stale"] == 0


def test_sharing_the_machine(run):
    cpu = min(os.sched_getaffinity(0))
    limit = json.loads(run().stdout)["plan_bytes"] // 1024 + 400
    flags = [f"--cpus={cpu}", "--no-spin", "-d100s", "--max-loss=5", f"--memory-limit={limit}K"]
    done = run(*flags, LEEWAY_SYSFS=str(make_sys(BOARDS[0])))
    assert "do not fit the memory limit" in done.stderr
    assert json.loads(done.stdout)["plan_bytes"] <= limit * 1024
