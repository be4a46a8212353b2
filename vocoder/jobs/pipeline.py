"""Decodes outputs while the next are read and the last are written, in bounded memory.

The model stays on the calling thread, where Ctrl-C reaches it between any two steps.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import partial, reduce
from typing import NamedTuple, TypeVar

from vocoder.common.arrays import Floats
from vocoder.common.cores import usable_cores
from vocoder.errors import JobError, VocoderError, blaming
from vocoder.graph.node import Features
from vocoder.jobs.outputs import AudioOutput
from vocoder.jobs.plan import PIPE
from vocoder.jobs.report import Advanced, Failed, Report, Started, advancing, reporting_failure
from vocoder.model import Vocoder

BLOCK_FRAMES = 4000  # with its context, a block still fits the executors' largest chunk
BATCH_FRAMES = 8000  # enough to fill a GPU, and still only 8 MB of samples
_STEP_FLOPS = 2e10  # what one core computes in well under a second

T = TypeVar("T")
Defer = Callable[[Callable[[], object]], object]


class _Read(NamedTuple):
    """An output whose input is in memory."""

    output: AudioOutput
    blocks: list[Sequence[Features]]


class Pipeline:
    """Short clips are decoded in batches, and long ones as streams. A bad one does not stop the rest."""

    def __init__(self, load: Callable[[], Vocoder], report: Report) -> None:
        self._load, self._report = load, report

    def run(self, outputs: Iterable[AudioOutput], piped: bool) -> None:
        """`outputs` is consumed on the reading thread."""
        with reading_ahead(self._batched(outputs), 2) as work, writing_behind(2, may_block=piped) as defer:
            for item in work:
                model = self._load()
                self._report(Started.of(model))
                if isinstance(item, AudioOutput) and model.streams:
                    self._stream(model, item)
                else:
                    batch = self._read(item) if isinstance(item, AudioOutput) else item
                    for part in _in_steps(model, batch):
                        self._decode(model, part, defer)
                self._report(Started.of(model))  # in case it had to leave the GPU

    def _batched(self, outputs: Iterable[AudioOutput]) -> Iterator[AudioOutput | list[_Read]]:
        batch: list[_Read] = []
        frames = 0
        for output in outputs:
            if output.destination.path == PIPE or not 0 < output.size <= BLOCK_FRAMES:
                yield output
                continue
            if frames + output.size > BATCH_FRAMES and batch:
                yield batch
                batch, frames = [], 0
            batch += self._read(output)
            frames += output.size
        if batch:
            yield batch

    def _read(self, output: AudioOutput) -> list[_Read]:
        """Nothing, if the input is bad."""
        with reporting_failure(self._report, output.source):
            return [_Read(output, list(output.blocks))]
        self._report(Advanced(output.source, output.share))
        return []

    def _decode(self, model: Vocoder, batch: list[_Read], defer: Defer) -> None:
        join = model.engine.graph.joined
        try:
            audio = model.decode_features(
                [reduce(join, clip) for item in batch for clip in zip(*item.blocks, strict=True)]
            )
        except JobError:
            raise
        except VocoderError as error:
            if len(batch) == 1:
                output = batch[0].output
                self._report(Failed(output.source, f"{output.name}: {error.with_flags}"))
                self._report(Advanced(output.source, output.share))
            else:  # find out whose fault it is
                for item in batch:
                    self._decode(model, [item], defer)
        else:
            defer(partial(self._write, model, batch, iter(audio)))

    def _write(self, model: Vocoder, batch: list[_Read], audio: Iterator[Floats]) -> None:
        for output, blocks in batch:
            clips = [next(audio) for _ in blocks[0]]
            with reporting_failure(self._report, output.source), output.writing(model, self._report) as write:
                write(clips)
            self._report(Advanced(output.source, output.share))

    def _stream(self, model: Vocoder, output: AudioOutput) -> None:
        streams = [
            model.feature_stream(output.lookahead_ms) for _ in range(output.form.channels // model.channels)
        ]
        with (
            advancing(self._report, output.source, output.share) as advance,
            reporting_failure(self._report, output.source),
            output.writing(model, self._report) as write,
            # A thread that waits for a live input could not be stopped.
            nullcontext(output.blocks) if output.frames is None else reading_ahead(output.blocks) as blocks,
            writing_behind(may_block=output.destination.path == PIPE) as defer,
        ):
            for clips in blocks:
                with blaming(output.name):
                    samples = [stream.push(clip) for stream, clip in zip(streams, clips, strict=True)]
                defer(partial(write, samples))
                advance(model.engine.graph.frames(clips[0]) / output.frames if output.frames else 0)
            with blaming(output.name):
                samples = [stream.flush() for stream in streams]
            defer(partial(write, samples))


def _in_steps(model: Vocoder, batch: list[_Read]) -> Iterator[list[_Read]]:
    """A CPU gains nothing from a batch that takes it minutes, and no file would be finished meanwhile."""
    frame_flops = sum(node.frame_flops for node in model.engine.graph.nodes)
    most = BATCH_FRAMES if model.engine.gpu else _STEP_FLOPS * usable_cores() / frame_flops
    return grouped(batch, lambda item: item.output.size, most)


def grouped(items: Iterable[T], size: Callable[[T], float], most: float) -> Iterator[list[T]]:
    """Consecutive items whose sizes add up to `most` or less. A larger one stands alone."""
    group: list[T] = []
    total = 0.0
    for item in items:
        if group and total + size(item) > most:
            yield group
            group, total = [], 0
        group.append(item)
        total += size(item)
    if group:
        yield group


@contextmanager
def reading_ahead(items: Iterable[T], depth: int = 1) -> Iterator[Iterator[T]]:
    """The same items, none of them None, with up to `depth` more being made on another thread."""
    source = iter(items)
    pool = ThreadPoolExecutor(1, thread_name_prefix="vocoder-read")

    def fetch() -> Future[T | None]:
        return pool.submit(lambda: next(source, None))

    def results() -> Iterator[T]:
        pending = deque(fetch() for _ in range(depth))
        while (item := pending.popleft().result()) is not None:
            pending.append(fetch())
            yield item

    try:
        yield results()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # a reader has nothing to clean up


@contextmanager
def writing_behind(depth: int = 1, *, may_block: bool = False) -> Iterator[Defer]:
    """Runs calls in order on another thread, at most `depth` behind, and raises what they raise.

    An interruption waits for the running call, unless that `may_block` for ever, as on a stalled pipe.
    """
    pending: deque[Future[object]] = deque()
    pool = ThreadPoolExecutor(1, thread_name_prefix="vocoder-write")

    def defer(call: Callable[[], object]) -> None:
        while pending and (len(pending) >= depth or pending[0].done()):
            pending.popleft().result()
        pending.append(pool.submit(call))

    try:
        try:
            yield defer
        except Exception:
            pool.shutdown()  # what was decoded before the failure is still good
            raise
        while pending:
            pending.popleft().result()
    finally:
        pool.shutdown(wait=not may_block, cancel_futures=True)
