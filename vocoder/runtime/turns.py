"""Threads take turns at a device in the order in which they came, and waiting pushes share one turn."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from vocoder.graph.context import Piece


@dataclass(eq=False)
class Push:
    piece: Piece
    done: bool = False
    error: Exception | None = None


class Turns:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._line: list[list[Push]] = []  # each caller's pushes, or none. The first one has the device

    @property
    def busy(self) -> bool:
        return bool(self._line)

    @contextmanager
    def alone(self) -> Iterator[None]:
        with self._turn([]):
            yield

    def share(self, pushes: Sequence[Push], serve: Callable[[list[Push]], None]) -> None:
        """Returns when these are done, by this thread's `serve` or by another's, which marks them so."""
        with self._turn(list(pushes)) as waiting:
            if waiting:
                serve(waiting)

    @contextmanager
    def _turn(self, own: list[Push]) -> Iterator[list[Push]]:
        """Yields every push that waits, or none if another turn has done the caller's."""
        try:
            with self._changed:
                self._line.append(own)
                self._changed.wait_for(lambda: self._line[0] is own or (own and own[-1].done))
                served = bool(own) and own[-1].done
                waiting = [] if served else [push for entry in self._line for push in entry if not push.done]
            yield waiting
        finally:
            with self._changed:
                self._line = [entry for entry in self._line if entry is not own]
                self._changed.notify_all()
