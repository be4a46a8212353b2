"""Shows a job's events: a progress bar on a terminal, a line for each problem, and a summary."""

import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import typer

from vocoder.commands.console import say
from vocoder.jobs.report import Advanced, Event, Failed, PassedOver, Report, Skipped, Started, Written


@contextmanager
def tallying(inputs: int) -> Iterator[Report]:
    """Ends with the summary, and with exit status 1 if any input failed."""
    with _progress_bar(inputs) as advance:
        tally = _Tally(advance)
        yield tally.add
    tally.summarise()
    if tally.failed:
        raise typer.Exit(1)


class _Tally:
    def __init__(self, advance: Callable[[float], None]) -> None:
        self._advance = advance
        self._lock = threading.Lock()
        self._began = time.perf_counter()
        self._devices: set[Started] = set()
        self._passed_over: Counter[str] = Counter()  # by suffix
        self._last = Path()
        self._seconds = 0.0
        self._written = self._skipped = self.failed = 0

    def add(self, event: Event) -> None:
        with self._lock:
            match event:
                case Advanced(inputs):
                    self._advance(inputs)
                case Started() if event not in self._devices:
                    self._devices.add(event)
                    say_model(event)
                case Written(target, seconds, clipped):
                    self._written += 1
                    self._seconds += seconds
                    self._last = target
                    if clipped:
                        count = f"{clipped:,} of its samples passed full scale"
                        say(f"warning: {target_name(target)}: {count}. --subtype float avoids clipping.")
                case Skipped(target):
                    self._skipped += 1
                    self._last = target
                case PassedOver(sources):
                    self._passed_over.update(source.suffix.lower() or "no suffix" for source in sources)
                case Failed(message):
                    self.failed += 1
                    say(f"error: {message}")

    def summarise(self) -> None:
        if total := self._passed_over.total():
            kinds = ", ".join(f"{count:,} {suffix}" for suffix, count in self._passed_over.most_common(5))
            say(f"Files passed over, as not being inputs: {total:,} ({kinds})")
        work = f"{self._seconds:,.1f} s of audio in {time.perf_counter() - self._began:,.1f} s"
        if self._written + self._skipped + self.failed > 1:
            counts = f"{self._written:,} written, {self._skipped:,} already done, {self.failed:,} failed"
            say(f"{counts}: {work}" if self._written else counts)
        elif self._written:
            say(f"Wrote {target_name(self._last)}: {work}")
        elif self._skipped:
            say(f"{self._last} is already done. --overwrite makes it again.")


def say_model(started: Started) -> None:
    worker, origin = (
        started.worker and f"{started.worker}: ",
        f", from {started.checkpoint}" if started.checkpoint else "",
    )
    say(f"{worker}{started.model} on {started.device} in {started.precision}{origin}")
    for note in started.notes:
        say(f"note: {note}")


def target_name(target: Path) -> str:
    return "stdout" if str(target) == "-" else str(target)


@contextmanager
def _progress_bar(inputs: int) -> Iterator[Callable[[float], None]]:
    if not (inputs and sys.stderr.isatty()):
        yield lambda step: None
        return
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    with Progress(console=console, transient=True, redirect_stdout=False, refresh_per_second=4) as progress:
        bar = progress.add_task(f"{inputs:,} files" if inputs > 1 else "", total=inputs)
        yield lambda step: progress.advance(bar, step)
