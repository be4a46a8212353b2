"""Mel files, or frames on stdin, to audio."""

import sys
from dataclasses import dataclass
from pathlib import Path

from vocoder.errors import VocoderError
from vocoder.formats.checkpoint import file_digest
from vocoder.formats.mel_file import MelClip, open_mel
from vocoder.formats.mel_pipe import read_frames
from vocoder.formats.wav import AudioFormat
from vocoder.jobs.audio_job import AudioJob
from vocoder.jobs.fingerprints import fingerprint
from vocoder.jobs.lazy_model import LazyModel
from vocoder.jobs.naming import PIPE, Task, item_target
from vocoder.jobs.recording import BLOCK_FRAMES, Recording
from vocoder.mel.intake import MelIntake, MelScale
from vocoder.mel.layout import Layout


@dataclass(frozen=True)
class DecodeJob(AudioJob):
    key: str | None = None
    layout: Layout = "auto"
    mel_scale: MelScale = "auto"

    def recordings(self, task: Task, model: LazyModel) -> list[Recording]:
        form = AudioFormat(self.options.sample_rate or model.recipe.sample_rate, 1, self.options.subtype)
        if task.source == PIPE:
            intake = MelIntake(model.recipe, self.mel_scale, "stdin")
            frames = read_frames(sys.stdin.buffer, model.recipe.bands, BLOCK_FRAMES)
            return [Recording("stdin", task.target, form, "", zip(map(intake.accept, frames)), None)]
        clips = self._open(model, task.source)
        if task.target == PIPE and len(clips) > 1:
            raise VocoderError(
                f"{task.source}: it holds {len(clips)} clips, and stdout takes one. Name a file with -o."
            )
        origin = (file_digest(task.source), model.fingerprint, form, self.key, self.layout, self.mel_scale)
        return [
            Recording(
                clip.name,
                item_target(task.target, index, len(clips)),
                form,
                fingerprint("decode", *origin, index),
                zip(clip.blocks(BLOCK_FRAMES)),
                clip.frames,
                share=1 / len(clips),
            )
            for index, clip in enumerate(clips)
        ]

    def count_outputs(self, model: LazyModel, source: Path) -> int:
        try:
            return len(self._open(model, source))
        except VocoderError:
            return 0  # reported in its turn

    def _open(self, model: LazyModel, source: Path) -> list[MelClip]:
        return open_mel(source, model.recipe, key=self.key, layout=self.layout, mel_scale=self.mel_scale)
