"""Leeway on a GPU: against its peers, tuned, beside a rival, and beside the cores.

scripts/gpu-check runs each section. A row that fails is reported, and the others still run.
"""

import argparse
import json
import os
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch

import leeway
from emitted import time_both_doors
from engines import Engine, Floats, Setup, create
from gpu_models import CLASSIFIERS, MODELS, GpuModels
from stopwatch import Times, speedup, time_in_turn
from tables import accuracy, batches_of, milliseconds, print_table
from torch_engine import TorchEngine, exact_outputs
from workloads import Workloads

Rows = list[list[str]]
PROVIDERS = {"TensorRT": "TensorrtExecutionProvider", "ONNX Runtime": "CUDAExecutionProvider"}
# It fills the GPU for a third of the time, in bursts of a quarter of a second.
RIVAL = """
import time, torch
x = torch.randn(4096, 4096, dtype=torch.half, device="cuda")
print(float((x @ x)[0, 0]), flush=True)
while True:
    end = time.monotonic() + 0.25
    while time.monotonic() < end:
        for _ in range(8):
            x @ x
        torch.cuda.synchronize()
    time.sleep(0.5)
"""


class Bench:
    def __init__(self, args: argparse.Namespace) -> None:
        self.args, self.device = args, args.torch_device
        self.models = GpuModels(Workloads(args.data, args.cache), args.weights)
        self.batch = max(args.batches)

    def title(self, name: str, batch: int) -> str:
        return f"{name}{'' if self.models.is_trained(name) else ' (seeded)'}, {batch}"

    def time(self, engines: dict[str, Any], batches: list[Any]) -> Times:
        return time_in_turn(engines, batches, 0, 1, self.args.turn_seconds)

    def ends(self, session: leeway.InferenceSession, batch: Floats) -> tuple[Engine, Any]:
        """The session from host to host, and on floats that stay on the device."""
        port, output = session.get_inputs()[0].name, session.get_outputs()[0].name
        result = session.run(None, {port: batch})[0]
        x, y = (torch.from_numpy(array).to(self.device) for array in (batch, result))
        feed = {port: leeway.OrtValue.from_dlpack(x)}
        room = {output: leeway.OrtValue.from_dlpack(y)}
        return (
            lambda batch: session.run(None, {port: batch}, out={output: result})[0],
            lambda _: session.run(None, feed, out=room),
        )

    def against_torch(
        self, session: leeway.InferenceSession, peer: TorchEngine, batches: list[Floats]
    ) -> list[str]:
        from_host, on_device = self.ends(session, batches[0])
        cells = []
        for ours, theirs in ((on_device, peer.on_device), (from_host, peer)):
            times = self.time({"ours": ours, "theirs": theirs}, batches)
            cells += [*milliseconds(times, list(times)), f"**{speedup(times, *times):.2f}x**"]
        return cells

    def peer_rows(self, name: str) -> Iterator[list[str]]:
        model, pixels = self.models.model(name), self.models.images(name).pixels
        exact = exact_outputs(model, pixels[:1], self.device)
        for size in self.args.batches:
            batches = batches_of(pixels[: 2 * size], size)
            peer = TorchEngine(model, batches[0], self.device)
            for precision in self.args.precisions:
                start = time.perf_counter()
                session = leeway.InferenceSession(model, precision=precision, batch=size)
                seconds = time.perf_counter() - start
                errors = [
                    np.linalg.norm(y[:1] - exact) / np.linalg.norm(exact)
                    for y in (session.run(None, batches[0])[0], peer(batches[0]))
                ]
                yield [
                    self.title(name, size),
                    precision,
                    *self.against_torch(session, peer, batches),
                    " / ".join(f"{error:.0e}" for error in errors),
                    f"{seconds:.1f}",
                ]

    def provider_rows(self, name: str) -> Iterator[list[str]]:
        for title, provider in PROVIDERS.items():
            if provider not in onnxruntime.get_available_providers():
                continue
            model, pixels = self.models.model(name), self.models.images(name).pixels
            precision = "fp16" if title == "TensorRT" else "fp32"
            options = {"trt_fp16_enable": True} if title == "TensorRT" else {"use_tf32": 0}
            for size in self.args.batches:
                batches = batches_of(pixels[: 2 * size], size)
                sessions = {
                    "ours": leeway.InferenceSession(model, precision=precision, batch=size),
                    "theirs": onnxruntime.InferenceSession(model, providers=[(provider, options)]),
                }
                feeds: list[Any] = [{sessions["ours"].get_inputs()[0].name: x} for x in batches]
                times = self.time({key: partial(s.run, None) for key, s in sessions.items()}, feeds)
                cells = *milliseconds(times, list(times)), f"**{speedup(times, *times):.2f}x**"
                yield [self.title(name, size), f"{title}, {precision}", *cells]

    def front(self, name: str) -> Path:
        """Tuned on every second picture, without labels."""
        path = self.models.model(name).with_suffix(".txt")
        if not path.exists():
            pixels = np.ascontiguousarray(self.models.images(name).pixels[::2])
            limits = {"max_loss": 8, "time_limit": self.args.tuning_seconds, "batch": self.batch}
            knobs = "integers", "levels", "input"
            leeway.tune(
                self.models.model(name), pixels, path, measure="top1", knobs=knobs, **limits
            )
        return path

    def tuned_rows(self, name: str) -> Iterator[list[str]]:
        """Scored on the other pictures. Agreement is with the exact model's class."""
        if name not in CLASSIFIERS or not self.models.is_trained(name):
            return
        model, images = self.models.model(name), self.models.images(name)
        unseen = replace(images, pixels=images.pixels[1::2], labels=images.labels[1::2])
        batches = batches_of(unseen.pixels, self.batch)
        session = leeway.InferenceSession(model, self.front(name), batch=self.batch)
        from_host, on_device = self.ends(session, batches[0])
        classes = np.concatenate([from_host(batch).argmax(1) for batch in batches])
        exact = replace(unseen, labels=classes[: len(unseen.labels)])
        top1 = accuracy(from_host, unseen, self.batch)
        peer = TorchEngine(model, batches[0], self.device)
        for point in leeway.Configs(self.front(name)).points:
            session.use(point.name)
            times = self.time({"ours": on_device, "theirs": peer.on_device}, batches)
            yield [
                self.title(name, self.batch),
                point.name,
                f"{point.loss:.1f}",
                f"{top1 - accuracy(from_host, unseen, self.batch):.1f}",
                f"{accuracy(from_host, exact, self.batch):.1f}%",
                *milliseconds(times, ["ours"]),
                f"**{speedup(times, *times):.2f}x**",
            ]

    def rival_rows(self, name: str) -> Iterator[list[str]]:
        """The deadline is 1.3 times the exact model's time, and batches follow without a pause."""
        model, front = self.models.model(name), self.front(name)
        pixels = self.models.images(name).pixels
        sessions = {
            size: leeway.InferenceSession(model, front, batch=size) for size in self.args.batches
        }
        deadlines = {size: 1.3 * session.time_baseline() for size, session in sessions.items()}
        for size, session in sessions.items():
            session.set_deadline(deadlines[size])
        with rival():
            for size, session in sessions.items():
                cells = []
                for choose in (
                    partial(session.use, "exact"),
                    partial(session.set_policy, "deadline"),
                ):
                    choose()
                    session.reset_statistics()
                    end = time.monotonic() + self.args.rival_seconds
                    while time.monotonic() < end:
                        session.run(None, pixels[:size])
                    s = session.statistics()
                    cells += [
                        f"{100 * s.missed / s.batches:.1f}% of {s.batches}",
                        f"{s.max_ms:.3g}",
                    ]
                share = f"{100 * s.config_samples['exact'] / s.samples:.0f}%"
                yield [self.title(name, size), f"{deadlines[size]:.3g}", *cells, share]

    def split_rows(self, name: str) -> Iterator[list[str]]:
        """Exact, through the command, on a batch that is large enough to share."""
        size, path = 4 * self.batch, self.args.cache / "split.npy"
        np.save(path, batches_of(self.models.images(name).pixels[:size], size)[0])
        words = [self.args.command, "run", self.models.model(name), "-i", path, f"-b{size}"]
        for title, flags in (("GPU", []), ("GPU and cores", ["--devices=auto"])):
            run = json.loads(subprocess.check_output([*words, "--repeat=20", "--json", *flags]))
            share = run["leaves"].get("gpu0", run["samples"] * (not flags)) / run["samples"]
            yield [
                self.title(name, size),
                title,
                f"{run['batch_ms']['median']:.4g}",
                f"{share:.1%}",
            ]

    def hpvm_rows(self, name: str) -> Iterator[list[str]]:
        workloads = self.models.workloads
        pixels = workloads.images(name).pixels[: 20 * self.batch]
        times = time_both_doors(self.args.command, workloads.model(name), pixels, self.batch, 1, 1)
        yield [self.title(name, self.batch), *milliseconds(times, ["emitted", "run"])]

    def core_rows(self, name: str) -> Iterator[list[str]]:
        """In fp32, without the GPU."""
        os.environ["LEEWAY_DEVICE"] = "cpu"
        model, pixels = self.models.model(name), self.models.images(name).pixels
        counts = [n for n in (1, 2, 4, 8, 16) if n <= len(os.sched_getaffinity(0))]
        for size in (1, 16):
            for threads in counts:
                setup = Setup("leeway", str(model), pixels[:size].shape, threads)
                engines = {e: create(replace(setup, engine=e)) for e in ("leeway", "onnxruntime")}
                times = time_in_turn(engines, [pixels[:size]], 0, threads, 0.02, 3)
                cells = *milliseconds(times, list(times)), f"**{speedup(times, *times):.2f}x**"
                yield [self.title(name, size), str(threads), *cells]


