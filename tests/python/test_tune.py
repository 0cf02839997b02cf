"""`leeway tune` and `leeway profile`. Which configs a tuning finds depends on speed, so the tests
check what must hold for any front."""

import gzip
import json
import os
import re
import signal
import subprocess
import time
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from safetensors.numpy import load_file

from graphs import Graph

ROOT = Path(__file__).parents[2]
FASHION = ROOT / "examples" / "fashion"
MODEL = FASHION / "model.onnx"
SANITIZED = os.environ.get("LEEWAY_SANITIZED") == "1"


@pytest.fixture
def samples(leeway):
    count = 80 if SANITIZED else 600
    for name, path, start, shape in (("x", "images", 16, (-1, 28, 28)), ("y", "labels", 8, -1)):
        raw = gzip.decompress((FASHION / f"{path}.idx.gz").read_bytes())[start:]
        np.save(f"{name}.npy", np.frombuffer(raw, np.uint8).reshape(shape)[:count])
    return ["-ix.npy", "--labels=y.npy", "-b8", "-t1"]


def run_config(leeway, model, file, name, *flags):
    done = leeway("run", model, "-c", file, "--use", name, "--json", "-oout.npy", *flags)
    return json.loads(done.stdout)["accuracy"], np.load("out.npy")


def test_a_tuned_file_is_a_front_whose_weights_load(leeway, samples):
    Path("my configs").mkdir()
    path = "my configs/a #1.txt"
    done = leeway("tune", MODEL, *samples, "--max-loss=8", "--time-limit=12s", "--json", "-o", path)
    points = json.loads(done.stdout)["configs"]
    assert json.loads(leeway("front", path, "--json").stdout)["speedup"] == points
    baseline, _ = run_config(leeway, MODEL, path, "exact", *samples)
    for point in points[1:]:
        low, high = point["loss_interval"]
        assert 0 <= low <= point["loss"] <= high <= 8
        assert re.match("int|fp", point["name"])
        accuracy, _ = run_config(leeway, MODEL, path, point["name"], *samples)
        assert baseline - accuracy < high + 3
    stored = [name for file in Path("my configs").glob("*.safetensors") for name in load_file(file)]
    named = {
        (op, fit) for op, fit in re.findall(r"\n(\d+) cpu.* refit (\d+)", Path(path).read_text())
    }
    assert len(named) == sum(name.endswith(".weight") for name in stored)


@pytest.mark.parametrize(("kinds", "knob"), [("branches", "skip 1"), ("channels", "keep 25")])
def test_it_finds_work_that_changes_nothing(leeway, kinds, knob):
    """Nearly all the work goes into channels that weigh nothing, so no noise can hide the gain."""
    g = Graph(x=["N", 8, 8, 8])
    stem = g.op("Relu", g.op("Conv", "x", g.floats(8, 8, 1, 1)))
    wide = g.op("Relu", g.op("Conv", stem, g.floats(512, 8, 5, 5), pads=[2] * 4))
    last = g.floats(8, 512, 5, 5) * np.float32(1e-6)
    last[:, 64:] = 0
    body = g.op("Add", g.op("Conv", wide, last, pads=[2] * 4), stem)
    np.save("x.npy", g.floats(48, 8, 8, 8))
    flags = ["--max-loss=1", "--measure=error", f"--knobs={kinds}", "-t1", "-b4", "--json"]
    done = leeway("tune", g.save(body), "-ix.npy", *flags, "-oc.txt")
    assert len(json.loads(done.stdout)["configs"]) > 1
    assert knob in Path("c.txt").read_text()


def test_hpvm_knobs_give_a_plain_file(leeway, samples):
    leeway("tune", MODEL, *samples, "--max-loss=30", "--time-limit=6", "--knobs=hpvm", "-oc.txt")
    first, *lines = Path("c.txt").read_text().splitlines()
    assert re.fullmatch(r"[\d.]+ # model-fingerprint \w{16}", first)  # HPVM reads only the number
    line = r"\+{5}|-{5}|[\w-]+( -?[\d.]+){4}|\d+ cpu( \w+ (fp32|perf|samp) \d+)+"
    assert all(re.fullmatch(line, text) for text in lines)
    assert not list(Path().glob("*.safetensors"))


