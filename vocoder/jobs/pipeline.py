"""Decodes recordings while the next are read and the last are written. A bad one does not stop the rest."""

import operator
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial

import numpy as np

from vocoder.common.arrays import Floats
from vocoder.errors import DeviceError, VocoderError, blaming
from vocoder.inputs.kind import Feed
from vocoder.jobs.lazy_model import LazyModel
from vocoder.jobs.naming import PIPE
from vocoder.jobs.overlap import Defer, reading_ahead, writing_behind
from vocoder.jobs.recording import BLOCK_FRAMES, AudioOptions, Recording, open_sink
from vocoder.jobs.report import Advanced, Failed, Report, Started
from vocoder.model import Vocoder
from vocoder.stream import Stream

GROUP_FRAMES = 8000  # enough to fill a GPU, and still only 8 MB of samples


@dataclass(frozen=True)
class _Whole:
    recording: Recording
    features: list[Floats]  # whole, one for each channel

    @classmethod
    def read(cls, recording: Recording) -> "_Whole":
        channels = zip(*recording.blocks, strict=True)
        return cls(recording, [np.concatenate(blocks, axis=1) for blocks in channels])


@contextmanager
def reporting_failure(report: Report, share: float) -> Iterator[None]:
    """Reports one input's failure, and carries on. A failed device would fail the rest too."""
    try:
        yield
    except DeviceError:
        raise
    except VocoderError as error:
        report(Failed(str(error)))
        report(Advanced(share))


class Pipeline:
    def __init__(self, model: LazyModel, options: AudioOptions, report: Report) -> None:
        self._lazy, self._options, self._report = model, options, report
        self._announced: Started | None = None

    def run(self, recordings: Iterable[Recording]) -> None:
        """`recordings` is consumed on the reading thread."""
        with reading_ahead(self._grouped(recordings), 2) as work, writing_behind(2) as defer:
            for item in work:
                model = self._lazy.get()
                self._announce(model)
                if not isinstance(item, Recording):
                    self._decode_group(model, item, defer)
                elif model.streams:
                    self._stream(model, item)
                else:  # written on this thread, where Ctrl-C can interrupt a stalled pipe
                    with reporting_failure(self._report, item.share):
                        self._decode_group(model, [_Whole.read(item)], operator.call)
                self._announce(model)

    def _announce(self, model: Vocoder) -> None:
        state = Started(model.name, model.device, model.precision, tuple(model.notes))
        if state != self._announced:
            self._announced = state
            self._report(state)

    def _grouped(self, recordings: Iterable[Recording]) -> Iterator[Recording | list[_Whole]]:
        """Long recordings as they are, and short ones read into groups."""
        group: list[_Whole] = []
        frames = 0
        for recording in recordings:
            size = (recording.frames or 0) * recording.form.channels
            if recording.target == PIPE or not 0 < size <= BLOCK_FRAMES:
                yield recording
                continue
            if frames + size > GROUP_FRAMES:
                yield group
                group, frames = [], 0
            with reporting_failure(self._report, recording.share):
                group.append(_Whole.read(recording))
                frames += size
        if group:
            yield group

    def _decode_group(self, model: Vocoder, group: Sequence[_Whole], defer: Defer) -> None:
        try:
            clips = model.decode_features([features for whole in group for features in whole.features])
        except DeviceError:
            raise
        except VocoderError:
            if len(group) > 1:  # find out whose fault it is
                for whole in group:
                    self._decode_group(model, [whole], defer)
            else:
                with (
                    reporting_failure(self._report, group[0].recording.share),
                    blaming(group[0].recording.name),
                ):
                    raise
        else:
            defer(partial(self._write_group, model, group, iter(clips)))

    def _write_group(self, model: Vocoder, group: Sequence[_Whole], clips: Iterator[Floats]) -> None:
        for whole in group:
            channels = [next(clips) for _ in whole.features]
            with reporting_failure(self._report, whole.recording.share):
                with open_sink(whole.recording, model, self._options) as sink:
                    sink.write(channels)
                    written = sink.finish()
                self._report(written)
                self._report(Advanced(whole.recording.share))

    def _stream(self, model: Vocoder, recording: Recording) -> None:
        streams = [Stream(model.engine, Feed()) for _ in range(recording.form.channels)]
        # A thread that waits for a live input could not be stopped.
        reading = (
            nullcontext(recording.blocks) if recording.frames is None else reading_ahead(recording.blocks)
        )
        left = recording.share
        with reporting_failure(self._report, 0):
            with open_sink(recording, model, self._options) as sink:
                with reading as blocks, writing_behind(may_block=recording.target == PIPE) as defer:
                    for channels in blocks:
                        with blaming(recording.name):
                            samples = list(map(Stream.push, streams, channels))
                        defer(partial(sink.write, samples))
                        if recording.frames:
                            step = min(left, recording.share * channels[0].shape[1] / recording.frames)
                            left -= step
                            self._report(Advanced(step))
                    with blaming(recording.name):
                        samples = [stream.flush() for stream in streams]
                    defer(partial(sink.write, samples))
                written = sink.finish()
            self._report(written)
        self._report(Advanced(left))
