"""Other libraries' arrays in a GPU's memory, as DLPack describes them."""

from __future__ import annotations

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from leeway import _core
from leeway.errors import InvalidError

_CUDA_MEMORY = 2, 13  # DLPack's device types for plain and for managed memory
_KINDS = {0: "i", 1: "u", 2: "f", 6: "b"}  # NumPy's letters for DLPack's type codes
_DEFAULT_STREAM = 1  # DLPack's number for the stream that CUDA calls 0


class GpuArray:
    """It keeps its owner alive. Strides are in bytes."""

    def __init__(
        self,
        address: int,
        dtype: DTypeLike,
        shape: Sequence[int],
        strides: Sequence[int] | None = None,
        owner: object = None,
    ) -> None:
        self.address, self.dtype, self.shape = address, np.dtype(dtype), tuple(shape)
        self._owner = owner
        interface = {
            "version": 3,
            "data": (address, False),
            "typestr": self.dtype.str,
            "shape": self.shape,
            "strides": strides and tuple(strides),
        }
        # It only carries the layout to the library. Reading it would crash the process.
        self._view: NDArray[Any] = np.asarray(SimpleNamespace(__array_interface__=interface))

    def contiguous(self) -> GpuArray:
        if not self._view.flags.c_contiguous:
            raise InvalidError("an array on a GPU must be contiguous, in row-major order")
        return self


def on_gpu(values: Any, cuda_stream: int = 0) -> GpuArray | None:
    """None for an array on the host. Its library makes `cuda_stream` wait for the values."""
    if isinstance(values, GpuArray):
        return values
    locate = getattr(values, "__dlpack_device__", None)
    if locate is None or locate()[0] not in _CUDA_MEMORY:
        return None
    capsule = values.__dlpack__(stream=cuda_stream or _DEFAULT_STREAM)
    address, code, bits, shape, steps = _core.read_dlpack(capsule)
    if code not in _KINDS or bits % 8:
        raise InvalidError("an array on a GPU must have one of NumPy's real types")
    strides = steps and [step * bits // 8 for step in steps]
    return GpuArray(address, f"{_KINDS[code]}{bits // 8}", shape, strides, capsule)


def as_buffers(arrays: list[Any]) -> list[Any]:
    return [array._view if type(array) is GpuArray else array for array in arrays]
