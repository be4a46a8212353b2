"""Runs steps of independent calls on a thread pool, with BLAS held to one thread meanwhile."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from functools import cache
from queue import SimpleQueue

import numpy as np
from threadpoolctl import ThreadpoolController

OPENBLAS_AVX512 = {"SkylakeX", "Cooperlake", "SapphireRapids"}
Call = Callable[[], None]


class Blas:
    def __init__(self) -> None:
        self._libraries = ThreadpoolController().select(user_api="blas")
        self.threads: int = max((library["num_threads"] for library in self._libraries.info()), default=1)
        kernels = {library.get("architecture") for library in self._libraries.info()}
        # Up to this many multiplications, OpenBLAS multiplies without repacking its operands.
        self.unpacked_products = 100**3 if kernels and kernels <= OPENBLAS_AVX512 else 0
        self._lock = threading.Lock()

    @contextmanager
    def single_threaded(self) -> Iterator[None]:
        """The limit is the whole process's, and only the thread that set it can lift it. Others share it."""
        with ExitStack() as stack:
            if self._lock.acquire(blocking=False):
                stack.callback(self._lock.release)
                stack.enter_context(self._libraries.limit(limits=1))
            yield


@cache
def blas() -> Blas:
    return Blas()


def run_steps(steps: Sequence[Sequence[Call]], pool: ThreadPoolExecutor) -> None:
    """A step begins when the one before has ended. Each of its calls may get a thread, the caller's included.

    Waking a thread is slow, so the one that ends a step begins the next, and a lone call wakes nobody.
    """
    upcoming = filter(None, steps)
    ready: SimpleQueue[Call | None] = SimpleQueue()
    lock, unfinished = threading.Lock(), 1

    def next_call() -> Call | None:
        nonlocal unfinished
        with lock:
            unfinished -= 1
            ended = not unfinished
        if not ended:
            return ready.get()
        step = next(upcoming, ())
        unfinished = len(step)
        for call in step[1:]:
            ready.put(call)
        return step[0] if step else None

    def work(first: Callable[[], Call | None]) -> None:
        try:
            with np.errstate(all="ignore"):  # an overflow shows in the output
                call = first()
                while call:
                    call()
                    call = next_call()
        finally:
            ready.put(None)  # after the last step or an error, each thread dismisses the next

    helpers: list[Future[None]] = []
    try:
        helpers += (pool.submit(work, ready.get) for _ in range(max(map(len, steps), default=0) - 1))
        work(next_call)
    finally:
        ready.put(None)
        # One that has not begun is not needed, and in a forked process it never would begin.
        started = [helper for helper in helpers if not helper.cancel()]
        wait(started)
    for helper in started:
        helper.result()
