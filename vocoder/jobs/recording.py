"""One audio output: the features that it is made from, and the way that its samples are written."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vocoder.common.arrays import Floats
from vocoder.formats.audio_file import AudioWriter, stream_audio, write_audio
from vocoder.formats.wav import AudioFormat, Subtype
from vocoder.jobs.naming import PIPE
from vocoder.jobs.report import Written
from vocoder.mel.resample import Resampler
from vocoder.model import Vocoder

# With its context, a block still fits the executors' largest window.
BLOCK_FRAMES = 4000


@dataclass(frozen=True)
class AudioOptions:
    sample_rate: int | None = None
    subtype: Subtype = "pcm16"
    raw: bool = False
    overwrite: bool = False


@dataclass(frozen=True)
class Recording:
    name: str  # of its input, for messages
    target: Path
    form: AudioFormat
    fingerprint: str
    blocks: Iterable[Sequence[Floats]]  # consecutive features, one for each channel of audio
    frames: int | None  # about how many each channel has; None for a live input
    share: float = 1.0  # of its input file
    length: Callable[[], int] | None = None  # output samples that match the audio read so far


class Sink:
    """Takes the model's samples, and writes them at the recording's rate and length."""

    def __init__(self, recording: Recording, model: Vocoder, writer: AudioWriter) -> None:
        form = recording.form
        self._recording, self._writer = recording, writer
        self._resampler = Resampler(model.sample_rate, form.sample_rate, form.channels, recording.name)
        # SpeechBrain's models pad the mel at both ends, which would delay a copy of a recording.
        padding = model.samples(BLOCK_FRAMES) - BLOCK_FRAMES * model.hop
        self._delay = max(padding, 0) // 2 if recording.length else 0

    def write(self, channels: Sequence[Floats]) -> None:
        block = channels[0] if len(channels) == 1 else np.stack(channels, axis=1)
        block, self._delay = block[self._delay :], max(self._delay - len(block), 0)
        self._emit(self._resampler.push(block))

    def finish(self) -> Written:
        self._emit(self._resampler.flush())
        recording, writer = self._recording, self._writer
        return Written(recording.target, writer.samples / recording.form.sample_rate, writer.clipped)

    def _emit(self, block: Floats) -> None:
        length = self._recording.length
        self._writer.write(block[: length() - self._writer.samples] if length else block)


@contextmanager
def open_sink(recording: Recording, model: Vocoder, options: AudioOptions) -> Iterator[Sink]:
    """A file appears when the block ends without an error."""
    output: AbstractContextManager[AudioWriter]
    if recording.target == PIPE:
        output = nullcontext(stream_audio(sys.stdout.buffer, recording.form, raw=options.raw))
    else:
        output = write_audio(
            recording.target, recording.form, fingerprint=recording.fingerprint, overwrite=options.overwrite
        )
    with output as writer:
        yield Sink(recording, model, writer)
