"""The iSTFTNet decoder of StyleTTS 2 (Li et al., 2023) and Kokoro. A style sets the gain of every norm."""

import math
from dataclasses import replace

import numpy as np

from vocoder.architectures import modules
from vocoder.architectures.istftnet import IstftNet, in_two_lists
from vocoder.architectures.mel_settings import read_sample_rate
from vocoder.architectures.settings import MAX_CHANNELS, Settings
from vocoder.architectures.weights import Weights
from vocoder.common.arrays import Floats
from vocoder.graph import layers
from vocoder.graph.node import Graph, Node, graph_input, vector_input
from vocoder.inputs.harmonics import Harmonics, SourcedGraph, example_source, polar_stft
from vocoder.inputs.kind import Signal
from vocoder.inputs.latents import Latents

SAMPLE_RATE = 24_000  # its code fixes this for the source
HARMONICS = 9


class StyleTts(IstftNet):
    family = "StyleTTS 2"
    prefix, source_convs, source_blocks = "generator.", "noise_convs", "noise_res"
    source_padding_rounds_up = True
    unused = r"generator\.stft\.(window$|weight_forward)"

    def __init__(self, model: Settings, generator: Settings) -> None:
        self._model = model
        generator.choice("type", ("istftnet",), "istftnet")
        super().__init__(generator, generator, "gen_istft_n_fft", "gen_istft_hop_size")
        self.source_taps = [7] * (len(self.rates) - 1) + [11]
        self.source_dilations = [(1, 3, 5)] * len(self.rates)
        self.width = model.integer("decoder_width", MAX_CHANNELS, 1024)
        self.side_width = model.integer("decoder_side_width", MAX_CHANNELS, 64)
        self.inverse = model.choice("inverse_stft", ("exact", "custom", "exported"), "exact")
        self._style = vector_input(self.takes.vector_sizes["style"], "style")

    def read_input(self, settings: Settings) -> Latents:
        """The generator's frames are half as long as the decoder's."""
        rows, stft = 2 * self.hop // self.head_hop, (self.n_fft, self.head_hop)

        def source(frames: int) -> Floats:
            return polar_stft(example_source(2 * self.hop * frames), *stft)

        signals = {
            "f0": Signal(1, 2, lambda frames: 180 + 40 * _wave(2 * frames, 0.1)),
            "energy": Signal(1, 2, lambda frames: 3 + 3 * _wave(2 * frames, 0.4)),
            "source": Signal(self.n_fft + 2, rows, source, extra=1, optional=True),
        }
        channels, style = (self._model.integer(key, MAX_CHANNELS) for key in ("hidden_dim", "style_dim"))
        rate = read_sample_rate(self._model) or SAMPLE_RATE
        # Kokoro's trained weights turn a random style of a real one's size into audio 100 dB too loud.
        takes = Latents(rate, 2 * self.hop, channels, spread=0.25, vector_spread=0.02)
        return replace(takes, vectors={"style": style}, signals=signals, noisy=True)

    def forward(self, text: Node, weights: Weights) -> Node:
        curves = [
            layers.strided_conv(
                graph_input(1, name, rate=2), weights.kernel(layer, 1, 1, 3), 2, padding=1
            ).named(layer)
            + weights.take(f"{layer}.bias", 1)
            for name, layer in (("f0", "F0_conv"), ("energy", "N_conv"))
        ]
        side = layers.concatenate(modules.conv(text, weights, "asr_res.0", self.side_width, 1), *curves)
        x = self.styled_block(layers.concatenate(text, *curves), weights, "encode", self.width)
        for index, out in enumerate([self.width] * 3 + [self.channels]):
            x = self.styled_block(
                layers.concatenate(x, side), weights, f"decode.{index}", out, doubles=index == 3
            )
        source = graph_input(self.n_fft + 2, "source", rate=2 * self.hop // self.head_hop, extra=1)
        magnitude, phase = self.spectrum(x.stored(fp32=False), source, weights)
        if self.inverse == "exact":
            return self.waveform(magnitude, phase)
        return self.stored_inverse(magnitude * phase.unary("cos"), magnitude * phase.unary("sin"), weights)

    def graph(self, output: Node, weights: Weights) -> Graph:
        harmonics = Harmonics(*self.source_mix(weights, HARMONICS), SAMPLE_RATE, self.hop, interpolated=True)
        return SourcedGraph(output, harmonics, stft=(self.n_fft, self.head_hop))

    def adaptive_norm(self, x: Node, weights: Weights, name: str) -> Node:
        size, norm = x.channels, f"{name}.norm"
        gains, shifts = np.split(weights.kernel(f"{name}.fc", 2 * size, self._style.channels), 2)
        gain, shift = np.split(weights.take(f"{name}.fc.bias", 2 * size), 2)
        if weights.has(norm):  # Kokoro's modules have these gains, and its checkpoint does not
            x = modules.group_norm(x, weights, norm, size, 1e-5)
        else:
            x = layers.group_norm(x, size, np.ones_like(gain), np.zeros_like(gain), 1e-5).named(norm)
        return x * (layers.linear(self._style, gains) + (gain + 1)) + (
            layers.linear(self._style, shifts) + shift
        )

    def activate(self, x: Node, weights: Weights, name: str) -> Node:
        alpha = weights.take(in_two_lists(name, "alpha"), 1, x.channels, 1).ravel()
        return layers.snake(
            self.adaptive_norm(x, weights, in_two_lists(name, "adain")), alpha, np.reciprocal(alpha)
        )

    def styled_block(self, x: Node, weights: Weights, name: str, out: int, doubles: bool = False) -> Node:
        y = self.adaptive_norm(x, weights, f"{name}.norm1").leaky(0.2)
        if doubles:
            y = layers.depthwise_transposed(
                y, weights.kernel(f"{name}.pool", x.channels, 1, 3), 2, trim=1, extend=1
            )
            y = y.named(f"{name}.pool") + weights.take(f"{name}.pool.bias", x.channels)
            x = layers.depthwise_transposed(x, np.ones((1, 1, 2), np.float32), 2)
        y = modules.conv(y, weights, f"{name}.conv1", out, 3)
        y = modules.conv(
            self.adaptive_norm(y, weights, f"{name}.norm2").leaky(0.2), weights, f"{name}.conv2", out, 3
        )
        if out != x.channels:
            x = layers.conv(x, weights.kernel(f"{name}.conv1x1", out, x.channels, 1)).named(f"{name}.conv1x1")
        return (y + x) * math.sqrt(0.5)

    def stored_inverse(self, real: Node, imaginary: Node, weights: Weights) -> Node:
        """For ONNX, projects spell the inverse STFT as a convolution. Neither spelling is exact."""
        size, hop, bins = self.n_fft, self.head_hop, real.channels
        if self.inverse == "custom":
            cosines, sines = (
                weights.take(f"generator.stft.weight_backward_{part}", bins, 1, size)
                for part in ("real", "imag")
            )
            sines = -sines
        else:
            basis = weights.take("generator.stft.istft.stft.inverse_basis", 2 * bins, 1, size)
            cosines, sines = np.split(basis * np.float32(size / hop), 2)
        audio = layers.conv_transposed(real, cosines, hop, size // 2) + layers.conv_transposed(
            imaginary, sines, hop, size // 2
        )
        if self.inverse == "custom":
            return audio
        # The export divides only its first samples by the window's sum. A filter of these steps, run over
        # ones with zeros before them, adds up to those samples' gains and to 1 everywhere else.
        gains = 1 / weights.take("generator.stft.istft.stft.window_sum", size)[size // 2 :]
        steps = np.diff(np.append(gains, np.float32(1)), prepend=np.float32(0))
        taps = np.concatenate([steps[::-1], np.zeros(size // 2, np.float32)])
        return audio * layers.depthwise_conv(audio * 0.0 + 1.0, taps[None, None])


def _wave(rows: int, speed: float) -> Floats:
    return np.array([np.sin(speed * np.arange(rows))], np.float32)
