"""Running a model against a deadline."""

from __future__ import annotations

import os
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Tuple

import numpy as np
from numpy.typing import ArrayLike

from leeway import _core
from leeway.arguments import comma_separated, count
from leeway.binding import IOBinding, OrtValue
from leeway.configs import Configs, as_configs
from leeway.errors import InvalidError
from leeway.frames import Frames, readable
from leeway.gpu_arrays import GpuArray, as_buffers, on_gpu
from leeway.model import Feed, FilePath, Model, ModelMetadata, NodeArg, as_model, plain
from leeway.options import (
    CPU_PROVIDER,
    GPU_PROVIDER,
    RunOptions,
    SessionOptions,
    device_for,
    get_available_providers,
)
from leeway.results import Outputs, Statistics

_NO_LIMIT = sys.float_info.max
_DTYPES = "fdebBhHiIlL?"  # NumPy's letters, in the order of lw_dtype
_MOST_LAYOUTS = 1024
_Layout = Tuple[Tuple[int, ...], str]
_sessions: weakref.WeakSet[InferenceSession] = weakref.WeakSet()


def _renew_locks() -> None:
    """A forked child lacks the thread that held a lock. The C session reports a broken call."""
    for session in _sessions:
        session._lock = threading.Lock()


os.register_at_fork(after_in_child=_renew_locks)


def _room(name: str, given: Any, cuda_stream: int) -> Any:
    given = given._array if isinstance(given, OrtValue) else given
    array = on_gpu(given, cuda_stream)
    if array:
        return array.contiguous()
    if not isinstance(given, np.ndarray) or not given.flags.carray:
        raise InvalidError(f"the room for output '{name}' must be a contiguous, writable array")
    return given


class Scheduler:
    """Its sessions take turns on the cores, earliest deadline first. Call each from its own thread.

    When time is short, accuracy is given up in the session where it costs least.
    """

    def __init__(self) -> None:
        self._handle = _core.create_scheduler()


