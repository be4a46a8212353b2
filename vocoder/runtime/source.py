"""Makes the harmonic source of a model that has one, for a whole clip or as its frames arrive."""

import copy
from contextlib import closing
from dataclasses import replace
from functools import cached_property

import numpy as np

from vocoder.common.arrays import Array, Floats
from vocoder.executors.reference.kernels import compute
from vocoder.graph.node import Features
from vocoder.graph.ops import Noise
from vocoder.graph.stencil import Stencil
from vocoder.inputs.harmonics import SourcedGraph, polar_stft
from vocoder.inputs.kind import require_finite
from vocoder.inputs.levels import noise_keys
from vocoder.loading.definition import Definition
from vocoder.runtime.engine import Engine
from vocoder.runtime.stream import FeatureStream, Step


class SourceMaker:
    def __init__(self, definition: Definition, threads: int | None) -> None:
        assert isinstance(definition.graph, SourcedGraph)
        self.graph, self._definition, self._threads = definition.graph, definition, threads

    @cached_property
    def pitch(self) -> Engine | None:
        """Always on the CPU in fp32, since any other rounding of the pitch would add up in the phase."""
        if not self.graph.pitch:
            return None
        return Engine(
            replace(self._definition, graph=self.graph.pitch), "cpu", "fp32", True, self._threads, None
        )

    def completed(self, features: Features, name: str = "input") -> Features:
        if "source" in features:
            return features
        require_finite(features["mel"], name)
        features = SourceStream(self).advance(features, last=True)
        if self.graph.stft:
            return {**features, "source": polar_stft(features["source"], *self.graph.stft)}
        return features

    def close(self) -> None:
        if engine := vars(self).pop("pitch", None):
            engine.close()


def with_source(definition: Definition, features: Features, threads: int | None) -> Features:
    """For a caller who runs the graph itself."""
    if not isinstance(definition.graph, SourcedGraph):
        return features
    with closing(SourceMaker(definition, threads)) as maker:
        return maker.completed(features)


class SourceStream:
    """Adds the source to features. It holds frames back until their pitch, and the next one's, is known."""

    def __init__(self, maker: SourceMaker) -> None:
        self._graph, self._harmonics = maker.graph, maker.graph.harmonics
        self._predictor = maker.pitch and FeatureStream(maker.pitch)
        self.delay = self._harmonics.interpolated + (
            maker.pitch.executor.context.lookahead if maker.pitch else 0
        )
        self._held: Features = {}
        self._pitch = np.empty(0, np.float32)  # of the held frames, as far as it is known
        self._phase: Array | None = None  # of each harmonic, in turns
        self._frames = 0  # so far

    def __copy__(self) -> "SourceStream":
        twin = object.__new__(SourceStream)
        vars(twin).update(vars(self), _predictor=copy.copy(self._predictor))
        return twin

    @property
    def begun(self) -> bool:
        return bool(self._frames)

    def advance(self, features: Features | None, last: bool = False) -> Features:
        """Takes the next frames, if any, and returns those that are complete."""
        if features:
            self._accept(features)
        if last and self._predictor:
            self._pitch = np.append(self._pitch, self._predictor.flush())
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
        pitch = self._predictor.push({"mel": features["mel"]}) if self._predictor else features["f0"]
        self._pitch, self._frames = np.append(self._pitch, pitch), self._frames + count
        self._held = self._graph.joined(self._held, features) if self._held else features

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
        noise = np.empty((count * harmonics.hold, 1), np.float32)
        compute(
            Noise(0, stencil=Stencil(up=self._graph.output.rate)), [keys.T.copy()], range(len(noise)), noise
        )
        return harmonics.samples(self._pitch[:count], before, after, phases[:-1], noise.reshape(count, -1))


class SourcedStream(FeatureStream):
    """A `FeatureStream` that makes the source on the way."""

    def __init__(self, engine: Engine, maker: SourceMaker, lookahead: int | None = None) -> None:
        self._source = SourceStream(maker)
        delay = self._source.delay * engine.graph.output.rate
        super().__init__(engine, None if lookahead is None else lookahead - delay)
        self.lookahead += delay

    def prepare(self, features: Features | None, last: bool = False) -> Step:
        caller_gives_source = "source" in features if features else not self._source.begun
        if caller_gives_source:
            return super().prepare(features, last)
        source = copy.copy(self._source)
        step = super().prepare(source.advance(features, last), last)
        accepted = self.accepted + (features["mel"].shape[1] if features else 0)

        def finish() -> Floats:
            audio = step.finish()
            self._source, self.accepted = source, accepted
            return audio

        return Step(step.piece, finish)
