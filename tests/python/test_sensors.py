"""Clocks, power and heat, read from folders that stand in for /sys."""

import json
import os
import shutil
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

from boards import BOARDS, GPU_HZ, fill, make_sys

ROOT = Path(__file__).parents[2]
MODEL = ROOT / "examples" / "fashion" / "model.onnx"
CONFIGS = ROOT / "configs" / "fashion.txt"
ORIN = BOARDS[-2]


@pytest.fixture
def sensors(leeway):
    def read(root, kind, **variables):
        found = json.loads(leeway("info", "--json", LEEWAY_SYSFS=str(root), **variables).stdout)
        return {each["name"]: each for each in found["sensors"] if each["kind"] == kind}

    return read


@pytest.fixture
def run(leeway):
    """Gives the log of twelve batches."""

    def batches(root, *flags, **variables):
        np.save("x.npy", np.random.default_rng(0).integers(0, 255, (96, 28, 28), np.uint8))
        leeway(
            "run",
            MODEL,
            "-ix.npy",
            "-b8",
            "-t1",
            "--log=log",
            *flags,
            LEEWAY_SYSFS=str(root),
            **variables,
        )
        return [json.loads(line) for line in Path("log").read_text().splitlines()]

    return batches


@pytest.mark.parametrize("board", BOARDS, ids=str)
def test_each_board_is_known_and_its_watts_give_the_joules(sensors, run, board):
    root = make_sys(board)
    assert list(sensors(root, "board")) == [f"Jetson {board.name}"]
    assert {name: gpu["levels"] for name, gpu in sensors(root, "gpu clock").items()} == {
        board.gpu: GPU_HZ
    }
    assert sensors(root, "power")["ina3221"]["value"] == pytest.approx(board.watts)
    last = run(root, "--period=20", "--energy-budget=1e9")[-1]
    assert last["energy_mj"] == pytest.approx(board.watts * (last["ms"] - last["waited_ms"]), 1e-3)
    assert (last["energy_source"], last["energy_estimated"]) == ("ina3221", True)
    assert (last["clock_hz"], last["celsius"], last["simulated"]) == (2035200000, 51, False)


def test_nothing_is_zero_on_a_machine_without_sensors(leeway, run):
    Path("sys").mkdir()
    last = run("sys")[-1]
    assert [last[key] for key in ("energy_mj", "clock_hz", "celsius")] == [None] * 3
    assert "power     unavailable" in leeway("info", LEEWAY_SYSFS="sys").stdout
    refusal = leeway("run", MODEL, "-ix.npy", "--energy-budget=5", LEEWAY_SYSFS="sys", status=1)
    assert "needs a power meter" in refusal.stderr


def test_a_total_with_a_rail_missing_is_unavailable(sensors, run):
    root = make_sys(ORIN)
    next(root.rglob("curr2_input")).unlink()
    assert sensors(root, "power")["ina3221"]["value"] is None
    assert run(root, "--period=10")[-1]["energy_mj"] is None


def test_rails_of_an_unknown_board_are_not_added_up(sensors):
    root = make_sys(ORIN)
    next(root.rglob("hwmon3/in1_label")).write_text("OTHER\n")
    assert sensors(root, "rail")["OTHER"]["value"] == pytest.approx(12)
    assert sensors(root, "power")["ina3221"]["value"] is None
    Path("mine.txt").write_bytes(
        b"\xef\xbb\xbfLEEWAY-BOARD 1\r\nname Mine\r\ntotal-rails\tOTHER VDD_CPU_CV"
    )
    assert sensors(root, "power", LEEWAY_BOARD="mine.txt")["ina3221"]["value"] == pytest.approx(16)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "b.txt:1: a board description starts with"),
        ("leeway-board 2\nname X", "b.txt:1: format version '2' needs a newer Leeway"),
        ("leeway-board 1\nname X\ngpu-mhz 300 200", "b.txt:3: '200' is not a clock"),
        ("leeway-board 1\nname X\npower-model 2 15", "b.txt:3: expected 'power-model"),
        ("leeway-board 1\nrails A", "b.txt:2: unknown keyword 'rails'"),
    ],
)
def test_a_bad_board_file_names_its_line(leeway, text, message):
    Path("b.txt").write_text(text)
    assert message in leeway("info", LEEWAY_BOARD="b.txt", status=1).stderr


