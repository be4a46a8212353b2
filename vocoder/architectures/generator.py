"""The upsampling generator that HiFi-GAN introduced and BigVGAN keeps."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import reduce

from vocoder.architectures import modules
from vocoder.architectures.architecture import Architecture
from vocoder.architectures.mel_settings import mel_keys, read_mels, read_sample_rate
from vocoder.architectures.settings import MAX_CHANNELS, MAX_DILATION, MAX_TAPS, Settings, checked_hop
from vocoder.architectures.weights import Weights
from vocoder.graph import layers
from vocoder.graph.node import Node, vector_input
from vocoder.graph.stencil import Edge
from vocoder.inputs.mels import Mels

AUTHORS_MEL = {
    "scale": "slaney",
    "norm": "area",
    "padding": "same",
    "epsilon": 1e-9,
    "log": "ln",
    "floor": 1e-5,
}


class Generator(Architecture):
    """Stages of a transposed convolution followed by the mean of parallel residual blocks."""

    rates_key = "upsample_rates"
    channels_key, dilations_key = "upsample_initial_channel", "resblock_dilation_sizes"
    usual_final_bias = True
    edge: Edge = "zero"
    head_hop = 1  # samples for each row of the last stage
    speaker_layer = "cond"
    speaker_in_stages = False

    def __init__(self, settings: Settings) -> None:
        self.channels = settings.integer(self.channels_key, MAX_CHANNELS)
        self.rates = settings.integers(self.rates_key, MAX_TAPS)
        self.upsample_sizes = settings.integers("upsample_kernel_sizes", MAX_TAPS)
        self.block_taps = settings.integers("resblock_kernel_sizes", MAX_TAPS)
        self.block_dilations = settings.integer_lists(self.dilations_key, MAX_DILATION)
        self.block_type = self.read_block_type(settings)
        self.final_tanh = settings.flag("use_tanh_at_final", True)
        self.final_bias = settings.flag("use_bias_at_final", self.usual_final_bias)
        if fault := self._fault():
            settings.refuse(f"{fault}. Correct the config")
        self.hop = checked_hop(settings, self.channels, self.rates) * self.head_hop
        self.exact_length = self.read_exact_length(settings)
        self.takes = self.read_input(settings)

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

    def read_exact_length(self, settings: Settings) -> bool:
        """Where a kernel exceeds its rate by an odd number, the authors' upsampler gives one row too many."""
        return settings.user().choice("upsampler_padding", ("original", "exact"), "original") == "exact"

    def read_input(self, settings: Settings) -> Mels:
        stated = mel_keys(settings)
        settings.read.update(stated)
        # Projects that leave the mel out of the config make it with code of their own.
        convention = AUTHORS_MEL if "n_fft" in stated else {}
        return read_mels(settings, stated, convention, read_sample_rate(settings, stated), self.hop)

    @abstractmethod
    def activate(self, x: Node, weights: Weights, name: str) -> Node: ...

    @abstractmethod
    def upsample(self, x: Node, weights: Weights, stage: int) -> Node: ...

    def forward(self, x: Node, weights: Weights) -> Node:
        x = self.conv(x, weights, "conv_pre", self.channels, 7)
        size = self.takes.vector_sizes.get("speaker")
        speaker = vector_input(size, "speaker") if size else None
        if speaker:
            x = x + modules.conv(speaker, weights, self.speaker_layer, x.channels, 1)
        for stage in range(len(self.rates)):
            x = self.upsample(x, weights, stage)
            if speaker and self.speaker_in_stages:
                x = x + modules.conv(speaker, weights, f"conds.{stage}", x.channels, 1)
            x = self.blocks(x, weights, "resblocks", stage)
        x = self.activate(x, weights, "activation_post")
        x = self.conv(x, weights, "conv_post", self.audio_channels, 7, bias=self.final_bias)
        return x.unary("tanh" if self.final_tanh else "clamp")

    def blocks(self, x: Node, weights: Weights, name: str, stage: int) -> Node:
        count = len(self.block_taps)
        blocks = [
            self.block(x, weights, f"{name}.{stage * count + j}", self.block_taps[j], self.block_dilations[j])
            for j in range(count)
        ]
        return reduce(Node.__add__, blocks) * (1 / count) if count > 1 else blocks[0]

    def stored_name(self, layer: str) -> str:
        """What the checkpoint calls the layer that has this name in the authors' code."""
        return layer

    def block(self, x: Node, weights: Weights, name: str, taps: int, dilations: Sequence[int]) -> Node:
        for m, dilation in enumerate(dilations):
            # The authors' blocks have three units, or two of type 2, however many dilations a config lists.
            first = f"{name}.convs1.{m}" if self.block_type == "1" else f"{name}.convs.{m}"
            if m == (3 if self.block_type == "1" else 2) and not weights.has(self.stored_name(first)):
                break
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
        layer = self.stored_name(name)
        y = layers.conv(x, weights.kernel(layer, out, x.channels, taps), dilation, self.edge)
        y = y.named(name).stored(fp32=False)
        return y + weights.take(f"{layer}.bias", out) if bias else y

    def conv_transposed(self, x: Node, weights: Weights, name: str, stage: int) -> Node:
        layer, rate, size = self.stored_name(name), self.rates[stage], self.upsample_sizes[stage]
        weight = weights.kernel(layer, x.channels, x.channels // 2, size)
        extend = (size - rate) % 2 if self.exact_length else 0
        y = layers.conv_transposed(x, weight, rate, (size - rate) // 2 + extend, extend).named(name)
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
