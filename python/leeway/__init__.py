"""Runs neural networks against a deadline."""

from leeway import _core, demo
from leeway.binding import IOBinding, OrtValue
from leeway.boxes import Box, find_boxes
from leeway.configs import Configs, Point
from leeway.errors import (
    FileError,
    InvalidError,
    LeewayError,
    LeewayWarning,
    OutOfMemoryError,
    StaleError,
    UnsupportedError,
)
from leeway.frames import IMAGENET, FrameMapping, Frames
from leeway.model import Model, ModelMetadata, NodeArg
from leeway.options import (
    ExecutionMode,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    get_available_providers,
    get_device,
    set_default_logger_severity,
)
from leeway.results import Outputs, Report, Statistics
from leeway.session import InferenceSession, Scheduler
from leeway.tuning import profile, tune

__version__ = _core.VERSION
__all__ = [
    "IMAGENET",
    "Box",
    "Configs",
    "ExecutionMode",
    "FileError",
    "FrameMapping",
    "Frames",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "InvalidError",
    "LeewayError",
    "LeewayWarning",
    "Model",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "OutOfMemoryError",
    "Outputs",
    "Point",
    "Report",
    "RunOptions",
    "Scheduler",
    "SessionOptions",
    "StaleError",
    "Statistics",
    "UnsupportedError",
    "demo",
    "find_boxes",
    "get_available_providers",
    "get_device",
    "profile",
    "set_default_logger_severity",
    "tune",
]
