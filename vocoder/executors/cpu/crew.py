"""Runs steps of independent tasks on several threads."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from queue import SimpleQueue

import numpy as np

Task = Callable[[], None]


def run_steps(steps: Sequence[Sequence[Task]], pool: ThreadPoolExecutor) -> None:
    """A step begins when the one before has ended. Each of its tasks may get a thread, the caller's included.

    Waking a thread is slow, so the one that ends a step begins the next, and a lone task wakes nobody.
    """
    upcoming = filter(None, steps)
    ready: SimpleQueue[Task | None] = SimpleQueue()
    lock, unfinished = threading.Lock(), 1

    def next_task() -> Task | None:
        nonlocal unfinished
        with lock:
            unfinished -= 1
            ended = not unfinished
        if not ended:
            return ready.get()
        step = next(upcoming, ())
        unfinished = len(step)
        for task in step[1:]:
            ready.put(task)
        return step[0] if step else None

    def work(first: Callable[[], Task | None]) -> None:
        try:
            with np.errstate(all="ignore"):  # an overflow shows in the output
                task = first()
                while task:
                    task()
                    task = next_task()
        finally:
            ready.put(None)  # after the last step or an error, each thread dismisses the next

    helpers: list[Future[None]] = []
    try:
        helpers += (pool.submit(work, ready.get) for _ in range(max(map(len, steps), default=0) - 1))
        work(next_task)
    finally:
        ready.put(None)
        # One that has not begun is not needed, and in a forked process it never would begin.
        started = [helper for helper in helpers if not helper.cancel()]
        wait(started)
    for helper in started:
        helper.result()
