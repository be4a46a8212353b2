"""Decodes an input that arrives a little at a time."""

import numpy as np

from vocoder.common.arrays import Floats
from vocoder.errors import VocoderError
from vocoder.graph.context import Context, Piece
from vocoder.inputs.kind import Feed
from vocoder.runtime.engine import Engine


class Stream:
    """What `push` and `flush` return joins up to the decode of the whole clip. For one thread at a time."""

    def __init__(self, engine: Engine, feed: Feed) -> None:
        self._engine, self._feed = engine, feed
        self._context = engine.executor.context
        self._held = np.empty((engine.graph.input.channels, 0), np.float32)  # frames that are still context
        self._dropped = 0  # frames before those
        self._returned = 0  # samples
        self._ended = False

    @property
    def lookahead(self) -> int:
        """Samples by which the output trails the input: n frames give n * hop - lookahead."""
        return self._context.lookahead

    def push(self, mel: object) -> Floats:
        """Takes the next frames, and returns the samples that no later frame can change."""
        self._require_open()
        features = self._feed.accept(mel, self._dropped + self._held.shape[1])
        held = np.concatenate([self._held, features], axis=1)
        frames = self._dropped + held.shape[1]
        ready = frames * self._context.output.rate - self.lookahead
        return self._advance(held, ready if frames >= self._context.min_frames else 0)

    def flush(self) -> Floats:
        """Ends the clip, and returns the rest of its samples."""
        self._require_open()
        frames = self._dropped + self._held.shape[1]
        self._feed.check_end(frames)
        rest = self._advance(self._held, clip_samples(self._context, frames) if frames else 0)
        self._ended = True
        return rest

    def _advance(self, held: Floats, until: int) -> Floats:
        context, hop = self._context, self._context.output.rate
        out = np.empty((max(until - self._returned, 0), 1), np.float32)
        self._engine.run([Piece(held, self._returned - self._dropped * hop, out)])
        self._returned += len(out)
        spent = context.origin(self._returned // hop - self._dropped, held.shape[1])
        self._held, self._dropped = held[:, spent:].copy(), self._dropped + spent
        return out[:, 0]

    def _require_open(self) -> None:
        if self._ended:
            raise VocoderError("This stream has been flushed. Start another with model.stream().")


def clip_samples(context: Context, frames: int) -> int:
    """The length of a clip's audio. Refuses a clip that is too short for the model."""
    if frames < context.min_frames:
        raise VocoderError(f"This model needs at least {context.min_frames} frames, not {frames}.")
    return context.output.rows(frames)
