"""Leeway inside an application: the binding's cost, converting frames, and a long run."""

import json
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import numpy as np
from numpy.typing import NDArray
from PIL import Image

import leeway
from engines import Engine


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
