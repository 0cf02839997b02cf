"""The engines under test, each as a function from a batch to its scores.

Run as a script, it reports what one engine needs to load a model and run it, in a fresh process.
"""

import json
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Engine = Callable[[Floats], Floats]
PEERS = ("onnxruntime", "openvino")


@dataclass(frozen=True)
class Setup:
    engine: str  # "leeway", "onnxruntime" or "openvino"
    model: str
    shape: tuple[int, ...]  # of a batch
    threads: int
    config: str = ""  # Leeway's
    precision: str = "fp32"  # Leeway's, or "default" to let OpenVINO choose
    dtype: str = "float32"  # of the first input
    others: dict[str, tuple[int, tuple[int, ...]]] = field(default_factory=dict)  # value and shape
    sequence: bool = False  # Leeway's

    def other_feeds(self) -> dict[str, Any]:
        """The further inputs, such as masks, are int64 and have one value throughout."""
        return {name: np.full(shape, x, np.int64) for name, (x, shape) in self.others.items()}


def onnxruntime_engine(setup: Setup) -> Engine:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = setup.threads
    options.add_free_dimension_override_by_name("N", setup.shape[0])
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(setup.model, options, ["CPUExecutionProvider"])
    name, others = session.get_inputs()[0].name, setup.other_feeds()
    return lambda batch: np.asarray(session.run(None, {name: batch, **others})[0], np.float32)


def import_openvino() -> Any:
    # Its model converter, which is not needed here, would send usage statistics when imported.
    sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
    import openvino

    return openvino


def openvino_engine(setup: Setup) -> Engine:
    core = import_openvino().Core()
    model = core.read_model(setup.model)
    name, others = model.inputs[0].any_name, setup.other_feeds()
    model.reshape({name: list(setup.shape), **{key: list(x.shape) for key, x in others.items()}})
    settings = {
        "INFERENCE_NUM_THREADS": setup.threads,
        "PERFORMANCE_HINT": "LATENCY",
        "ENABLE_HYPER_THREADING": True,  # or a guest's two CPUs may count as one
        "ENABLE_CPU_PINNING": False,  # it would pin the thread that the other engines run on
    }
    if setup.precision == "fp32":
        settings["INFERENCE_PRECISION_HINT"] = "f32"
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    return lambda batch: np.asarray(
        request.infer({name: batch, **others}, share_inputs=True)[0], np.float32
    )


class LeewayEngine:
    def __init__(self, setup: Setup) -> None:
        import leeway

        self.session = leeway.InferenceSession(
            setup.model,
            batch=setup.shape[0],
            threads=setup.threads,
            configs=setup.config or None,
            precision=setup.precision,
            sequence=setup.sequence,
        )
        self.name, self.others = self.session.get_inputs()[0].name, setup.other_feeds()

    def __call__(self, batch: Floats) -> Floats:
        return self.session.run(None, {self.name: batch, **self.others})[0]

    def under(self, config: str) -> Engine:
        """Such engines share one session, and so its plans."""

        def run(batch: Floats) -> Floats:
            self.session.use(config)
            return self(batch)

        return run


def create(setup: Setup) -> Engine:
    makers: dict[str, Callable[[Setup], Engine]] = {
        "leeway": LeewayEngine,
        "onnxruntime": onnxruntime_engine,
        "openvino": openvino_engine,
    }
    return makers[setup.engine](setup)


@dataclass(frozen=True)
class Footprint:
    load_seconds: float
    peak_mib: float  # above that of the same process before it met the engine


def peak_mib() -> float:
    fields = Path("/proc/self/status").read_text().split()
    return int(fields[fields.index("VmHWM:") + 1]) / 1024


def measure_here(setup: Setup) -> Footprint:
    """Loading lasts until the first result, less one run, since an engine may plan only then."""
    batch = np.ones(setup.shape, setup.dtype)
    before, times = peak_mib(), [time.perf_counter()]
    engine = create(setup)
    for _ in range(3):
        engine(batch)
        times.append(time.perf_counter())
    first, *later = np.diff(times)
    return Footprint(float(first - min(later)), peak_mib() - before)


def footprint(setup: Setup) -> Footprint:
    command = [sys.executable, __file__, json.dumps(asdict(setup))]
    return Footprint(**json.loads(subprocess.check_output(command)))


if __name__ == "__main__":
    print(json.dumps(asdict(measure_here(Setup(**json.loads(sys.argv[1]))))))
