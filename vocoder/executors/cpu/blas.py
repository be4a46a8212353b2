"""Keeps BLAS on one thread while we run ours, so that the work between matrix products scales too."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController


class Blas:
    """The limit is the whole process's, so it lasts until the last of several models has finished."""

    def __init__(self) -> None:
        self._libraries = ThreadpoolController().select(user_api="blas")
        self.threads: int = max((library["num_threads"] for library in self._libraries.info()), default=1)
        self._lock, self._users, self._limit = threading.Lock(), 0, ExitStack()

    @contextmanager
    def single_threaded(self) -> Iterator[None]:
        with self._lock:
            if not self._users:
                self._limit.enter_context(self._libraries.limit(limits=1))
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._limit.close()


@cache
def blas() -> Blas:
    return Blas()
