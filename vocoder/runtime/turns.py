"""Threads take turns at a device in the order in which they came, and waiting pushes share one turn."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from vocoder.graph.context import Piece


@dataclass(eq=False, slots=True)
class Push:
    piece: Piece
    done: bool = False
    error: Exception | None = None


class _Caller:
    """Each is woken alone. With one condition for all, every turn's end would wake every thread."""

    def __init__(self, pushes: Sequence[Push]) -> None:
        self.pushes, self.asleep = pushes, threading.Lock()
        self.asleep.acquire()

    @property
    def served(self) -> bool:
        return bool(self.pushes) and all(push.done for push in self.pushes)


class Turns:
    def __init__(self) -> None:
        self._lock, self.host_lock = threading.Lock(), threading.RLock()
        self._line: list[_Caller] = []  # the first one has the device
        self.crowded = False  # others were in line when the last turn ended

    @property
    def busy(self) -> bool:
        return bool(self._line)

    @contextmanager
    def alone(self) -> Iterator[None]:
        with self._turn(_Caller([])):
            yield

    def share(self, pushes: Sequence[Push], serve: Callable[[list[Push]], None]) -> None:
        """Returns when these are done, by this thread's `serve` or by another's, which marks them so."""
        with self._turn(own := _Caller(pushes)):
            if pushes and not own.served:
                with self._lock:
                    waiting = [push for caller in self._line for push in caller.pushes if not push.done]
                serve(waiting)

    @contextmanager
    def _turn(self, own: _Caller) -> Iterator[None]:
        """Waits until the caller is first in line, or another's turn has served it."""
        try:
            with self._lock:
                self._line.append(own)
                first = self._line[0] is own
            if not first:
                own.asleep.acquire()
            yield
        finally:
            self._leave(own)

    def _leave(self, own: _Caller) -> None:
        with self._lock:
            first, others = self._line[:1] == [own], [caller for caller in self._line if caller is not own]
            served = [caller for caller in others if first and caller.served]
            self._line = [caller for caller in others if not (first and caller.served)]
            self.crowded = bool(others) if first else self.crowded
            for caller in self._line[:first] + served:
                caller.asleep.release()