def interrupt_tuning(samples, number, records=1):
    """The signal comes once the journal has so many results."""
    command = [os.environ["LEEWAY_COMMAND"], "tune", MODEL, *samples, "--max-loss=5", "-oc.txt"]
    journal = Path("c.txt.resume")
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as job:
        while not journal.exists() or journal.read_text().count("\n") <= records:
            assert job.poll() is None
            time.sleep(0.01)
        job.send_signal(number)
        message = job.stderr.read()
    assert job.returncode == -number
    assert not list(Path().glob("*.part"))
    return message


def test_a_killed_tuning_resumes_without_measuring_anything_twice(leeway, samples):
    interrupt_tuning(samples, signal.SIGKILL, records=25)
    journal = Path("c.txt.resume")
    before = journal.read_text() + '["a line that was cut sh'
    journal.write_text(before)
    flags = ["tune", MODEL, *samples, "--max-loss=5", "-oc.txt", "--resume"]
    assert "cannot be resumed" in leeway(*flags, "--seed=7", status=1).stderr
    assert journal.read_text() == before
    os.link(journal, "kept")
    leeway(*flags, "--time-limit=8")
    text = Path("kept").read_text()
    keys = re.findall(r'(?m)^\["(\w{16})"', text)
    assert text.startswith(before)
    assert len(keys) == len(set(keys)) > before.count("\n")


def test_only_an_unfinished_tuning_leaves_its_journal(leeway, samples):
    flags = [
        "tune",
        MODEL,
        *samples,
        "--samples=40",
        "--max-loss=50",
        "--knobs=integers",
        "-oc.txt",
    ]
    assert "nothing to resume" in leeway(*flags, "--resume").stderr
    assert not Path("c.txt.resume").exists()
    Path("c.txt.resume").write_text("my own notes")
    assert "is in the way" in leeway(*flags, status=1).stderr
    assert Path("c.txt.resume").read_text() == "my own notes"


def test_it_says_when_it_was_starved(leeway, samples):
    cpu = str(min(os.sched_getaffinity(0)))
    command = ["taskset", "-c", cpu, os.environ["LEEWAY_COMMAND"], "tune", MODEL, *samples]
    rivals = [
        subprocess.Popen(["taskset", "-c", cpu, "sh", "-c", "while :; do :; done"]) for _ in "ab"
    ]
    try:
        flags = ["--max-loss=5", "--time-limit=5", "-oc.txt"]
        done = subprocess.run([*command, *flags], capture_output=True, text=True, check=True)
    finally:
        for rival in rivals:
            rival.kill()
            rival.wait()
    assert "of its CPU time" in done.stderr


def test_an_interrupt_keeps_the_front_so_far(leeway, samples):
    assert "interrupted" in interrupt_tuning(samples, signal.SIGINT)
    leeway("run", MODEL, *samples, "-cc.txt")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP])
def test_an_interrupted_search_replaces_no_front(leeway, samples, number):
    good = (ROOT / "configs" / "fashion-linked.txt").read_text()
    Path("c.txt").write_text(good)
    message = interrupt_tuning(samples, number)
    assert "c.txt is unchanged" in message
    assert Path("c.txt").read_text() == good
    assert Path("c.partial.txt").exists() == ("is in c.partial.txt" in message)


def test_a_copy_of_a_replaced_config_keeps_its_weights(leeway, samples):
    profile = ["profile", *samples, "--samples=8", "-oc.txt", "-c"]
    small = ROOT / "tests" / "fixtures" / "0.1.0"
    leeway(
        "profile",
        small / "model.onnx",
        "-i",
        small / "x.npy",
        "-c",
        small / "tuned.txt",
        "-oc.txt",
        "--measure=top1",
    )
    Path("old.txt").write_text(Path("c.txt").read_text())
    Path("fashion.safetensors").symlink_to(ROOT / "configs" / "fashion.safetensors")
    first_block = (ROOT / "configs" / "fashion.txt").read_text().split("-----")[0]
    Path("new.txt").write_text(f"{first_block}-----\n")
    leeway(*profile, "new.txt", MODEL)
    assert "weights c-2.safetensors" in Path("c.txt").read_text()
    leeway(
        "tune",
        MODEL,
        *samples,
        "--max-loss=30",
        "--time-limit=3",
        "--knobs=channels,refit",
        "-oc.txt",
    )
    assert Path("c-2.safetensors").read_bytes() == Path("fashion.safetensors").read_bytes()
    leeway(
        "run", small / "model.onnx", "-i", small / "x.npy", "-cold.txt", "--use=conf1", "-oz.npy"
    )
    np.testing.assert_allclose(np.load("z.npy"), np.load(small / "conf1.npy"), atol=1e-4)


