"""The three jobs: `decode`, `resynth` and `mel`. Each is plain data, so that it can be sent to a worker."""

import itertools
import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np

from vocoder.common.arrays import Floats
from vocoder.errors import VocoderError
from vocoder.executors.executor import PrecisionRequest
from vocoder.formats.audio_file import check_output, open_audio
from vocoder.formats.checkpoint import file_digest
from vocoder.formats.mel_file import write_frames, write_mel
from vocoder.formats.tensor_file import open_arrays
from vocoder.formats.wav import AudioFormat, Subtype
from vocoder.graph.node import Features
from vocoder.inputs.kind import LAYOUTS, MEL_SCALES, Clip, InputKind, InputOptions, NotAnInput
from vocoder.inputs.mels import Mels
from vocoder.jobs.manifest import Manifest
from vocoder.jobs.outputs import AudioOutput, Destination, fingerprint
from vocoder.jobs.pipeline import BLOCK_FRAMES, Pipeline, reading_ahead
from vocoder.jobs.plan import PIPE, Task, item_target
from vocoder.jobs.report import Advanced, PassedOver, Report, Skipped, Written, advancing, reporting_failure
from vocoder.loading.definition import ModelSource
from vocoder.mel.extract import MelExtractor, extract_blocks
from vocoder.mel.recipe import MelRecipe
from vocoder.model import Vocoder

# Silence after a recording, so that its last partial hop is covered and the shortest clip has a mel.
TAIL_FRAMES = 8


class LazyModel:
    """A model that is loaded only once there is something to decode. Safe to share between threads."""

    def __init__(
        self,
        source: ModelSource,
        device: str | None,
        precision: PrecisionRequest,
        fuse: bool,
        threads: int | None = None,
    ) -> None:
        self.source, self.options = source, (device, precision, fuse, threads)
        self.architecture = source.architecture
        self.sample_rate = self.architecture.takes.sample_rate
        # The device is left out, so that a job can resume on another machine.
        self.fingerprint = fingerprint(*source.digests, precision, fuse)
        self._lock = threading.Lock()
        self._model: Vocoder | None = None

    def get(self) -> Vocoder:
        with self._lock:
            self._model = self._model or Vocoder.start(self.source.define, *self.options)
            return self._model

    def close(self) -> None:
        if self._model:
            self._model.close()


class Job(ABC):
    @abstractmethod
    def run(self, model: LazyModel | None, tasks: Sequence[Task], report: Report) -> None:
        """Only `MelJob` does without a model."""

    def count_outputs(self, model: LazyModel | None, source: Path) -> int:
        return 1


@dataclass(frozen=True)
class AudioJob(Job):
    sample_rate: int | None = None
    subtype: Subtype = "pcm16"
    raw: bool = False

    @abstractmethod
    def outputs(self, task: Task, model: LazyModel) -> list[AudioOutput]:
        """Those of one input. Their features have not been read yet."""

    def run(self, model: LazyModel | None, tasks: Sequence[Task], report: Report) -> None:
        assert model
        piped = any(task.target == PIPE for task in tasks)
        Pipeline(model.get, report).run(self._unfinished(model, tasks, report), piped)

    def _unfinished(self, model: LazyModel, tasks: Sequence[Task], report: Report) -> Iterator[AudioOutput]:
        for task in tasks:
            outputs = []
            with reporting_failure(report, task.source):
                try:
                    outputs = self.outputs(task, model)
                except NotAnInput:
                    if not task.in_folder:
                        raise
                    report(PassedOver((task.source,)))
            if not outputs:
                report(Advanced(task.source))
            for output in outputs:
                with reporting_failure(report, task.source):
                    if output.destination.claim():
                        yield output
                        continue
                    report(Skipped(task.source, output.destination.path))
                report(Advanced(task.source, output.share))

    def _format(self, task: Task, sample_rate: int, channels: int) -> AudioFormat:
        form = AudioFormat(self.sample_rate or sample_rate, channels, self.subtype)
        if task.target != PIPE:
            check_output(task.target, form)
        return form


