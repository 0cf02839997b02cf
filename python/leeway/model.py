"""ONNX models, and the arrays that feed them."""

from __future__ import annotations

import os
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass
from typing import Any, Union

import numpy as np
from numpy.typing import ArrayLike, NDArray

from leeway import _core
from leeway.errors import InvalidError

FilePath = Union[str, "os.PathLike[str]"]
Feed = Union["Mapping[str, ArrayLike]", "NDArray[Any]"]

_TYPES = (
    "float",
    "double",
    "float16",
    "int8",
    "uint8",
    "int16",
    "uint16",
    "int32",
    "uint32",
    "int64",
    "uint64",
    "bool",
)


@dataclass(frozen=True)
class NodeArg:
    """An input or output, as ONNX Runtime describes it. A free dimension is its name, or None."""

    name: str
    type: str
    shape: list[int | str | None] | None
    is_fixed: bool
    """True for an input whose value is needed to create a session, or for a constant output."""


@dataclass(frozen=True)
class ModelMetadata:
    """What a model's file says of itself, as in ONNX Runtime."""

    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


def _node_arg(
    name: str, dtype: int, shape: tuple[int, ...] | None, axes: list[str], fixed: bool
) -> NodeArg:
    sizes = [size if size >= 0 else axis or None for size, axis in zip(shape or (), axes)]
    return NodeArg(name, f"tensor({_TYPES[dtype]})", None if shape is None else sizes, fixed)


def plain(values: ArrayLike) -> NDArray[Any]:
    """A contiguous, aligned array in native byte order. It is copied only if necessary."""
    array = np.asarray(values)
    flags = array.flags
    if flags.c_contiguous and flags.aligned and array.dtype.byteorder in "=|":
        return array
    return np.array(array, np.dtype(array.dtype.char), order="C")


class Model:
    """An ONNX model. It never changes once loaded, so sessions and threads may share it."""

    def __init__(self, path: FilePath | bytes) -> None:
        """`path` may also be the file's bytes."""
        if isinstance(path, (bytes, bytearray, memoryview)):
            self._handle = _core.parse_model(path)
        elif isinstance(path, (str, os.PathLike)):
            self._handle = _core.load_model(os.fsencode(path))
        else:
            raise InvalidError(
                f"a model is given by its path or its bytes, not as {type(path).__name__}"
            )
        texts, version, properties = _core.describe_model(self._handle)
        fields: tuple[Any, ...] = (*texts, version, dict(zip(properties[::2], properties[1::2])))
        self.metadata = ModelMetadata(*fields)
        inputs, outputs = _core.ports(self._handle)
        self.inputs = [_node_arg(*port) for port in inputs]
        self.outputs = [_node_arg(*port) for port in outputs]

    def _in_order(
        self, feed: Feed, others: Container[str], take: Callable[[Any], Any] = plain
    ) -> list[Any]:
        """The feed's arrays in the model's input order, with None for each input in `others`."""
        names = [port.name for port in self.inputs if port.name not in others]
        if not isinstance(feed, Mapping):
            feed = dict.fromkeys(names[:1], feed)
        if not set(names) <= feed.keys() <= {port.name for port in self.inputs}:
            raise InvalidError(f"the inputs are {list(feed)}, but the model takes {names}")
        return [None if port.name in others else take(feed[port.name]) for port in self.inputs]


def as_model(model: Model | FilePath | bytes) -> Model:
    return model if isinstance(model, Model) else Model(model)
