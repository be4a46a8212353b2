"""Decodes an input that arrives a little at a time."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from vocoder.common.arrays import Floats, as_array
from vocoder.errors import VocoderError
from vocoder.graph.context import Piece, State
from vocoder.graph.node import Features, Graph
from vocoder.inputs.kind import Feed
from vocoder.runtime.engine import Engine

FADE = 64  # samples, over which a stream with a short look-ahead passes from one push's audio to the next's
# A push of this many times a model's context gains too little from state to give up the CPU's groups.
MAX_STATE_CONTEXTS = 8
SPARE_FRAMES = 64  # that a stream can take before its held frames move


class Step(NamedTuple):
    """A push that is ready to run. Its stream changes only when it is finished."""

    piece: Piece
    finish: Callable[[], Floats]


class FeatureStream(ABC):
    """From checked features to [samples, channels]. A push that fails changes nothing."""

    engine: Engine
    lookahead: int  # samples
    frames = 0  # pushed so far

    def push(self, features: Features) -> Floats:
        return self.take(self.prepare(features))

    def flush(self) -> Floats:
        if not self.frames:
            return np.empty((0, self.engine.graph.output.channels), np.float32)
        return self.take(self.prepare(None, last=True))

    @abstractmethod
    def prepare(self, features: Features | None, last: bool = False) -> Step: ...

    def take(self, step: Step) -> Floats:
        if error := self.engine.push([step.piece])[0]:
            raise error
        return step.finish()


class HeldFrames:
    """A stream's latest frames, with room behind them. Copying them all would be a third of a short push."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._arrays: Features = {}
        self._start = self._stop = self._size = 0

    def followed_by(self, features: Features | None) -> tuple[Features, int]:
        """Views of the held frames and these, and their number. Only `keep` changes which are held."""
        graph, stop = self._graph, self._stop
        if features:
            new = graph.frames(features)
            if self._stop + new > self._size or not self._arrays:
                self._move(features, new)
            stop = self._stop + new
            for name, x in graph.inputs.items():
                self._arrays[name][:, self._stop * x.rate : stop * x.rate + x.extra] = features[name]
        return graph.part(self._arrays, self._start, stop), stop - self._start

    def keep(self, start: int, stop: int) -> None:
        """Counted in the latest `followed_by`."""
        self._start, self._stop = self._start + start, self._start + stop
        if self._start > 4 * SPARE_FRAMES:  # which frees a long push
            self._move(self._arrays, 0)

    def _move(self, like: Features, new: int) -> None:
        graph, count = self._graph, self._stop - self._start
        held = self._arrays and graph.part(self._arrays, self._start, self._stop)
        size = count + new + SPARE_FRAMES
        arrays = {
            name: np.empty((x.channels, x.rows(size)), like[name].dtype) for name, x in graph.inputs.items()
        }
        for name, values in held.items():
            arrays[name][:, : values.shape[1]] = values
        self._arrays, self._start, self._stop, self._size = arrays, 0, count, size


