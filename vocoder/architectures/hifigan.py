"""HiFi-GAN (Kong, Kim and Bae, 2020), as its authors and the speech toolkits publish it."""

import re
from pathlib import Path

from vocoder.architectures.generator import Generator
from vocoder.architectures.mel_settings import mel_keys, read_mels, read_sample_rate
from vocoder.architectures.settings import MAX_CHANNELS, Settings
from vocoder.architectures.weights import Weights
from vocoder.graph import layers
from vocoder.graph.node import Node
from vocoder.inputs.latents import Latents
from vocoder.inputs.mels import Mels

_SLOPE_KEYS = ("leaky_relu_slope", "lrelu_slope", "LRELU_SLOPE", "negative_slope")
_CENTRED_MEL = {"scale": "slaney", "norm": "area", "padding": "center", "log": "ln", "floor": 1e-5}
_PUBLISHED_MEL = _CENTRED_MEL | {"n_fft": 1024, "window": 1024, "fmin": 0, "fmax": 8000}
_SPEECHT5_MEL = _PUBLISHED_MEL | {"fmin": 80, "fmax": 7600, "log": "log10", "floor": 1e-10}
# Their configs state no sample rate or recipe.
_SPEECHBRAIN_RATES = {
    "tts-hifigan-ljspeech": 22_050,
    "tts-hifigan-libritts-22050hz": 22_050,
    "tts-hifigan-libritts-16khz": 16_000,
}


class HifiGan(Generator):
    family = "HiFi-GAN"
    upsampler = "ups"
    has_odd_rate_fork = True

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.slope = next((settings.number(key) for key in _SLOPE_KEYS if key in settings), 0.1)

    def read_exact_length(self, settings: Settings) -> bool:
        odd = [
            rate
            for rate, size in zip(self.rates, self.upsample_sizes, strict=True)
            if rate % 2 and size == 2 * rate
        ]
        if odd and self.has_odd_rate_fork and "upsampler_padding" not in settings.given:
            settings.refuse(
                f"projects pad an upsampler of rate {odd[0]} in two ways, and a config does not say which. "
                "If the model's code has `output_padding=u % 2`, pass --set upsampler_padding=exact. For "
                "the authors' own code, pass --set upsampler_padding=original"
            )
        return super().read_exact_length(settings)

    def activate(self, x: Node, weights: Weights, name: str) -> Node:
        # Upstream leaves the last one at PyTorch's default slope.
        return x.leaky(0.01 if name == "activation_post" else self.slope).named(name)

    def upsample(self, x: Node, weights: Weights, stage: int) -> Node:
        return self.conv_transposed(x.leaky(self.slope), weights, f"{self.upsampler}.{stage}", stage)


class SpeechT5HifiGan(HifiGan):
    """transformers' class, which AudioLDM and others use with mels of their own."""

    upsampler = "upsampler"
    has_odd_rate_fork = False

    def read_block_type(self, settings: Settings) -> str:
        return "1"

    def read_input(self, settings: Settings) -> Mels:
        self.normalise = settings.flag("normalize_before", True)
        stated, rate = {"model_in_dim": 80} | mel_keys(settings), read_sample_rate(settings)
        is_speecht5 = (rate, stated["model_in_dim"], self.rates, self.normalise) == (
            16_000,
            80,
            (4, 4, 4, 4),
            True,
        )
        return read_mels(settings, stated, _SPEECHT5_MEL if is_speecht5 else {}, rate, self.hop)

    def forward(self, x: Node, weights: Weights) -> Node:
        mean, scale = weights.take("mean", x.channels), weights.take("scale", x.channels)
        return super().forward((x - mean) / scale if self.normalise else x, weights)


class SpeechBrainHifiGan(HifiGan):
    rates_key = "upsample_factors"
    edge = "reflect"
    has_odd_rate_fork = False

    def __init__(self, generator: Settings, config: Settings) -> None:
        """`generator` holds the class's arguments, and the whole `config` may describe the mel."""
        generator.require_class("class_path", "speechbrain.lobes.models.HifiGAN.HifiganGenerator")
        self._config = config
        super().__init__(generator)
        self.final_bias = generator.flag("conv_post_bias", True)
        self.audio_channels = generator.integer("out_channels", 8, default=1)
        self.padding = generator.integer("inference_padding", 100, default=5, least=0)

    def read_input(self, settings: Settings) -> Mels:
        config = self._config
        stated, published_rate = mel_keys(config), _published_rate(config.source)
        convention = _PUBLISHED_MEL if published_rate else _CENTRED_MEL if "n_fft" in stated else {}
        rate = read_sample_rate(config, stated) or published_rate
        return read_mels(config, stated, convention, rate, self.hop, settings.integer("in_channels", 1024))

    def stored_name(self, layer: str) -> str:
        return f"{layer}.conv"

    def read_block_type(self, settings: Settings) -> str:
        return settings.choice("resblock_type", ("1", "2"))

    def forward(self, x: Node, weights: Weights) -> Node:
        return super().forward(layers.pad(x, self.padding, self.padding, "repeat"), weights)


