"""Times a GPU against the CPU on one model, since a small integrated GPU can be the slower of the two."""

import time
from collections.abc import Callable
from contextlib import closing

from vocoder.common.folders import cached_number, read_cache
from vocoder.executors.executor import Executor
from vocoder.inputs.kind import InputKind

FRAMES = 128
SECONDS = 0.5  # for each side, in which its clock rises


class Race:
    def __init__(self, key: str, takes: InputKind) -> None:
        """`key` names the model, the GPU and the CPU's threads."""
        self._key, self._takes = f"race {key}", takes

    def known_gain(self) -> float | None:
        """The result of an earlier race, for which neither executor has to be made."""
        known = read_cache(self._key)
        return None if known is None else float(known)

    def gain(self, gpu: Executor, start_cpu: Callable[[], Executor]) -> float:
        """How many times as fast as the CPU the GPU is."""

        def measure() -> float:
            with closing(start_cpu()) as cpu:
                return self._seconds(cpu) / self._seconds(gpu)

        return cached_number(self._key, measure)

    def _seconds(self, executor: Executor) -> float:
        features = self._takes.example_features(FRAMES)
        executor.run_clip(features)  # the first run also compiles and allocates
        times: list[float] = []
        while sum(times) < SECONDS:
            start = time.perf_counter()
            executor.run_clip(features)
            times.append(time.perf_counter() - start)
        return min(times)
