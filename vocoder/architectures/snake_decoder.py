"""The decoder that DAC introduced and SNAC keeps."""

from collections.abc import Iterator

import numpy as np

from vocoder.architectures import modules
from vocoder.architectures.architecture import Architecture
from vocoder.architectures.settings import MAX_CHANNELS, Settings, checked_hop
from vocoder.architectures.weights import Weights
from vocoder.common.arrays import Floats
from vocoder.graph import layers
from vocoder.graph.node import Node
from vocoder.inputs.tokens import Tokens

DILATIONS = (1, 3, 9)


class SnakeDecoder(Architecture):
    """Projected codebooks, then stages of a transposed convolution and three residual units.

    Upstream's layers are numbered in the order in which they run, so each takes the next of `names`.
    """

    unused = r"encoder\.|quantizer\.quantizers\.\d+\.in_proj\."
    depthwise = causal = False

    def __init__(
        self, settings: Settings, latent: int, channels: int, rates: tuple[int, ...], widths: tuple[int, ...]
    ) -> None:
        """`widths` are those of the codebooks."""
        self.latent, self.channels, self.rates, self.widths = latent, channels, rates, widths
        self.hop = checked_hop(settings, channels, rates)

    def numbered_names(self, opening: int, stage_opening: int) -> Iterator[str]:
        """With `opening` layers before the stages, and `stage_opening` before each stage's units."""
        yield from (f"decoder.model.{index}" for index in range(opening))
        end = opening + len(self.rates)
        for stage in (f"decoder.model.{index}.block" for index in range(opening, end)):
            yield from (f"{stage}.{index}" for index in range(stage_opening))
            for unit in range(stage_opening, stage_opening + len(DILATIONS)):
                yield from (f"{stage}.{unit}.block.{index}" for index in range(4))
        yield from (f"decoder.model.{index}" for index in (end, end + 1))

    def ported_names(self) -> Iterator[str]:
        """As transformers and diffusers have them."""
        yield "decoder.conv1"
        for stage in (f"decoder.block.{index}" for index in range(len(self.rates))):
            yield from (f"{stage}.snake1", f"{stage}.conv_t1")
            for unit in range(1, len(DILATIONS) + 1):
                yield from (
                    f"{stage}.res_unit{unit}.{part}" for part in ("snake1", "conv1", "snake2", "conv2")
                )
        yield from ("decoder.snake1", "decoder.conv2")

    def embed(self, x: Node, weights: Weights, kernel: Floats) -> Node:
        """The convolution [out, latent, taps] of latents, or of the sum of the codebooks' projected entries.

        Entries are far narrower than the latent, so the projections move into the kernel. A column of ones
        carries each one's bias, which then is absent where the codebook is, and beyond the clip's ends.
        """
        if not isinstance(self.takes, Tokens):
            return layers.conv(x.stored(fp32=False), kernel)
        size, count, width = self.takes.size, len(self.widths), max(self.widths) + 1
        table = np.zeros((count, size, width), np.float32)
        table[:, :, -1] = 1
        projection = np.zeros((self.latent, count, width), np.float32)
        for index, own in enumerate(self.widths):
            name = f"quantizer.quantizers.{index}"
            table[index, :, :own] = weights.take(f"{name}.codebook.weight", size, own)
            projection[:, index, :own] = weights.kernel(f"{name}.out_proj", self.latent, own, 1)[:, :, 0]
            projection[:, index, -1] = weights.take(f"{name}.out_proj.bias", self.latent)
        folded = np.tensordot(kernel, projection.reshape(self.latent, -1), (1, 0))
        entries = layers.lookup(x, table, summed=False).stored(fp32=False).named("quantizer")
        return layers.conv(entries, folded.transpose(0, 2, 1))

    def upsample(
        self, x: Node, weights: Weights, names: Iterator[str], rate: int, extend: int = 0, out: int = 0
    ) -> Node:
        x = self.snake(x, weights, next(names))
        name = next(names)
        weight = weights.kernel(name, x.channels, out or x.channels // 2, 2 * rate)
        y = layers.conv_transposed(x, weight, rate, trim=(rate + 1) // 2, extend=extend).named(name)
        return y + weights.take(f"{name}.bias", y.channels)

    def units(self, x: Node, weights: Weights, names: Iterator[str]) -> Node:
        for dilation in DILATIONS:
            y = self.snake(x, weights, next(names))
            y = modules.conv(
                y, weights, next(names), x.channels, 7, dilation, self.depthwise, causal=self.causal
            )
            y = self.snake(y, weights, next(names))
            x = modules.conv(y, weights, next(names), x.channels, 1) + x
        return x

    def output(self, x: Node, weights: Weights, names: Iterator[str]) -> Node:
        x = self.snake(x, weights, next(names))
        return modules.conv(x, weights, next(names), 1, 7).unary("tanh")

    def snake(self, x: Node, weights: Weights, name: str) -> Node:
        alpha = weights.take(f"{name}.alpha", 1, x.channels, 1).reshape(-1)
        return layers.snake(x, alpha, 1 / (alpha + np.float32(1e-9))).named(name)

    def summary(self) -> dict[str, object]:
        return {"latent channels": self.latent, "channels": self.channels, "upsampling rates": self.rates}


def read_latent(settings: Settings, key: str, encoder_key: str, stages: int) -> int:
    """Unless it is given, the encoder's channels, which double in each of its stages."""
    if settings.get(key, None) is None:
        return settings.integer(encoder_key, MAX_CHANNELS >> stages, 64) << stages
    return settings.integer(key, MAX_CHANNELS)
