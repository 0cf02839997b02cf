from collections.abc import Callable
from typing import Any, NewType

Model = NewType("Model", object)
Configs = NewType("Configs", object)
Converter = NewType("Converter", object)
Scheduler = NewType("Scheduler", object)
Session = NewType("Session", object)
_Shape = tuple[int, ...]
_Port = tuple[str, int, _Shape | None, list[str], bool]
_Point = tuple[str, float, float, float, float, tuple[float, float], str, list[int]]

VERSION: str

def load_model(path: bytes, /) -> Model: ...
def parse_model(data: bytes | bytearray | memoryview, /) -> Model: ...
def describe_model(model: Model, /) -> tuple[list[str], int, list[str]]: ...
def count_gpus() -> int: ...
def ports(model: Model, /) -> tuple[list[_Port], list[_Port]]: ...
def load_configs(path: bytes, /) -> Configs: ...
def describe_configs(configs: Configs, /) -> tuple[str, list[_Point], list[list[int]]]: ...
def find_boxes(
    layout: str, outputs: list[Any], sample: int, size: tuple[int, int], least_score: float, /
) -> list[tuple[tuple[float, float, float, float], float, int]]: ...
def create_converter(
    model: Model,
    crop: _Shape,
    fit: str,
    resize: int,
    fill: float,
    size: _Shape,
    bgr: bool,
    mean: list[float],
    scale: list[float],
    filter: str,
    /,
) -> tuple[Converter, _Shape]: ...
def map_frame(
    converter: Converter, width: int, height: int, /
) -> tuple[tuple[float, float], tuple[float, float]]: ...
def convert(converter: Converter, frames: list[Any], bgr: bool, out: list[Any], /) -> None: ...
def create_scheduler() -> Scheduler: ...
def create_session(
    model: Model,
    configs: Configs | None,
    inputs: list[Any],
    batch: int,
    threads: int,
    max_loss: float,
    device: str | None,
    cpus: str | None,
    spins: bool,
    memory_limit: int,
    clock: str | None,
    seed: int,
    precision: str | None,
    streams: int,
    scheduler: Scheduler | None,
    weight: float,
    realtime: bool,
    /,
) -> Session: ...
def describe_session(session: Session, /) -> tuple[str, bool]: ...
def describe_outputs(session: Session, /) -> list[tuple[_Shape, int]]: ...
def copy_output(session: Session, index: int, /) -> bytearray: ...
def read_dlpack(capsule: object, /) -> tuple[int, int, int, _Shape, _Shape | None]: ...
def serve(
    session: Session,
    inputs: list[Any],
    outputs: list[Any],
    frames: list[Any],
    converter: Converter | None,
    bgr: bool,
    ready: float,
    due: float,
    refuse_stale: bool,
    stream: int,
    has_gpu_operands: bool,
    cuda_stream: int,
    /,
) -> tuple[Any, ...]: ...
def set_deadline(session: Session, ms: float, /) -> None: ...
def set_max_loss(session: Session, points: float, /) -> None: ...
def set_miss_rate(session: Session, share: float, /) -> None: ...
def set_energy_budget(session: Session, mj: float, /) -> None: ...
def set_policy(session: Session, policy: str, /) -> None: ...
def reset_stream(session: Session, stream: int, /) -> None: ...
def use(session: Session, config: bytes, /) -> None: ...
def save_timings(session: Session, path: bytes, /) -> None: ...
def load_timings(session: Session, path: bytes, /) -> None: ...
def prepare(session: Session, /) -> None: ...
def time_baseline(session: Session, /) -> float: ...
def statistics(
    session: Session, configs: int, /
) -> tuple[tuple[Any, ...], list[tuple[int, float]], list[tuple[str, int, int]]]: ...
def reset_statistics(session: Session, /) -> None: ...
def metrics(session: Session, /) -> str: ...
def tune(
    model: Model,
    configs: Configs | None,
    path: bytes,
    samples: list[Any],
    fixed: list[Any],
    labels: list[Any],
    measure: str | None,
    function: Callable[..., float] | None,
    sequence: bool,
    batch: int,
    threads: int,
    seed: int,
    progress: Callable[[str, float], object] | None,
    max_loss: float,
    knobs: str | None,
    time_limit: float,
    siblings: list[Model],
    resumes: bool,
    /,
) -> Configs: ...
