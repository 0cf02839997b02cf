"""The sparse kernels against plain indexed loops and against a copy, on one thread."""

import ctypes
import json
import time
from collections.abc import Callable, Mapping
from ctypes import POINTER, byref, c_bool, c_char_p, c_int, c_int64, c_size_t, c_void_p
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median

import numpy as np
from numpy.typing import NDArray

from stopwatch import speedup

Doubles = NDArray[np.float64]
ROUNDS = 15
TRACES = ("amg", "lulesh", "nekbone")
BUILDS = ("plain", "native")
KERNELS = ("gather", "scatter", "gs")
STREAM_ELEMENTS = 1 << 25


class Pattern(ctypes.Structure):
    _fields_ = (("indices", c_void_p), ("length", c_size_t), ("delta", c_int64))


class Options(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("kernel", c_int),
        ("element_bytes", c_size_t),
        ("patterns", Pattern * 3),
        ("count", c_size_t),
        ("wrap", c_size_t),
        ("threads", c_int),
        ("switches", c_bool * 3),
    )


class Info(ctypes.Structure):
    _fields_ = (
        ("elements", c_size_t * 2),
        ("dense_pitch", c_size_t),
        ("bytes", c_size_t),
        ("threads", c_int),
        ("method", c_char_p),
    )


@dataclass(frozen=True)
class Entry:
    kernel: str
    pattern: list[int]
    delta: int
    count: int


def aligned(count: int) -> Doubles:
    room = np.random.default_rng(0).random(count + 512)
    return room[-room.ctypes.data % 4096 // 8 :][:count]


def address(values: NDArray[np.generic]) -> c_void_p:
    return c_void_p(values.ctypes.data)


def take_turns(jobs: Mapping[str, Callable[[], object]]) -> dict[str, list[float]]:
    """A turn is the best of three runs, since Spatter too reports the best."""
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(ROUNDS):
        for name, job in jobs.items():
            stamps = [time.perf_counter()]
            for _ in range(3):
                job()
                stamps.append(time.perf_counter())
            times[name].append(float(np.diff(stamps).min()))
    return times


class Prepared:
    """An entry with its buffers."""

    def __init__(self, library: Path, entry: Entry) -> None:
        self.leeway = ctypes.CDLL(str(library))
        self.leeway.lw_sparse_describe.restype = POINTER(Info)
        folder = library.parent / "bench" / "sparse"
        self.loops = {build: ctypes.CDLL(str(folder / f"lib{build}_loops.so")) for build in BUILDS}
        self.entry, self.indices = entry, np.array(entry.pattern, np.int64)
        pattern = Pattern(address(self.indices), len(entry.pattern), entry.delta)
        size, kernel = ctypes.sizeof(Options), KERNELS.index(entry.kernel)
        options = Options(size, kernel, 8, (pattern,) * 3, entry.count, 1, 1)
        self.handle = c_void_p()
        if self.leeway.lw_sparse_create(byref(options), byref(self.handle), None):
            raise ValueError(f"Leeway refuses {entry}")
        self.info = self.leeway.lw_sparse_describe(self.handle).contents
        self.source, self.target = map(aligned, self.info.elements)

    def __del__(self) -> None:
        self.leeway.lw_sparse_destroy(self.handle)

    def run_leeway(self) -> None:
        sides = [(address(side), c_size_t(len(side))) for side in (self.source, self.target)]
        if self.leeway.lw_sparse_run(self.handle, *sides[0], *sides[1], None):
            raise ValueError(f"Leeway fails on {self.entry}")

    def run_plain(self, build: str = "plain") -> None:
        arrays = map(address, (self.source, self.target, self.indices))
        sizes = map(c_size_t, (len(self.indices), self.entry.delta, self.entry.count, 1))
        self.loops[build][f"plain_{self.entry.kernel}"](*arrays, *sizes)

    def check(self) -> None:
        before = self.target.copy()
        self.run_plain()
        expected, self.target[:] = self.target.copy(), before
        self.run_leeway()
        if not np.array_equal(self.target, expected):
            raise ValueError(f"the results differ on {self.entry}")

    def speed(self, seconds: list[float]) -> str:
        return f"{self.info.bytes / median(seconds) / 1e9:.1f}"


def trace_rows(library: Path, data: Path) -> list[list[str]]:
    rows, ratios = [], []
    for trace in TRACES:
        suite = json.loads((data / "spatter/suites/app-traces" / f"{trace}.json").read_text())
        for number, fields in enumerate(suite):
            entry = Entry(**fields | {"kernel": fields["kernel"].lower()})
            job = Prepared(library, entry)
            job.check()
            loops = {build: partial(job.run_plain, build) for build in BUILDS}
            times = take_turns({"leeway": job.run_leeway, **loops})
            ratios.append(min(speedup(times, "leeway", build) for build in BUILDS))
            cells = [f"{trace} {number}", entry.kernel, str(entry.delta), job.info.method.decode()]
            rows.append([*cells, *map(job.speed, times.values()), f"{ratios[-1]:.2f}x"])
    return [*rows, ["Geometric mean", *[""] * 6, f"**{geometric_mean(ratios):.2f}x**"]]


def stride_1_row(library: Path, kernel: str) -> list[str]:
    """The copy is the C library's, and counts its reads and its writes, as `gs` does."""
    job = Prepared(library, Entry(kernel, list(range(8)), 8, STREAM_ELEMENTS // 8))
    source, target = aligned(STREAM_ELEMENTS), aligned(STREAM_ELEMENTS)
    times = take_turns(
        {
            "leeway": job.run_leeway,
            "copy": lambda: ctypes.memmove(address(target), address(source), source.nbytes),
        }
    )
    copied = 2 * source.nbytes
    share = np.median(np.divide(times["copy"], times["leeway"])) * job.info.bytes / copied
    speeds = [job.speed(times["leeway"]), f"{copied / median(times['copy']) / 1e9:.1f}"]
    return [kernel, job.info.method.decode(), *speeds, f"**{100 * share:.0f}%**"]
