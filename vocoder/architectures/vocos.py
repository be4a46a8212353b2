"""Vocos (Siuzdak, 2023): a ConvNeXt backbone at the frame rate, and a head that predicts the STFT."""

from vocoder.architectures.architecture import Architecture
from vocoder.architectures.settings import MAX_CHANNELS, Settings
from vocoder.architectures.weights import Weights
from vocoder.graph import layers
from vocoder.graph.node import Node
from vocoder.graph.ops import LayerNorm
from vocoder.mel.recipe import MelRecipe

MAX_LAYERS = 64
MAX_FFT = 4096


class Vocos(Architecture):
    family = "Vocos"

    def __init__(self, settings: Settings) -> None:
        if "model" in settings:  # a training config
            settings = settings.section("model").section("init_args")
        self.recipe = _recipe(_part(settings, "feature_extractor", "MelSpectrogramFeatures"))
        backbone, head = _part(settings, "backbone", "VocosBackbone"), _part(settings, "head", "ISTFTHead")
        self.width = backbone.integer("dim", MAX_CHANNELS)
        self.hidden = backbone.integer("intermediate_dim", MAX_CHANNELS)
        self.depth = backbone.integer("num_layers", MAX_LAYERS)
        self.n_fft = head.integer("n_fft", MAX_FFT, least=2)
        self.hop = head.integer("hop_length", self.n_fft // 2)
        self.padding = head.choice("padding", ("center", "same"), "same")

    def forward(self, mel: Node, weights: Weights) -> Node:
        weights.ignore("feature_extractor.")
        x = layers.conv(mel, weights.kernel("backbone.embed", self.width, mel.channels, 7))
        x = x.named("backbone.embed") + weights.take("backbone.embed.bias", self.width)
        x = _norm(x, weights, "backbone.norm")
        for index in range(self.depth):
            x = self.block(x, weights, f"backbone.convnext.{index}")
        return self.head(_norm(x, weights, "backbone.final_layer_norm"), weights)

    def block(self, x: Node, weights: Weights, name: str) -> Node:
        """Phases amplify every error in the residual stream, so only the block's inside may be narrow."""
        y = layers.depthwise_conv(x, weights.kernel(f"{name}.dwconv", self.width, 1, 7)).stored(wide=False)
        y = _norm(y + weights.take(f"{name}.dwconv.bias", self.width), weights, f"{name}.norm")
        y = _linear(y, weights, f"{name}.pwconv1", self.hidden, wide=False).unary("gelu")
        y = _linear(y, weights, f"{name}.pwconv2", self.width, wide=True)
        return y * weights.take(f"{name}.gamma", self.width) + x

    def head(self, x: Node, weights: Weights) -> Node:
        bins = self.n_fft // 2 + 1
        weight = weights.kernel("head.out", 2 * bins, self.width)
        bias = weights.take("head.out.bias", 2 * bins)
        log_magnitude = layers.linear(x, weight[:bins]).named("head.magnitude") + bias[:bins]
        phase = layers.linear(x, weight[bins:]).named("head.phase") + bias[bins:]
        magnitude = log_magnitude.unary("exp").binary("min", 100.0)
        real, imaginary = magnitude * phase.unary("cos"), magnitude * phase.unary("sin")
        trim = self.n_fft // 2 if self.padding == "center" else (self.n_fft - self.hop) // 2
        window = weights.take("head.istft.window", self.n_fft)
        return layers.inverse_stft(real, imaginary, window, self.hop, trim).named("head.istft")

    def summary(self) -> dict[str, object]:
        return {
            "channels": self.width,
            "hidden channels": self.hidden,
            "layers": self.depth,
            "inverse STFT": f"{self.n_fft} / {self.hop}, {self.padding}",
        }


def _linear(x: Node, weights: Weights, name: str, out: int, wide: bool) -> Node:
    y = layers.linear(x, weights.kernel(name, out, x.channels)).named(name).stored(wide=wide)
    return y + weights.take(f"{name}.bias", out)


def _norm(x: Node, weights: Weights, name: str) -> Node:
    gain, bias = weights.take(f"{name}.weight", x.channels), weights.take(f"{name}.bias", x.channels)
    return x.apply(LayerNorm(gain, bias, epsilon=1e-6)).named(name)


def _part(settings: Settings, key: str, supported: str) -> Settings:
    part = settings.section(key)
    if (named := str(part.get("class_path")).rpartition(".")[2]) != supported:
        settings.refuse(f"its {key} is {named}, but only {supported} is supported")
    return part.section("init_args")


def _recipe(extractor: Settings) -> MelRecipe:
    rate, n_fft = extractor.integer("sample_rate", 768_000, 24_000), extractor.get("n_fft", 1024)
    return MelRecipe(
        sample_rate=rate,
        n_fft=n_fft,
        hop=extractor.get("hop_length", 256),
        window=extractor.get("win_length", n_fft),
        bands=extractor.get("n_mels", 100),
        fmin=extractor.get("f_min", 0),
        fmax=extractor.get("f_max", None) or rate // 2,
        scale="htk" if extractor.choice("mel_scale", ("htk", "slaney"), "htk") == "htk" else "slaney",
        norm="area" if extractor.choice("norm", (None, "slaney"), None) else "none",
        padding="same" if extractor.choice("padding", ("center", "same"), "center") == "same" else "center",
        floor=1e-7,
    )