@dataclass(frozen=True)
class DecodeJob(AudioJob):
    """Files of mels or tokens, or mel frames on stdin, to audio."""

    reading: InputOptions = field(default_factory=InputOptions)
    lookahead_ms: float | None = None

    def outputs(self, task: Task, model: LazyModel) -> list[AudioOutput]:
        takes = model.architecture.takes
        form = self._format(task, model.sample_rate, model.architecture.audio_channels)
        if task.source == PIPE:
            if not isinstance(takes, Mels):
                raise VocoderError(
                    "stdin: this model takes tokens, and bare bytes would not say which codebook each "
                    "belongs to. Give a file, or stream from Python."
                )
            blocks = zip(takes.listen(sys.stdin.buffer, self.reading, BLOCK_FRAMES))
            target = Destination(task, task.target, "")
            return [
                AudioOutput("stdin", target, form, blocks, None, raw=self.raw, lookahead_ms=self.lookahead_ms)
            ]
        clips = takes.open(task.source, self.reading)
        if task.target == PIPE and len(clips) > 1:
            raise VocoderError(
                f"{task.source}: it holds {len(clips)} clips, and stdout takes one. Name a file with -o."
            )
        origin = file_digest(task.source), model.fingerprint, form

        def fingerprint_with(index: int, options: InputOptions) -> str:
            seed = [options.seed] if options.seed and takes.takes_seed else []
            return fingerprint(
                "decode", *origin, options.key, options.layout, options.mel_scale, index, *seed
            )

        def made_alike(index: int, found: str) -> bool:
            """Whether `found` comes from other options, with which this clip reads just the same."""
            for options in self._other_options(task.source):
                if fingerprint_with(index, options) == found:
                    return _reads_alike(takes, task.source, options, index, clips[index])
            return False

        return [
            AudioOutput(
                clip.name,
                Destination(
                    task,
                    item_target(task.target, index, len(clips)),
                    fingerprint_with(index, self.reading),
                    partial(made_alike, index),
                ),
                form,
                zip(clip.blocks(BLOCK_FRAMES)),
                clip.frames,
                share=1 / len(clips),
                raw=self.raw,
                silence=clip.silent_frames * takes.hop,
            )
            for index, clip in enumerate(clips)
        ]

    def count_outputs(self, model: LazyModel | None, source: Path) -> int:
        assert model
        try:
            return len(model.architecture.takes.open(source, self.reading))
        except VocoderError:
            return 0  # reported in its turn

    def _other_options(self, source: Path) -> Iterator[InputOptions]:
        with open_arrays(source, "an input") as arrays:
            keys = {None, self.reading.key, *itertools.islice(arrays, 16)}
        for key, layout, scale in itertools.product(keys, LAYOUTS, MEL_SCALES):
            yield replace(self.reading, key=key, layout=layout, mel_scale=scale)


@dataclass(frozen=True)
class ResynthJob(AudioJob):
    """Audio through the model's mel and back, each channel on its own."""

    def outputs(self, task: Task, model: LazyModel) -> list[AudioOutput]:
        audio, recipe = open_audio(task.source), model.architecture.recipe
        form = self._format(task, audio.sample_rate, audio.channels * model.architecture.audio_channels)
        hop, samples_read = recipe.hop * audio.sample_rate / recipe.sample_rate, 0  # in the file's samples

        def blocks() -> Iterator[list[Features]]:
            nonlocal samples_read
            extractors = [
                MelExtractor(audio.sample_rate, recipe, str(audio.path)) for _ in range(audio.channels)
            ]
            for block in audio.blocks(max(1, int(BLOCK_FRAMES * hop / audio.channels))):
                samples_read += len(block)
                yield [{"mel": each.push(row)} for each, row in zip(extractors, block.T, strict=True)]
            if not samples_read:
                raise VocoderError(f"{audio.path}: it holds no samples. Check what produced it.")
            tail = np.zeros(int(TAIL_FRAMES * hop), np.float32)
            yield [{"mel": np.hstack([each.push(tail), each.flush()])} for each in extractors]

        wanted = fingerprint("resynth", file_digest(task.source), model.fingerprint, form)
        output = AudioOutput(
            str(task.source),
            Destination(task, task.target, wanted),
            form,
            blocks(),
            round(audio.estimated_samples / hop) + TAIL_FRAMES,
            raw=self.raw,
            length=lambda: round(samples_read * form.sample_rate / audio.sample_rate),
        )
        return [output]


@dataclass(frozen=True)
class MelJob(Job):
    """Audio to mel files, or to frames on stdout."""

    recipe: MelRecipe
    manifest: Manifest | None = None

    def run(self, model: LazyModel | None, tasks: Sequence[Task], report: Report) -> None:
        for task in tasks:
            with advancing(report, task.source) as advance, reporting_failure(report, task.source):
                self._extract(task, report, advance)

    def _extract(self, task: Task, report: Report, advance: Callable[[float], None]) -> None:
        audio, recipe = open_audio(task.source), self.recipe
        wanted = fingerprint("mel", file_digest(task.source), recipe)
        target = Destination(task, task.target, wanted, manifest=self.manifest)
        if not target.claim():
            report(Skipped(task.source, task.target))
            return

        def counted(blocks: Iterator[Floats]) -> Iterator[Floats]:
            for block in blocks:
                yield block
                advance(len(block) / max(audio.estimated_samples, 1))

        with reading_ahead(audio.blocks()) as blocks, target.publishing(report):
            mels = extract_blocks(counted(blocks), audio.sample_rate, recipe, str(audio.path))
            if task.target == PIPE:
                frames = write_frames(sys.stdout.buffer, mels)
            else:
                frames = write_mel(
                    task.target,
                    mels,
                    recipe,
                    fingerprint=wanted,
                    overwrite=target.replaces,
                    finished=target.note,
                )
            report(Written(task.source, task.target, frames * recipe.hop / recipe.sample_rate))


def _reads_alike(takes: InputKind, source: Path, options: InputOptions, index: int, clip: Clip) -> bool:
    with suppress(VocoderError, IndexError):
        other = takes.open(source, options)[index]
        blocks = zip(clip.blocks(BLOCK_FRAMES), other.blocks(BLOCK_FRAMES), strict=True)
        same_length = (clip.frames, clip.silent_frames) == (other.frames, other.silent_frames)
        return same_length and all(
            np.array_equal(ours[name], theirs[name]) for ours, theirs in blocks for name in ours
        )
    return False
