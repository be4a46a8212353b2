"""Decodes an input that arrives a little at a time."""

import numpy as np

from vocoder.common.arrays import Floats
from vocoder.errors import VocoderError
from vocoder.graph.context import Piece
from vocoder.graph.node import Features
from vocoder.inputs.kind import Feed
from vocoder.runtime.engine import Engine


class FeatureStream:
    """From checked features to [samples, channels]. A push that fails changes nothing."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._graph, self._context = engine, engine.graph, engine.executor.context
        self.lookahead = self._context.lookahead
        self.accepted = 0  # frames that were pushed
        self.frames = 0  # that have reached the graph
        self._held: Features = {}  # the frames that are still context
        self._dropped = 0  # frames before those
        self._returned = 0  # samples

    def push(self, features: Features) -> Floats:
        context, frames = self._context, self.frames + self._graph.frames(features)
        ready = frames * context.output.rate - context.lookahead if frames >= context.min_frames else 0
        features = {name: features[name] for name in self._graph.inputs}
        audio = self._advance(
            self._graph.joined(self._held, features) if self._held else features, frames, ready
        )
        self.accepted = frames
        return audio

    def flush(self) -> Floats:
        if not self.frames:
            return np.empty((0, self._graph.output.channels), np.float32)
        return self._advance(self._held, self.frames, self._context.output_rows(self.frames))

    def _advance(self, held: Features, frames: int, until: int) -> Floats:
        output, count = self._graph.output, frames - self._dropped
        out = np.empty((max(until - self._returned, 0), output.channels), np.float32)
        self._engine.run([Piece(held, count, self._returned - self._dropped * output.rate, out)])
        self.frames, self._returned = frames, self._returned + len(out)
        spent = self._context.origin(self._returned // output.rate - self._dropped, count)
        self._held = {name: x.copy() for name, x in self._graph.part(held, spent, count).items()}
        self._dropped += spent
        return out


class Stream:
    """What `push` and `flush` return joins up to the decode of the whole clip. For one thread at a time."""

    def __init__(self, stream: FeatureStream, feed: Feed) -> None:
        self._stream, self._feed = stream, feed
        # Samples by which the output trails the input: n frames give n * hop - lookahead.
        self.lookahead = stream.lookahead
        self._ended = False

    def push(self, mel: object) -> Floats:
        """Takes the next frames, and returns the samples that no later frame can change."""
        self._require_open()
        return as_returned(self._stream.push(self._feed.accept(mel, self._stream.accepted)))

    def flush(self) -> Floats:
        """Ends the clip, and returns the rest of its samples."""
        self._require_open()
        self._feed.check_end(self._stream.accepted)
        rest = self._stream.flush()
        self._ended = True
        return as_returned(rest)

    def _require_open(self) -> None:
        if self._ended:
            raise VocoderError("This stream has been flushed. Start another with model.stream().")


def as_returned(audio: Floats) -> Floats:
    """From [samples, channels] to [samples], or to [channels, samples] if there are several."""
    return audio[:, 0] if audio.shape[1] == 1 else audio.T
