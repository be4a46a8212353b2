"""What runs on a Dask worker: chunks of a job, with one model that stays loaded between them."""

import threading
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace

import distributed

from vocoder.errors import VocoderError, VocoderWarning
from vocoder.jobs.audio_job import AudioJob
from vocoder.jobs.extract import MelJob
from vocoder.jobs.lazy_model import LazyModel, ModelChoice
from vocoder.jobs.naming import Task
from vocoder.jobs.report import Event, Started

_lock = threading.Lock()
_resident: dict[tuple[ModelChoice, str], LazyModel] = {}  # at most one
_warnings: list[str] = []


def run_chunk(
    job: AudioJob | MelJob, wanted: tuple[ModelChoice, str] | None, tasks: Sequence[Task]
) -> tuple[list[Event], list[str]]:
    """On a worker: the chunk's events, and the warnings since the last chunk."""
    worker = distributed.get_worker().address
    events: list[Event] = []

    def report(event: Event) -> None:
        events.append(replace(event, worker=worker) if isinstance(event, Started) else event)

    _collect_warnings()
    try:
        if isinstance(job, MelJob):
            job.run(tasks, report)
        else:
            assert wanted
            job.run(_resident_model(*wanted), tasks, report)
    except VocoderError as error:
        raise VocoderError(f"Worker {worker}: {error}") from None
    with _lock:
        doubts = [_warnings.pop(0) for _ in range(len(_warnings))]
    return events, doubts


def _resident_model(choice: ModelChoice, fingerprint: str) -> LazyModel:
    with _lock:
        if (choice, fingerprint) not in _resident:
            model = LazyModel(choice)
            if model.fingerprint != fingerprint:
                raise VocoderError(f"{choice.model}: its files differ from the client's. Use the same copy.")
            _resident.clear()  # the last model frees its device once no chunk is using it
            _resident[choice, fingerprint] = model
        return _resident[choice, fingerprint]


def _collect_warnings() -> None:
    """Sends our warnings to the client. `catch_warnings` would not be safe among a worker's threads."""
    with _lock:
        if not isinstance(warnings.showwarning, _Collector):
            warnings.simplefilter("always", VocoderWarning)
            warnings.showwarning = _Collector()


class _Collector:
    def __init__(self) -> None:
        self._show: Callable[..., None] = warnings.showwarning

    def __call__(self, message: Warning | str, *details: object, **named: object) -> None:
        if isinstance(message, VocoderWarning):
            _warnings.append(str(message))
        else:
            self._show(message, *details, **named)
