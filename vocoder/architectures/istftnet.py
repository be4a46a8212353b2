"""iSTFTNet (Kaneko et al., 2022) with a harmonic source, which HiFT and StyleTTS 2 share.

It is HiFi-GAN with a short inverse STFT in place of the last stages. Each stage also hears the source.
"""

import math
from collections.abc import Sequence

import numpy as np

from vocoder.architectures.generator import Generator
from vocoder.architectures.settings import MAX_TAPS, Settings
from vocoder.architectures.weights import Weights
from vocoder.common.arrays import Floats
from vocoder.graph import layers
from vocoder.graph.node import Node
from vocoder.mel.recipe import periodic_hann


class IstftNet(Generator):
    prefix = ""  # of its layers' names
    slope = 0.1
    source_convs: str  # the names of two lists of layers
    source_blocks: str
    source_taps: Sequence[int]  # of each stage's block
    source_dilations: Sequence[Sequence[int]]
    source_padding_rounds_up: bool

    def __init__(self, settings: Settings, stft: Settings, size_key: str, hop_key: str) -> None:
        self.n_fft = stft.integer(size_key, MAX_TAPS, least=4)
        self.head_hop = stft.integer(hop_key, self.n_fft // 2)
        self.window = periodic_hann(self.n_fft).astype(np.float32)
        if self.n_fft % 2:
            settings.refuse(f"`{size_key}` must be even. Correct the config")
        super().__init__(settings)
        if any((size - rate) % 2 for size, rate in zip(self.upsample_sizes, self.rates, strict=True)):
            settings.refuse("an upsampler's kernel and rate differ by an odd number. Correct the config")

    def read_block_type(self, settings: Settings) -> str:
        return "1"

    def read_exact_length(self, settings: Settings) -> bool:
        return False

    def upsample(self, x: Node, weights: Weights, stage: int) -> Node:
        x = self.conv_transposed(x.leaky(self.slope), weights, f"{self.prefix}ups.{stage}", stage)
        # A centred STFT has one frame more than its hops.
        return layers.pad(x, 1, 0, "reflect") if stage == len(self.rates) - 1 else x

    def spectrum(self, x: Node, source: Node, weights: Weights) -> tuple[Node, Node]:
        """The output's magnitudes and phases, with the spectrum of the `source`."""
        for stage in range(len(self.rates)):
            x = self.upsample(x, weights, stage)
            x = self.blocks(
                x + self._heard(source, weights, stage, x.channels), weights, f"{self.prefix}resblocks", stage
            )
        name, x = f"{self.prefix}conv_post", x.leaky(0.01)
        kernels = np.split(weights.kernel(name, self.n_fft + 2, x.channels, 7), 2)
        biases = np.split(weights.take(f"{name}.bias", self.n_fft + 2), 2)
        size, phase = (
            layers.conv(x, kernel).named(name).stored(fp32=True) + bias
            for kernel, bias in zip(kernels, biases, strict=True)
        )
        return size.unary("exp"), phase.unary("sin")

    def waveform(self, magnitude: Node, phase: Node) -> Node:
        real, imaginary = magnitude * phase.unary("cos"), magnitude * phase.unary("sin")
        return layers.inverse_stft(real, imaginary, self.window, self.head_hop, self.n_fft // 2)

    def source_mix(self, weights: Weights, harmonics: int) -> tuple[Floats, float]:
        """The gain of each harmonic, and the bias."""
        name = f"{self.prefix}m_source.l_linear"
        return weights.kernel(name, 1, harmonics)[0], float(weights.take(f"{name}.bias", 1)[0])

    def summary(self) -> dict[str, object]:
        return super().summary() | {"output": f"inverse STFT of {self.n_fft}, every {self.head_hop}"}

    def _heard(self, source: Node, weights: Weights, stage: int, channels: int) -> Node:
        name, stride = f"{self.prefix}{self.source_convs}.{stage}", math.prod(self.rates[stage + 1 :])
        if stride == 1:
            x = self.conv(source, weights, name, channels, 1)
        else:
            kernel = weights.kernel(name, channels, source.channels, 2 * stride)
            x = layers.strided_conv(source, kernel, stride, (stride + self.source_padding_rounds_up) // 2)
            x = x.named(name).stored(fp32=False) + weights.take(f"{name}.bias", channels)
        name = f"{self.prefix}{self.source_blocks}.{stage}"
        return self.block(x, weights, name, self.source_taps[stage], self.source_dilations[stage])


def in_two_lists(name: str, stem: str) -> str:
    """These blocks keep each unit's first activation in the list `stem`1, and its second in `stem`2."""
    block, _, index = name.rpartition(".activations.")
    return f"{block}.{stem}{int(index) % 2 + 1}.{int(index) // 2}"
