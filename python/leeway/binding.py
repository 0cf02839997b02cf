"""ONNX Runtime's I/O binding, for arrays on the host or in the caller's memory on a GPU."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from leeway.errors import InvalidError, UnsupportedError
from leeway.gpu_arrays import GpuArray, on_gpu

_ONNX_TYPES = dict(zip((1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13), "fBbHhil?edIL"))


def _need_host(device_type: str) -> None:
    if device_type != "cpu":
        raise UnsupportedError(
            f"Leeway allocates no arrays on '{device_type}'; bind your own, by address or DLPack"
        )


def _array_at(
    device_type: str, address: int, element_type: DTypeLike | int, shape: Sequence[int]
) -> NDArray[Any] | GpuArray:
    dtype = _ONNX_TYPES[element_type] if isinstance(element_type, int) else element_type
    if device_type == "cuda":
        return GpuArray(address, dtype, shape)
    if device_type != "cpu":
        raise UnsupportedError(f"arrays are bound on 'cpu' or 'cuda', and not on '{device_type}'")
    room = (ctypes.c_char * (math.prod(shape) * np.dtype(dtype).itemsize)).from_address(address)
    return np.frombuffer(memoryview(room), np.dtype(dtype)).reshape(shape)


class OrtValue:
    """An array. It shares the memory of the one that it was made from."""

    def __init__(self, array: NDArray[Any] | GpuArray) -> None:
        self._array = array

    @staticmethod
    def from_dlpack(array: Any) -> OrtValue:
        return OrtValue(on_gpu(array) or np.from_dlpack(array))

    @staticmethod
    def ortvalue_from_numpy(
        array: NDArray[Any], device_type: str = "cpu", device_id: int = 0
    ) -> OrtValue:
        _need_host(device_type)
        return OrtValue(array)

    @staticmethod
    def ortvalue_from_shape_and_type(
        shape: Sequence[int], element_type: DTypeLike, device_type: str = "cpu", device_id: int = 0
    ) -> OrtValue:
        _need_host(device_type)
        return OrtValue(np.zeros(shape, element_type))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.numpy(), dtype) if copy else np.asarray(self.numpy(), dtype)

    def numpy(self) -> NDArray[Any]:
        if isinstance(self._array, GpuArray):
            raise UnsupportedError("the array is on a GPU; copy it with the library that owns it")
        return self._array

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def data_ptr(self) -> int:
        array = self._array
        return array.address if isinstance(array, GpuArray) else int(array.ctypes.data)

    def device_name(self) -> str:
        return "cuda" if isinstance(self._array, GpuArray) else "cpu"

    def is_tensor(self) -> bool:
        return True

    def update_inplace(self, array: NDArray[Any]) -> None:
        self.numpy()[...] = array


def _array_in(value: Any) -> NDArray[Any] | GpuArray:
    """ONNX Runtime's own values serve too."""
    return value._array if isinstance(value, OrtValue) else value.numpy()


class IOBinding:
    """The inputs and outputs of `InferenceSession.run_with_iobinding`."""

    def __init__(self, session: object) -> None:
        self._inputs: dict[str, NDArray[Any] | GpuArray] = {}
        self._outputs: dict[str, NDArray[Any] | GpuArray | None] = {}
        self._results: list[NDArray[Any] | GpuArray] = []

    def bind_cpu_input(self, name: str, arr_on_cpu: NDArray[Any]) -> None:
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._inputs[name] = _array_in(ortvalue)

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: DTypeLike | int,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        self._inputs[name] = _array_at(device_type, buffer_ptr, element_type, shape)

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._outputs[name] = _array_in(ortvalue)

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: DTypeLike | int | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Without `buffer_ptr`, each run gives a new array."""
        if buffer_ptr is None:
            _need_host(device_type)
            self._outputs[name] = None
        elif element_type is None or shape is None:
            raise InvalidError(f"the room for output '{name}' needs a type and a shape")
        else:
            self._outputs[name] = _array_at(device_type, buffer_ptr, element_type, shape)

    def get_outputs(self) -> list[OrtValue]:
        return [OrtValue(array) for array in self._results]

    def copy_outputs_to_cpu(self) -> list[NDArray[Any]]:
        return [value.numpy().copy() for value in self.get_outputs()]

    def clear_binding_inputs(self) -> None:
        self._inputs = {}

    def clear_binding_outputs(self) -> None:
        self._outputs, self._results = {}, []

    def synchronize_inputs(self) -> None:
        """A run waits for its CUDA stream itself."""

    def synchronize_outputs(self) -> None:
        """A run returns with its outputs complete."""

    def _rooms_on_gpu(self) -> dict[str, GpuArray]:
        return {name: room for name, room in self._outputs.items() if isinstance(room, GpuArray)}

    def _deliver(self, results: Sequence[NDArray[Any]]) -> None:
        self._results = []
        for (name, room), result in zip(self._outputs.items(), results):
            if isinstance(room, np.ndarray):
                if room.shape != result.shape or room.dtype.kind != result.dtype.kind:
                    found, given = (f"{array.dtype}{array.shape}" for array in (result, room))
                    raise InvalidError(f"output '{name}' is {found}, but its room is {given}")
                room[...] = result
            self._results.append(result if room is None else room)
