"""No subcommand loses a file: not one that it reads, a user's, or a result that it has computed."""

import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import onnx
import pytest

from graphs import Graph

FIXTURES = Path(__file__).parents[1] / "fixtures" / "0.1.0"
RUN = ["run", "model.onnx", "-ix.npy", "-t1"]
MEASURE = ["--measure=error", "model.onnx", "-ix.npy", "-t1"]
SWEEP = ["sweep", "model.onnx", "-ix.npy", "-ctuned.txt", "-d1.2x", "--simulate", "--batches=1"]


@pytest.fixture(autouse=True)
def stored(leeway):
    shutil.copytree(FIXTURES, ".", dirs_exist_ok=True)


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def start(*arguments, **options):
    return subprocess.Popen([os.environ["LEEWAY_COMMAND"], *arguments], **options)


@pytest.mark.parametrize(
    "writer",
    [
        [*RUN, "-ctuned.txt", "-o"],
        [*RUN, "-ctuned.txt", "--log"],
        [*RUN, "-ctuned.txt", "--metrics"],
        [*RUN, "-ctuned.txt", "--profile"],
        [*RUN, "-ctuned.txt", "-d1s", "--timings"],
        ["tune", *MEASURE, "--max-loss=1", "-o"],
        ["profile", *MEASURE, "-ctuned.txt", "-o"],
        ["profile", *MEASURE, "-ctuned.txt", "-onew.txt", "--report"],
    ],
    ids=lambda words: words[0] + words[-1],
)
def test_nothing_that_is_read_is_written(leeway, writer):
    Path("link").symlink_to("model.data")
    before = contents()
    read = ["model.onnx", "model.data", "link", "x.npy", "board.txt"]
    for name in read + ["tuned.safetensors"] * ("-ctuned.txt" in writer):
        done = leeway(*writer, name, status=1, LEEWAY_BOARD="./board.txt")
        assert f"{name}: Leeway reads this file" in done.stderr
    assert contents() == before


def test_the_external_value_of_a_constant_node_is_read_too(leeway):
    g = Graph(x=["N", 2, 8, 8])
    gain = g.op("Constant", value=onnx.numpy_helper.from_array(g.floats(8)))
    options = {"location": "gain.data", "size_threshold": 0, "convert_attribute": True}
    g.save(g.op("Mul", "x", gain), save_as_external_data=True, **options)
    assert "reads this file" in leeway(*RUN, "-ogain.data", status=1).stderr


def test_two_outputs_cannot_meet_through_a_dangling_link(leeway):
    Path("log").symlink_to("y.npy")
    assert "two results" in leeway(*RUN, "-oy.npy", "--log=log", status=1).stderr


@pytest.mark.parametrize("name", ["levels.csv", "report.html", "profile_info_base.txt"])
def test_a_sweep_writes_nothing_that_it_reads(leeway, name):
    Path(name).write_text("0\n1\n2\n3\n")
    before = contents()
    assert "reads this file" in leeway(*SWEEP, "--classes", name, "-o.", status=1).stderr
    program = ["sweep", "-d1.2x", "--simulate", "-o.", "--", "cat", name]
    assert "reads this file" in leeway(*program, status=1).stderr
    assert contents() == before


@pytest.mark.parametrize("path", ["absent/p.txt", "x.npy/p.txt", "", "p" * 300])
def test_a_bad_profile_path_is_found_before_the_run(leeway, path):
    done = leeway(*RUN, "-oy.npy", "--log=log", "--profile", path, status=1)
    assert "cannot write" in done.stderr
    assert not Path("log").exists()


def test_a_bad_file_of_a_sweep_is_found_before_it(leeway):
    Path("out/report.html").mkdir(parents=True)
    assert "out/report.html: cannot write" in leeway(*SWEEP, "-oout", status=1).stderr
    assert [path.name for path in Path("out").iterdir()] == ["report.html"]


def test_one_failing_output_leaves_the_others(leeway):
    done = leeway(*RUN, "-oy.npy", "--profile=/dev/full", status=1)
    assert "/dev/full: cannot write" in done.stderr
    assert np.load("y.npy").shape == (4, 4)

    g = Graph(x=["N", 5000])
    g.save(g.op("Neg", "x"), g.op("Relu", "x"))
    np.save("x.npy", g.floats(4, 5000))
    leeway(*RUN, "-b1", "-o/dev/full", "-oy.npy", "--profile=p.txt", status=1)
    assert np.array_equal(np.load("y.npy"), np.maximum(np.load("x.npy"), 0))
    assert "Iteration 3" in Path("p.txt").read_text()