@contextmanager
def rival() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", RIVAL], stdout=subprocess.PIPE) as process:
        try:
            if not process.stdout or not process.stdout.readline():
                raise RuntimeError("the rival did not start")
            yield
        finally:
            process.kill()


TIMES = "Leeway", "Peer", "Ratio"
Section = tuple[Callable[[Bench, str], Iterator[list[str]]], tuple[str, ...], tuple[str, ...]]
SECTIONS: dict[str, Section] = {
    "pytorch": (
        Bench.peer_rows,
        MODELS,
        (
            "Precision",
            "On the device",
            "PyTorch",
            "Ratio",
            "Host to host",
            "PyTorch",
            "Ratio",
            "Errors",
            "Loading, s",
        ),
    ),
    "providers": (Bench.provider_rows, MODELS, ("Peer, host to host", *TIMES)),
    "tuned": (
        Bench.tuned_rows,
        MODELS,
        ("Config", "Stated loss", "Unseen loss", "Agreement", "On the device", "Against PyTorch"),
    ),
    "rival": (
        Bench.rival_rows,
        ("resnet50",),
        ("Deadline", "Exact: late", "Longest", "Controlled: late", "Longest", "Run exactly"),
    ),
    "split": (Bench.split_rows, ("mobilenet_v2",), ("Leaves", "Time", "On the GPU")),
    "hpvm": (Bench.hpvm_rows, ("resnet20",), ("Linked program", "leeway run")),
    "cores": (Bench.core_rows, ("resnet50",), ("Threads", "Leeway", "ONNX Runtime", "Ratio")),
}


