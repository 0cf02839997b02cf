"""The balancer on PoCL's sub-devices, against the sum of what its workers do alone."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np

from tables import print_table

SUB_DEVICES = Path(__file__).parent.parent / "configs/devices/opencl.txt"
SPINNER = "import os\nos.sched_setaffinity(0, {1})\nwhile True: pass"


def row(title: str, program: Path, tree: Path, **variables: str) -> list[str]:
    output = subprocess.check_output([program, tree], env=os.environ | variables, text=True)
    first, second, both, share = np.loadtxt(output.splitlines()[1:]).T
    times = [f"{1e3 * np.median(seconds):.1f}" for seconds in (first, second, both)]
    of_ideal = np.median(1 / both / (1 / first + 1 / second))
    return [title, *times, f"{100 * np.median(share):.0f}%", f"**{100 * of_ideal:.0f}%**"]


def print_balancer(build: Path, cache: Path) -> None:
    program, mixed = build / "bench/balancer/balancer-benchmark", cache / "mixed.txt"
    mixed.write_text(SUB_DEVICES.read_text().replace(",second", ""))
    rows = [row("A sub-device, and a core", program, mixed)]
    with subprocess.Popen([sys.executable, "-c", SPINNER]) as rival:
        try:
            title = "Two sub-devices, the second beside a rival"
            rows.append(row(title, program, SUB_DEVICES, POCL_AFFINITY="1"))
        finally:
            rival.kill()
    header = ("Workers", "First alone", "Second alone", "Both", "The first's share", "Of the ideal")
    print_table("A frame filter, in ms", header, rows)