@pytest.mark.parametrize("name", ["batches.csv", "profile_info_base.txt"])
def test_one_failing_file_of_a_sweep_leaves_the_others(leeway, name):
    Path("out").mkdir()
    Path("out", name).symlink_to("/dev/full")
    assert f"{name}: cannot write" in leeway(*SWEEP, "-oout", status=1).stderr
    assert Path("out/levels.csv").read_text().count("\ndeadline,") == 13


def test_a_reader_that_leaves_costs_no_result():
    np.save("x.npy", np.zeros((2000, 2, 8, 8), np.float32))
    reader, writer = os.pipe()
    os.close(reader)
    done = start(*RUN, "--top=4", "-oy.npy", stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.communicate()[1], done.returncode) == (b"", -signal.SIGPIPE)
    assert np.load("y.npy").shape == (2000, 4)


def await_more_log(process):
    size = Path("log").stat().st_size if Path("log").exists() else 0
    while not Path("log").exists() or Path("log").stat().st_size < size + 10000:
        assert process.poll() is None
        time.sleep(0.01)


def has_unnamed_files():
    try:
        os.close(os.open(".", os.O_TMPFILE | os.O_WRONLY))
    except OSError:
        return False
    return True


ENDLESS = [*RUN, "--repeat=2000000000", "--period=0.1", "--log=log", "-oy.npy"]


@pytest.mark.parametrize("name", ["HUP", "QUIT", "PIPE", "USR1", "ALRM", "XCPU", "KILL"])
def test_no_signal_leaves_a_part_of_a_file(name):
    if name == "KILL" and not has_unnamed_files():
        pytest.skip("this file system has no O_TMPFILE")
    number = signal.Signals[f"SIG{name}"]
    before = set(contents())
    without_core = ["sh", "-c", 'ulimit -c 0; exec "$@"', "sh", os.environ["LEEWAY_COMMAND"]]
    with subprocess.Popen([*without_core, *ENDLESS], stderr=subprocess.PIPE) as process:
        await_more_log(process)
        process.send_signal(number)
        assert (b"interrupted" in process.stderr.read()) == (name != "KILL")
    assert process.returncode == -number
    assert set(contents()) == before | {Path("log")}


def test_nohup_is_respected():
    command = ["nohup", os.environ["LEEWAY_COMMAND"], *ENDLESS]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        await_more_log(process)
        process.send_signal(signal.SIGHUP)
        await_more_log(process)
        process.terminate()
    assert process.returncode == -signal.SIGTERM


@pytest.mark.parametrize(
    "name", ["Makefile", "main.c", "config.txt", "input.bin", "weights/w1.bin"]
)
def test_emit_replaces_no_file_of_the_users(leeway, name):
    emit = ["emit", "model.onnx", "-ix.npy", "-o."]
    Path("weights").mkdir()
    for _ in ("never emitted", "emitted and then edited"):
        with Path(name).open("a") as file:
            file.write("mine")
        before = contents()
        assert f"./{name}: Leeway did not write this file" in leeway(*emit, status=1).stderr
        assert contents() == before
        Path(name).unlink()
        leeway(*emit)
        assert Path(name).exists()


def test_emit_replaces_its_own_files(leeway):
    emit = ["emit", "model.onnx", "-ix.npy", "-oprogram"]
    leeway(*emit)
    Path("program/.leeway-generated").unlink()
    leeway(*emit)
    g = Graph(x=["N", 6])
    g.save(g.op("Gemm", "x", g.floats(6, 4)))
    np.save("x.npy", g.floats(3, 6))
    leeway(*emit, "-b3")
    assert "BATCH = 3, CHANNELS = 6" in Path("program/main.c").read_text()
    assert Path("program/input.bin").read_bytes() == np.load("x.npy").tobytes()
    assert "reads this file" in leeway(*emit[:2], "-iprogram/input.bin", emit[3], status=1).stderr


def test_emit_keeps_all_labels_that_it_sets_aside(leeway):
    for text in ("first", "second"):
        Path("labels.bin").write_text(text)
        leeway("emit", "model.onnx", "-ix.npy", "-o.")
    assert {path.read_text() for path in Path().glob("labels.bin*")} == {"first", "second"}
