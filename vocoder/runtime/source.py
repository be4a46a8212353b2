"""Makes the harmonic source of a model that has one, for a whole clip or as its frames arrive."""

import copy
from collections.abc import Callable
from contextlib import closing

import numpy as np

from vocoder.common.arrays import Array, Floats
from vocoder.graph.context import Context, Piece
from vocoder.graph.node import Features, Graph
from vocoder.graph.rules import fuse
from vocoder.inputs.harmonics import SourcedGraph
from vocoder.inputs.kind import require_finite
from vocoder.inputs.levels import noise_keys
from vocoder.runtime.engine import Engine
from vocoder.runtime.stream import FeatureStream, GraphStream, Step


class SourceMaker:
    """`run` must compute in fp32, since any coarser rounding of the pitch would add up in the phase."""

    def __init__(self, graph: SourcedGraph, run: Callable[[Graph, Piece], object]) -> None:
        self.graph, self.run = graph, run
        self.oscillators = fuse(graph.source)[0]
        self.predictor = graph.pitch and fuse(graph.pitch)[0]
        self.reach = Context(self.predictor).lookahead if self.predictor else 0  # frames, to each side

    def completed(self, features: Features, name: str = "input") -> Features:
        if "source" in features:
            return features
        require_finite(features["mel"], name)
        return SourceStream(self).advance(features, last=True)


def with_source(graph: Graph, features: Features, threads: int | None) -> Features:
    """For a caller who runs the graph itself."""

    def run(own: Graph, piece: Piece) -> None:
        from vocoder.executors.cpu.executor import CpuExecutor  # loads LLVM, which other models are spared

        with closing(CpuExecutor(own, threads)) as cpu:
            cpu.run([piece])

    return SourceMaker(graph, run).completed(features) if isinstance(graph, SourcedGraph) else features


class SourceStream:
    """Adds the source to features. It holds frames back until their pitch, and the next one's, is known."""

    def __init__(self, maker: SourceMaker) -> None:
        self._maker, self._graph, self._harmonics = maker, maker.graph, maker.graph.harmonics
        self.delay = self._harmonics.interpolated + maker.reach
        self._mel: Array | None = None  # the frames that later pitches depend on
        self._predicted = 0  # how many of those have their pitch
        self._held: Features = {}
        self._pitch = np.empty(0, np.float32)  # of the held frames, as far as it is known
        self._phase: Array | None = None  # of each harmonic, in turns
        self._frames = 0  # so far

    @property
    def begun(self) -> bool:
        return bool(self._frames)

    def advance(self, features: Features | None, last: bool = False) -> Features:
        """Takes the next frames, if any, and returns those that are complete."""
        if features:
            self._accept(features)
        if self._maker.predictor and self._mel is not None:
            self._predict(self._maker.predictor, self._mel, last)
        harmonics, held, pitch = self._harmonics, self._held, self._pitch
        count = len(pitch) if last else max(len(pitch) - harmonics.interpolated, 0)
        frames = count * harmonics.hold // self._graph.output.rate
        source = (
            self._samples(count, held["noise keys"][:, :frames]) if count else np.empty((1, 0), np.float32)
        )
        self._pitch = pitch[count:]
        if last:
            return {**held, "source": source}
        self._held = {name: x[:, frames:].copy() for name, x in held.items()}
        return {**{name: x[:, :frames] for name, x in held.items()}, "source": source}

    def _accept(self, features: Features) -> None:
        count = features["mel"].shape[1]
        features = {"noise keys": noise_keys(0, self._frames, count), **features}
        if self._maker.predictor:
            self._mel = features["mel"] if self._mel is None else np.hstack([self._mel, features["mel"]])
        else:
            self._pitch = np.append(self._pitch, features["f0"])
        self._held = self._graph.joined(self._held, features) if self._held else features
        self._frames += count

    def _predict(self, predictor: Graph, mel: Array, last: bool) -> None:
        frames, reach = mel.shape[1], self._maker.reach
        known = frames if last else max(frames - reach, self._predicted)
        pitch = np.empty((known - self._predicted, 1), np.float32)
        self._maker.run(predictor, Piece({"mel": mel}, frames, self._predicted, pitch))
        spent = max(known - reach, 0)
        self._pitch = np.append(self._pitch, pitch)
        self._mel, self._predicted = mel[:, spent:].copy(), known - spent

    def _samples(self, count: int, keys: Array) -> Floats:
        harmonics, begins = self._harmonics, self._phase is None
        advances = harmonics.advances(self._pitch[: count + 1])
        before, after = advances[:count].copy(), np.vstack([advances[1:], 0 * advances[:1]])[:count]
        if self._phase is None:  # overtones begin at random, though interpolation loses that again
            random = np.random.PCG64(keys[:, 0].tolist()).random_raw(len(harmonics.gains)) * 2.0**-64
            self._phase = random * (np.arange(len(random)) > 0) * (not harmonics.interpolated)
        phases = np.cumsum(np.vstack([self._phase, before % 1]), axis=0)
        self._phase = phases[-1] % 1
        if begins and harmonics.interpolated:
            before[0] = 0
        controls = harmonics.controls(self._pitch[:count], before, after, phases[:-1])
        output = self._maker.oscillators.output
        samples = np.empty((output.rows(keys.shape[1]), output.channels), np.float32)
        self._maker.run(
            self._maker.oscillators,
            Piece({"controls": controls, "noise keys": keys}, keys.shape[1], 0, samples),
        )
        return samples.T


class SourcedStream(FeatureStream):
    """Makes the source on the way, unless the caller gives it."""

    def __init__(self, engine: Engine, maker: SourceMaker, lookahead: int | None = None) -> None:
        self._source = SourceStream(maker)
        delay = self._source.delay * engine.graph.output.rate
        self._decoder = GraphStream(engine, None if lookahead is None else lookahead - delay)
        self.engine, self.lookahead = engine, self._decoder.lookahead + delay

    def prepare(self, features: Features | None, last: bool = False) -> Step:
        source, frames = copy.copy(self._source), self.frames + (features["mel"].shape[1] if features else 0)
        caller_gives_source = "source" in features if features else not source.begun
        step = self._decoder.prepare(
            features if caller_gives_source else source.advance(features, last), last
        )

        def finish() -> Floats:
            audio = step.finish()
            self._source, self.frames = source, frames
            return audio

        return Step(step.piece, finish)
