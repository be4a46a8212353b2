"""SNAC's decoder (Siuzdak et al., 2024): DAC's, with tokens at several rates, noise and local attention."""

from collections.abc import Iterator

import numpy as np

from vocoder.architectures import modules
from vocoder.architectures.mel_settings import read_sample_rate
from vocoder.architectures.settings import MAX_CHANNELS, MAX_TAPS, Settings
from vocoder.architectures.snake_decoder import SnakeDecoder, read_latent
from vocoder.architectures.weights import Weights
from vocoder.graph import layers
from vocoder.graph.node import Node, token_input
from vocoder.inputs.latents import Latents
from vocoder.inputs.levels import Levels
from vocoder.inputs.tokens import MAX_CODEBOOK_SIZE

HEAD_CHANNELS = 64
MAX_SEGMENT = 256
MAX_FRAME_MULTIPLE = 1024


class Snac(SnakeDecoder):
    family = "SNAC"

    def __init__(self, settings: Settings) -> None:
        stages = len(settings.integers("encoder_rates", MAX_TAPS, [3, 3, 7, 7]))
        strides = settings.integers("vq_strides", MAX_FRAME_MULTIPLE, [8, 4, 2, 1])
        super().__init__(
            settings,
            read_latent(settings, "latent_dim", "encoder_dim", stages),
            settings.integer("decoder_dim", MAX_CHANNELS, 1536),
            settings.integers("decoder_rates", MAX_TAPS, [7, 7, 3, 3]),
            (settings.integer("codebook_dim", MAX_CHANNELS, 8),) * len(strides),
        )
        self.noise, self.depthwise = settings.flag("noise", True), settings.flag("depthwise", True)
        self.segment = settings.optional_integer("attn_window_size", MAX_SEGMENT, 32)
        if self.segment and self.channels % HEAD_CHANNELS:
            settings.refuse(
                f"attention needs a `decoder_dim` that {HEAD_CHANNELS} divides. Correct the config"
            )
        size = settings.integer("codebook_size", MAX_CODEBOOK_SIZE, 4096)
        self.takes = Levels(
            read_sample_rate(settings), self.hop, size, strides, self.segment or 1, self.noise
        )
        if self.takes.multiple > MAX_FRAME_MULTIPLE:
            settings.refuse(
                f"its strides and attention line up only after more than {MAX_FRAME_MULTIPLE} frames"
            )
        if settings.flag("latents", False):
            rate, multiple = self.takes.known_rate, self.segment or 1
            self.takes = Latents(rate, self.hop, self.latent, noisy=self.noise, multiple=multiple)

    def forward(self, x: Node, weights: Weights) -> Node:
        names = self.numbered_names(1 + self.depthwise + bool(self.segment), stage_opening=2 + self.noise)
        x, keys = self.opening(x, weights, names), token_input(2, "noise keys")
        if self.segment:
            x = self.attention(x, weights, next(names))
        for stage, rate in enumerate(self.rates):
            x = self.upsample(x, weights, names, rate, extend=rate % 2)
            if self.noise:
                name = next(names)
                noise = layers.noise(keys, x.rate, stream=stage).named(name)
                gain = layers.conv(x, weights.kernel(f"{name}.linear", x.channels, x.channels, 1)).named(name)
                x = gain * noise + x
            x = self.units(x, weights, names)
        return self.output(x, weights, names)

    def opening(self, x: Node, weights: Weights, names: Iterator[str]) -> Node:
        name = next(names)
        if self.depthwise:  # with the pointwise convolution after it, this is one plain convolution
            taps, offset = weights.kernel(name, self.latent, 1, 7), weights.take(f"{name}.bias", self.latent)
            name = next(names)
            mix = weights.kernel(name, self.channels, self.latent, 1)
            kernel, bias = mix * taps[:, 0], mix[:, :, 0] @ offset
        else:
            kernel, bias = weights.kernel(name, self.channels, self.latent, 7), np.zeros(1, np.float32)
        x = self.embed(x, weights, kernel).named(name)
        return x + (bias + weights.take(f"{name}.bias", self.channels))

    def attention(self, x: Node, weights: Weights, name: str) -> Node:
        width = x.channels
        y = modules.layer_norm(x, weights, f"{name}.norm", epsilon=1e-5).named(name)
        projections = np.split(weights.kernel(f"{name}.to_qkv", 3 * width, width), 3)
        q, k, v = (layers.linear(y, weight) for weight in projections)
        rotary = weights.take(f"{name}.rel_pos.inv_freq", HEAD_CHANNELS // 2)
        y = layers.attention(q, k, v, width // HEAD_CHANNELS, self.segment, rotary)
        return layers.linear(y, weights.kernel(f"{name}.to_out", width, width)) + x

    def summary(self) -> dict[str, object]:
        return super().summary() | {
            "noise": self.noise,
            "depthwise": self.depthwise,
            "attention window": self.segment,
        }