def test_zones_that_fail_or_block_are_missing(sensors, run):
    root = make_sys(ORIN)
    for index, spoil in ((4, os.mkdir), (5, os.mkfifo)):
        fill(root / f"class/thermal/thermal_zone{index}", type=f"cv{index}-thermal")
        spoil(root / f"class/thermal/thermal_zone{index}/temp")
    zones = {name: zone["value"] for name, zone in sensors(root, "thermal").items()}
    missing = dict.fromkeys(["cv0-thermal", "cv4-thermal", "cv5-thermal"])
    assert zones == {"CPU-therm": 48.5, "GPU-therm": 51, **missing}
    last = run(root, "--period=100")[-1]
    assert (last["celsius"], last["throttle_events"]) == (51, 0)


def test_a_meter_that_blocks_holds_up_nothing_else(run):
    root = make_sys(ORIN)
    rail = next(root.rglob("hwmon3/curr1_input"))
    rail.unlink()
    os.mkfifo(rail)
    last = run(root, "--period=20")[-1]
    assert (last["energy_mj"], last["clock_hz"]) == (None, 2035200000)


def test_nvml_is_loaded_if_it_is_there(sensors):
    Path("sys").mkdir()
    power = sensors("sys", "power", LD_LIBRARY_PATH=os.environ["LEEWAY_FAKE_NVML"])["nvml"]
    assert (power["value"], power["note"]) == (pytest.approx(100.5), "gpu0 + gpu1")


def test_a_gpus_power_is_not_charged_to_the_cpu(leeway):
    Path("sys").mkdir()
    np.save("x.npy", np.zeros((8, 28, 28), np.uint8))
    variables = {"LEEWAY_SYSFS": "sys", "LD_LIBRARY_PATH": os.environ["LEEWAY_FAKE_NVML"]}
    refusal = leeway("run", MODEL, "-ix.npy", "--energy-budget=5", status=1, **variables)
    assert "needs a power meter" in refusal.stderr


def test_the_throttle_count_is_that_of_the_group_with_the_quota(sensors):
    for group in ("sys/fs/cgroup", "sys/fs/cgroup/cpu"):
        fill(Path(group), **{"cpu.max": "50000 100000", "cpu.stat": "nr_periods 9\nnr_throttled 4"})
    assert sensors("sys", "throttle")["cgroup quota"]["value"] == 4


def test_the_energy_policy_takes_the_least_loss_that_the_budget_allows(leeway, run):
    root = make_sys(ORIN)
    front = json.loads(leeway("front", CONFIGS, "--json").stdout)["energy"]
    ample = run(root, "-c", CONFIGS, "--energy-budget=1e9")
    assert all(line["configs"] == {"exact": 8} and not line["over_budget"] for line in ample)
    scant = run(root, "-c", CONFIGS, "--energy-budget=1e-6", "--max-loss=2")
    used = {name for line in scant for name in line["configs"]}
    assert all(line["over_budget"] for line in scant)
    assert "exact" not in used
    assert used <= {point["name"] for point in front if point["loss"] <= 2}


def test_profile_says_whether_energy_was_measured(leeway):
    np.save("x.npy", np.random.default_rng(0).integers(0, 255, (16, 28, 28), np.uint8))
    text = (ROOT / "configs" / "fashion-linked.txt").read_text()
    Path("in.txt").write_text("+++++".join(text.split("+++++")[:2]))
    root = make_sys(ORIN)
    command = ["profile", MODEL, "-ix.npy", "--measure=top1", "-cin.txt", "-oout.txt", "--json"]
    assert "ina3221" in json.loads(leeway(*command, LEEWAY_SYSFS=str(root)).stdout)["method"]
    shutil.rmtree(root / "bus")
    assert "modelled" in json.loads(leeway(*command, LEEWAY_SYSFS=str(root)).stdout)["method"]


