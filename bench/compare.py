"""Time Leeway, ONNX Runtime and OpenVINO in turn, and print the figures as Markdown tables."""

import argparse
import json
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path

import numpy as np

import application
import cameras
import deployed
import integers
import knobs
import opencl
import transformer_tables
import tuned
import video
from busy import linked_rows, thread_rows
from control import Runs
from emitted import time_both_doors
from engines import PEERS, Floats, Setup, create, footprint
from growth import growth_rows
from scaling import Jobs, split_rows
from sparse_kernels import KERNELS, stride_1_row, trace_rows
from stopwatch import fastest, speedup, time_in_turn
from tables import batches_of, milliseconds, print_table
from workloads import Workloads


@dataclass(frozen=True)
class Case:
    model: str
    batch: int


CASES = (
    Case("resnet20", 64),
    Case("resnet56", 64),
    Case("resnet20", 1),
    Case("vgg16", 32),
    Case("resnet18", 8),
    Case("resnet18", 1),
    Case("resnet50", 8),
    Case("mobilenet_v2", 8),
    Case("dwnet_gelu", 64),
    Case("lenet5", 64),
)


INTEGER_CASES = (
    *(Case(model, batch) for model in ("resnet18", "resnet50", "mobilenet_v2") for batch in (1, 8)),
    Case("yolox_nano", 1),
    Case("yolo11n", 1),
    *(Case(model, batch) for model in ("resnet20", "resnet56") for batch in (1, 64)),
)


@dataclass(frozen=True)
class Bench:
    workloads: Workloads
    library: Path
    threads: int
    seconds: float

    def setup(self, model: Path, batch: Floats) -> Setup:
        return Setup("leeway", str(model), batch.shape, self.threads)

    def exact_row(self, case: Case) -> list[str]:
        batches = batches_of(self.workloads.images(case.model).pixels[:256], case.batch)
        ours = self.setup(self.workloads.model(case.model), batches[0])
        setups = {name: replace(ours, engine=name) for name in ("leeway", *PEERS)}
        engines = {name: create(setup) for name, setup in setups.items()}
        scores = {name: engine(batches[0]) for name, engine in engines.items()}
        error = max(abs(scores["leeway"] - scores[p]).max() / abs(scores[p]).max() for p in PEERS)
        times = time_in_turn(engines, batches, self.seconds, self.threads)
        footprints = [footprint(setup) for setup in setups.values()]
        return [
            f"{case.model}, {case.batch}",
            *milliseconds(times, list(engines)),
            f"{speedup(times, 'leeway', 'onnxruntime'):.2f}x",
            f"**{speedup(times, 'leeway', fastest(times, PEERS)):.2f}x**",
            f"{error:.0e}",
            f"{footprints[0].load_seconds:.2f}",
            " / ".join(f"{each.peak_mib:.0f}" for each in footprints),
        ]

    def control_runs(self) -> tuple[Runs, dict[str, float]]:
        """ResNet-20 on one thread, with the front of the `tuned` table, and its stated losses."""
        command, cache = self.library.with_name("leeway"), self.workloads.cache
        model, config = self.workloads.model("resnet20"), cache / "resnet20.txt"
        known, unseen = self.workloads.tuning_and_test_images("resnet20")
        if not config.exists():
            tuned.tune(command, self.workloads, tuned.Job("resnet20", 64), known, config)
        np.save(cache / "x.npy", unseen.pixels[:4992])
        np.save(cache / "y.npy", unseen.labels[:4992])
        files = [f"--input={cache / 'x.npy'}", f"--labels={cache / 'y.npy'}", f"--config={config}"]
        runs = Runs([command, "run", model, *files, "--batch=64", "--threads=1"], cache / "log")
        front = json.loads(subprocess.check_output([command, "front", config, "--json"]))["speedup"]
        return runs, {point["name"]: point["loss"] for point in front}

    def print_pictures(self) -> None:
        model, folder = self.workloads.model("resnet18"), self.workloads.data / "imagenet"
        peer = create(Setup("onnxruntime", str(model), (1, 3, 224, 224), self.threads))
        row = application.agreement_row(self.library.with_name("leeway"), model, folder, peer)
        print_table("From JPEGs", ("Model", "Same class as ONNX Runtime", "Accuracy"), [row])
        picture = min(folder.glob("*.jpg"))
        rows = [
            application.conversion_row(model, picture, *size) for size in ((640, 480), (1920, 1080))
        ]
        print_table("A frame to 224x224", ("Frame", "Leeway", "Pillow and NumPy", "Speedup"), rows)

    def emitted_row(self, case: Case) -> list[str]:
        pixels = self.workloads.images(case.model).pixels[: 10 * case.batch]
        command, model = self.library.with_name("leeway"), self.workloads.model(case.model)
        times = time_both_doors(command, model, pixels, case.batch, self.threads)
        ratio = f"{speedup(times, 'run', 'emitted'):.2f}x"
        return [f"{case.model}, {case.batch}", *milliseconds(times, list(times)), ratio]