def run_section(bench: Bench, section: str) -> bool:
    rows_for, models, header = SECTIONS[section]
    has_passed = True
    for name in bench.args.models or models:
        rows: Rows = []
        try:
            rows.extend(rows_for(bench, name))
        except Exception:
            traceback.print_exc()
            has_passed = False
        print_table(f"{section}: {name}", ("Model, batch", *header), rows)
    return has_passed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="+", choices=SECTIONS)
    parser.add_argument("--data", type=Path, required=True, help="the test data folder")
    parser.add_argument("--command", type=Path, required=True, help="the leeway command")
    parser.add_argument("--cache", type=Path, required=True, help="for models and fronts")
    parser.add_argument("--weights", type=Path, required=True, help="from gpu_models.py")
    parser.add_argument("--models", nargs="+", help="in place of each section's own")
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 64])
    parser.add_argument("--precisions", nargs="+", default=["fp16"])
    parser.add_argument("--turn-seconds", type=float, default=0.02)
    parser.add_argument("--tuning-seconds", type=int, default=20)
    parser.add_argument("--rival-seconds", type=float, default=4)
    parser.add_argument("--torch-device", default="cuda", help="cpu, to rehearse without a GPU")
    args = parser.parse_args()
    args.cache.mkdir(parents=True, exist_ok=True)
    print(f"PyTorch {torch.__version__}, ONNX Runtime {onnxruntime.__version__}. Medians, in ms.")
    with torch.inference_mode():
        sys.exit(not all([run_section(Bench(args), section) for section in args.sections]))


if __name__ == "__main__":
    main()
