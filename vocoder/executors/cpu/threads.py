"""Our own threads. They share no pool with the host, so neither can change or hold up the other."""

import os
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

import numpy as np

from vocoder.common.arrays import Array, Floats
from vocoder.executors.cpu.machine_code import machine_code
from vocoder.executors.cpu.records import FINISHED, LINE, RUNNING, WAITING, Task, address, aligned

NAP_SECONDS = 50e-6
Item = TypeVar("Item")
Result = TypeVar("Result")


class Threads:
    def __init__(self, count: int) -> None:
        self.count, self._run_tasks = count, machine_code().run_tasks
        self._pools: dict[int, ThreadPoolExecutor] = {}
        self._memory = aligned(count, 0)

    @property
    def _pool(self) -> ThreadPoolExecutor:
        """A forked process inherits the pool, but none of its threads."""
        if os.getpid() not in self._pools:
            self._pools = {os.getpid(): ThreadPoolExecutor(self.count, thread_name_prefix="vocoder")}
        return self._pools[os.getpid()]

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        return list(self._pool.map(function, items))

    def run(self, tasks: Array, own_values: int, in_numpy: Callable[[Task], None]) -> None:
        """Runs a table of tasks, on this thread too. Each thread gets `own_values` floats to itself."""
        if not self.count:
            raise RuntimeError("The threads are closed, and the memory that tasks point to is gone.")
        if not len(tasks):
            return
        if self._memory.shape[1] < own_values:
            self._memory = aligned(self.count, -(-own_values // LINE) * LINE)
        counters = aligned(2 * LINE).view(np.int64)

        def work(own: Floats) -> None:
            arguments, status = (address(tasks), len(tasks), address(counters), address(own)), RUNNING
            try:
                while (status := self._run_tasks(*arguments, status)) != FINISHED:
                    if status == WAITING:
                        time.sleep(NAP_SECONDS)
                    elif status != RUNNING:
                        in_numpy(Task(*tasks[status].tolist()))
            finally:
                counters[0] = len(tasks)  # after a failure, the other threads find nothing left to take

        widest = np.bincount(tasks[:, -1]).max()  # the tasks of a level all wait for the same number
        helpers = [self._pool.submit(work, own) for own in self._memory[1:widest]]
        try:
            work(self._memory[0])
        finally:
            wait(helpers)
        for helper in helpers:
            helper.result()

    def close(self) -> None:
        if self.count:
            self._pool.shutdown()
        self.count, self._memory = 0, aligned(0)