class InferenceSession:
    """Like ONNX Runtime's. Any thread may call it; calls take turns, and release the GIL.

    Args:
        model: A path, a file's bytes or a Model. ONNX Runtime calls it `path_or_bytes`.
        configs: The approximations to choose from. Without them the model runs exactly. As in
            ONNX Runtime, `sess_options` may stand in this place.
        precision: "fp16", "int16" or "int8": that format wherever it pays, in place of `configs`.
            Its loss is not measured, so reports give NaN for it.
        sequence: The calls bring a camera's consecutive frames, so only what changes is computed.
        streams: With `sequence`, how many cameras share the session.
        batch: The most samples in a call. The session is planned for that many at once.
        frames: How `run_frames` makes the model's input.
        fixed: Inputs that are the same in every call, such as weights.
        timings: A file from `save_timings` at the same `batch`, in place of timing the configs.
        device: "auto", "cpu" or "cuda". ONNX Runtime's `providers` may stand for it.
        cpus: Those that the session keeps to, as numbers or like "0-3,6".
        spin: Whether idle threads spin for a millisecond before they sleep.
        realtime: The threads have real-time priority during a call, within a bound.
        scheduler: Shared with other sessions that use the same cores.
        weight: With a scheduler, what a point of this session's loss counts for.
        memory_limit: In bytes, for the configs' plans.
        clock: A clock trace to simulate.
    """

    def __init__(
        self,
        model: Model | FilePath | bytes | None = None,
        configs: Configs | FilePath | SessionOptions | None = None,
        providers: Sequence[Any] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        *,
        path_or_bytes: FilePath | bytes | None = None,
        sess_options: SessionOptions | None = None,
        disabled_optimizers: Iterable[str] | None = None,
        precision: str | None = None,
        sequence: bool = False,
        streams: int = 1,
        deadline_ms: float | None = None,
        max_loss: float | None = None,
        miss_rate: float | None = None,
        batch: int | None = None,
        threads: int = 0,
        frames: Frames | None = None,
        fixed: Mapping[str, ArrayLike] | None = None,
        timings: FilePath | None = None,
        device: str | None = None,
        cpus: Iterable[int] | str | None = None,
        spin: bool = True,
        realtime: bool = False,
        scheduler: Scheduler | None = None,
        weight: float = 1,
        memory_limit: int = 0,
        clock: FilePath | None = None,
        seed: int = 0,
    ) -> None:
        model = path_or_bytes if model is None else model
        if model is None:
            raise InvalidError("a session needs a model")
        if isinstance(configs, SessionOptions):
            configs, sess_options = None, configs
        self._session_options = sess_options or SessionOptions()
        self._session_options._warn_of_missing_files()
        threads = threads or max(self._session_options.intra_op_num_threads, 0)
        spin = spin and self._session_options._spins()
        self.model = as_model(model)
        self.configs = None if configs is None else as_configs(configs)
        self._batch = None if batch is None else count("batch", batch)
        self._timings, self._frames = timings, frames
        self._fixed = {name: np.array(values) for name, values in (fixed or {}).items()}
        self._names = [port.name for port in self.model.inputs]
        if not self._fixed.keys() <= set(self._names):
            raise InvalidError(f"{list(self._fixed)} are fixed, but the inputs are {self._names}")
        self._parameters = [
            port.name
            for port in self.model.inputs
            if port.is_fixed and port.name not in self._fixed
        ]
        if providers and device is None:
            device = device_for(providers)
        self._threads = count("threads", threads)
        self._max_loss = _NO_LIMIT if max_loss is None else max_loss
        most_bytes = count("memory_limit", memory_limit)
        trace = None if clock is None else os.fspath(clock)
        if count("streams", streams) != 1 and not (sequence and streams):
            raise InvalidError("a session has one stream, or with `sequence` several")
        sharing = comma_separated(cpus), spin, most_bytes
        self._options = device, *sharing, trace, seed, precision, streams if sequence else 0
        if not weight > 0:
            raise InvalidError(f"a weight is a positive number, not {weight}")
        self._scheduling = scheduler._handle if scheduler else None, weight, realtime
        parts = [(precision or "fp32").lower(), *(["reuse"] if sequence else [])]
        self._only_config = "-".join(part for part in parts if part != "fp32") or "exact"
        self._lock = threading.Lock()
        _sessions.add(self)
        self._handle: _core.Session | None = None
        self._converter: _core.Converter | None = None
        self._settings: dict[str, Callable[[_core.Session], None]] = {}
        self._planned: list[Any] = []
        self._shapes_decide_outputs = False
        self._output_layouts: dict[tuple[Any, ...], list[_Layout]] = {}
        if miss_rate is not None:
            self.set_miss_rate(miss_rate)
        if deadline_ms is not None:
            self.set_deadline(deadline_ms)
        self._plan_if_known()

    def get_inputs(self) -> list[NodeArg]:
        return self.model.inputs

    def get_outputs(self) -> list[NodeArg]:
        return self.model.outputs

    def get_modelmeta(self) -> ModelMetadata:
        return self.model.metadata

    def get_session_options(self) -> SessionOptions:
        return self._session_options

    def get_providers(self) -> list[str]:
        if self._handle is not None:
            return [GPU_PROVIDER, CPU_PROVIDER] if self.kernels == "cuda" else [CPU_PROVIDER]
        return [CPU_PROVIDER] if self._options[0] == "cpu" else get_available_providers()

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {name: {} for name in self.get_providers()}

    def set_providers(
        self,
        providers: Sequence[Any] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        """Plans the session anew."""
        with self._lock:
            self._options = (device_for(providers) if providers else None, *self._options[1:])
            if self._handle is not None:
                self._plan(self._planned)

    def get_overridable_initializers(self) -> list[NodeArg]:
        return []

    def disable_fallback(self) -> None:
        """Leeway never retries a failed call on another device."""

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        return [
            OrtValue(array) for array in self.run(output_names, input_dict_ort_values, run_options)
        ]

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None, *, cuda_stream: int = 0
    ) -> None:
        if not iobinding._outputs:
            raise InvalidError("no output is bound")
        names, out = list(iobinding._outputs), iobinding._rooms_on_gpu()
        feed: Any = iobinding._inputs
        iobinding._deliver(self.run(names, feed, run_options, out=out, cuda_stream=cuda_stream))

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Feed,
        run_options: RunOptions | None = None,
        *,
        ready: float = 0,
        due: float = 0,
        refuse_stale: bool = False,
        stream: int = 0,
        out: Mapping[str, Any] | None = None,
        cuda_stream: int = 0,
    ) -> Outputs:
        """Inputs are read where they are, and each output is a new array that was written in place.

        Args:
            output_names: None for all.
            input_feed: Arrays by name, or the only one. Values are converted, and not scaled.
                Any may be on the GPU, if it supports DLPack.
            ready: By time.monotonic(), when the input came about. The deadline runs from then.
            due: By time.monotonic(), this call's own deadline.
            refuse_stale: Raise StaleError, and run nothing, if the call cannot be in time.
            stream: In a sequence, the camera that the frame is from.
            out: By name, your own arrays for outputs, on the host or the GPU.
            cuda_stream: With arrays on the GPU, the stream to wait for. 0 is the default one.
        """
        if run_options is not None and run_options.terminate:
            raise InvalidError("the run's options say to terminate")
        arrays: list[Any]
        if type(input_feed) is dict and not self._fixed and list(input_feed) == self._names:
            arrays = [self._operand(values, cuda_stream) for values in input_feed.values()]
        else:
            arrays = self.model._in_order(
                input_feed, self._fixed.keys(), lambda values: self._operand(values, cuda_stream)
            )
        shapes = tuple([None if array is None else array.shape for array in arrays])
        rest = ready, due, refuse_stale, stream
        return self._serve(output_names, shapes, arrays, None, [], False, out, cuda_stream, *rest)

    def run_frames(
        self,
        *frames: ArrayLike,
        bgr: bool = False,
        ready: float = 0,
        due: float = 0,
        refuse_stale: bool = False,
        stream: int = 0,
        out: Mapping[str, Any] | None = None,
        cuda_stream: int = 0,
    ) -> Outputs:
        """As `run`, on uint8 frames of any size, which are converted inside the deadline.

        Args:
            frames: Each is [height, width], or [height, width, channels] with 1, 3 or 4.
            bgr: They have blue first, as OpenCV's do.
        """
        converter = self._converter or self._start_converter()
        shape = (len(frames), *self._frame_shape[1:])
        shapes = tuple([None if name in self._fixed else shape for name in self._names])
        pixels = [self._on_gpu(frame, cuda_stream) or readable(frame) for frame in frames]
        arrays = [None] * len(shapes)
        rest = ready, due, refuse_stale, stream
        return self._serve(None, shapes, arrays, converter, pixels, bgr, out, cuda_stream, *rest)

    def set_deadline(self, ms: float | None) -> None:
        """For each call that has none of its own."""
        self._set("deadline", _core.set_deadline, ms or 0)

    def set_max_loss(self, points: float | None) -> None:
        limit = _NO_LIMIT if points is None else points
        self._set("max_loss", _core.set_max_loss, limit)
        self._max_loss = limit

    def set_miss_rate(self, share: float) -> None:
        self._set("miss_rate", _core.set_miss_rate, share)

    def set_energy_budget(self, mj: float | None) -> None:
        self._set("budget", _core.set_energy_budget, mj or 0)

    def set_policy(self, policy: str) -> None:
        """The first is "deadline". See docs/control.md for the others."""
        self._set("policy", _core.set_policy, policy)

    def use(self, config: str) -> None:
        """Run this config until a policy is set again."""
        self._set("policy", _core.use, config.encode(errors="surrogateescape"))

    def reset(self, stream: int = 0) -> None:
        """Forgets a stream's earlier frames, so that its next one is computed whole."""
        with self._lock:
            if self._handle is not None:
                _core.reset_stream(self._handle, stream)

    def prepare(self) -> None:
        """Times the configs now. On a GPU, records CUDA graphs for the shapes of earlier calls."""
        with self._lock:
            _core.prepare(self._session())

    def time_baseline(self) -> float:
        """The milliseconds of a full batch under the first config."""
        with self._lock:
            return _core.time_baseline(self._session())

    def save_timings(self, path: FilePath) -> None:
        with self._lock:
            _core.save_timings(self._session(), os.fsencode(path))

    @property
    def kernels(self) -> str:
        """Such as "avx2" or "cuda"."""
        return _core.describe_session(self._session())[0]

    def statistics(self) -> Statistics:
        """Like `metrics`, it does not wait for a call that is running."""
        names = (
            [point.name for point in self.configs.points] if self.configs else [self._only_config]
        )
        figures, configs, causes = _core.statistics(self._session(), len(names))
        samples, ms = (dict(zip(names, column)) for column in zip(*configs))
        by_cause = ({row[0]: row[i] for row in causes if row[i]} for i in (1, 2))
        fields: tuple[Any, ...] = (*figures, samples, ms, *by_cause)
        return Statistics(*fields)

    def reset_statistics(self) -> None:
        _core.reset_statistics(self._session())

    def metrics(self) -> str:
        """The statistics in Prometheus's text format."""
        return _core.metrics(self._session())

    def _session(self) -> _core.Session:
        if self._handle is None:
            raise InvalidError(
                "the model leaves its shapes free, so this needs a call to come first"
            )
        return self._handle

    def _set(self, name: str, setter: Callable[[_core.Session, Any], None], value: Any) -> None:
        with self._lock:
            if self._handle is not None:
                setter(self._handle, value)
            self._settings[name] = lambda handle: setter(handle, value)

    def _on_gpu(self, values: Any, cuda_stream: int) -> GpuArray | None:
        """Without a GPU of its own, the session leaves an array to NumPy if that can fetch it."""
        values = values._array if isinstance(values, OrtValue) else values
        array = on_gpu(values, cuda_stream)
        if array and hasattr(values, "__array__") and GPU_PROVIDER not in self.get_providers():
            return None
        return array

    def _operand(self, values: Any, cuda_stream: int) -> Any:
        array = None if type(values) is np.ndarray else self._on_gpu(values, cuda_stream)
        return array.contiguous() if array else plain(values)

    def _start_converter(self) -> _core.Converter:
        self._converter, self._frame_shape = (self._frames or Frames())._converter(self.model)
        return self._converter

    def _plan_if_known(self) -> None:
        shapes: list[Any] = [
            None if port.name in self._fixed else port.shape or [None] for port in self.model.inputs
        ]
        if self._frames:
            self._start_converter()
            shapes = [shape and self._frame_shape for shape in shapes]
        if not self._parameters and all(
            shape is None or (len(shape) > 1 and all(type(size) is int for size in shape[1:]))
            for shape in shapes
        ):
            is_guess = not self._batch and any(
                shape and type(shape[0]) is not int for shape in shapes
            )
            try:
                self._plan(
                    [
                        shape
                        and (shape[0] if type(shape[0]) is int else self._batch or 1, *shape[1:])
                        for shape in shapes
                    ]
                )
            except InvalidError as error:
                # A node may need more than the one sample guessed; the first call will tell.
                if not is_guess or ": node " not in str(error):
                    raise

    def _plan(self, given: Sequence[Any]) -> None:
        """`given` has a shape for each input, and for a parameter its value."""
        inputs = [self._fixed.get(name, each) for name, each in zip(self._names, given)]
        inputs = [each if isinstance(each, tuple) else plain(each) for each in inputs]
        configs = self.configs._handle if self.configs else None
        handle = _core.create_session(
            self.model._handle,
            configs,
            inputs,
            self._batch or 0,
            self._threads,
            self._max_loss,
            *self._options,
            *self._scheduling,
        )
        if self._timings and self._handle is None:
            _core.load_timings(handle, os.fsencode(self._timings))
        for apply in self._settings.values():
            apply(handle)
        if self.configs:
            _core.prepare(handle)
        self._handle, self._planned = handle, list(given)
        self._shapes_decide_outputs = not (self._parameters or _core.describe_session(handle)[1])

    def _serve(
        self,
        names: Sequence[str] | None,
        shapes: tuple[Any, ...],
        arrays: list[Any],
        converter: _core.Converter | None,
        frames: list[Any],
        bgr: bool,
        out: Mapping[str, Any] | None,
        cuda_stream: int,
        ready: float,
        *limits: Any,
    ) -> Outputs:
        if isinstance(names, str):
            raise InvalidError(f"output_names is a list, such as ['{names}'], or None")
        places = None if not names else [self._place_of(name) for name in names]
        given = (
            {self._place_of(name): _room(name, out[name], cuda_stream) for name in out}
            if out
            else {}
        )
        with self._lock:
            if self._handle is None:
                ready = self._plan_for_first_call(shapes, arrays, ready)
            handle, layouts = self._session(), self._output_layouts.get(shapes)
            rooms: list[Any] = [
                given[i] if i in given else np.empty(*layouts[i]) if layouts else None
                for i in range(len(self.model.outputs))
            ]
            if given and layouts:
                self._check_rooms(given, layouts)
            uses_gpu = GpuArray in map(type, (*arrays, *given.values(), *frames))
            operands: Any = arrays, rooms, frames
            operands = map(as_buffers, operands) if uses_gpu else operands
            arguments: Any = *operands, converter, bgr, ready, *limits, uses_gpu, cuda_stream
            report = _core.serve(handle, *arguments)
            if not layouts:
                self._check_rooms(given, self._copy_outputs(shapes, rooms))
        for name, room in (out or {}).items():
            rooms[self._place_of(name)] = room
        outputs = Outputs(rooms if places is None else [rooms[place] for place in places])
        outputs._report = report
        return outputs

    def _check_rooms(self, rooms: Mapping[int, Any], layouts: Sequence[_Layout]) -> None:
        for place, room in rooms.items():
            name, (shape, dtype) = self.model.outputs[place].name, layouts[place]
            if room.shape != shape or room.dtype != dtype:
                found, has = f"{np.dtype(dtype)}{shape}", f"{room.dtype}{room.shape}"
                raise InvalidError(f"output '{name}' is {found}, but its room is {has}")

    def _plan_for_first_call(
        self, shapes: tuple[Any, ...], arrays: list[Any], ready: float
    ) -> float:
        """Gives when the call was ready."""
        start = time.monotonic()
        values = dict(zip(self._names, arrays))
        for name in self._parameters:
            if isinstance(values[name], GpuArray):
                raise InvalidError(f"input '{name}' is a parameter, so it must be on the host")
        self._plan(
            [
                np.array(values[name])
                if name in self._parameters and values[name] is not None
                else shape
                for name, shape in zip(self._names, shapes)
            ]
        )
        return ready or start

    def _copy_outputs(self, shapes: tuple[Any, ...], rooms: list[Any]) -> list[_Layout]:
        """Fills in the missing rooms. Where it can, it notes the layouts, for later calls."""
        layouts = []
        for i, (shape, dtype) in enumerate(_core.describe_outputs(self._session())):
            layouts.append((shape, _DTYPES[dtype]))
            if rooms[i] is None:
                rooms[i] = np.ndarray(*layouts[i], _core.copy_output(self._session(), i))
        if self._shapes_decide_outputs:
            if len(self._output_layouts) == _MOST_LAYOUTS:
                self._output_layouts.clear()
            self._output_layouts[shapes] = layouts
        return layouts

    def _place_of(self, output: str) -> int:
        names = [port.name for port in self.model.outputs]
        if output not in names:
            raise InvalidError(f"the model has no output '{output}'; it has {names}")
        return names.index(output)
