"""Paced frames at batch 1, for real: beside a rival's bursts, and two sessions on two cores."""

import os
import signal
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count, cycle, pairwise
from pathlib import Path
from statistics import fmean, median
from typing import Any

import leeway
import tuned
from engines import Setup, create
from tables import batches_of, print_table
from workloads import Workloads

# The limits on the loss, under which their fronts are tuned. Each must pass a speedup of 2.
MODELS = {"resnet18": 10, "yolox_nano": 70}
DEADLINE = 1.4  # times the exact model's median
FALLING_CLOCK = (100, 80, 65, 50, 100)  # percent
SECONDS_AT_A_CLOCK = 1.5


@dataclass(frozen=True)
class Frame:
    seconds: float  # from its arrival
    report: leeway.Report | None

    @property
    def is_exact(self) -> bool:
        r = self.report
        return bool(r and r.config == "exact" and not r.route and not r.restarted)


Runner = Callable[[float], leeway.Report | None]  # takes the time of the frame's arrival


def film(run: Runner, frames: int, period: float, start: float = 0) -> list[Frame]:
    start, done = start or time.monotonic(), []
    for arrival in (start + period * number for number in range(frames)):
        time.sleep(max(arrival - time.monotonic(), 0))
        report = run(arrival)
        done.append(Frame(time.monotonic() - arrival, report))
    return done


RIVAL = """
import os, random, sys, time
draws = random.Random(0)
while True:
    os.sched_setaffinity(0, {int(draws.choice(sys.argv[1:]))})
    end = time.monotonic() + draws.uniform(0.1, 0.3)
    while time.monotonic() < end:
        pass
    time.sleep(draws.uniform(0.1, 0.5))
"""


@contextmanager
def rival_on(cpus: list[int]) -> Iterator[subprocess.Popen[bytes]]:
    """It spins in bursts, each on one of the CPUs."""
    with subprocess.Popen([sys.executable, "-c", RIVAL, *map(str, cpus)]) as rival:
        try:
            yield rival
        finally:
            rival.kill()


@contextmanager
def kept_to(cpus: list[int]) -> Iterator[None]:
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cpus)
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


class Camera:
    def __init__(self, command: Path, workloads: Workloads, model: str) -> None:
        known, unseen = workloads.tuning_and_test_images(model)
        self.workloads, self.model = workloads, model
        self.front = workloads.cache / f"{model}-within-{MODELS[model]}.txt"
        self.pictures = batches_of(unseen.pixels[:32], 1)
        if not self.front.exists():
            tuned.tune(command, workloads, tuned.Job(model, 1, MODELS[model]), known, self.front)

    def runner(self, deadline: float = 0, **options: Any) -> Runner:
        """Without a deadline it runs the exact model."""
        session = leeway.InferenceSession(
            self.workloads.model(self.model),
            self.front if deadline else None,
            batch=1,
            deadline_ms=1e3 * deadline,
            **options,
        )
        pictures = cycle(self.pictures)
        return lambda ready: session.run(None, next(pictures), ready=ready).report

    def peer(self, threads: int) -> Runner:
        model = str(self.workloads.quantised_model(self.model))
        engine = create(Setup("onnxruntime", model, self.pictures[0].shape, threads))
        pictures = cycle(self.pictures)

        def run(_: float) -> None:
            engine(next(pictures))

        run(0)
        return run


def usual_seconds(exact: Runner) -> float:
    period = 2 * film(exact, 2, 0)[-1].seconds
    return median(frame.seconds for frame in film(exact, 30, period))


def late(frames: list[Frame], deadline: float) -> str:
    return f"{100 * fmean(f.seconds > deadline for f in frames):.1f}%" if frames else "none"


def stated_loss(frames: list[Frame]) -> float:
    return fmean(f.report.expected_loss for f in frames if f.report)


