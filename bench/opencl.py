"""The balancer on PoCL's sub-devices, against the sum of what its workers do alone."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np

from tables import print_table

SUB_DEVICES = Path(__file__).parent.parent / "configs/devices/opencl.txt"
SPINNER = "import os\nos.sched_setaffinity(0, {1})\nwhile True: pass"


def row(title: str, program: Path, tree: Path) -> list[str]:
    variables = {"POCL_AFFINITY": "1"}  # pins each compute unit
    output = subprocess.check_output([program, tree], env=os.environ | variables, text=True)
    first, second, *both = np.loadtxt(output.splitlines()[1:]).T
    alone = [f"{1e3 * np.median(seconds):.1f}" for seconds in (first, second)]
    ideal = 1 / (1 / first + 1 / second)
    return [title, *alone, *(f"{100 * np.median(ideal / seconds):.0f}%" for seconds in both)]


def print_balancer(build: Path, cache: Path) -> None:
    program, mixed = build / "bench/balancer/balancer-benchmark", cache / "mixed.txt"
    # The first sub-device is left idle, since its thread is pinned to the CPU leaf's core.
    mixed.write_text(SUB_DEVICES.read_text().replace("host,first,", "host,"))
    rows = [row("A sub-device, and a core", program, mixed)]
    with subprocess.Popen([sys.executable, "-c", SPINNER]) as rival:
        try:
            title = "Two sub-devices, the second beside a rival"
            rows.append(row(title, program, SUB_DEVICES))
        finally:
            rival.kill()
    header = ("Workers", "The first alone, ms", "The second", "By shares", "`dynamic`")
    print_table("A frame filter, against the ideal", header, rows)
