"""What a job tells its caller."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from vocoder.errors import JobError, VocoderError

if TYPE_CHECKING:
    from vocoder.model import Vocoder


@dataclass(frozen=True)
class Started:
    """The model is ready, or has moved to another device."""

    model: str
    checkpoint: Path | None
    device: str
    precision: str
    notes: tuple[str, ...]
    worker: str = ""

    @classmethod
    def of(cls, model: "Vocoder") -> "Started":
        return cls(model.name, model.checkpoint, model.device, model.precision, tuple(model.notes))


@dataclass(frozen=True)
class Advanced:
    source: Path
    share: float = 1.0  # of that file, which was just dealt with


@dataclass(frozen=True)
class Written:
    source: Path
    target: Path
    seconds: float  # of audio
    clipped: int = 0


@dataclass(frozen=True)
class Skipped:
    source: Path
    target: Path


@dataclass(frozen=True)
class PassedOver:
    sources: tuple[Path, ...]  # files in an input folder that are not inputs


@dataclass(frozen=True)
class Failed:
    source: Path
    message: str


Event = Started | Advanced | Written | Skipped | PassedOver | Failed


class Report(Protocol):
    def __call__(self, event: Event, /) -> None:
        """May be called from any of the job's threads."""


@contextmanager
def reporting_failure(report: Report, source: Path) -> Iterator[None]:
    """Reports one input's failure, and carries on."""
    try:
        yield
    except JobError:
        raise
    except VocoderError as error:
        report(Failed(source, error.with_flags))


@contextmanager
def advancing(report: Report, source: Path, share: float = 1) -> Iterator[Callable[[float], None]]:
    """Takes estimated fractions of the work on `share` of an input file, and reports the rest at the end."""
    left = share

    def advance(fraction: float) -> None:
        nonlocal left
        step = min(left, share * fraction)
        left -= step
        report(Advanced(source, step))

    yield advance
    advance(1)
