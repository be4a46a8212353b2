"""Audio through the model's mel and back, each channel on its own."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from vocoder.common.arrays import Floats
from vocoder.errors import VocoderError
from vocoder.formats.audio_file import AudioFile, open_audio
from vocoder.formats.checkpoint import file_digest
from vocoder.formats.wav import AudioFormat
from vocoder.jobs.audio_job import AudioJob
from vocoder.jobs.fingerprints import fingerprint
from vocoder.jobs.lazy_model import LazyModel
from vocoder.jobs.naming import Task
from vocoder.jobs.recording import BLOCK_FRAMES, Recording
from vocoder.mel.extract import MelExtractor
from vocoder.mel.recipe import MelRecipe

# Silence after the audio, so that its last partial hop is covered and the shortest clip has a mel.
_TAIL_FRAMES = 8


@dataclass(frozen=True)
class ResynthJob(AudioJob):
    def recordings(self, task: Task, model: LazyModel) -> list[Recording]:
        audio = open_audio(task.source)
        form = AudioFormat(
            self.options.sample_rate or audio.sample_rate, audio.channels, self.options.subtype
        )
        mels = _ChannelMels(audio, model.architecture.recipe)
        recording = Recording(
            str(task.source),
            task.target,
            form,
            fingerprint("resynth", file_digest(task.source), model.fingerprint, form),
            mels,
            round(audio.samples / mels.hop) + _TAIL_FRAMES,
            length=lambda: round(mels.samples_read * form.sample_rate / audio.sample_rate),
        )
        return [recording]


class _ChannelMels:
    def __init__(self, audio: AudioFile, recipe: MelRecipe) -> None:
        if not audio.samples:
            raise VocoderError(f"{audio.path}: it holds no samples. Check what produced it.")
        self._audio = audio
        self._extractors = [
            MelExtractor(audio.sample_rate, recipe, str(audio.path)) for _ in range(audio.channels)
        ]
        self.hop = recipe.hop * audio.sample_rate / recipe.sample_rate  # in the file's samples
        self.samples_read = 0  # the header's count is only an estimate in some formats

    def __iter__(self) -> Iterator[list[Floats]]:
        channels = self._audio.channels
        for block in self._audio.blocks(max(1, int(BLOCK_FRAMES * self.hop / channels))):
            self.samples_read += len(block)
            yield [extractor.push(row) for extractor, row in zip(self._extractors, block.T, strict=True)]
        tail = np.zeros(int(_TAIL_FRAMES * self.hop), np.float32)
        yield [np.hstack([extractor.push(tail), extractor.flush()]) for extractor in self._extractors]