def burst_row(
    camera: Camera, title: str, cpus: list[int], seconds: float, **options: Any
) -> list[str]:
    """Leeway and the peer take turns of a second. Exact frames between the turns show whether
    the machine itself keeps its speed: a turn without the rival counts only if all of them fit."""
    with kept_to(cpus), rival_on(cpus) as rival:
        rival.send_signal(signal.SIGSTOP)
        exact = camera.runner(threads=options["threads"])
        deadline = DEADLINE * usual_seconds(exact)
        period = max(1 / 30, 1.1 * deadline)
        runners = camera.runner(deadline, **options), camera.peer(options["threads"])
        turn = round(1 / period)
        frames: dict[tuple[int, bool], list[Frame]] = {
            (i, busy): [] for i in (0, 1) for busy in (False, True)
        }

        def fits() -> bool:
            return all(frame.seconds <= deadline for frame in film(exact, 3, period))

        end = time.monotonic() + seconds
        for number in count():
            if time.monotonic() > end:
                break
            who = int(number % 4 == 1)
            rival.send_signal(signal.SIGCONT)
            frames[who, True] += film(runners[who], 2 * turn, period)
            rival.send_signal(signal.SIGSTOP)
            if title == "One core":
                film(runners[who], 3, period)
                fit, calm = fits(), film(runners[who], turn, period)
                frames[who, False] += calm if fits() and fit else []
    busy, calm = frames[0, True], frames[0, False]
    causes = Counter(f.report.cause for f in busy if f.report and f.report.cause)
    return [
        f"{camera.model}, {1e3 * deadline:.1f} ms",
        title,
        f"{late(busy, deadline)} of {len(busy)}",
        late(frames[1, True], deadline),
        f"{stated_loss(busy):.2f}",
        f"{100 * fmean(f.is_exact for f in busy):.0f}%",
        f"{late(calm, deadline)} of {len(calm)}" if calm else "",
        late(frames[1, False], deadline) if calm else "",
        f"{100 * fmean(f.is_exact for f in calm):.1f}%" if calm else "",
        ", ".join(f"{cause} {times}" for cause, times in causes.most_common(3)),
    ]


def print_bursts(command: Path, workloads: Workloads, seconds: float) -> None:
    two, rows = sorted(os.sched_getaffinity(0))[-2:], []
    for camera in (Camera(command, workloads, model) for model in MODELS):
        rows.append(burst_row(camera, "One core", two[-1:], 10 * seconds, threads=1))
        rows.append(burst_row(camera, "A core to move to", two, 2 * seconds, threads=1))
        rows.append(burst_row(camera, "Two threads", two, 2 * seconds, threads=2))
        try:
            options = {"threads": 1, "realtime": True}
            rows.append(burst_row(camera, "One core, real-time", two[-1:], 2 * seconds, **options))
        except leeway.UnsupportedError as error:
            print(error)
    header = ("Model, deadline", "Setting", "Late in bursts", "ONNX Runtime int8", "Stated loss")
    calm = ("Exact", "Late when calm", "ONNX Runtime int8", "Exact when calm", "Causes")
    print_table("Paced frames beside a rival's bursts", (*header, *calm), rows)


def write_falling_clock(path: Path, period: float) -> int:
    """Gives the number of frames in the trace."""
    ends = [round(i * SECONDS_AT_A_CLOCK / period) for i in range(len(FALLING_CLOCK) + 1)]
    steps = zip(pairwise(ends), FALLING_CLOCK, strict=True)
    path.write_text("".join(f"{end - start} {percent}e7\n" for (start, end), percent in steps))
    return ends[-1]


def print_two_sessions(command: Path, workloads: Workloads, turns: int) -> None:
    """Each has a camera of its own, and must finish a frame before the next comes."""
    two = sorted(os.sched_getaffinity(0))[-2:]
    cameras = [Camera(command, workloads, model) for model in MODELS]
    deadlines = [DEADLINE * usual_seconds(camera.runner(threads=1)) for camera in cameras]
    traces = [workloads.cache / f"{model}-clock.txt" for model in MODELS]
    lengths = list(map(write_falling_clock, traces, deadlines))
    settings: dict[str, list[dict[str, Any]]] = {
        "One scheduler": [{"threads": 2, "scheduler": leeway.Scheduler()}] * 2,
        "Separate, each on both cores": [{"threads": 2}] * 2,
        "Separate, on a core each": [{"threads": 1, "cpus": [cpu]} for cpu in two],
    }
    frames: dict[str, list[list[Frame]]] = {title: [[], []] for title in settings}
    with kept_to(two), ThreadPoolExecutor(2) as pool:
        runners = {
            title: [cameras[i].runner(deadlines[i], clock=traces[i], **options[i]) for i in (0, 1)]
            for title, options in settings.items()
        }
        for title in list(settings) * turns:
            starts = [time.monotonic() + 0.1] * 2
            for i, own in enumerate(pool.map(film, runners[title], lengths, deadlines, starts)):
                frames[title][i] += own
    rows = [
        [
            title,
            " / ".join(map(late, both, deadlines)),
            " / ".join(f"{stated_loss(own):.2f}" for own in both),
            f"{sum(map(stated_loss, both)):.2f}",
        ]
        for title, both in frames.items()
    ]
    times = " / ".join(f"{1e3 * deadline:.1f}" for deadline in deadlines)
    title = f"{' / '.join(MODELS)} in {times} ms, under a simulated clock"
    print_table(title, ("Control", "Late", "Stated loss", "In sum"), rows)
