"""Config files and their Pareto fronts."""

from __future__ import annotations

import math
import os
from dataclasses import dataclass, field

from leeway import _core
from leeway.errors import InvalidError
from leeway.model import FilePath

_FRONTS = ("speedup", "energy", "joint")


@dataclass(frozen=True)
class Point:
    """One config, with the figures that its file states. Accuracy and loss are in percent."""

    name: str
    speedup: float
    energy: float
    accuracy: float
    loss: float
    loss_interval: tuple[float, float] | None
    changes: str = ""
    #: The samples that it hurt most, the worst first. Only `tune` and `profile` give any.
    hurt_samples: tuple[int, ...] = field(default=(), compare=False)


class Configs:
    """A config file. It never changes once loaded, so sessions and threads may share it."""

    def __init__(self, path: FilePath) -> None:
        self._take(_core.load_configs(os.fsencode(path)))

    def _take(self, handle: _core.Configs) -> Configs:
        self._handle = handle
        self.method, points, self._fronts = _core.describe_configs(handle)
        self.points = [
            Point(*p[:5], None if math.isnan(p[5][0]) else p[5], p[6], tuple(p[7])) for p in points
        ]
        return self

    def front(self, kind: str = "speedup") -> list[Point]:
        """The points of a Pareto front, from the baseline towards greater loss."""
        if kind not in _FRONTS:
            raise InvalidError(f"the fronts are {', '.join(_FRONTS)}, and not '{kind}'")
        return [self.points[index] for index in self._fronts[_FRONTS.index(kind)]]


def as_configs(configs: Configs | FilePath) -> Configs:
    return configs if isinstance(configs, Configs) else Configs(configs)
