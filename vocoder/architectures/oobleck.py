"""The decoder of Stable Audio's autoencoder (Evans et al., 2024), as diffusers has it: DAC's, in stereo."""

from vocoder.architectures import modules
from vocoder.architectures.mel_settings import read_sample_rate
from vocoder.architectures.settings import MAX_CHANNELS, MAX_TAPS, Settings
from vocoder.architectures.snake_decoder import SnakeDecoder
from vocoder.architectures.weights import Weights
from vocoder.graph import layers
from vocoder.graph.node import Node
from vocoder.inputs.latents import Latents


class Oobleck(SnakeDecoder):
    family = "Oobleck"

    def __init__(self, settings: Settings) -> None:
        settings.require_class("_class_name", "AutoencoderOobleck")
        rates = settings.integers("downsampling_ratios", MAX_TAPS)[::-1]
        least = settings.integer("decoder_channels", MAX_CHANNELS)
        multiples = settings.integers(
            "channel_multiples", MAX_CHANNELS // least, items=range(len(rates), len(rates) + 1)
        )
        first, *self.stage_channels = (least * multiple for multiple in (*multiples[::-1], 1))
        super().__init__(settings, settings.integer("decoder_input_channels", MAX_CHANNELS), first, rates, ())
        self.audio_channels = settings.integer("audio_channels", 8)
        self.takes = Latents(read_sample_rate(settings), self.hop, self.latent)

    def forward(self, x: Node, weights: Weights) -> Node:
        names = self.ported_names()
        x = modules.conv(x.stored(fp32=False), weights, next(names), self.channels, 7)
        for rate, channels in zip(self.rates, self.stage_channels, strict=True):
            x = self.units(self.upsample(x, weights, names, rate, out=channels), weights, names)
        x, name = self.snake(x, weights, next(names)), next(names)
        return layers.conv(x, weights.kernel(name, self.audio_channels, x.channels, 7)).named(name)

    def snake(self, x: Node, weights: Weights, name: str) -> Node:
        return modules.snake_beta(x, weights, name, 1, x.channels, 1)