class GraphStream(FeatureStream):
    """Takes the graph's own inputs."""

    def __init__(self, engine: Engine, lookahead: int | None = None) -> None:
        """A `lookahead` in samples that is shorter than the model's gives up exactness."""
        self.engine, self._graph, self._context = engine, engine.graph, engine.executor.context
        exact = self._context.lookahead
        self.lookahead = (
            exact if lookahead is None else min(max(lookahead, FADE - self._graph.output.extra), exact)
        )
        self._fade = FADE * (self.lookahead < exact)
        self._longest = MAX_STATE_CONTEXTS * self._context.margin
        self._held = HeldFrames(self._graph)  # those that are still context
        self._dropped = 0  # frames before those
        self._state: State | None = None
        self._returned = 0  # samples
        self._ahead = np.empty((0, self._graph.output.channels), np.float32)  # a guess at the next samples

    def prepare(self, features: Features | None, last: bool = False) -> Step:
        context, graph, rate = self._context, self._graph, self._graph.output.rate
        held, count = self._held.followed_by(features)
        frames, start = self._dropped + count, self._returned - self._dropped * rate
        if last:
            until = ready = context.output_rows(frames)
        else:
            ready = frames * rate - self.lookahead if frames >= context.min_frames else 0
            until = ready + self._fade * (ready > 0)
        out = np.empty((max(until - self._returned, 0), graph.output.channels), np.float32)
        streamed = frames >= context.state_frames and frames - self.frames <= self._longest
        piece = Piece(held, count, start, out, "input", streamed, self._state)
        return Step(piece, partial(self._finish, piece, max(ready - self._returned, 0), last))

    def _finish(self, piece: Piece, ready: int, last: bool) -> Floats:
        context, audio, count = self._context, piece.out, piece.frames
        if self._fade:
            weights = np.linspace(1, 0, overlap := len(self._ahead), dtype=np.float32)[:, None]
            audio[:overlap] += weights * (self._ahead - audio[:overlap])
            audio, self._ahead = audio[:ready], audio[ready:]
        self._returned += ready
        frames, rate = self._dropped + count, context.output.rate
        exact = min(self._returned, frames * rate - context.lookahead)
        spent = context.origin(exact // rate - self._dropped, count)
        self._held.keep(spent, count)
        state = piece.next_state or (piece.state if frames == self.frames else None)
        self._state = State(state.owner, state.values, count - spent) if state and not last else None
        self.frames, self._dropped = frames, self._dropped + spent
        return audio


class Stream:
    """What `push` and `flush` return joins up to the decode of the whole clip. For one thread at a time."""

    def __init__(self, stream: FeatureStream, feed: Feed) -> None:
        self._stream, self._feed = stream, feed
        # Samples by which the output trails the input: n frames give n * hop - lookahead.
        self.lookahead = stream.lookahead
        self._ended = False
        stream.engine.open_stream(self)

    def push(self, mel: object) -> Floats:
        """Takes the next frames, and returns the samples that no later frame can change."""
        return as_returned(self._stream.take(self._prepare(mel)))

    def flush(self) -> Floats:
        """Ends the clip, and returns the rest of its samples."""
        self._require_open()
        self._feed.check_end(self._stream.frames)
        rest = self._stream.flush()
        self._ended = True
        self._stream.engine.streams.discard(self)
        return as_returned(rest)

    def _prepare(self, mel: object) -> Step:
        self._require_open()
        if hasattr(mel, "detach"):  # a tensor may have to wait for its GPU, which must not hold others up
            mel = as_array(mel, "input")
        with self._stream.engine.host_lock:
            return self._stream.prepare(self._feed.accept(mel, self._stream.frames))

    def _require_open(self) -> None:
        if self._ended:
            raise VocoderError("This stream has been flushed. Start another with model.stream().")


def push_together(
    engine: Engine, streams: Sequence[Stream], mels: Sequence[object]
) -> list[Floats | Exception]:
    if len(streams) != len(mels):
        raise VocoderError(
            f"push_batch got {len(streams)} streams and {len(mels)} pushes. Give one push for each."
        )
    if len(set(streams)) < len(streams) or any(stream._stream.engine is not engine for stream in streams):
        raise VocoderError("push_batch takes this model's own streams, and each of them once.")
    results: dict[int, Floats | Exception] = {}
    steps = {}
    for index, (stream, mel) in enumerate(zip(streams, mels, strict=True)):
        try:
            steps[index] = stream._prepare(mel)
        except VocoderError as refusal:
            results[index] = refusal
    for (index, step), error in zip(
        steps.items(), engine.push([step.piece for step in steps.values()]), strict=True
    ):
        results[index] = error or as_returned(step.finish())
    return [results[index] for index in range(len(streams))]


def as_returned(audio: Floats) -> Floats:
    """From [samples, channels] to [samples], or to [channels, samples] if there are several."""
    return audio[:, 0] if audio.shape[1] == 1 else audio.T
