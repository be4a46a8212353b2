"""A job's progress bar: the files that are finished, and an estimate of the time that is left."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path

from vocoder.jobs.report import Advanced, Event, Failed, PassedOver, Report, Skipped, Started

_LEAST_SECONDS = 1.0  # of work, before its pace says anything


class Estimate:
    """Measures work by the size of the inputs. Those that need no work say nothing about the pace."""

    def __init__(self, sources: Sequence[Path], clock: Callable[[], float] = time.monotonic) -> None:
        self._sizes = {source.absolute(): _size(source) for source in sources}
        self._idle: set[Path] = set()
        self._clock = clock
        self._began = self._advanced = clock()
        self._total = sum(self._sizes[source.absolute()] for source in sources)
        self._worked = self._spared = self._files = 0.0

    def add(self, event: Event) -> None:
        match event:
            # Loading is not part of the pace. A cluster's worker reports only after its first files.
            case Started(worker="") if not self._worked:
                self._began = self._clock()
            case Skipped(source) | Failed(source):
                self._idle.add(source.absolute())
            case PassedOver(sources):
                self._idle.update(source.absolute() for source in sources)
            case Advanced(source, share):
                self._files += share
                size = share * self._sizes[source.absolute()]
                if source.absolute() in self._idle:
                    self._spared += size
                    self._began = self._began if self._worked else self._clock()
                else:
                    self._worked += size
                    self._advanced = self._clock()

    @property
    def files(self) -> int:
        return int(self._files + 1e-6)  # the shares of a file need not add up exactly

    @property
    def fraction(self) -> float:
        return (self._worked + self._spared) / self._total

    @property
    def seconds_left(self) -> float | None:
        if not self._worked or (spent := self._advanced - self._began) < _LEAST_SECONDS:
            return None
        left = self._total - self._worked - self._spared
        return max(0, spent * left / self._worked - (self._clock() - self._advanced))


def _size(source: Path) -> int:
    with suppress(OSError):
        return max(source.stat().st_size, 1)
    return 1


@contextmanager
def progress_bar(sources: Sequence[Path], title: str = "") -> Iterator[Report]:
    """Shown only on a terminal. Give it one event at a time."""
    if not (sources and sys.stderr.isatty()):
        yield lambda event: None
        return
    from rich.console import Console
    from rich.live import Live
    from rich.progress_bar import ProgressBar
    from rich.table import Table

    estimate = Estimate(sources)

    def draw() -> Table:
        left, line = estimate.seconds_left, Table.grid(padding=(0, 1))
        line.add_row(
            f"{title} {estimate.files:,}/{len(sources):,} files".lstrip(),
            ProgressBar(1, estimate.fraction, width=24),
            f"{estimate.fraction:.0%}",
            "" if left is None else f"{timedelta(seconds=round(left))} left",
        )
        return line

    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    with Live(console=console, get_renderable=draw, transient=True, redirect_stdout=False):
        yield estimate.add
