"""Tunes models with the command, as a user would, and holds the fronts to unseen samples."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from detections import detect, precisions
from engines import PEERS, Engine, LeewayEngine, Setup, create
from processes import measure_run
from stopwatch import fastest, speedup, time_in_turn
from tables import accuracy, batches_of, print_table
from transformer_tables import REDUCED_PEERS, peer_setups
from workloads import Images, Workloads

CIFAR_MODELS = ("resnet20", "resnet56", "resnet8_mlperf", "dwnet_gelu", "lenet5")


@dataclass(frozen=True)
class Job:
    model: str
    batch: int
    max_loss: float = 10
    minutes: int = 5
    siblings: tuple[str, ...] = ()


# The stated loss of a sibling is uncertain by several points, so its limit must be wider.
JOBS = (
    Job("resnet18", 1),
    Job("resnet50", 1, 20, 10, ("resnet18",)),
    Job("yolox_nano", 1, 20),
    Job("vit_base", 1, 6, 10),
    Job("resnet20", 64, 10, 2),
    Job("resnet56", 64, 10, 4),
)


@dataclass(frozen=True)
class Point:
    name: str
    speedup: float
    loss: float
    bound: float  # the upper end of its interval, against which limits are held


@dataclass(frozen=True)
class Tuning:
    points: list[Point]  # the baseline first
    seconds: float
    peak_mib: float


def tune(
    leeway: Path, workloads: Workloads, job: Job, images: Images, to: Path, *flags: str
) -> Tuning:
    with tempfile.TemporaryDirectory() as folder:
        pixels, labels = Path(folder) / "x.npy", Path(folder) / "y.npy"
        np.save(pixels, images.pixels)
        np.save(labels, images.labels)
        command: list[str | Path] = [leeway, "tune", workloads.model(job.model), "--input", pixels]
        command += [f"--labels={labels}" if len(images.labels) else "--measure=boxes:yolox"]
        command += [f"--also={workloads.model(name)}" for name in job.siblings]
        command += [f"--batch={job.batch}", "--threads=1", f"--max-loss={job.max_loss}"]
        to.with_suffix(".safetensors").unlink(missing_ok=True)
        run = measure_run([*command, f"--time-limit={job.minutes}m", *flags, "--json", "-o", to])
    points = [
        Point(p["name"], p["speedup"], p["loss"], (p["loss_interval"] or [0, 0])[1])
        for p in json.loads(run.output)["configs"]
    ]
    return Tuning(points, run.seconds, run.peak_mib)


def scorer(exact: Engine, images: Images, batch: int) -> Callable[[Engine], float]:
    """The points that an engine loses: of top-1, or of mAP against the exact engine's boxes."""
    if len(images.labels):
        baseline = accuracy(exact, images, batch)
        return lambda engine: baseline - accuracy(engine, images, batch)
    pixels, labels = images.pixels, detect(exact, images.pixels)
    return lambda engine: 100 - precisions(detect(engine, pixels), labels, len(pixels))[0].mean()


def peers_for(workloads: Workloads, job: Job, exact: Setup) -> dict[str, Setup]:
    if job.model == "vit_base":
        return {name: peer_setups(workloads, job.model, 1)[name] for name in REDUCED_PEERS}
    quantised = replace(exact, model=str(workloads.quantised_model(job.model)))
    return {peer: replace(quantised, engine=peer) for peer in PEERS}


def print_front(leeway: Path, workloads: Workloads, job: Job, seconds: float) -> None:
    """Every point is scored on images that the tuner has not seen, and timed afresh."""
    known, unseen = workloads.tuning_and_test_images(job.model)
    config = workloads.cache / f"{job.model}.txt"
    tuning = tune(leeway, workloads, job, known, config, f"--report={config.with_suffix('.html')}")
    subprocess.run(
        [leeway, "front", config, "--svg", config.with_suffix(".svg")],
        capture_output=True,
        check=True,
    )
    batches = batches_of(unseen.pixels[:256], job.batch)
    exact = Setup("leeway", str(workloads.model(job.model)), batches[0].shape, 1)
    peers = {name: create(setup) for name, setup in peers_for(workloads, job, exact).items()}
    ours = LeewayEngine(replace(exact, config=str(config)))
    engines = {point.name: ours.under(point.name) for point in tuning.points}
    times = time_in_turn(peers | engines, batches, seconds, 1)
    rivals = ["exact", fastest(times, list(peers))]
    ours = LeewayEngine(replace(exact, config=str(config), threads=0))
    loss_of = scorer(ours.under("exact"), unseen, job.batch)
    rows = [
        [
            point.name,
            f"{point.loss:.2f}",
            f"{point.bound:.2f}",
            f"{loss_of(ours.under(point.name)):.2f}",
            f"{point.speedup:.2f}x",
            *(f"{speedup(times, point.name, rival):.2f}x" for rival in rivals),
        ]
        for point in tuning.points[1:]
    ]
    title = (
        f"{job.model}, {job.batch}: tuned in {tuning.seconds:.0f} s and {tuning.peak_mib:.0f} MiB"
    )
    header = (
        "Config",
        "Stated loss",
        "Upper end",
        "Unseen loss",
        "Stated speedup",
        "Fresh speedup",
    )
    print_table(title, (*header, "Against the faster int8 peer"), rows)


def limit_row(leeway: Path, workloads: Workloads, model: str) -> list[str]:
    """Short tunings on random parts of the samples, each with a limit that bites."""
    known, unseen = workloads.tuning_and_test_images(model)
    config = workloads.cache / "limit.txt"
    exact = Setup("leeway", str(workloads.model(model)), (64, *unseen.pixels.shape[1:]), 0)
    loss_of = scorer(create(exact), unseen, 64)
    cells, exceeded = [], 0
    cases = [(200, 2), (200, 5), (500, 1), (500, 3), (1000, 1), (1000, 5), (3000, 1), (3000, 2)]
    for seed, (count, limit) in enumerate(cases):
        chosen = np.random.default_rng(seed).permutation(len(known.labels))[:count]
        images = replace(known, pixels=known.pixels[chosen], labels=known.labels[chosen])
        flags = f"--seed={seed}", "--time-limit=12s"
        best = tune(leeway, workloads, Job(model, 64, limit), images, config, *flags).points[-1]
        loss = loss_of(LeewayEngine(replace(exact, config=str(config))).under(best.name))
        exceeded += loss > limit
        cells.append(f"{loss:.2f} of {limit} at {best.speedup:.1f}x")
        print(f"{model} on {count}: {best}, {cells[-1]}", file=sys.stderr, flush=True)
    return [model, f"{exceeded} of {len(cases)}", ", ".join(cells)]


def print_limits(leeway: Path, workloads: Workloads, models: Sequence[str]) -> None:
    rows = [limit_row(leeway, workloads, model) for model in CIFAR_MODELS if model in models]
    header = ("Model", "Beyond the limit", "Unseen losses, with 200 to 3,000 samples")
    print_table("The fastest config that a limit admits", header, rows)
