"""What a session gives back."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, List

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Report:
    """What happened in one call."""

    config: str
    """The config that ran the most samples."""
    expected_loss: float
    """The mean over the samples of their configs' stated loss, in points."""
    late_ms: float
    """The time past the deadline: negative if the call was early, and 0 without a deadline."""
    missed: bool
    ms: float
    """The time from when the input was ready until the outputs were."""
    configs: dict[str, int]
    waited_ms: float
    energy_mj: float
    """NaN without a meter. For a short batch it is an estimate: its time at the latest power."""
    simulated: bool
    planning_ms: float
    """The part of `ms` that went into plans for new shapes."""
    changed_share: float
    """In a sequence, the share of the frame's tiles that had changed; else NaN."""
    recomputed_share: float
    deferred_share: float
    """Changed, but left to later frames for lack of time. `expected_loss` is then NaN."""
    oldest_tile_age: int
    """In frames."""
    cause: str | None
    """Why the call was late, or left the first config: "clock", "rival" and so on."""
    front_too_narrow: bool
    """It was late, and at that speed no allowed config could have been in time."""
    clock_disagrees: bool
    """For some calls now, the work has been much slower or faster than the clock explains."""
    route: list[str]
    """If a single sample was handed from config to config: those, in order."""
    restarted: bool
    """The sample was started again under a faster config."""
    tiles: NDArray[np.bool_] | None = field(compare=False, repr=False)
    """Rows of tiles of 16x16 input pixels, true where they were recomputed."""


class Outputs(List[NDArray[np.float32]]):
    """The list that ONNX Runtime would give, with a report."""

    __slots__ = ("_report",)
    _report: tuple[Any, ...]

    @property
    def report(self) -> Report:
        *figures, (mask, columns) = self._report
        tiles = np.frombuffer(mask, np.bool_).reshape(-1, columns) if mask else None
        fields: tuple[Any, ...] = (*figures, tiles)
        return Report(*fields)


@dataclass(frozen=True)
class Statistics:
    """Times are NaN before the first batch, and percentiles are within 0.07%."""

    batches: int
    samples: int
    missed: int
    stale: int
    mean_ms: float
    median_ms: float
    p90_ms: float
    p99_ms: float
    p999_ms: float
    max_ms: float
    expected_loss: float
    config_samples: dict[str, int]
    config_ms: dict[str, float]
    missed_by: dict[str, int]
    """The batches that were late, by cause."""
    switched_by: dict[str, int]
    """Those that left the first config, and were in time."""
