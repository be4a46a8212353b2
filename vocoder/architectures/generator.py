"""The upsampling generator that HiFi-GAN introduced and BigVGAN keeps."""

from abc import abstractmethod
from functools import reduce

from vocoder.architectures.architecture import Architecture
from vocoder.architectures.settings import MAX_CHANNELS, MAX_RATE, MAX_TAPS, Settings, checked_hop
from vocoder.architectures.weights import Weights
from vocoder.graph import layers
from vocoder.graph.node import Node
from vocoder.graph.stencil import Edge
from vocoder.inputs.mels import Mels
from vocoder.mel.recipe import MelRecipe

MAX_DILATION = 256


class Generator(Architecture):
    """Stages of a transposed convolution followed by the mean of parallel residual blocks."""

    rates_key = "upsample_rates"
    layer_suffix = ""
    edge: Edge = "zero"
    final_bias = True
    final_tanh = True

    def __init__(self, settings: Settings) -> None:
        self.channels = settings.integer("upsample_initial_channel", MAX_CHANNELS)
        self.rates = settings.integers(self.rates_key, MAX_TAPS)
        self.upsample_sizes = settings.integers("upsample_kernel_sizes", MAX_TAPS)
        self.block_taps = settings.integers("resblock_kernel_sizes", MAX_TAPS)
        self.block_dilations = settings.integer_lists("resblock_dilation_sizes", MAX_DILATION)
        self.block_type = self.read_block_type(settings)
        if fault := self._fault():
            settings.refuse(f"{fault}. Correct the config")
        self.hop = checked_hop(settings, self.channels, self.rates)
        self.takes = Mels(self.read_recipe(settings))

    def _fault(self) -> str | None:
        if len(self.rates) != len(self.upsample_sizes) or len(self.block_taps) != len(self.block_dilations):
            return "its lists of rates, kernel sizes and dilations do not pair up"
        if any(size < rate for size, rate in zip(self.upsample_sizes, self.rates, strict=True)):
            return "an upsampling kernel is shorter than its rate"
        if any(taps % 2 == 0 for taps in self.block_taps):
            return "a residual block's kernel size is even"
        return None

    def read_block_type(self, settings: Settings) -> str:
        return settings.choice("resblock", ("1", "2"))

    def read_recipe(self, settings: Settings) -> MelRecipe:
        if settings.get("hop_size") != self.hop:
            settings.refuse(f"`hop_size` is not {self.hop}, the product of the upsampling rates. Correct it")
        rate = settings.integer("sampling_rate", MAX_RATE)
        return MelRecipe(
            sample_rate=rate,
            n_fft=settings.get("n_fft"),
            hop=self.hop,
            window=settings.get("win_size"),
            bands=settings.get("num_mels"),
            fmin=settings.get("fmin"),
            fmax=settings.get("fmax") or rate / 2,
            epsilon=1e-9,
        )

    @abstractmethod
    def activate(self, x: Node, weights: Weights, name: str) -> Node: ...

    @abstractmethod
    def upsample(self, x: Node, weights: Weights, stage: int) -> Node: ...

    def forward(self, mel: Node, weights: Weights) -> Node:
        x = self.conv(mel, weights, "conv_pre", self.channels, 7)
        count = len(self.block_taps)
        for stage in range(len(self.rates)):
            x = self.upsample(x, weights, stage)
            blocks = [self.block(x, weights, f"resblocks.{stage * count + j}", j) for j in range(count)]
            x = reduce(Node.__add__, blocks) * (1 / count) if count > 1 else blocks[0]
        x = self.activate(x, weights, "activation_post")
        x = self.conv(x, weights, "conv_post", 1, 7, bias=self.final_bias)
        return x.unary("tanh" if self.final_tanh else "clamp")

    def block(self, x: Node, weights: Weights, name: str, index: int) -> Node:
        taps = self.block_taps[index]
        for m, dilation in enumerate(self.block_dilations[index]):
            if self.block_type == "1":
                y = self.activate(x, weights, f"{name}.activations.{2 * m}")
                y = self.conv(y, weights, f"{name}.convs1.{m}", x.channels, taps, dilation)
                y = self.activate(y, weights, f"{name}.activations.{2 * m + 1}")
                y = self.conv(y, weights, f"{name}.convs2.{m}", x.channels, taps)
            else:
                y = self.activate(x, weights, f"{name}.activations.{m}")
                y = self.conv(y, weights, f"{name}.convs.{m}", x.channels, taps, dilation)
            x = y + x
        return x

    def conv(
        self, x: Node, weights: Weights, name: str, out: int, taps: int, dilation: int = 1, bias: bool = True
    ) -> Node:
        layer = name + self.layer_suffix
        y = layers.conv(x, weights.kernel(layer, out, x.channels, taps), dilation, self.edge)
        y = y.named(name).stored(wide=False)
        return y + weights.take(f"{layer}.bias", out) if bias else y

    def conv_transposed(self, x: Node, weights: Weights, name: str, stage: int) -> Node:
        layer, rate, size = name + self.layer_suffix, self.rates[stage], self.upsample_sizes[stage]
        weight = weights.kernel(layer, x.channels, x.channels // 2, size)
        y = layers.conv_transposed(x, weight, rate, trim=(size - rate) // 2).named(name)
        return y + weights.take(f"{layer}.bias", y.channels)

    def summary(self) -> dict[str, object]:
        return {
            "channels": self.channels,
            "upsampling rates": self.rates,
            "block type": self.block_type,
            "block kernels": self.block_taps,
            "block dilations": self.block_dilations,
            "output": "tanh" if self.final_tanh else "clamp",
        }
