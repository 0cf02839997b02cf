"""Files that earlier releases wrote, and which users still have, open whole."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

RUN = ["run", "model.onnx", "-ix.npy", "-b4", "-t1", "--json"]


@pytest.fixture(autouse=True)
def stored(leeway, monkeypatch):
    shutil.copytree(Path(__file__).parents[1] / "fixtures" / "0.1.0", ".", dirs_exist_ok=True)
    monkeypatch.setenv("LEEWAY_ISA", "portable")


def assert_gives_the_stored_results(leeway, config):
    leeway(*RUN, "-c", config, "--use=conf1", "-oy.npy")
    np.testing.assert_allclose(np.load("y.npy"), np.load("conf1.npy"), rtol=1e-4, atol=1e-5)


def test_a_config_keeps_its_figures_and_its_weights(leeway):
    _, point = json.loads(leeway("front", "tuned.txt", "--json").stdout)["speedup"]
    figures = {"speedup": 1.821, "energy": 1.821, "accuracy": 99.75, "loss": 0.25}
    assert point.items() >= ({"name": "conf1", "loss_interval": [0.04, 1.4]} | figures).items()
    assert_gives_the_stored_results(leeway, "tuned.txt")


def test_the_fingerprint_of_a_model_never_changes(leeway):
    leeway("profile", "model.onnx", "-ix.npy", "-ctuned.txt", "--measure=top1", "-oagain.txt")
    assert "\nmodel-fingerprint 2b5d76401ee2a79a\n" in Path("again.txt").read_text()
    assert_gives_the_stored_results(leeway, "again.txt")


def test_timings_are_taken_up(leeway):
    flags = [*RUN, "-ctuned.txt", "-d100s", "--timings=timings.txt"]
    stored = Path("timings.txt").read_text()
    assert not leeway(*flags).stderr
    head, rest = stored.split("config 0 ")
    Path("timings.txt").write_text(f"{head}config 0 1e9 {rest.split(' ', 1)[1]}")
    assert json.loads(leeway(*flags).stdout)["configs"] == {"conf1": 4}


def test_a_board_gives_its_levels(leeway):
    flags = ["-ix.npy", "-ctuned.txt", "-d1.2x", "--simulate", "--batches=1", "--policy=base"]
    done = leeway("sweep", "model.onnx", *flags, "-oout", LEEWAY_BOARD="./board.txt")
    assert "Fixture board (simulated)" in done.stdout
    rows = list(csv.DictReader(Path("out/batches.csv").read_text().splitlines()))
    assert [int(row["level_hz"]) / 1e6 for row in rows] == [624.75, 612, 510, 408, 306]
    assert float(rows[0]["energy_mj"]) / float(rows[0]["ms"]) == pytest.approx(15, rel=0.1)
