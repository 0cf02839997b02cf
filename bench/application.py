"""Leeway inside an application: the binding's cost, a disturbed camera loop, and a long run."""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, median
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

import leeway
from engines import Engine

MISS_RATE = 0.02
PHASES = ("calm", "rival", "gap", "stop", "rival", "calm")
QUEUED_FRAMES = 2  # that a camera's driver keeps for a reader who is behind

Frame = NDArray[np.uint8]


def overhead_rows() -> list[list[str]]:
    """A call's wall time, less the time that the library reports for the batch."""
    session = leeway.InferenceSession(
        leeway.demo.MODEL, leeway.demo.CONFIGS, threads=1, deadline_ms=1e3
    )
    image = leeway.demo.images()[:1]
    frame = image[0, 0]
    calls: dict[str, Callable[[], leeway.Outputs]] = {
        "run": lambda: session.run(None, {"image": image}),
        "run_frames": lambda: session.run_frames(frame),
    }
    rows = []
    for name, call in calls.items():
        extra = []
        for _ in range(3000):
            start = time.perf_counter()
            result = call()
            extra.append(1e6 * (time.perf_counter() - start) - 1e3 * result.report.ms)
        rows.append([f"`{name}`", f"{median(extra):.1f}", f"{np.quantile(extra, 0.99):.1f}"])
    return rows


def conversion_row(model: Path, picture: Path, width: int, height: int) -> list[str]:
    image = Image.open(picture).convert("RGB").resize((width, height))
    frame, session = np.asarray(image), leeway.Model(model)
    mean, scale = (
        np.array(each, np.float32) for each in (leeway.IMAGENET.mean, leeway.IMAGENET.scale)
    )
    middle = ((width - height) // 2, 0, (width + height) // 2, height)

    def by_pillow() -> NDArray[np.float32]:
        scaled = np.asarray(image.resize((224, 224), Image.Resampling.BILINEAR, middle))
        return np.ascontiguousarray(((scaled - mean) * scale).transpose(2, 0, 1))

    def by_leeway() -> NDArray[np.float32]:
        return leeway.IMAGENET.convert(session, [frame])

    turns = []
    for _ in range(101):
        stamps = [time.perf_counter()]
        for convert in (by_leeway, by_pillow):
            convert()
            stamps.append(time.perf_counter())
        turns.append(1e3 * np.diff(stamps))
    ratio = median(theirs / ours for ours, theirs in turns)
    return [f"{width}x{height}", *(f"{ms:.2f}" for ms in np.median(turns, 0)), f"{ratio:.1f}x"]


def agreement_row(command: Path, model: Path, folder: Path, peer: Engine) -> list[str]:
    """The peer's pictures go through Pillow, as torchvision's would."""
    flags = ["--resize=256", "--imagenet", "--top=1", "--json", f"--labels={folder / 'labels.txt'}"]
    summary = json.loads(subprocess.check_output([command, "run", model, "-i", folder, *flags]))
    agreed = 0
    for answer in summary["answers"]:
        image = Image.open(folder / answer["file"]).convert("RGB")
        pixels = np.asarray(image.resize((256, 256), Image.Resampling.BILINEAR))[16:240, 16:240]
        normal = (pixels / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
        scores = peer(np.ascontiguousarray(normal.transpose(2, 0, 1)[None], np.float32))
        agreed += int(scores.argmax() == answer["top"][0]["class"])
    return [model.stem, f"{agreed} of {summary['samples']}", f"{summary['accuracy']:.1f}%"]


@contextmanager
def disturbed(phase: str, seconds: float) -> Iterator[None]:
    """Other processes inherit this one's single CPU."""
    commands = {
        "rival": "while :; do :; done",
        "stop": f"sleep {seconds / 2}; kill -STOP $PPID; sleep 0.5; kill -CONT $PPID",
    }
    time.sleep(1 if phase == "gap" else 0)
    other = subprocess.Popen(["sh", "-c", commands[phase]]) if phase in commands else None
    try:
        yield
    finally:
        if other:
            other.send_signal(signal.SIGKILL if phase == "rival" else signal.SIGCONT)
            other.wait()


@dataclass(frozen=True)
class Camera:
    session: leeway.InferenceSession
    frame: Frame
    period: float

    def film(self, count: int, deadline: float) -> list[leeway.Report | None]:
        """None for a frame that was refused as stale."""
        reports: list[leeway.Report | None] = []
        captured = time.monotonic()
        for _ in range(count):
            captured += self.period
            behind = (time.monotonic() - captured) // self.period
            captured += max(behind - QUEUED_FRAMES + 1, 0) * self.period
            time.sleep(max(captured - time.monotonic(), 0))
            try:
                times: dict[str, Any] = {"ready": captured, "due": captured + deadline}
                reports.append(
                    self.session.run_frames(self.frame, refuse_stale=True, bgr=True, **times).report
                )
            except leeway.StaleError:
                reports.append(None)
        return reports


def camera_row(
    name: str, model: Path, configs: Path, frame: Frame, factor: float, seconds: float
) -> list[str]:
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(allowed)})
    session = leeway.InferenceSession(model, configs, miss_rate=MISS_RATE, frames=leeway.Frames())
    camera = Camera(session, frame, max(2.5 * session.time_baseline() / 1e3, 0.01))
    usual = median(report.ms for report in camera.film(50, 1e3) if report) / 1e3
    count = max(round(seconds / len(PHASES) / camera.period), 50)
    phases = []
    for phase in PHASES:
        with disturbed(phase, count * camera.period):
            phases.append((phase, camera.film(count, factor * usual)))
    os.sched_setaffinity(0, allowed)
    calm, beside = (
        [r for phase, some in phases if (phase == "rival") == rival for r in some]
        for rival in (False, True)
    )

    def late(reports: list[leeway.Report | None]) -> str:
        return f"{100 * fmean(not report or report.missed for report in reports):.1f}%"

    exact = fmean(bool(report and report.config == "exact") for report in calm)
    loss = fmean(report.expected_loss for report in beside if report)
    times = f"{1e3 * camera.period:.3g} / {1e3 * usual:.3g} / {1e3 * factor * usual:.3g}"
    return [
        name,
        times,
        f"{len(calm) + len(beside)}",
        f"**{late(calm + beside)}**",
        late(beside),
        f"**{100 * exact:.1f}%**",
        f"{loss:.2f}",
    ]


def resident_kib() -> int:
    fields = Path("/proc/self/status").read_text().split()
    return int(fields[fields.index("VmRSS:") + 1])


def soak_rows(frames: int) -> list[list[str]]:
    """Each frame's deadline is drawn afresh, so nearly every one changes the config."""
    session = leeway.InferenceSession(leeway.demo.MODEL, leeway.demo.CONFIGS, threads=1)
    images, random = leeway.demo.images()[:, 0], np.random.default_rng(0)
    baseline = session.time_baseline() / 1e3
    rows, last, switches = [], "", 0
    for number in range(1, frames + 1):
        due = time.monotonic() + baseline * random.uniform(0.05, 0.4) * (1 if number % 50 else 9)
        config = session.run_frames(images[number % len(images)], due=due).report.config
        last, switches = config, switches + (config != last)
        if number % 1000 == 0:
            session.metrics()
        if number in (frames // 100, frames // 10, frames):
            rows.append([f"{number:,}", f"{switches:,}", f"{resident_kib():,}"])
            print(f"{number} frames", file=sys.stderr)
    return rows
