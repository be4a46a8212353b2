"""Runs a job on the workers of a Dask scheduler. They must see the same files under the same paths."""

import logging
import pkgutil
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from vocoder import __version__
from vocoder.errors import VocoderError, VocoderWarning
from vocoder.jobs.audio_job import AudioJob
from vocoder.jobs.extract import MelJob
from vocoder.jobs.lazy_model import LazyModel, ModelChoice
from vocoder.jobs.naming import Task
from vocoder.jobs.report import Advanced, Failed, Report

try:
    import distributed
    from distributed.comm.addressing import resolve_address

    from vocoder.jobs.worker import run_chunk
except ImportError:
    raise VocoderError("--scheduler needs Dask. Install vocoder with its `cluster` extra.") from None

CONNECT_SECONDS = 10
MAX_CHUNK_FILES = 64  # enough for several groups, so that reading and writing overlap inside a chunk
_CHUNKS_PER_THREAD = 4  # so that fast workers can take more, and a lost one loses little
_KILLED = "every worker that took its chunk of files died. Check the workers' logs, and run the job again."


def run_on_cluster(
    address: str, job: AudioJob | MelJob, model: LazyModel | None, tasks: Sequence[Task], report: Report
) -> None:
    wanted = (_portable(model.choice), model.fingerprint) if model else None
    tasks = [Task(task.source.absolute(), task.target.absolute()) for task in tasks]
    with _connected(address) as client:
        _require_vocoder(client, address)
        threads = sum(client.nthreads().values())
        if not threads:
            warnings.warn(f"{address}: it has no workers yet, so the job waits.", VocoderWarning, 2)
        size = max(1, min(MAX_CHUNK_FILES, len(tasks) // (_CHUNKS_PER_THREAD * max(threads, 1))))
        chunks = [tasks[start : start + size] for start in range(0, len(tasks), size)]
        futures = {client.submit(run_chunk, job, wanted, chunk, pure=False): chunk for chunk in chunks}
        for future in distributed.as_completed(list(futures), loop=client.loop):
            chunk = futures.pop(future)
            try:
                events, doubts = future.result()
            except distributed.KilledWorker:
                doubts = []
                events = [Failed(f"{task.source}: {_KILLED}") for task in chunk] + [Advanced(len(chunk))]
            future.release()  # or Dask would redo the chunk when the worker that holds its result dies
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


def _portable(choice: ModelChoice) -> ModelChoice:
    """Workers have other working folders. A catalog name or Hugging Face id needs no change."""
    path = Path(choice.model).expanduser()
    config = choice.config and choice.config.expanduser().absolute()
    return replace(choice, model=str(path.absolute()) if path.exists() else choice.model, config=config)
