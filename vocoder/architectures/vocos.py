"""Vocos (Siuzdak, 2023): a ConvNeXt backbone at the frame rate, and a head that predicts the STFT."""

from vocoder.architectures import modules
from vocoder.architectures.architecture import Architecture
from vocoder.architectures.settings import MAX_CHANNELS, MAX_RATE, Settings
from vocoder.architectures.weights import Weights
from vocoder.common.arrays import Floats
from vocoder.graph import layers
from vocoder.graph.node import Node
from vocoder.inputs.kind import InputKind
from vocoder.inputs.mels import Mels
from vocoder.mel.recipe import MelRecipe

MAX_LAYERS = 64
MAX_FFT = 4096
MAX_VARIANTS = 64


class Vocos(Architecture):
    family = "Vocos"
    unused = r"feature_extractor\."
    head_layer = "head.out"
    epsilon = 1e-6

    def __init__(self, settings: Settings) -> None:
        settings = model_settings(settings)
        backbone, head = part(settings, "backbone", "VocosBackbone"), part(settings, "head", "ISTFTHead")
        self.inputs = backbone.integer("input_channels", MAX_CHANNELS)
        self.width = backbone.integer("dim", MAX_CHANNELS)
        self.hidden = backbone.integer("intermediate_dim", MAX_CHANNELS)
        self.depth = backbone.integer("num_layers", MAX_LAYERS)
        self.variants = backbone.optional_integer("adanorm_num_embeddings", MAX_VARIANTS, None)
        self.n_fft = head.integer("n_fft", MAX_FFT, least=2)
        self.hop = head.integer("hop_length", self.n_fft // 2)
        self.padding = head.choice("padding", ("center", "same"), "same")
        self.takes = self.read_input(settings)

    def read_input(self, settings: Settings) -> InputKind:
        return Mels(_recipe(part(settings, "feature_extractor", "MelSpectrogramFeatures")))

    def forward(self, features: Node, weights: Weights) -> Node:
        return self.decode(self.embed(features, weights), weights)

    def embed(self, x: Node, weights: Weights) -> Node:
        return modules.conv(x, weights, "backbone.embed", self.width, 7)

    def decode(self, x: Node, weights: Weights, variant: Node | int | None = None) -> Node:
        """Phases amplify every error in the residual stream, so only the blocks' insides may be narrow."""
        x = self.norm(x, weights, "backbone.norm", variant)
        for name in (f"backbone.convnext.{index}" for index in range(self.depth)):
            y = layers.depthwise_conv(x, weights.kernel(f"{name}.dwconv", self.width, 1, 7))
            y = y.stored(wide=False) + weights.take(f"{name}.dwconv.bias", self.width)
            y = self.norm(y, weights, f"{name}.norm", variant)
            y = _linear(y, weights, f"{name}.pwconv1", self.hidden, wide=False).unary("gelu")
            y = _linear(y, weights, f"{name}.pwconv2", self.width, wide=True)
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
        trim = self.n_fft // 2 if self.padding == "center" else (self.n_fft - self.hop) // 2
        return layers.inverse_stft(real, imaginary, self.window(weights), self.hop, trim).named("head.istft")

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


def class_name(settings: Settings, key: str) -> str:
    return str(settings.section(key).get("class_path")).rpartition(".")[2]


def part(settings: Settings, key: str, supported: str) -> Settings:
    if (named := class_name(settings, key)) != supported:
        settings.refuse(f"its {key} is {named}, but only {supported} is supported")
    return settings.section(key).section("init_args", {})


def _linear(x: Node, weights: Weights, name: str, out: int, wide: bool) -> Node:
    y = layers.linear(x, weights.kernel(name, out, x.channels)).named(name).stored(wide=wide)
    return y + weights.take(f"{name}.bias", out)


def _recipe(extractor: Settings) -> MelRecipe:
    rate, n_fft = extractor.integer("sample_rate", MAX_RATE, 24_000), extractor.get("n_fft", 1024)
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
