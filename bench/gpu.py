"""Time Leeway and PyTorch in turn on a GPU, and tune ResNet-20 there. scripts/gpu-check runs it."""

import argparse
import json
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import torch

import networks
from engines import Engine, Floats, LeewayEngine, Setup
from stopwatch import fastest, speedup, time_in_turn
from tables import accuracy, batches_of, milliseconds, print_table
from torch_engine import TorchEngine
from tuned import Job, tune
from uniform_config import write_config
from workloads import Workloads

KNOBS = {"fp32": "fp32 1", "tf32": "tf32 0", "fp16": "fp16 1"}


def peer_row(
    args: argparse.Namespace, model: Path, batches: list[Floats], precision: str
) -> list[str]:
    """PyTorch runs in both layouts, and the faster counts."""
    config = write_config(model, KNOBS[precision], args.cache / "uniform.txt", "gpu")
    peers = {
        layout: TorchEngine(model, precision, layout == "NHWC", args.torch_device)
        for layout in ("NCHW", "NHWC")
    }
    engines: dict[str, Engine] = {
        "leeway": LeewayEngine(Setup("leeway", str(model), batches[0].shape, 0, str(config))),
        **peers,
    }
    exact = TorchEngine(model, "fp32", False, args.torch_device)(batches[0])
    errors = {
        name: abs(run(batches[0]) - exact).max() / abs(exact).max() for name, run in engines.items()
    }
    times = time_in_turn(engines, batches, 3, 1)
    peer = fastest(times, list(peers))
    return [
        f"{model.stem}, {args.batch}",
        precision,
        *milliseconds(times, list(engines)),
        f"**{speedup(times, 'leeway', peer):.2f}x**",
        f"{errors['leeway']:.0e} / {errors[peer]:.0e}",
    ]


def front_rows(args: argparse.Namespace, workloads: Workloads) -> list[list[str]]:
    known, unseen = (
        replace(each, pixels=each.pixels[: args.images], labels=each.labels[: args.images])
        for each in workloads.tuning_and_test_images("resnet20")
    )
    model, config = workloads.model("resnet20"), args.cache / "tuned.txt"
    limit = f"--time-limit={args.tuning_seconds}"
    points = tune(args.command, workloads, Job("resnet20", args.batch), known, config, limit).points
    ours = LeewayEngine(Setup("leeway", str(model), (args.batch,), 1, str(config)))
    engines = {point.name: ours.under(point.name) for point in points}
    scores = {name: accuracy(engine, unseen, args.batch) for name, engine in engines.items()}
    times = time_in_turn(engines, batches_of(unseen.pixels[:256], args.batch), 3, 1)
    return [
        [
            point.name,
            f"{point.loss:.2f}",
            f"{scores['exact'] - scores[point.name]:.2f}",
            f"{point.speedup:.2f}x",
            f"{speedup(times, point.name, 'exact'):.2f}x",
        ]
        for point in points
    ]


def compare(args: argparse.Namespace) -> None:
    info = json.loads(subprocess.check_output([args.command, "info", "--json"]))
    print(f"{info['gpu']}; PyTorch {torch.__version__} on {args.torch_device}. Medians, in ms.")
    workloads = Workloads(args.data, args.cache)
    cases = {workloads.model("resnet20"): workloads.images("resnet20").pixels[: 4 * args.batch]}
    if not args.small:
        seeded = args.cache / "resnet50_seeded.onnx"
        onnx.save(networks.seeded_resnet50(), seeded)
        cases[seeded] = np.random.default_rng(0).standard_normal(
            (args.batch, 3, 224, 224), np.float32
        )
    rows = [
        peer_row(args, model, batches_of(pixels, args.batch), precision)
        for model, pixels in cases.items()
        for precision in KNOBS
    ]
    header = ("Model, batch", "Precision", "Leeway", "PyTorch NCHW", "PyTorch NHWC")
    print_table("From host to host", (*header, "Against the faster", "Errors"), rows)
    header = ("Config", "Stated loss", "Unseen loss", "Stated speedup", "Fresh speedup")
    print_table("ResNet-20, tuned", header, front_rows(args, workloads))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the test data folder")
    parser.add_argument("--command", type=Path, required=True, help="the leeway command")
    parser.add_argument("--batch", type=int, default=64)
    parser.add_argument("--images", type=int, default=5000, help="to tune on, and to score on")
    parser.add_argument("--tuning-seconds", type=int, default=60)
    parser.add_argument("--small", action="store_true", help="leave out ResNet-50")
    parser.add_argument("--torch-device", default="cuda", help="cpu, to rehearse without a GPU")
    with tempfile.TemporaryDirectory() as cache:
        compare(parser.parse_args(namespace=argparse.Namespace(cache=Path(cache))))


if __name__ == "__main__":
    main()
