"""What both executors offer."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from typing import Literal

import numpy as np

from vocoder.common.arrays import Array, Floats
from vocoder.graph.context import Context, Piece
from vocoder.graph.node import Features, Graph, Node
from vocoder.graph.patterns import Rule, rewrite

Precision = Literal["fp32", "split", "fp16", "bf16"]
PrecisionRequest = Literal["auto", Precision]

# Longer chunks gain nothing, and memory would keep growing past a minute of audio.
MAX_CHUNK_FRAMES = 4096
MAX_STATE_BYTES = 1 << 32  # of all of a model's streams


class Executor(ABC):
    """Runs one graph at one precision. Not safe to share between threads."""

    precision: Precision
    chunk_frames: int  # the most frames in a piece, which follows from the device

    def __init__(self, graph: Graph, rules: Sequence[Rule] = ()) -> None:
        """`rules` are the fusions that suit only this executor."""
        self.graph, self.fusions = rewrite(graph, rules)
        self.context = Context(self.graph)

    def run(self, requests: Sequence[Piece]) -> list[Piece]:
        """Fills each request's `out`, whatever its length. Returns the parts that came out non-finite."""
        pieces = [piece for whole in requests for piece in self.context.cut(whole, self.chunk_frames)]
        return self.run_pieces(pieces) if pieces else []

    @property
    def max_streams(self) -> int | None:
        """How many streams' states fit. None if this executor keeps none."""
        return None

    def whole(self, features: Features | Array) -> Piece:
        """A request for all the output of a clip. A graph with one input takes its array alone, too."""
        if isinstance(features, np.ndarray):
            features = dict.fromkeys(self.graph.inputs, features)
        frames, output = self.graph.frames(features), self.graph.output
        return Piece(features, frames, 0, np.empty((output.rows(frames), output.channels), np.float32))

    def run_clip(self, features: Features | Array) -> Floats:
        """The clip's [rows, channels] output, finite or not."""
        request = self.whole(features)
        self.run([request])
        return request.out

    def dispatches(self, features: Features) -> Counter[Node]:
        """How many kernels each node runs in the first chunk of this clip."""
        return Counter(self.graph.nodes)

    def fit_chunk(self, affordable_frames: int) -> int:
        """The chunk for a memory budget. It always has room for some output beside its context."""
        if not self.context.divisible:
            return min(affordable_frames, self.context.max_frames + self.context.overhang)
        return max(min(affordable_frames, MAX_CHUNK_FRAMES), self.context.margin + self.context.min_frames)

    @abstractmethod
    def run_pieces(self, pieces: list[Piece]) -> list[Piece]:
        """As `run`, for pieces that each fit a chunk."""

    @abstractmethod
    def close(self) -> None: ...