def describe_machine(threads: int) -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    cpu = next((line.split(":")[1].strip() for line in lines if "model name" in line), "this CPU")
    peers = ", ".join(f"{peer} {version(peer)}" for peer in PEERS)
    return f"{cpu}, {threads} thread(s); {peers}. Times are medians, in ms per batch."


def parse_arguments() -> argparse.Namespace:
    models = sorted({case.model for case in CASES + INTEGER_CASES} | set(tuned.CIFAR_MODELS))
    models += transformer_tables.MODELS
    tables = [
        "fp32",
        "integers",
        "knobs",
        "hpvm",
        "oracle",
        "sparse",
        "binding",
        "pictures",
        "growth",
    ]
    slow_tables = [
        "losses",
        "transformers",
        "deployed",
        "shapes",
        "tuned",
        "limits",
        "video",
        "bursts",
        "sessions",
        "rival",
        "busy",
        "refine",
        "splits",
        "opencl",
        "ranks",
        "soak",
    ]
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    parser.add_argument("--data", type=Path, help="the test data folder; see docs/performance.md")
    parser.add_argument("--library", type=Path, required=True, help="libleeway.so")
    parser.add_argument("--cache", type=Path, required=True, help="where made models are kept")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=8, help="of timing for each row")
    parser.add_argument("--models", nargs="+", choices=models, default=models)
    parser.add_argument("--tables", nargs="+", choices=[*tables, *slow_tables], default=tables)
    args = parser.parse_args()
    needy = sorted(set(args.tables) - {"knobs", "oracle", "binding", "soak", "growth", "opencl"})
    if needy and not (args.data and (args.data / "models").is_dir()):
        parser.error(f"--data or LEEWAY_TEST_DATA must name the test data, for {', '.join(needy)}")
    return args


def announce(case: Case) -> Case:
    print(f"timing {case.model} at batch {case.batch}", file=sys.stderr, flush=True)
    return case


