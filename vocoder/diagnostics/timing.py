"""Times a call the way that every published figure is timed."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

# A GPU's clock drops when it idles, and needs about 0.2 s of dense work to recover.
WARM_SECONDS = 0.5


@dataclass(frozen=True)
class Timing:
    median: float  # seconds
    p95: float
    runs: int


def warm_up(call: Callable[[], object], seconds: float = WARM_SECONDS) -> None:
    _repeat(call, seconds, 1)


def measure(call: Callable[[], object], seconds: float = 1.0, least: int = 3) -> Timing:
    """Warms up, then repeats `call` for about `seconds` and at least `least` times."""
    warm_up(call, min(WARM_SECONDS, 2 * seconds))
    times = _repeat(call, seconds, least)
    return Timing(float(np.median(times)), float(np.percentile(times, 95)), len(times))


def once(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def _repeat(call: Callable[[], object], seconds: float, least: int) -> list[float]:
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < least or time.perf_counter() < end:
        times.append(once(call))
    return times
