"""Finding a model's front of approximations, and measuring one again."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from leeway import _core
from leeway.arguments import comma_separated, count
from leeway.configs import Configs, as_configs
from leeway.model import Feed, FilePath, Model, as_model, plain

if TYPE_CHECKING:
    Outputs = list[NDArray[np.float32] | None]
    Measure = str | Mapping[str, str] | Callable[[int, Outputs, Outputs], float] | None


def _name_or_function(measure: Measure) -> tuple[str | None, Callable[..., float] | None]:
    if isinstance(measure, Mapping):
        return ",".join(f"{output}={name}" for output, name in measure.items()), None
    if not callable(measure):
        return measure, None

    def arrays(outputs: list[tuple[bytes | None, tuple[int, ...]]]) -> Outputs:
        return [np.frombuffer(x, np.float32).reshape(shape) if x else None for x, shape in outputs]

    return None, lambda sample, exact, ours: float(measure(sample, arrays(exact), arrays(ours)))


def _measure(
    model: Model,
    configs: Configs | None,
    path: FilePath,
    samples: Feed,
    fixed: Mapping[str, ArrayLike],
    labels: ArrayLike | None,
    measure: Measure,
    *options: Any,
) -> Configs:
    arrays = model._in_order(samples, fixed)
    inputs = [plain(fixed[port.name]) if port.name in fixed else None for port in model.inputs]
    truth = [] if labels is None else [plain(labels)]
    handle = _core.tune(
        model._handle,
        configs._handle if configs else None,
        os.fsencode(path),
        arrays,
        inputs,
        truth,
        *_name_or_function(measure),
        *options,
    )
    return Configs.__new__(Configs)._take(handle)


def tune(
    model: Model | FilePath,
    samples: Feed,
    path: FilePath,
    *,
    max_loss: float,
    labels: ArrayLike | None = None,
    batch: int = 0,
    threads: int = 0,
    knobs: Iterable[str] | None = None,
    time_limit: float = 720,
    measure: Measure = None,
    sequence: bool = False,
    fixed: Mapping[str, ArrayLike] | None = None,
    seed: int = 0,
    also: Iterable[Model | FilePath] = (),
    resume: bool = False,
    progress: Callable[[str, float], object] | None = None,
) -> Configs:
    """As `leeway tune`: writes the front to `path`, with its weights beside it.

    `measure` is a name, a mapping from outputs to names, or a function. That gets a sample's
    number, the baseline's outputs for it and the config's, and returns the loss, from -1 to 1.
    `also` lists smaller models with the same job.

    `progress` gets the name of a stage and the fraction done. An exception in it, or a
    KeyboardInterrupt, ends the search, and is raised once the best front so far is written. Such a
    partial front replaces no file: if `path` exists, ".partial" is added before the extension.
    """
    siblings = [
        as_model(each) for each in ([also] if isinstance(also, (str, os.PathLike, Model)) else also)
    ]
    sizes = count("batch", batch), count("threads", threads)
    search = max_loss, comma_separated(knobs), time_limit, [s._handle for s in siblings], resume
    options = measure, sequence, *sizes, seed, progress, *search
    return _measure(as_model(model), None, path, samples, fixed or {}, labels, *options)


def profile(
    model: Model | FilePath,
    configs: Configs | FilePath,
    samples: Feed,
    path: FilePath,
    *,
    labels: ArrayLike | None = None,
    batch: int = 0,
    threads: int = 0,
    measure: Measure = None,
    sequence: bool = False,
    fixed: Mapping[str, ArrayLike] | None = None,
    progress: Callable[[str, float], object] | None = None,
) -> Configs:
    """As `leeway profile`: writes the same configs to `path`, with this machine's figures.

    Configs from another model get this model's fingerprint, unless they have refitted weights.
    """
    options = measure, sequence, count("batch", batch), count("threads", threads), 0, progress
    no_search: tuple[Any, ...] = 0, None, 0, [], False
    return _measure(
        as_model(model),
        as_configs(configs),
        path,
        samples,
        fixed or {},
        labels,
        *options,
        *no_search,
    )
