"""Perforation and sampling against exact: on single layers, and as HPVM published them."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import onnx

import networks
from engines import Floats, LeewayEngine, Setup
from stopwatch import speedup, time_in_turn
from tables import print_table
from workloads import Workloads, cached

KNOBS = (*(f"perf {n}" for n in (121, 123, 125, 128, 131, 135)), "samp 231", "samp 233", "samp 236")
# Channels, and the sides of the image and the filter.
LAYERS = ((64, 32, 5), (64, 32, 3), (16, 32, 3), (256, 8, 3), (512, 2, 3), (256, 14, 1))


def speedups(
    model: Path, config: Path, names: Sequence[str], batch: Floats, seconds: float
) -> list[float]:
    """Of each config against the first."""
    ours = LeewayEngine(Setup("leeway", str(model), batch.shape, 1, config=str(config)))
    times = time_in_turn({name: ours.under(name) for name in names}, [batch], seconds, 1)
    return [speedup(times, name, names[0]) for name in names[1:]]


def save_layer(shape: tuple[int, int, int], path: Path) -> None:
    onnx.save(networks.single_layer(*shape), path)


def print_layers(cache: Path, seconds: float) -> None:
    """The time is that of a whole model of one layer, with its two changes of layout."""
    knobs = {knob.replace(" ", ""): knob for knob in ("fp32 1", *KNOBS)}
    config, rows = cache / "knobs.txt", []
    blocks = (f"+++++\n{name} 1 1 0 0\n1 cpu conv {knob}\n-----\n" for name, knob in knobs.items())
    config.write_text("leeway-config 1\n" + "".join(blocks))
    for shape in LAYERS:
        channels, side, size = shape
        model = cached(cache / f"layer-{channels}-{side}-{size}.onnx", partial(save_layer, shape))
        batch = np.random.default_rng(0).random((8, channels, side, side), np.float32)
        ratios = speedups(model, config, list(knobs), batch, seconds)
        rows.append([f"{size}x{size}, {channels} on {side}x{side}", *(f"{r:.2f}" for r in ratios)])
    print_table("Speedups of one layer, at batch 8", ("Filter, channels", *KNOBS), rows)


def print_published(workloads: Workloads, data: Path, seconds: float) -> None:
    lines = (data / "hpvm/configs/vgg16_cifar10.txt").read_text().splitlines()
    names = [lines[i + 1].split()[0] for i, line in enumerate(lines) if line == "+++++"]
    config = workloads.cache / "published.txt"
    config.write_text("".join(f"{line}\n" for line in lines if "softmax" not in line))
    batch = workloads.images("vgg16").pixels[:16]
    ratios = speedups(workloads.model("vgg16"), config, names, batch, seconds)
    row = [str(len(ratios)), *(f"{r:.2f}x" for r in (min(ratios), median(ratios), max(ratios)))]
    print_table("HPVM's configs for VGG-16", ("Configs", "Slowest", "Median", "Fastest"), [row])
