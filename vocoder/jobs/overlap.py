"""Reading ahead of the model and writing behind it, in bounded memory.

The model stays on the calling thread, where Ctrl-C reaches it between any two steps.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")
Defer = Callable[[Callable[[], object]], object]


@contextmanager
def reading_ahead(items: Iterable[T], depth: int = 1) -> Iterator[Iterator[T]]:
    """The same items, none of them None, with up to `depth` more being made on another thread."""
    source = iter(items)
    pool = ThreadPoolExecutor(1, thread_name_prefix="vocoder-read")

    def fetch() -> Future[T | None]:
        return pool.submit(lambda: next(source, None))

    def results() -> Iterator[T]:
        pending = deque(fetch() for _ in range(depth))
        while (item := pending.popleft().result()) is not None:
            pending.append(fetch())
            yield item

    try:
        yield results()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # a reader has nothing to clean up


@contextmanager
def writing_behind(depth: int = 1, *, may_block: bool = False) -> Iterator[Defer]:
    """Runs calls in order on another thread, at most `depth` behind, and raises what they raise.

    An interruption waits for the running call, unless that `may_block` for ever, as on a stalled pipe.
    """
    pending: deque[Future[object]] = deque()
    pool = ThreadPoolExecutor(1, thread_name_prefix="vocoder-write")

    def defer(call: Callable[[], object]) -> None:
        while pending and (len(pending) >= depth or pending[0].done()):
            pending.popleft().result()
        pending.append(pool.submit(call))

    try:
        try:
            yield defer
        except Exception:
            pool.shutdown()  # what was decoded before the failure is still good
            raise
        while pending:
            pending.popleft().result()
    finally:
        pool.shutdown(wait=not may_block, cancel_futures=True)
