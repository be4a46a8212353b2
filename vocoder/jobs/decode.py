"""Files of mels or tokens, or mel frames on stdin, to audio."""

import sys
from dataclasses import dataclass, field
from pathlib import Path

from vocoder.errors import VocoderError
from vocoder.formats.checkpoint import file_digest
from vocoder.formats.wav import AudioFormat
from vocoder.inputs.kind import InputOptions
from vocoder.jobs.audio_job import AudioJob
from vocoder.jobs.fingerprints import fingerprint
from vocoder.jobs.lazy_model import LazyModel
from vocoder.jobs.naming import PIPE, Task, item_target
from vocoder.jobs.recording import BLOCK_FRAMES, Recording


@dataclass(frozen=True)
class DecodeJob(AudioJob):
    reading: InputOptions = field(default_factory=InputOptions)

    def recordings(self, task: Task, model: LazyModel) -> list[Recording]:
        takes = model.architecture.takes
        form = AudioFormat(self.options.sample_rate or takes.sample_rate, 1, self.options.subtype)
        if task.source == PIPE:
            blocks = takes.listen(sys.stdin.buffer, self.reading, BLOCK_FRAMES)
            return [Recording("stdin", task.target, form, "", zip(blocks), None)]
        clips = takes.open(task.source, self.reading)
        if task.target == PIPE and len(clips) > 1:
            raise VocoderError(
                f"{task.source}: it holds {len(clips)} clips, and stdout takes one. Name a file with -o."
            )
        reading = self.reading
        origin = (
            file_digest(task.source),
            model.fingerprint,
            form,
            reading.key,
            reading.layout,
            reading.mel_scale,
        )
        seed = [reading.seed] if reading.seed and takes.noisy else []
        return [
            Recording(
                clip.name,
                item_target(task.target, index, len(clips)),
                form,
                fingerprint("decode", *origin, index, *seed),
                zip(clip.blocks(BLOCK_FRAMES)),
                clip.frames,
                share=1 / len(clips),
            )
            for index, clip in enumerate(clips)
        ]

    def count_outputs(self, model: LazyModel, source: Path) -> int:
        try:
            return len(model.architecture.takes.open(source, self.reading))
        except VocoderError:
            return 0  # reported in its turn