@pytest.fixture
def three_heads(leeway):
    g = Graph(x=["N", 3, 12, 12], gain=[1])
    body = g.op("Relu", g.op("Conv", g.op("Mul", "x", "gain"), g.floats(16, 3, 5, 5), pads=[2] * 4))
    classes = g.op("Gemm", g.op("Flatten", body), g.floats(16 * 144, 6))
    heads = [g.op("Conv", body, g.floats(channels, 16, 1, 1)) for channels in (5, 3)]
    np.save("x.npy", g.floats(41, 3, 12, 12))
    np.save("gain.npy", np.float32([2]))
    return g, [classes, *heads], ["-ix.npy", "-igain.npy"]


def test_a_model_that_cannot_be_emitted_tunes_too(leeway, three_heads):
    g, outputs, inputs = three_heads
    flags = [g.save(*outputs), *inputs, "--max-loss=20", "--time-limit=4", "-oc.txt"]
    measures = ["--measure=error", f"--measure={outputs[0]}=top1,{outputs[1]}=pixels"]
    done = leeway("tune", *flags, *measures)
    assert "top-1 agreement, agreement per pixel, relative error" in done.stdout
    leeway("run", "model.onnx", *inputs, "-cc.txt", "--policy=iterate", "-b2")


def test_profile_changes_only_the_figures(leeway, samples):
    ops = "1 gpu conv fp32 11 # first\r\n2 cpu conv {}\r\n3 cpu conv fp32 1\r\n4 cpu mul fp32 1\r\n"
    block = "+++++\r\n{} 9 1.5 1 0 7 8 # note\r\n" + ops + "-----\r\n"
    text = "# mine\r\n" + block.format("a", "fp32 1") + block.format("b", "perf 123")
    Path("in.txt").write_bytes(text.encode())
    done = leeway("profile", MODEL, *samples, "-cin.txt", "-oout.txt", "--json")
    figures = r"(?m)^([ab])( \S+){4}|^[\d.]+ # model-fingerprint \w+\r\n"
    assert re.sub(figures, r"\1", Path("out.txt").read_bytes().decode()) == re.sub(
        figures, r"\1", text
    )
    for point in json.loads(done.stdout)["configs"]:
        accuracy, _ = run_config(leeway, MODEL, "in.txt", point["name"], *samples)
        assert point["accuracy"] == pytest.approx(accuracy, abs=0.006)
        assert point["speedup"] != 9


def test_full_int8_is_measured_only_where_it_runs(leeway, samples):
    layers = json.loads(leeway("info", MODEL, "--json").stdout)["model"]
    kinds = ["conv"] * layers["convolutions"] + ["mul"] * layers["products"]
    blocks = (
        f"+++++\n{knob} 1 1 90 0\n"
        + "".join(f"{i + 1} cpu {kind} {knob} 0\n" for i, kind in enumerate(kinds))
        + "-----\n"
        for knob in ("fp32", "int8_full")
    )
    Path("in.txt").write_text("leeway-config 1\n" + "".join(blocks))
    job = MODEL, *samples, "-cin.txt"
    table = leeway("run", *job, "--use=int8_full", "--per-op", LEEWAY_ISA="portable").stdout
    assert re.search(r"(direct|winograd) \S+ int8", table)
    leeway("profile", *job, "-oout.txt", LEEWAY_ISA="portable")
    if " avx2 " in Path("/proc/cpuinfo").read_text():
        refusal = leeway("profile", *job, "-oother.txt", status=1, LEEWAY_ISA="avx2").stderr
        assert "config 'int8_full' has int8_full" in refusal


