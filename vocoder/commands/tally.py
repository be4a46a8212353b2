"""Shows a job's events: a line for each problem, a summary, and on request each file's outcome as JSON."""

import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import typer

from vocoder.commands.console import print_json, say
from vocoder.commands.progress import progress_bar
from vocoder.errors import VocoderError
from vocoder.jobs.report import Event, Failed, PassedOver, Report, Skipped, Started, Written


@contextmanager
def tallying(sources: Sequence[Path], json: bool = False) -> Iterator[Report]:
    """Ends with the summary, and with exit status 1 if any input failed."""
    outcomes = _Outcomes(sources) if json else None
    try:
        with progress_bar([source for source in sources if str(source) != "-"]) as bar:
            tally = Tally(bar, *([outcomes.add] if outcomes else []))
            yield tally.add
    except VocoderError as error:
        if outcomes:
            print_json(outcomes.result(error.with_flags))
        raise
    tally.summarise()
    if outcomes:
        print_json(outcomes.result())
    if tally.failed:
        raise typer.Exit(1)


class Tally:
    """Says what there is to say about each event, and hands it on to the `listeners`, one at a time."""

    def __init__(self, *listeners: Report) -> None:
        self._listeners = listeners
        self._lock = threading.Lock()
        self._began = time.perf_counter()
        self._devices: set[Started] = set()
        self._passed_over: Counter[str] = Counter()  # by suffix
        self._last = Path()
        self._seconds = 0.0
        self._written = self._skipped = self.failed = 0

    def add(self, event: Event) -> None:
        with self._lock:
            for listener in self._listeners:
                listener(event)
            match event:
                case Started() if event not in self._devices:
                    self._devices.add(event)
                    say_model(event)
                case Written(_, target, seconds, clipped):
                    self._written += 1
                    self._seconds += seconds
                    self._last = target
                    if clipped:
                        count = f"{clipped:,} of its samples passed full scale"
                        say(f"warning: {target_name(target)}: {count}. --subtype float avoids clipping.")
                case Skipped(_, target):
                    self._skipped += 1
                    self._last = target
                case PassedOver(sources):
                    self._passed_over.update(source.suffix.lower() or "no suffix" for source in sources)
                case Failed(_, message):
                    self.failed += 1
                    say(f"error: {message}")

    def say_passed_over(self) -> None:
        if total := self._passed_over.total():
            kinds = ", ".join(f"{count:,} {suffix}" for suffix, count in self._passed_over.most_common(5))
            say(f"Files passed over, as not being inputs: {total:,} ({kinds})")

    def summarise(self) -> None:
        self.say_passed_over()
        work = f"{self._seconds:,.1f} s of audio in {time.perf_counter() - self._began:,.1f} s"
        if self._written + self._skipped + self.failed > 1:
            counts = f"{self._written:,} written, {self._skipped:,} already done, {self.failed:,} failed"
            say(f"{counts}: {work}" if self._written else counts)
        elif self._written:
            say(f"Wrote {target_name(self._last)}: {work}")
        elif self._skipped:
            say(f"{self._last} is already done. --overwrite makes it again.")


class _Outcomes:
    """One entry for each output, or for each input that has none, in the order of the inputs."""

    def __init__(self, sources: Sequence[Path]) -> None:
        # A cluster's workers report absolute paths.
        self._given = {source.absolute(): source for source in sources}
        self._entries: dict[Path, list[dict[str, Any]]] = {source: [] for source in sources}

    def add(self, event: Event) -> None:
        match event:
            case Written(source, target, seconds, clipped):
                self._note(source, "written", output=target, seconds=seconds, clipped=clipped)
            case Skipped(source, target):
                self._note(source, "already done", output=target)
            case Failed(source, message):
                self._note(source, "failed", error=message)
            case PassedOver(sources):
                for source in sources:
                    self._note(source, "passed over")

    def _note(self, source: Path, outcome: str, **details: object) -> None:
        source = self._given.get(source.absolute(), source)
        entry = {"input": source, "outcome": outcome, "output": None} | details
        self._entries.setdefault(source, []).append(entry)

    def result(self, error: str | None = None) -> dict[str, Any]:
        """`error` is what ended the job early."""
        for source in [source for source, entries in self._entries.items() if not entries]:
            self._note(source, "not reached")
        return {"files": [entry for entries in self._entries.values() for entry in entries], "error": error}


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
