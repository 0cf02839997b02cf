"""Choose and measure the default network's configs, and write configs/fashion.txt.

Every combination of perforations on the two wide layers is tried on test images that are not
shipped. The best for each amount of work is then timed, in fp32 and in int8, and scored on the
shipped images.
Needs a built `leeway` and Debian's dataset-fashion-mnist.
"""

import argparse
import gzip
import itertools
import json
import struct
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

HERE = Path(__file__).parent
SHIPPED, SCREENING, ALL = 2000, 2600, 10000  # where each part of the test set ends
FINALISTS = 2
BATCH = 100
TIMING_ROUNDS = 15

# Each knob, and the share of its layer's work that it keeps.
KNOBS = {"fp32 11": 1.0}
for first, rate in ((121, 2), (125, 3), (131, 4)):
    KNOBS |= {f"perf {first + i}": 1 - 1 / rate for i in range(2 * rate)}

Config = tuple[str, str]  # the knobs of the second and third convolution
EXACT = ("fp32 11", "fp32 11")


def work(config: Config) -> float:
    return round(KNOBS[config[0]] + 2 * KNOBS[config[1]], 2)


def block(header: str, config: Config) -> str:
    """With the lines that `leeway emit` writes, so that it fits the emitted program too."""
    rest, pool = ["batchnorm fp32 1", "relu fp32 1"], "pool_max fp32 1"
    ops = [
        "conv fp32 11",
        *rest,
        pool,
        f"conv {config[0]}",
        *rest,
        f"conv {config[1]}",
        *rest,
        pool,
    ]
    lines = [f"{i} cpu {op}" for i, op in enumerate([*ops, "mul fp32 1 add fp32 1"], 1)]
    return "\n".join(["+++++", header, *lines, "-----", ""])


@dataclass
class Trials:
    command: Path
    data: Path
    folder: Path

    def part(self, name: str, first: int, end: int) -> Path:
        path = self.folder / f"{name}-{first}-{end}"
        if not path.exists():
            whole = gzip.decompress((self.data / f"t10k-{name}-ubyte.gz").read_bytes())
            start = 4 + 4 * whole[3]
            size = (len(whole) - start) // ALL
            header = whole[:4] + struct.pack(">I", end - first) + whole[8:start]
            path.write_bytes(header + whole[start + first * size : start + end * size])
        return path

    def run(self, config: Config, first: int, end: int, *flags: str) -> dict[str, Any]:
        (self.folder / "config").write_text(block("trial 1 1 0 0", config))
        command: list[str | Path] = [self.command, "run", HERE / "model.onnx", "--json", *flags]
        command += ["--input", self.part("images-idx3", first, end), f"--batch={BATCH}"]
        command += ["--labels", self.part("labels-idx1", first, end)]
        command += ["--config", self.folder / "config"]
        return dict(json.loads(subprocess.check_output(command)))

    def accuracy(self, config: Config, first: int, end: int) -> float:
        return float(self.run(config, first, end)["accuracy"])

    def milliseconds(self, config: Config) -> float:
        return float(self.run(config, 0, 3 * BATCH, "--threads=1")["batch_ms"]["median"])


def choose(trials: Trials) -> list[Config]:
    """From the most work to the least, those that no config with less work matches."""
    configs = sorted(((a, b) for a in KNOBS for b in KNOBS), key=work)
    chosen, to_beat = [], 0.0
    for _, alike in itertools.groupby(configs, work):
        ranked = sorted(alike, key=lambda config: -trials.accuracy(config, SHIPPED, SCREENING))
        scores = {config: trials.accuracy(config, SCREENING, ALL) for config in ranked[:FINALISTS]}
        best = max(scores, key=lambda config: scores[config])
        if best == EXACT or scores[best] > to_beat:
            chosen.append(best)
            to_beat = scores[best]
    return chosen[::-1]


def in_int8(config: Config) -> Config:
    second, third = ("int8 0" if knob == EXACT[0] else f"{knob} int8 0" for knob in config)
    return second, third


def name_configs(chosen: list[Config]) -> dict[str, Config]:
    named = {f"perf{i}" if i else "exact": config for i, config in enumerate(chosen)}
    return named | {f"int8_perf{i}" if i else "int8": in_int8(c) for i, c in enumerate(chosen)}


def describe(trials: Trials, configs: dict[str, Config]) -> str:
    rounds = [list(map(trials.milliseconds, configs.values())) for _ in range(TIMING_ROUNDS)]
    baseline = trials.accuracy(EXACT, 0, SHIPPED)
    text = (
        "# For examples/fashion/model.onnx; written by measure_configs.py, which lies beside it.\n"
        f"# Time was measured at batch {BATCH} on one thread, and accuracy on the shipped images.\n"
        "# Energy was not measured.\n"
        f"{median(times[0] for times in rounds):.1f}\n"
    )
    for i, (name, config) in enumerate(configs.items()):
        speedup = median(times[0] / times[i] for times in rounds)
        accuracy = trials.accuracy(config, 0, SHIPPED)
        text += block(f"{name} {speedup:.2f} 1 {accuracy:.2f} {baseline - accuracy:.2f}", config)
    return text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--leeway", type=Path, default=HERE.parents[1] / "build" / "leeway")
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--out", type=Path, default=HERE.parents[1] / "configs" / "fashion.txt")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        trials = Trials(args.leeway, args.data, Path(folder))
        args.out.write_text(describe(trials, name_configs(choose(trials))))


if __name__ == "__main__":
    main()