def test_profile_takes_the_weights_along(leeway, samples):
    Path("far").mkdir()
    tuned = ROOT / "configs" / "fashion.txt"
    leeway("profile", MODEL, *samples, "--samples=16", "-c", tuned, "-ofar/copy.txt")
    assert (
        Path("far/copy.safetensors").read_bytes() == tuned.with_suffix(".safetensors").read_bytes()
    )
    text = Path("far/copy.txt").read_text()
    assert text.count("# Measured") == 1
    assert text.count("loss-interval") == text.count("+++++") - 1
    leeway("run", MODEL, *samples, "-cfar/copy.txt", "--policy=iterate")


def test_doubtful_samples_get_a_warning(leeway, samples):
    flags = ["--max-loss=1", "--time-limit=0.5", "--knobs=integers", "-oc.txt"]
    np.save("x.npy", np.load("x.npy") * 0)
    assert "too few" in leeway("tune", MODEL, *samples, "--samples=50", *flags).stderr
    assert "near chance" in leeway("tune", MODEL, *samples, *flags).stderr
    assert "the same class" in leeway("tune", MODEL, "-ix.npy", "--measure=top1", *flags).stderr


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["-oc.txt"], 2, "--max-loss is missing"),
        (["--max-loss=1"], 2, "-o CONFIG is missing"),
        (["--max-loss=1", "-oc.txt", "--knobs=hpvm,magic"], 2, "'magic' is not among"),
        (["--max-loss=1", "-oc.txt", "--time-limit=soon"], 2, "'soon' is not a time"),
        (["--max-loss=1", "-oc.txt", "--measure=psnr"], 2, "not among the measures"),
        (["--max-loss=1", "-oc.txt", "--samples=3"], 1, "at least 4"),
        (["--max-loss=1", "-oabsent/c.txt"], 1, "absent/c.txt: cannot write"),
        (["--max-loss=1", "-oc.txt", "--report=c.txt"], 1, "c.txt"),
        (["--max-loss=1", "-oc.txt", "--also=absent.onnx"], 1, "absent.onnx"),
        (["--max-loss=1", "-ox.npy"], 1, "reads this file"),
    ],
)
def test_bad_requests_fail_before_the_work(leeway, samples, flags, status, message):
    assert message in leeway("tune", MODEL, *samples, *flags, status=status).stderr
    assert sorted(path.name for path in Path().iterdir()) == ["x.npy", "y.npy"]


def test_the_plot_has_every_point_and_keeps_names_as_text(leeway):
    names = ["base", "<script>&", "beaten"]
    figures = ["1 1 90 0", "2 1 89 1", "1.5 1 88 2"]
    blocks = [f"+++++\n{name} {row}\n-----\n" for name, row in zip(names, figures, strict=True)]
    Path("c.txt").write_text("".join(blocks))
    leeway("front", "c.txt", "--svg", "c.svg")
    dots = ElementTree.parse("c.svg").findall(".//{*}circle/{*}title")
    assert {dot.text.split(":")[0] for dot in dots} == set(names)


def test_no_other_file_of_weights_is_replaced(leeway, samples):
    Path("model.safetensors").write_text("another's")
    profile = ["profile", MODEL, *samples, "--samples=8", "-c"]
    for source in (ROOT / "configs" / "fashion.txt", "model.txt"):
        leeway(*profile, source, "-omodel.txt")
    assert Path("model.safetensors").read_text() == "another's"
    assert len(list(Path().glob("*.safetensors"))) == 2
    done = leeway(*profile, "model.txt", "-omodel-2.safetensors", status=1)
    assert "will not write it" in done.stderr


def test_samples_that_give_nan_are_refused(leeway):
    g = Graph(x=["N", 6])
    model, x = g.save(g.op("Gemm", "x", g.floats(6, 4))), g.floats(40, 6)
    x[17, 2] = np.nan
    np.save("x.npy", x)
    done = leeway("tune", model, "-ix.npy", "--max-loss=1", "-oc.txt", status=1)
    assert "NaN for sample 17" in done.stderr
