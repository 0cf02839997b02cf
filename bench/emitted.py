"""Times a model as an emitted HPVM program and under `leeway run`, in turn."""

import json
import os
import subprocess
import tempfile
from pathlib import Path
from statistics import median

import numpy as np

from engines import Floats
from stopwatch import Times


def time_both_doors(
    command: Path, model: Path, pixels: Floats, batch: int, threads: int, rounds: int = 15
) -> Times:
    times: Times = {"emitted": [], "run": []}
    with tempfile.TemporaryDirectory() as folder:

        def call(*words: str | Path) -> bytes:
            variables = os.environ | {"LEEWAY_THREADS": str(threads)}
            return subprocess.check_output(words, cwd=folder, env=variables)

        np.save(Path(folder, "x.npy"), pixels)
        arguments = [str(model.resolve()), "--input=x.npy", f"--batch={batch}"]
        call(command, "emit", *arguments, "-o", ".")
        call("make")
        for _ in range(rounds):
            call("./network")
            rows = Path(folder, "profile_info.txt").read_text().splitlines()
            batches = [float(row.split()[-1]) for row in rows if "Iteration Compute Time" in row]
            times["emitted"].append(median(batches) / 1e3)
            summary = json.loads(call(command, "run", *arguments, "--json"))
            times["run"].append(summary["batch_ms"]["median"] / 1e3)
    return times
