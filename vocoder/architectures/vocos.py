"""Vocos (Siuzdak, 2023): a ConvNeXt backbone at the frame rate, and a head that predicts the STFT."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from vocoder.architectures import modules
from vocoder.architectures.architecture import Architecture
from vocoder.architectures.mel_settings import read_mels, read_sample_rate
from vocoder.architectures.settings import MAX_CHANNELS, MAX_LAYERS, Settings
from vocoder.architectures.weights import Weights
from vocoder.common.arrays import Floats, snr
from vocoder.graph import layers
from vocoder.graph.node import Node, token_input
from vocoder.inputs.codebooks import Codebooks
from vocoder.inputs.kind import InputKind
from vocoder.inputs.latents import Latents
from vocoder.inputs.mels import Mels
from vocoder.mel.recipe import filterbank, periodic_hann

MAX_FFT = 4096
MAX_VARIANTS = 64
_CLASSES = {
    "backbone": "models.VocosBackbone",
    "head": "heads.ISTFTHead",
    "feature_extractor": "feature_extractors.EncodecFeatures",
}
_STOCK_MEL = {
    "n_fft": 1024,
    "hop": 256,
    "window": None,
    "bands": 100,
    "fmin": 0,
    "scale": "htk",
    "norm": "none",
    "padding": "center",
    "log": "ln",
    "floor": 1e-7,
}
# Of EnCodec's 24 kHz model.
FRAME_RATE = 75
CODEBOOK_SIZE = 1024
CODEBOOKS_BY_KBPS = {1.5: 2, 3.0: 4, 6.0: 8, 12.0: 16, 24.0: 32}


class Vocos(Architecture):
    family = "Vocos"
    unused = r"feature_extractor\."
    head_layer = "head.out"
    epsilon = 1e-6
    bandwidth: int | None = None  # picks the adaptive norms' gain and bias
    packages: tuple[str, ...] = ("vocos",)

    def __init__(self, settings: Settings) -> None:
        backbone, head = self.part(settings, "backbone"), self.part(settings, "head")
        backbone.allow_only(
            "input_channels",
            "dim",
            "intermediate_dim",
            "num_layers",
            "layer_scale_init_value",
            "adanorm_num_embeddings",
        )
        head.allow_only("dim", "n_fft", "hop_length", "padding")
        self.inputs = backbone.integer("input_channels", MAX_CHANNELS)
        self.width = backbone.integer("dim", MAX_CHANNELS)
        self.hidden = backbone.integer("intermediate_dim", MAX_CHANNELS)
        self.depth = backbone.integer("num_layers", MAX_LAYERS)
        self.variants = backbone.optional_integer("adanorm_num_embeddings", MAX_VARIANTS, None)
        self.n_fft = head.integer("n_fft", MAX_FFT, least=2)
        self.hop = head.integer("hop_length", self.n_fft // 2)
        self.padding = head.choice("padding", ("center", "same"), "same")
        if "latents" in settings:  # a codec's decoder, without its codebooks
            self.bandwidth = settings.section("latents").integer(
                "bandwidth_id", (self.variants or 1) - 1, 0, least=0
            )
            self.takes = Latents(read_sample_rate(settings), self.hop, self.inputs)
        else:
            self.takes = self.read_input(settings)

    def part(self, settings: Settings, key: str) -> Settings:
        """The arguments of one of the model's three parts, which must be the stock class."""
        settings.section(key).require_class(
            "class_path", *(f"{name}.{_CLASSES[key]}" for name in self.packages)
        )
        return settings.section(key).section("init_args", {})

    def read_input(self, settings: Settings) -> InputKind:
        """Decoding does not use the feature extractor, so any class will do there."""
        extractor = settings.section("feature_extractor", {})
        stated = extractor.section("init_args", {}).everything()
        rate, convention = read_sample_rate(settings, stated), {}
        if extractor.get("class_path", None) == "vocos.feature_extractors.MelSpectrogramFeatures":
            convention = _STOCK_MEL | {"fmax": rate and rate // 2}
        return replace(read_mels(settings, stated, convention, rate, self.hop, self.inputs), like_vocos=True)

    def check_recipe(self, stored: Callable[[str], dict[str, Floats]]) -> None:
        """Upstream makes mels with the checkpoint's filters and window, whatever the config says."""
        if not (isinstance(takes := self.takes, Mels) and (recipe := takes.known_recipe)):
            return
        ours = {"mel_scale.fb": filterbank(recipe).T, "spectrogram.window": periodic_hann(recipe.window)}
        for name, theirs in stored("feature_extractor.mel_spec.").items():
            if name in ours and not (theirs.shape == ours[name].shape and snr(ours[name], theirs) > 40):
                cause = (
                    f"The checkpoint's `{name}` is not the one that its config describes, so its mel recipe "
                    "is unknown. Give the scale, norm, fmin, fmax and window that it was trained with, each "
                    "as --set KEY=VALUE."
                )
                self.takes = replace(takes, known_recipe=None, why_unknown=cause)

    def forward(self, x: Node, weights: Weights) -> Node:
        return self.decode(self.embed(x, weights), weights, self.bandwidth)

    def embed(self, x: Node, weights: Weights) -> Node:
        return modules.conv(x, weights, "backbone.embed", self.width, 7)

    def decode(self, x: Node, weights: Weights, variant: Node | int | None = None) -> Node:
        """Phases amplify every error in the residual stream, so only the blocks' insides may be 16-bit."""
        x = self.norm(x, weights, "backbone.norm", variant)
        for name in (f"backbone.convnext.{index}" for index in range(self.depth)):
            y = layers.depthwise_conv(x, weights.kernel(f"{name}.dwconv", self.width, 1, 7))
            y = y.stored(fp32=False) + weights.take(f"{name}.dwconv.bias", self.width)
            y = self.norm(y, weights, f"{name}.norm", variant)
            y = modules.linear(y, weights, f"{name}.pwconv1", self.hidden, fp32=False).unary("gelu")
            y = modules.linear(y, weights, f"{name}.pwconv2", self.width, fp32=True)
            x = y * weights.take(f"{name}.gamma", self.width) + x
        return self.head(modules.layer_norm(x, weights, "backbone.final_layer_norm", self.epsilon), weights)

    def norm(self, x: Node, weights: Weights, name: str, variant: Node | int | None) -> Node:
        """`variant` picks one of several gains and biases, if the model has them."""
        if variant is None or not self.variants:
            return modules.layer_norm(x, weights, name, self.epsilon)
        gain = weights.take(f"{name}.scale.weight", self.variants, x.channels)
        bias = weights.take(f"{name}.shift.weight", self.variants, x.channels)
        if isinstance(variant, Node):
            return layers.layer_norm(x, gain, bias, self.epsilon, variant).named(name)
        return layers.layer_norm(x, gain[variant], bias[variant], self.epsilon).named(name)

    def head(self, x: Node, weights: Weights) -> Node:
        bins = self.n_fft // 2 + 1
        weight = weights.kernel(self.head_layer, 2 * bins, self.width)
        bias = weights.take(f"{self.head_layer}.bias", 2 * bins)
        log_magnitude = layers.linear(x, weight[:bins]).named("head.magnitude") + bias[:bins]
        phase = layers.linear(x, weight[bins:]).named("head.phase") + bias[bins:]
        magnitude = log_magnitude.unary("exp").binary("min", 100.0)
        real, imaginary = magnitude * phase.unary("cos"), magnitude * phase.unary("sin")
        return layers.inverse_stft(real, imaginary, self.window(weights), self.hop, self.trim).named(
            "head.istft"
        )

    @property
    def trim(self) -> int:
        return self.n_fft // 2 if self.padding == "center" else (self.n_fft - self.hop) // 2

    def window(self, weights: Weights) -> Floats:
        return weights.take("head.istft.window", self.n_fft)

    def summary(self) -> dict[str, object]:
        return {
            "channels": self.width,
            "hidden channels": self.hidden,
            "layers": self.depth,
            "inverse STFT": f"{self.n_fft} / {self.hop}, {self.padding}",
        }


def model_settings(settings: Settings) -> Settings:
    """The model's part of a training config, or all of a published one."""
    return settings.section("model").section("init_args") if "model" in settings else settings


class VocosEncodec(Vocos):
    family = "Vocos-EnCodec"
    unused = r"feature_extractor\.encodec\."
    takes: Codebooks

    def read_input(self, settings: Settings) -> Codebooks:
        extractor = self.part(settings, "feature_extractor")
        extractor.choice("encodec_model", ("encodec_24khz",), "encodec_24khz")
        bandwidths = extractor.choices("bandwidths", tuple(CODEBOOKS_BY_KBPS), [1.5, 3.0, 6.0, 12.0])
        if self.variants and self.variants < len(bandwidths):
            settings.refuse(
                "`adanorm_num_embeddings` is less than the number of bandwidths. Correct the config"
            )
        counts = tuple(CODEBOOKS_BY_KBPS[bandwidth] for bandwidth in bandwidths)
        rate = read_sample_rate(settings) or FRAME_RATE * self.hop
        if rate != FRAME_RATE * self.hop:
            settings.refuse(
                f"EnCodec has {FRAME_RATE} frames a second, so a hop of {self.hop} cannot give {rate} Hz"
            )
        return Codebooks(rate, self.hop, CODEBOOK_SIZE, counts, tells_count=True, codebooks_lead=True)

    def forward(self, x: Node, weights: Weights) -> Node:
        codebooks = self.takes.codebooks
        table = weights.take("feature_extractor.codebook_weights", codebooks * CODEBOOK_SIZE, self.inputs)
        x = layers.lookup(x, table.reshape(codebooks, CODEBOOK_SIZE, -1)).named("feature_extractor")
        places = np.arange(len(self.takes.counts), dtype=np.float32).reshape(1, -1, 1)
        variant = layers.lookup(token_input(1, "bandwidth"), places).named("bandwidth")
        return self.decode(self.embed(x, weights), weights, variant)
