"""Mimi's decoder (Défossez et al., 2024), as transformers has it: a causal transformer, then SEANet."""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from vocoder.architectures import modules
from vocoder.architectures.architecture import Architecture
from vocoder.architectures.mel_settings import read_sample_rate
from vocoder.architectures.mimi_names import translated
from vocoder.architectures.settings import (
    MAX_CHANNELS,
    MAX_CODEBOOKS,
    MAX_DILATION,
    MAX_ITEMS,
    MAX_RATE,
    MAX_TAPS,
    Settings,
    checked_hop,
)
from vocoder.architectures.transformer import Transformer
from vocoder.architectures.weights import Weights
from vocoder.common.arrays import Floats
from vocoder.graph import layers
from vocoder.graph.node import Node
from vocoder.inputs.codebooks import Codebooks
from vocoder.inputs.tokens import MAX_CODEBOOK_SIZE

STRIDE = 2  # the transformer's rows for each frame
MIN_USAGE = 1e-5


class Mimi(Architecture):
    family = "Mimi"
    unused = r"encoder|downsample\.|quantizer\..*\.(input_proj\.|_?initialized$)"
    takes: Codebooks

    def __init__(self, settings: Settings) -> None:
        self.transformer = Transformer(settings)
        self.rates = settings.integers("upsampling_ratios", MAX_TAPS, [8, 6, 5, 4])
        self.channels = settings.integer("num_filters", MAX_CHANNELS >> len(self.rates), 64) << len(
            self.rates
        )
        self.first_taps = settings.integer("kernel_size", MAX_TAPS, 7)
        self.unit_taps = settings.integer("residual_kernel_size", MAX_TAPS, 3)
        self.last_taps = settings.integer("last_kernel_size", MAX_TAPS, 3)
        growth = settings.integer("dilation_growth_rate", MAX_DILATION, 2)
        self.dilations = [
            growth**unit for unit in range(settings.integer("num_residual_layers", MAX_ITEMS, 1))
        ]
        if self.dilations[-1] > MAX_DILATION:
            settings.refuse(f"its dilations grow beyond {MAX_DILATION}. Correct the config")
        self.compress = settings.integer("compress", self.channels >> len(self.rates), 2)
        self.shortcut = settings.flag("use_conv_shortcut", False)
        self.audio_channels = settings.integer("audio_channels", 2, 1)
        self.entry_width = settings.integer("vector_quantization_hidden_dimension", MAX_CHANNELS, 256)
        settings.choice("use_causal_conv", (True,), True)
        settings.choice("pad_mode", ("constant",), "constant")
        settings.choice("trim_right_ratio", (1.0,), 1.0)
        settings.choice("upsample_groups", (self.transformer.width,), 512)

        hop = checked_hop(settings, self.channels << 1, (STRIDE, *self.rates))
        rate = settings.integer("sampling_rate", MAX_RATE, 24_000)
        stated = next((key for key in ("frame_rate", "_frame_rate") if settings.get(key, None)), None)
        if math.ceil(rate * STRIDE / hop) // (settings.number(stated) if stated else rate / hop) != STRIDE:
            settings.refuse(
                f"its frames are not {hop} samples long, as its layers need. Correct `frame_rate`"
            )
        count = settings.integer("num_quantizers", MAX_CODEBOOKS, 32, least=2)
        self.semantic = settings.integer("num_semantic_quantizers", count - 1, 1)
        size = settings.integer("codebook_size", MAX_CODEBOOK_SIZE, 2048)
        self.takes = Codebooks(read_sample_rate(settings), hop, size, tuple(range(self.semantic, count + 1)))

    def forward(self, x: Node, weights: Weights) -> Node:
        weights.translate(lambda name, tensor: translated(name, tensor, self.transformer.heads))
        x, name = self.embed(x, weights), "upsample.conv"
        weight = weights.kernel(name, x.channels, 1, 2 * STRIDE)
        x = layers.depthwise_transposed(x, weight, STRIDE, extend=-STRIDE).named(name)
        x = self.transformer(x.stored(fp32=False), weights, "decoder_transformer")
        return self.seanet(x, weights, (f"decoder.layers.{index}" for index in itertools.count()))

    def embed(self, tokens: Node, weights: Weights) -> Node:
        size, width = self.takes.size, self.transformer.width
        parts = []
        for kind, count in (("semantic", self.semantic), ("acoustic", self.takes.codebooks - self.semantic)):
            name = f"quantizer.{kind}_residual_vector_quantizer"
            books = [f"{name}.layers.{index}.codebook" for index in range(count)]
            entries = [codebook(weights, book, "embed_sum", size, self.entry_width) for book in books]
            parts.append((entries, f"{name}.output_proj" if width != self.entry_width else None))
        return split_quantizer(tokens, weights, parts, width)

    def seanet(self, x: Node, weights: Weights, names: Iterator[str]) -> Node:
        """Its activations are numbered among its layers."""

        def conv(x: Node, name: str, out: int, taps: int, dilation: int = 1) -> Node:
            return modules.conv(x, weights, f"{name}.conv", out, taps, dilation, causal=True)

        x = conv(x, next(names), self.channels, self.first_taps)
        for rate in self.rates:
            _, name = next(names), next(names)
            x = modules.causal_upsample(
                x.unary("elu"), weights, f"{name}.conv", x.channels // 2, rate, 2 * rate
            )
            for dilation, name in zip(self.dilations, names, strict=False):
                y = conv(
                    x.unary("elu"), f"{name}.block.1", x.channels // self.compress, self.unit_taps, dilation
                )
                y = conv(y.unary("elu"), f"{name}.block.3", x.channels, 1)
                x = y + (conv(x, f"{name}.shortcut", x.channels, 1) if self.shortcut else x)
        _, name = next(names), next(names)
        return conv(x.unary("elu"), name, self.audio_channels, self.last_taps)

    def summary(self) -> dict[str, object]:
        return self.transformer.summary() | {"channels": self.channels, "upsampling rates": self.rates}


def codebook(weights: Weights, name: str, sums: str, size: int, width: int) -> Floats:
    """Training keeps each entry as a sum of vectors, and their number."""
    usage = np.maximum(weights.take(f"{name}.cluster_usage", size), np.float32(MIN_USAGE))
    return np.divide(weights.take(f"{name}.{sums}", size, width), usage[:, None], dtype=np.float32)


def split_quantizer(
    tokens: Node, weights: Weights, parts: Sequence[tuple[list[Floats], str | None]], out: int
) -> Node:
    """The semantic codebooks' entries plus the acoustic ones'. Each part names its projection, if any."""
    terms, before = [], 0
    for entries, projection in parts:
        table = np.stack([np.zeros_like(entries[0])] * before + entries)
        x, before = layers.lookup(tokens, table, ignored=tokens.channels - len(table)), len(table)
        x = x.named("quantizer")
        terms.append(modules.conv(x, weights, projection, out, 1, bias=False) if projection else x)
    semantic, acoustic = terms
    return semantic + acoustic
