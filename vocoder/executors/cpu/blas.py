"""Keeps BLAS on one thread while we run ours, so that the work between matrix products scales too."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

OPENBLAS_AVX512 = {"SkylakeX", "Cooperlake", "SapphireRapids"}


class Blas:
    def __init__(self) -> None:
        self._libraries = ThreadpoolController().select(user_api="blas")
        self.threads: int = max((library["num_threads"] for library in self._libraries.info()), default=1)
        kernels = {library.get("architecture") for library in self._libraries.info()}
        # The most multiplications that BLAS does on its operands where they lie.
        self.unpacked_products = 100**3 if kernels and kernels <= OPENBLAS_AVX512 else 0
        self._lock = threading.Lock()

    @contextmanager
    def single_threaded(self) -> Iterator[None]:
        """The limit is the whole process's, and only the thread that set it can lift it. Others go along."""
        with ExitStack() as stack:
            if self._lock.acquire(blocking=False):
                stack.callback(self._lock.release)
                stack.enter_context(self._libraries.limit(limits=1))
            yield


@cache
def blas() -> Blas:
    return Blas()
