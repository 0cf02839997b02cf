"""From a detector's outputs to its boxes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from numpy.typing import ArrayLike

from leeway import _core
from leeway.arguments import count
from leeway.model import plain


class Box(NamedTuple):
    corners: tuple[float, float, float, float]
    """Left, top, right and bottom, in the input's pixels. FrameMapping takes them to a frame's."""
    score: float
    class_number: int


def find_boxes(
    outputs: Sequence[ArrayLike],
    layout: str,
    size: tuple[int, int],
    *,
    min_score: float = 0.3,
    sample: int = 0,
) -> list[Box]:
    """One sample's boxes after suppression, by falling score.

    Args:
        outputs: As a session gives them.
        layout: "yolox", "yolov5", "yolov8", "detr" or "final".
        size: The width and height of the model's input.
    """
    arrays = [plain(output) for output in outputs[:2]]
    sides = count("width", size[0]), count("height", size[1])
    return [
        Box(*box)
        for box in _core.find_boxes(layout, arrays, count("sample", sample), sides, min_score)
    ]
