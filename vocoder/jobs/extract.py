"""Audio to mel files, or to frames on stdout."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from vocoder.common.arrays import Floats
from vocoder.formats.audio_file import open_audio
from vocoder.formats.checkpoint import file_digest
from vocoder.formats.mel_file import mel_fingerprint
from vocoder.formats.mel_output import write_mel
from vocoder.formats.mel_pipe import write_frames
from vocoder.jobs.fingerprints import fingerprint, is_done
from vocoder.jobs.naming import PIPE, Task
from vocoder.jobs.overlap import reading_ahead
from vocoder.jobs.pipeline import reporting_failure
from vocoder.jobs.report import Advanced, Report, Skipped, Written
from vocoder.mel.extract import extract_blocks
from vocoder.mel.recipe import MelRecipe


@dataclass(frozen=True)
class MelJob:
    recipe: MelRecipe
    overwrite: bool = False

    def run(self, tasks: Sequence[Task], report: Report) -> None:
        for task in tasks:
            self._extract(task, report)

    def _extract(self, task: Task, report: Report) -> None:
        left = 1.0

        def counted(blocks: Iterator[Floats], samples: int) -> Iterator[Floats]:
            nonlocal left
            for block in blocks:
                yield block
                step = min(left, len(block) / max(samples, 1))
                left -= step
                report(Advanced(step))

        with reporting_failure(report, 0):
            audio, recipe = open_audio(task.source), self.recipe
            wanted = fingerprint("mel", file_digest(task.source), recipe)
            if is_done(task.target, wanted, mel_fingerprint, self.overwrite):
                report(Skipped(task.target))
            else:
                with reading_ahead(audio.blocks()) as blocks:
                    samples = counted(blocks, audio.samples)
                    mels = extract_blocks(samples, audio.sample_rate, recipe, str(task.source))
                    if task.target == PIPE:
                        frames = write_frames(sys.stdout.buffer, mels)
                    else:
                        frames = write_mel(
                            task.target, mels, recipe, fingerprint=wanted, overwrite=self.overwrite
                        )
                report(Written(task.target, frames * recipe.hop / recipe.sample_rate))
        report(Advanced(left))
