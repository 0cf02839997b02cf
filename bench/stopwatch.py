"""Times engines in turn, so that a noisy machine slows all of them alike."""

import time
from collections.abc import Callable, Mapping, Sequence
from statistics import median
from typing import TypeVar

Batch = TypeVar("Batch")
Times = dict[str, list[float]]  # for each engine, its seconds per batch in each round

FEWEST_ROUNDS = 7
TURN_SECONDS = 0.1
SETTLE_SECONDS = 0.06  # for the threads of the engine before to stop spinning


def take_turn(
    engine: Callable[[Batch], object], batches: Sequence[Batch], turn_seconds: float
) -> float:
    """The median of some batches in a row, but for the first, which warms the caches."""
    seconds: list[float] = []
    while len(seconds) < 2 or sum(seconds) < turn_seconds:
        batch = batches[len(seconds) % len(batches)]
        start = time.perf_counter()
        engine(batch)
        seconds.append(time.perf_counter() - start)
    return median(seconds[1:])


def time_in_turn(
    engines: Mapping[str, Callable[[Batch], object]],
    batches: Sequence[Batch],
    seconds: float,
    threads: int,
    turn_seconds: float = TURN_SECONDS,
    fewest_rounds: int = FEWEST_ROUNDS,
) -> Times:
    times: Times = {name: [] for name in engines}
    end = time.perf_counter() + seconds
    rounds = 0
    while rounds < fewest_rounds or time.perf_counter() < end:
        for name, engine in engines.items():
            time.sleep(SETTLE_SECONDS if threads > 1 else 0)
            times[name].append(take_turn(engine, batches, turn_seconds))
        rounds += 1
    return times


def speedup(times: Times, ours: str, theirs: str) -> float:
    """The median over the rounds of their time over ours."""
    return median(b / a for a, b in zip(times[ours], times[theirs], strict=True))


def fastest(times: Times, names: Sequence[str]) -> str:
    return max(names, key=lambda name: speedup(times, name, names[0]))