def main() -> None:
    args = parse_arguments()
    args.cache.mkdir(parents=True, exist_ok=True)
    bench = Bench(Workloads(args.data, args.cache), args.library, args.threads, args.seconds)
    cases = [case for case in CASES if case.model in args.models]
    engines = ("Leeway", "ONNX Runtime", "OpenVINO")
    print(describe_machine(args.threads))
    if "fp32" in args.tables:
        header: Sequence[str]
        extras = ("Against the faster", "Error", "Load, s", "Peak MiB")
        header = ("Model, batch", *engines, "Against ONNX Runtime", *extras)
        print_table("fp32", header, [bench.exact_row(announce(case)) for case in cases])
    if "integers" in args.tables:
        chosen = [(case.model, case.batch) for case in INTEGER_CASES if case.model in args.models]
        integers.print_speeds(bench.workloads, chosen, args.threads, args.seconds)
    transformers = [name for name in transformer_tables.MODELS if name in args.models]
    if "transformers" in args.tables:
        transformer_tables.print_speeds(bench.workloads, transformers, args.threads, args.seconds)
    if "losses" in args.tables:
        transformer_tables.print_losses(bench.workloads, transformers, args.threads)
        names = dict.fromkeys(case.model for case in INTEGER_CASES if case.model in args.models)
        integers.print_losses(bench.workloads, list(names), args.threads)
    if "deployed" in args.tables:
        rows = [
            deployed.deployed_row(bench.workloads, title, args.threads, args.seconds)
            for title in deployed.CASES
        ]
        print_table("As deployed", ("Model", *engines[:2], "Speedup", "Error"), rows)
    if "shapes" in args.tables:
        header = ("Model", *engines[:2], "Speedup", "Against a known shape")
        rows = deployed.new_shapes_rows(bench.workloads, args.threads)
        print_table("A new shape in every call", header, rows)
    if "knobs" in args.tables:
        knobs.print_layers(args.cache, args.seconds / 2)
    if "hpvm" in args.tables:
        knobs.print_published(bench.workloads, args.data, 2 * args.seconds)
        rows = [bench.emitted_row(Case(model, 64)) for model in ("resnet20", "lenet5")]
        print_table("HPVM's calls", ("Model, batch", "Emitted", "`leeway run`", "Time"), rows)
    if "sparse" in args.tables:
        header = ("Trace", "Kernel", "Delta", "Method", "Leeway", "-O3", "Native", "Speedup")
        print_table("Spatter's traces, GB/s", header, trace_rows(args.library, args.data))
        rows = [stride_1_row(args.library, kernel) for kernel in KERNELS]
        print_table("Stride 1, GB/s", ("Kernel", "Method", "Leeway", "Copy", "Share"), rows)
    jobs = Jobs(args.library.with_name("leeway"), bench.workloads)
    for job in tuned.JOBS:
        if "tuned" in args.tables and job.model in args.models:
            tuned.print_front(jobs.leeway, bench.workloads, job, 3 * args.seconds)
    if "limits" in args.tables:
        tuned.print_limits(jobs.leeway, bench.workloads, args.models)
    if "video" in args.tables:
        video.print_video(jobs.leeway, bench.workloads)
    if "splits" in args.tables:
        rows = split_rows(jobs.leeway, jobs.batch_part("resnet20", 512, 6))
        header = ("Split", "Of the ideal", "On the slow leaf")
        print_table("One of two leaves at half speed", header, rows)
    if "opencl" in args.tables:
        opencl.print_balancer(args.library.parent, args.cache)
    if "ranks" in args.tables:
        header = (
            "Model, batch",
            "By",
            "One rank",
            "Two",
            "Speedup",
            "Modelled",
            "Activations, MiB",
        )
        print_table("MPI, one thread a rank", header, jobs.measured_rows())
        header = ("Model, batch", "By", "Ranks", "One rank's work", "InfiniBand", "Ethernet")
        print_table("Estimated by the cost model, not run", header, jobs.estimated_rows())
    if "oracle" in args.tables:
        program = args.library.parent / "bench" / "controller" / "controller-benchmark"
        sys.stdout.flush()
        subprocess.run([program, Path(__file__).parent / "controller" / "resnet20.txt"], check=True)
    if "binding" in args.tables:
        print_table(
            "The binding, in microseconds", ("Call", "Median", "p99"), application.overhead_rows()
        )
    if "pictures" in args.tables:
        bench.print_pictures()
    if "soak" in args.tables:
        print_table(
            "A long run", ("Frames", "Switches", "Resident KiB"), application.soak_rows(10**6)
        )
    if "growth" in args.tables:
        header = ("What grows", "Sizes", "Seconds", "Growth", "Peak MiB")
        print_table("Ten times the usual size", header, growth_rows(jobs.leeway))
    if "bursts" in args.tables:
        cameras.print_bursts(jobs.leeway, bench.workloads, args.seconds)
    if "sessions" in args.tables:
        cameras.print_two_sessions(jobs.leeway, bench.workloads, max(round(args.seconds / 4), 1))
    if "rival" in args.tables:
        runs, losses = bench.control_runs()
        header = (
            "Policy",
            "Late",
            "Late beside it",
            "Stated loss beside it",
            "Back after, median / most",
        )
        rows = [runs.rival_row(policy, losses) for policy in ("deadline", "adjust_pr", "base")]
        print_table("A rival on the same core", header, rows)
    if "busy" in args.tables:
        parts = (
            jobs.leeway,
            bench.workloads.model("resnet20"),
            bench.workloads.images("resnet20").pixels,
        )
        header = ("Rivals", "Load", "Time against one thread", "Late on one", "Late by default")
        print_table("Default threads beside spinning processes", header, thread_rows(*parts))
        header = ("Policy", "Batches", "Late", "Exact")
        print_table("A linked program with false speedups", header, linked_rows(*parts))
    if "refine" in args.tables:
        runs, _ = bench.control_runs()
        rows = [runs.refine_row(factor) for factor in (0.75, 0.65, 0.55, 0.45)]
        title = "Accuracy / percent of the deadline used / percent late"
        print_table(title, ("Deadline", "`deadline`", "`refine`", "Redone"), rows)


if __name__ == "__main__":
    main()
