"""Runs a job on the workers of a Dask scheduler. They must see the same files under the same paths."""

import logging
import pkgutil
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypeVar

from vocoder import __version__
from vocoder.errors import VocoderError, VocoderWarning
from vocoder.executors.executor import PrecisionRequest
from vocoder.jobs.convert import Job, LazyModel
from vocoder.jobs.plan import Task
from vocoder.jobs.report import Advanced, Event, Failed, Report, Started
from vocoder.loading.definition import ModelSource

try:
    import distributed
    from distributed.comm.addressing import resolve_address
except ImportError:
    raise VocoderError("--scheduler needs Dask. Install vocoder with its `cluster` extra.") from None

CONNECT_SECONDS = 10
T = TypeVar("T")

MAX_BUNDLE_FILES = 64  # enough for several groups, so that reading and writing overlap inside a bundle
_BUNDLES_PER_THREAD = 4  # so that fast workers can take more, and a lost one loses little
_KILLED = "every worker that took its bundle of files died. Check the workers' logs, and run the job again."


class WantedModel(NamedTuple):
    source: ModelSource
    options: tuple[str | None, PrecisionRequest, bool, int | None]
    fingerprint: str  # of the client's copy


def run_on_cluster(
    address: str, job: Job, model: LazyModel | None, tasks: Sequence[Task], report: Report
) -> None:
    wanted = WantedModel(_portable(model.source), model.options, model.fingerprint) if model else None
    tasks = [replace(task, source=task.source.absolute(), target=task.target.absolute()) for task in tasks]
    with _connected(address) as client:
        _require_vocoder(client, address)
        threads = sum(client.nthreads().values())
        if not threads:
            warnings.warn(f"{address}: it has no workers yet, so the job waits.", VocoderWarning, 2)
        size = max(1, min(MAX_BUNDLE_FILES, len(tasks) // (_BUNDLES_PER_THREAD * max(threads, 1))))
        bundles = [tasks[start : start + size] for start in range(0, len(tasks), size)]
        futures = {client.submit(run_bundle, job, wanted, bundle, pure=False): bundle for bundle in bundles}
        for future in distributed.as_completed(list(futures), loop=client.loop):
            bundle = futures.pop(future)
            try:
                events, doubts = future.result()
            except distributed.KilledWorker:
                doubts = []
                events = [Failed(task.source, f"{task.source}: {_KILLED}") for task in bundle]
                events += [Advanced(task.source) for task in bundle]
            future.release()  # or Dask would redo the bundle when the worker that holds its result dies
            for doubt in doubts:
                warnings.warn(doubt, VocoderWarning, 2)
            for event in events:
                report(event)


@contextmanager
def _connected(address: str) -> Iterator[distributed.Client]:
    for name in ("distributed", "distributed.client"):  # they log tracebacks for what we report
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        resolve_address(address)  # a Client made with a misspelt one hangs at exit
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise VocoderError(
            f"{address}: no Dask scheduler answers there ({error}). "
            "Give the address that `dask scheduler` prints."
        ) from None
    try:
        with client:
            yield client
    except (OSError, distributed.client.FutureCancelledError, distributed.client.ClosedClientError):
        raise VocoderError(f"{address}: the scheduler was lost. Run the job again to resume.") from None


def _require_vocoder(client: distributed.Client, address: str) -> None:
    """A worker that cannot import a task dies without a word to the client."""
    question = (pkgutil.resolve_name, "vocoder:__version__")
    versions = client.run(*question, on_error="return")
    try:
        versions[address] = client.run_on_scheduler(*question)
    except ImportError:
        versions[address] = None
    # An OSError is a worker that has just gone, which the job can do without.
    wrong = [
        name for name, found in versions.items() if found != __version__ and not isinstance(found, OSError)
    ]
    if wrong:
        raise VocoderError(
            f"{', '.join(wrong)}: vocoder {__version__} is not installed there. "
            "Install the same version for the scheduler and every worker."
        )


def _portable(source: ModelSource) -> ModelSource:
    """Workers have other working folders. A catalog name or Hugging Face id needs no change."""

    def absolute(name: T) -> Path | T:
        return path.absolute() if name and (path := Path(str(name)).expanduser()).exists() else name

    return ModelSource(absolute(source.model), absolute(source.config), source.settings)


# The rest runs on the workers, which keep one model loaded between bundles.

_lock = threading.Lock()
_resident: dict[object, LazyModel] = {}  # at most one
_warnings: list[str] = []


def run_bundle(job: Job, wanted: WantedModel | None, tasks: Sequence[Task]) -> tuple[list[Event], list[str]]:
    """On a worker: the bundle's events, and the warnings since the last bundle."""
    worker = distributed.get_worker().address
    events: list[Event] = []

    def report(event: Event) -> None:
        events.append(replace(event, worker=worker) if isinstance(event, Started) else event)

    _collect_warnings()
    try:
        job.run(_resident_model(wanted) if wanted else None, tasks, report)
    except VocoderError as error:
        raise VocoderError(f"Worker {worker}: {error.with_flags}") from None
    with _lock:
        doubts = [_warnings.pop(0) for _ in range(len(_warnings))]
    return events, doubts


def _resident_model(wanted: WantedModel) -> LazyModel:
    key = wanted.source.model, wanted.options, wanted.fingerprint
    with _lock:
        if key not in _resident:
            model = LazyModel(wanted.source, *wanted.options)
            if model.fingerprint != wanted.fingerprint:
                raise VocoderError(
                    f"{wanted.source.model}: its files differ from the client's. Use the same copy."
                )
            _resident.clear()  # the last model frees its device once no bundle is using it
            _resident[key] = model
        return _resident[key]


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