class CoquiHifiGan(HifiGan):
    rates_key = "upsample_factors"
    has_odd_rate_fork = False

    def __init__(self, config: Settings) -> None:
        self._config, generator = config, config.section("generator_model_params")
        super().__init__(generator)
        self.final_bias = generator.flag("conv_post_bias", True)
        self.padding = generator.integer("inference_padding", 100, default=5, least=0)

    def read_input(self, settings: Settings) -> Mels:
        """Coqui's audio processor has more settings than a recipe, so the recipe stays unknown."""
        audio = self._config.section("audio")
        stated = {"num_mels": audio.get("num_mels")}
        return read_mels(self._config, stated, {}, read_sample_rate(audio), self.hop)

    def read_block_type(self, settings: Settings) -> str:
        return settings.choice("resblock_type", ("1", "2"))

    def forward(self, x: Node, weights: Weights) -> Node:
        return super().forward(layers.pad(x, self.padding, self.padding, "repeat"), weights)


class EspnetHifiGan(HifiGan):
    """ParallelWaveGAN's generator, which ESPnet keeps. It takes mels that the training set has normalised."""

    rates_key, channels_key, dilations_key = "upsample_scales", "channels", "resblock_dilations"
    _NAMES = (
        ("conv_pre", "input_conv"),
        ("conv_post", "output_conv.1"),
        (r"ups\.(\d+)", r"upsamples.\1.1"),
        (r"res(blocks\.\d+\.convs[12]\.\d+)", r"\1.1"),
    )

    def __init__(self, config: Settings) -> None:
        self._config, generator = config, config.section("generator_params")
        generator.choice("nonlinear_activation", ("LeakyReLU",), "LeakyReLU")
        generator.choice("use_causal_conv", (False,), False)
        super().__init__(generator)
        self.slope = generator.section("nonlinear_activation_params", {}).number("negative_slope", 0.1)

    def read_block_type(self, settings: Settings) -> str:
        settings.choice("use_additional_convs", (True,), True)
        return "1"

    def read_exact_length(self, settings: Settings) -> bool:
        return True

    def read_input(self, settings: Settings) -> Mels:
        bands = settings.integer("in_channels", 1024, 80)
        return read_mels(self._config, {}, {}, read_sample_rate(self._config), self.hop, bands)

    def stored_name(self, layer: str) -> str:
        return next(
            found.expand(theirs) for ours, theirs in self._NAMES if (found := re.fullmatch(ours, layer))
        )


class Vits(HifiGan):
    """The decoder of VITS (Kim, Kong and Son, 2021): HiFi-GAN on latents, with an optional speaker."""

    family = "VITS"
    usual_final_bias = False
    has_odd_rate_fork = False
    latents_key, speaker_key = "inter_channels", "gin_channels"

    def __init__(self, settings: Settings, config: Settings) -> None:
        """`settings` are the model's, and the whole `config` may have the sample rate."""
        self._config = config
        super().__init__(settings)

    def read_input(self, settings: Settings) -> Latents:
        speaker = settings.integer(self.speaker_key, MAX_CHANNELS, 0, least=0)
        rate = read_sample_rate(self._config, self._config.section("data", {}).values)
        channels = settings.integer(self.latents_key, MAX_CHANNELS)
        return Latents(rate, self.hop, channels, vectors={"speaker": speaker} if speaker else {})


class TransformersVits(Vits):
    upsampler = "upsampler"
    latents_key, speaker_key = "flow_size", "speaker_embedding_size"

    def read_block_type(self, settings: Settings) -> str:
        return "1"


def _published_rate(source: str) -> int | None:
    """A published model is known by its catalog name, its folder's name or its place in the hub's cache."""
    path = Path(source).absolute()
    names = [source.lower(), path.parent.name.lower()]
    names += [
        part.lower().removeprefix("models--speechbrain--") for part in path.resolve().parts if "--" in part
    ]
    return next((_SPEECHBRAIN_RATES[name] for name in names if name in _SPEECHBRAIN_RATES), None)
