"""Runs a job on the workers of a Dask scheduler. They must see the same files under the same paths."""

import threading
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from vocoder.errors import VocoderError, VocoderWarning
from vocoder.jobs.audio_job import AudioJob
from vocoder.jobs.extract import MelJob
from vocoder.jobs.lazy_model import LazyModel, ModelChoice
from vocoder.jobs.naming import Task
from vocoder.jobs.report import Advanced, Event, Failed, Report, Started

try:
    import distributed
except ImportError:
    raise VocoderError("--scheduler needs Dask. Install vocoder with its `cluster` extra.") from None

CONNECT_SECONDS = 10
MAX_CHUNK_FILES = 64  # enough for several groups, so that reading and writing overlap inside a chunk
_CHUNKS_PER_THREAD = 4  # so that fast workers can take more, and a lost one loses little

_lock = threading.Lock()
_resident: dict[tuple[ModelChoice, str], LazyModel] = {}  # at most one
_warnings: list[str] = []


def run_on_cluster(
    address: str, job: AudioJob | MelJob, model: LazyModel | None, tasks: Sequence[Task], report: Report
) -> None:
    wanted = (_portable(model.choice), model.fingerprint) if model else None
    tasks = [Task(task.source.absolute(), task.target.absolute()) for task in tasks]
    with _connect(address) as client:
        threads = sum(client.nthreads().values())
        if not threads:
            warnings.warn(
                f"{address}: it has no workers yet, so the job waits.", VocoderWarning, stacklevel=2
            )
        size = max(1, min(MAX_CHUNK_FILES, len(tasks) // (_CHUNKS_PER_THREAD * max(threads, 1))))
        chunks = [tasks[start : start + size] for start in range(0, len(tasks), size)]
        futures = {client.submit(_run_chunk, job, wanted, chunk, pure=False): chunk for chunk in chunks}
        for future in distributed.as_completed(list(futures)):
            chunk = futures.pop(future)
            try:
                events, doubts = future.result()
            except distributed.KilledWorker:
                doubts = []
                events = [Failed(f"{task.source}: {_KILLED}") for task in chunk] + [Advanced(len(chunk))]
            except distributed.client.FutureCancelledError:
                raise VocoderError(
                    f"{address}: the scheduler was lost. Run the job again to resume."
                ) from None
            future.release()  # or Dask would redo the chunk when the worker that holds its result dies
            for doubt in doubts:
                warnings.warn(doubt, VocoderWarning, stacklevel=2)
            for event in events:
                report(event)


_KILLED = "every worker that took its chunk of files died. Check the workers' logs, and run the job again."


def _connect(address: str) -> distributed.Client:
    try:
        return distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise VocoderError(
            f"{address}: no Dask scheduler answers there ({error}). "
            "Give the address that `dask scheduler` prints."
        ) from None


def _portable(choice: ModelChoice) -> ModelChoice:
    """Workers have other working folders. A catalog name or Hugging Face id needs no change."""
    path = Path(choice.model).expanduser()
    config = choice.config and choice.config.expanduser().absolute()
    return replace(choice, model=str(path.absolute()) if path.exists() else choice.model, config=config)


def _run_chunk(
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
