"""Finds the recordings, and reads each as one clip or, if it is long, as several."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vocoder.common.arrays import Floats
from vocoder.errors import VocoderError
from vocoder.formats.audio_file import open_audio
from vocoder.jobs.plan import RESYNTH, plan
from vocoder.listening.folder import MEDIA
from vocoder.mel.extract import MAX_PEAK
from vocoder.mel.resample import MAX_RATE, MIN_RATE

# Cutting bounds the memory. PESQ's code also overruns its table of 50 utterances, which needs over 19 s.
LONGEST_SECONDS, PART_SECONDS = 19, 10
_SILENCE = 2**-15  # one step of 16 bits


@dataclass(frozen=True)
class Clip:
    source: Path
    sample_rate: int
    start: float  # in seconds
    seconds: float
    is_part: bool

    @property
    def span(self) -> str:
        """Follows the file's name."""
        return f", {self.start:.0f} to {self.start + self.seconds:.0f} s" if self.is_part else ""


def find_recordings(inputs: Sequence[Path]) -> tuple[list[Path], tuple[Path, ...]]:
    """The recordings, and the other files of the folders. What `resynth` or a page made is neither."""
    tasks, passed_over, _ = plan(inputs, None, RESYNTH)
    sources = [task.source for task in tasks if not (task.in_folder and task.source.parent.name == MEDIA)]
    once = {source.resolve(): source for source in sources}
    return list(once.values()), tuple(path for path in passed_over if path.parent.name != MEDIA)


def read_clips(source: Path) -> Iterator[tuple[Clip, Floats]]:
    """Each with the mean of its channels. Silent parts are left out, since no score is defined for them."""
    rate, found = (audio := open_audio(source)).sample_rate, False
    if not MIN_RATE <= rate <= MAX_RATE:
        raise VocoderError(f"{source}: its header gives a rate of {rate} Hz. Check what produced it.")
    for start, samples, is_part in _cut(audio.blocks(), rate):
        peak = np.abs(samples).max(initial=0)
        if not peak <= MAX_PEAK:
            raise VocoderError(f"{source}: its samples are NaN or far beyond ±1. Check what produced it.")
        if peak > _SILENCE:
            found = True
            yield Clip(source, rate, start / rate, len(samples) / rate, is_part), samples
    if not found:
        raise VocoderError(f"{source}: it is silent, so there is nothing to score. Check what produced it.")


def _cut(blocks: Iterator[Floats], rate: int) -> Iterator[tuple[int, Floats, bool]]:
    held, start, part = np.empty(0, np.float32), 0, PART_SECONDS * rate
    for block in blocks:
        held = np.concatenate([held, block.mean(axis=1)])
        while len(held) > LONGEST_SECONDS * rate:
            yield start, held[:part], True
            held, start = held[part:], start + part
    yield start, held, start > 0
