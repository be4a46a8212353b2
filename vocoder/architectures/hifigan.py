"""HiFi-GAN (Kong, Kim and Bae, 2020), as its authors, SpeechT5 and SpeechBrain publish it."""

from vocoder.architectures.generator import Generator
from vocoder.architectures.settings import Settings
from vocoder.architectures.weights import Weights
from vocoder.graph import layers
from vocoder.graph.node import Node
from vocoder.mel.recipe import MelRecipe


class HifiGan(Generator):
    family = "HiFi-GAN"
    upsampler = "ups"
    slope = 0.1

    def activate(self, x: Node, weights: Weights, name: str) -> Node:
        # Upstream leaves the last one at PyTorch's default slope.
        return x.leaky(0.01 if name == "activation_post" else self.slope).named(name)

    def upsample(self, x: Node, weights: Weights, stage: int) -> Node:
        return self.conv_transposed(x.leaky(self.slope), weights, f"{self.upsampler}.{stage}", stage)


class SpeechT5HifiGan(HifiGan):
    upsampler = "upsampler"

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.slope = settings.number("leaky_relu_slope", 0.1)
        self.normalise = settings.flag("normalize_before", True)

    def read_block_type(self, settings: Settings) -> str:
        return "1"

    def read_recipe(self, settings: Settings) -> MelRecipe:
        rate, bands = settings.get("sampling_rate", 16_000), settings.get("model_in_dim", 80)
        return MelRecipe(
            rate, 1024, self.hop, 1024, bands, 80, 7600, padding="center", log="log10", floor=1e-10
        )

    def forward(self, mel: Node, weights: Weights) -> Node:
        mean, scale = weights.take("mean", mel.channels), weights.take("scale", mel.channels)
        return super().forward((mel - mean) / scale if self.normalise else mel, weights)


class SpeechBrainHifiGan(HifiGan):
    rates_key = "upsample_factors"
    layer_suffix = ".conv"
    edge = "reflect"
    # Its configs state no sample rate, so the published models are known by the name in their path.
    sample_rates = (("hifigan-ljspeech", 22_050), ("libritts-22050hz", 22_050), ("libritts-16khz", 16_000))

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.final_bias = settings.flag("conv_post_bias", True)
        self.padding = settings.integer("inference_padding", 100, default=5, least=0)

    def read_block_type(self, settings: Settings) -> str:
        return settings.choice("resblock_type", ("1", "2"))

    def read_recipe(self, settings: Settings) -> MelRecipe:
        known = next((rate for name, rate in self.sample_rates if name in settings.source.lower()), None)
        if not (rate := settings.get("sample_rate", known)):
            settings.refuse(
                "it does not say the model's sample rate. Add a line such as `sample_rate: 22050`"
            )
        return MelRecipe(rate, 1024, self.hop, 1024, settings.get("in_channels"), 0, 8000, padding="center")

    def forward(self, mel: Node, weights: Weights) -> Node:
        return super().forward(layers.repeat_edges(mel, self.padding), weights)
