"""The harmonic source of neural source-filter vocoders (Wang, Takaki and Yamagishi, 2019).

Its phase is a sum over the whole past, so it is summed on the host, in float64. A small graph makes the
samples from that, and the model's graph takes them.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from vocoder.common.arrays import Array, Floats
from vocoder.graph import layers
from vocoder.graph.node import Graph, Node, graph_input, token_input
from vocoder.mel.recipe import periodic_hann


@dataclass(frozen=True)
class Harmonics:
    """tanh(a mix of the pitch's harmonics, where it is voiced, and noise)"""

    gains: Floats  # of each harmonic in the mix
    bias: float
    sample_rate: int
    hold: int  # samples for each value of the pitch
    # Upstream's second kind: the phase is summed for each value, and interpolated between their centres.
    interpolated: bool
    amplitude: float = 0.1
    voiced_noise: float = 0.003
    threshold: float = 10.0  # Hz, above which it is voiced

    def advances(self, pitch: Floats) -> Array:
        """[values, harmonics]: the turns by which each value moves each harmonic on."""
        turns = np.outer(pitch.astype(np.float64), np.arange(1, len(self.gains) + 1)) / self.sample_rate
        return np.asarray(turns % 1 * self.hold)

    def controls(self, pitch: Floats, before: Array, after: Array, phase: Array) -> Floats:
        """For each value: the harmonics' angles at its centre, their two slopes, and the noise's level.

        `phase` is in turns, at the start of each value. `before` and `after` are the advances on either side
        of its centre.
        """
        if self.interpolated:
            centre = phase + self.advances(pitch)
        else:  # a sample's own step counts towards its phase
            centre, after = phase + before * (0.5 + 0.5 / self.hold), before
        voiced = pitch[:, None] > self.threshold
        # The harmonics' independent noises add up to one.
        level = np.where(voiced, self.voiced_noise, self.amplitude / 3) * np.sqrt(np.square(self.gains).sum())
        angles = np.hstack([centre % 1, before, after]) * (2 * np.pi * voiced)
        return np.vstack([angles.T, level.T], dtype=np.float32)

    def samples(self, hop: int) -> Node:
        """From `controls` and the noise's keys to `hop` samples for each frame."""
        count, offsets = len(self.gains), (np.arange(self.hold) + 0.5) / self.hold - 0.5
        controls = graph_input(3 * count + 1, "controls", rate=hop // self.hold)
        # As weights, these draw each angle through a value: its centre, plus the slope on either side.
        shapes = np.stack([np.ones(self.hold), np.minimum(offsets, 0), np.maximum(offsets, 0)])
        angles, level = np.zeros((3 * count + 1, count, self.hold)), np.zeros((3 * count + 1, 1, self.hold))
        angles[:-1] = np.einsum("ks,ij->kijs", shapes, np.eye(count)).reshape(-1, count, self.hold)
        level[-1] = 1
        waves, depth = (
            layers.conv_transposed(controls, x.astype(np.float32), self.hold, 0) for x in (angles, level)
        )
        mix = layers.conv(waves.unary("sin"), (self.gains * np.float32(self.amplitude)).reshape(1, -1, 1))
        noise = layers.noise(token_input(2, "noise keys"), hop, stream=0)
        return (mix + self.bias + depth * noise).unary("tanh")


class SourcedGraph(Graph):
    """A graph whose input `source` is made from a pitch, unless the caller gives one."""

    def __init__(
        self,
        output: Node,
        harmonics: Harmonics,
        pitch: Graph | None = None,
        stft: tuple[int, int] | None = None,
    ) -> None:
        """Without a graph that predicts the pitch, that is the input `f0`.

        With the size and hop of an `stft`, the graph takes the source's magnitudes and phases.
        """
        super().__init__(output)
        source = harmonics.samples(output.rate)
        if stft:
            source = layers.polar(layers.stft(source, periodic_hann(stft[0]).astype(np.float32), stft[1]))
        self.harmonics, self.pitch, self.source = harmonics, pitch, Graph(source)


def polar_stft(samples: Floats, size: int, hop: int) -> Floats:
    """From [1, samples] to each bin's magnitudes, and then each one's phases."""
    frames = sliding_window_view(np.pad(samples[0], size // 2, "reflect"), size)[::hop]
    spectra = np.fft.rfft(frames * periodic_hann(size).astype(np.float32)).T
    return np.concatenate([np.abs(spectra), np.angle(spectra)], dtype=np.float32)


def example_source(samples: int) -> Floats:
    """[1, samples] that resemble the source of a steady voice."""
    tone = sum(np.sin(0.05 * harmonic * np.arange(samples)) for harmonic in range(1, 10))
    return np.array([0.02 * tone + 0.002 * np.random.default_rng(0).standard_normal(samples)], np.float32)
