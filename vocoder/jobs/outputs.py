"""Whether an output is done, whether it may replace what is there, and how its samples are written."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import xxhash

from vocoder.common.arrays import Floats
from vocoder.errors import VocoderError
from vocoder.formats.atomic import OutputExists, check_free, check_writable
from vocoder.formats.audio_file import AudioWriter, stream_audio, write_audio
from vocoder.formats.own_files import is_whole, stored_fingerprint
from vocoder.formats.wav import AudioFormat
from vocoder.graph.node import Features
from vocoder.jobs.manifest import Manifest
from vocoder.jobs.plan import PIPE, Task
from vocoder.jobs.report import Report, Skipped, Written
from vocoder.mel.resample import Resampler
from vocoder.model import Vocoder

_SILENCE_BLOCK = 1 << 20  # samples
_HELD_OPEN = (5, 32)  # Windows's ERROR_ACCESS_DENIED and ERROR_SHARING_VIOLATION


def fingerprint(*parts: object) -> str:
    """Stands for everything that an output depends on. Parts must have the same repr on every machine."""
    return xxhash.xxh3_128_hexdigest(repr(parts).encode())


def lead_in(model: Vocoder) -> int:
    """The samples before a recording's copy begins. SpeechBrain's models pad the mel at both ends."""
    return max(model.engine.graph.output.extra, 0) // 2


@dataclass
class Destination:
    task: Task
    path: Path
    fingerprint: str
    # Whether another fingerprint means the same output.
    made_alike: Callable[[str], bool] = lambda found: False
    manifest: Manifest | None = None  # holds the fingerprint of a file that cannot hold its own
    replaces: bool = False  # set by `claim`

    def claim(self) -> bool:
        """False if the output is already done.

        Refuses a file in the way, or a folder that cannot be written.
        """
        if self.path == PIPE:
            return True
        if os.path.lexists(self.path):
            if self._is_done():
                return False
            self.replaces = True
        check_writable(self.path)
        return True

    @contextmanager
    def publishing(self, report: Report) -> Iterator[None]:
        """Another process that runs the same job may finish this output first."""
        try:
            yield
        except OutputExists:
            if not self.fingerprint or self._stored_fingerprint() != self.fingerprint:
                raise VocoderError(
                    f"{self.path}: another program made this file meanwhile, so it was kept."
                ) from None
            report(Skipped(self.task.source, self.path))
        except VocoderError as error:
            if self.replaces and getattr(error.__cause__, "winerror", None) in _HELD_OPEN:
                raise VocoderError(
                    f"{self.path}: it cannot be replaced, because another program has it open or it is "
                    "read-only. Close that program, or choose another output."
                ) from None
            raise

    def note(self, content: Path) -> None:
        """Takes the finished file, just before that gets the output's name."""
        if self.manifest:
            self.manifest.record(self.path, self.fingerprint, content)

    def _stored_fingerprint(self) -> str | None:
        return (self.manifest.stored_fingerprint if self.manifest else stored_fingerprint)(self.path)

    def _is_done(self) -> bool:
        path, task = self.path, self.task
        check_free(path, overwrite=True)
        if found := self._stored_fingerprint():
            if task.overwrite:
                return False
            if found == self.fingerprint or self.made_alike(found):
                return (self.manifest.is_whole if self.manifest else is_whole)(path)
            raise VocoderError(
                f"{path}: this file exists, made from another input, model or options. "
                "Pass --overwrite to replace it, or choose another output."
            )
        if task.target_is_input:
            raise VocoderError(f"{path}: this output is also an input. Choose another with -o.")
        # A power cut can leave an output empty, and replacing such a file loses nothing.
        if (path.is_file() and not path.stat().st_size) or (task.overwrite and task.target_was_chosen):
            return False
        if task.target_was_chosen:
            raise OutputExists(path)
        raise VocoderError(
            f"{path}: this file exists, and vocoder did not write it. Choose another output with -o."
        )


@dataclass(frozen=True)
class AudioOutput:
    name: str  # of its input, for messages
    destination: Destination
    form: AudioFormat
    # Consecutive, with one clip's features for each channel of the input.
    blocks: Iterable[Sequence[Features]]
    frames: int | None  # about how many each clip has; None for a live input
    share: float = 1.0  # of its input file
    raw: bool = False
    silence: int = 0  # samples that follow the model's, in place of the input's padding
    length: Callable[[], int] | None = None  # output samples that match the audio read so far
    lookahead_ms: float | None = None  # of a live input

    @property
    def source(self) -> Path:
        return self.destination.task.source

    @property
    def size(self) -> int:
        """About how many frames all its channels have. 0 for a live input."""
        return (self.frames or 0) * self.form.channels

    @contextmanager
    def writing(self, model: Vocoder, report: Report) -> Iterator[Callable[[Sequence[Floats]], None]]:
        """Takes blocks of the model's [samples, channels], one for each clip. The file appears at the end."""
        target, form = self.destination, self.form
        opening: AbstractContextManager[AudioWriter]
        if target.path == PIPE:
            opening = nullcontext(stream_audio(sys.stdout.buffer, form, raw=self.raw))
        else:
            opening = write_audio(
                target.path, form, fingerprint=target.fingerprint, overwrite=target.replaces
            )
        resampler = Resampler(model.sample_rate, form.sample_rate, form.channels, self.name)
        delay = lead_in(model) if self.length else 0

        def emit(block: Floats) -> None:
            writer.write(block[: self.length() - writer.samples] if self.length else block)

        def write(clips: Sequence[Floats]) -> None:
            nonlocal delay
            block = clips[0] if len(clips) == 1 else np.hstack(clips)
            block, delay = block[delay:], max(delay - len(block), 0)
            emit(resampler.push(block[:, 0] if form.channels == 1 else block))

        with target.publishing(report):
            with opening as writer:
                yield write
                for start in range(0, self.silence, _SILENCE_BLOCK):
                    write([np.zeros((min(self.silence - start, _SILENCE_BLOCK), form.channels), np.float32)])
                emit(resampler.flush())
            report(Written(self.source, target.path, writer.samples / form.sample_rate, writer.clipped))
