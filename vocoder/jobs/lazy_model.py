"""A model that is loaded only once there is something to decode."""

import threading
from dataclasses import dataclass
from pathlib import Path

from vocoder.executors.executor import PrecisionRequest
from vocoder.jobs.fingerprints import fingerprint
from vocoder.loading.definition import Definition, architecture_of
from vocoder.loading.sources import locate
from vocoder.model import Vocoder


@dataclass(frozen=True)
class ModelChoice:
    """The arguments of `Vocoder.load`."""

    model: str
    config: Path | None = None
    device: str | None = None
    precision: PrecisionRequest = "auto"
    fuse: bool = True


class LazyModel:
    """Knows the architecture and the fingerprint without a device. Safe to share between threads."""

    def __init__(self, choice: ModelChoice) -> None:
        self.choice = choice
        self._files = files = locate(choice.model, choice.config)
        self.architecture = architecture_of(files.config)
        # The device is left out, so that a job can resume on another machine.
        self.fingerprint = fingerprint(*files.digests, choice.precision, choice.fuse)
        self._lock = threading.Lock()
        self._model: Vocoder | None = None

    def get(self) -> Vocoder:
        with self._lock:
            if self._model is None:
                choice = self.choice
                self._model = Vocoder.start(
                    lambda: Definition.read(self._files), choice.device, choice.precision, choice.fuse
                )
            return self._model

    def close(self) -> None:
        if self._model:
            self._model.close()
