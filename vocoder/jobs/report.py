"""What a job tells its caller."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol


@dataclass(frozen=True)
class Started:
    """The model is ready, or has moved to another device."""

    model: str
    device: str
    precision: str
    notes: tuple[str, ...]
    worker: str = ""


@dataclass(frozen=True)
class Advanced:
    inputs: float  # the share of an input file that was just dealt with


@dataclass(frozen=True)
class Written:
    target: Path
    seconds: float  # of audio
    clipped: int = 0


@dataclass(frozen=True)
class Skipped:
    target: Path


@dataclass(frozen=True)
class Failed:
    message: str


Event = Started | Advanced | Written | Skipped | Failed


class Report(Protocol):
    def __call__(self, event: Event, /) -> None:
        """May be called from any of the job's threads."""