def test_paced_input_counts_the_wait_against_the_deadline(run):
    Path("sys").mkdir()
    waits = [line["waited_ms"] for line in run("sys", "--period=0.0001")]
    assert waits == sorted(waits)
    assert all(line["ms"] > line["waited_ms"] for line in run("sys", "--period=1"))


def test_the_clock_is_that_of_the_cpu_where_the_work_runs(run):
    own = max(os.sched_getaffinity(0))
    for cpu in range(own + 9):
        fill(
            Path(f"sys/devices/system/cpu/cpufreq/policy{cpu}"),
            related_cpus=cpu,
            scaling_driver="intel_pstate",
            scaling_cur_freq=3700000 if cpu == own else 400000 + 4000000 * (cpu % 2),
            scaling_max_freq=5000000,
            cpuinfo_max_freq=5000000,
        )
    assert run("sys", f"--cpus={own}", "--period=20")[-1]["clock_hz"] == 3700000000


@pytest.mark.parametrize(
    ("path", "engaged", "cause"),
    [
        ("class/thermal/cooling_device0/cur_state", "3", "heat"),
        ("devices/platform/soc/soc:firmware/get_throttled", "e0006", "heat"),
        ("devices/platform/soc@107c000000/soc@107c000000:firmware/get_throttled", "50005", "power"),
    ],
)
def test_a_throttle_that_no_clock_file_shows_is_counted_and_named(leeway, path, engaged, cause):
    root = make_sys(ORIN)
    fill(root / "class/thermal/cooling_device0", type="gpu-balanced", cur_state=0)
    (root / path).parent.mkdir(parents=True, exist_ok=True)
    (root / path).write_text("50000" if "firmware" in path else "0")
    np.save("x.npy", np.zeros((1, 28, 28), np.uint8))
    command = [os.environ["LEEWAY_COMMAND"], "run", MODEL, "-ix.npy", "-c", CONFIGS, "-b1", "-t1"]
    flags = ["--repeat=99999", "--period=20", "--deadline=1.5x", "--log=log"]

    def lines_when(condition):
        for _ in range(3000):
            text = Path("log").read_text() if Path("log").exists() else ""
            lines = [json.loads(line) for line in text.split("\n")[:-1]]
            if condition(lines):
                return lines
            time.sleep(0.02)
        pytest.fail("the log never showed it")

    variables = os.environ | {"LEEWAY_SYSFS": str(root)}
    with subprocess.Popen([*command, *flags], env=variables, stderr=subprocess.PIPE) as process:
        try:
            assert lines_when(lambda lines: len(lines) > 5)[-1]["throttle_events"] == 0
            (root / path).write_text(engaged)
            lines_when(lambda lines: lines[-1]["throttle_events"] == 1)
            # The clock falls, as the files have it, and the work does not slow with it.
            fill(root / "devices/system/cpu/cpufreq/policy0", scaling_max_freq=345600)
            lines_when(lambda lines: cause in {line["cause"] for line in lines})
        finally:
            process.terminate()


def test_rails_whose_names_only_root_may_read_say_so(leeway):
    root = make_sys(ORIN)
    for label in root.rglob("in*_label"):
        label.chmod(0)
    np.save("x.npy", np.zeros((8, 28, 28), np.uint8))
    unprivileged = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] * (os.getuid() == 0)

    def output(*arguments):
        command = [*unprivileged, os.environ["LEEWAY_COMMAND"], *arguments]
        variables = os.environ | {"LEEWAY_SYSFS": str(root)}
        done = subprocess.run(command, env=variables, capture_output=True, text=True, check=False)
        if done.stderr.startswith("setpriv"):
            pytest.skip("root cannot give up its right to read every file")
        return done.stdout + done.stderr

    assert "ina3221: unavailable; the rails' names are hidden; reading it needs root" in output(
        "info"
    )
    assert "reading the meter needs root" in output("run", MODEL, "-ix.npy")
    assert "needs root" in output("run", MODEL, "-ix.npy", "--energy-budget=5")
