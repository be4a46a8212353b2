"""The decoder of Qwen3-TTS's 12 Hz tokenizer: Mimi's quantizer, a transformer, ConvNeXt, and a causal DAC."""

from collections.abc import Iterator, Mapping
from typing import Any

from vocoder.architectures import modules
from vocoder.architectures.mel_settings import read_sample_rate
from vocoder.architectures.mimi import codebook, split_quantizer
from vocoder.architectures.settings import (
    MAX_CHANNELS,
    MAX_CODEBOOKS,
    MAX_RATE,
    MAX_TAPS,
    Settings,
    checked_hop,
)
from vocoder.architectures.snake_decoder import DILATIONS, SnakeDecoder
from vocoder.architectures.transformer import Transformer
from vocoder.architectures.weights import Weights
from vocoder.graph import layers
from vocoder.graph.node import Node
from vocoder.inputs.codebooks import Codebooks
from vocoder.inputs.tokens import MAX_CODEBOOK_SIZE

MODEL_TYPE = "qwen3_tts_tokenizer_12hz"


class QwenTransformer(Transformer):
    """With RMS norms and a gated feed-forward layer."""

    epsilon_key = "rms_norm_eps"
    defaults: Mapping[str, Any] = {
        "width": 1024,
        "hidden": 3072,
        "heads": 16,
        "keys": 72,
        "activation": "silu",
    }

    def norm(self, x: Node, weights: Weights, name: str) -> Node:
        return layers.rms_norm(x, weights.take(f"{name}.weight", x.channels), self.epsilon).named(name)

    def feed_forward(self, x: Node, weights: Weights, name: str) -> Node:
        gate, up = (
            modules.linear(x, weights, f"{name}.{own}_proj", self.hidden, bias=False)
            for own in ("gate", "up")
        )
        return modules.linear(
            gate.unary(self.activation) * up, weights, f"{name}.down_proj", self.width, bias=False
        )


class QwenTts(SnakeDecoder):
    family = "Qwen3-TTS"
    unused = r"encoder\.|decoder\.quantizer\.\w+\.input_proj\."
    causal = True
    takes: Codebooks

    def __init__(self, whole: Settings) -> None:
        settings = whole.section("decoder_config")
        self.transformer = QwenTransformer(settings)
        self.early_rates = settings.integers("upsampling_ratios", MAX_TAPS, [2, 2])
        self.quantizer_width = settings.integer("codebook_dim", MAX_CHANNELS, least=2)
        latent = settings.integer("latent_dim", MAX_CHANNELS // 4, 1024)
        channels = settings.integer("decoder_dim", MAX_CHANNELS, 1536)
        super().__init__(
            settings, latent, channels, settings.integers("upsample_rates", MAX_TAPS, [8, 5, 4, 3]), ()
        )
        # The early stages keep their channels.
        self.hop = checked_hop(settings, channels << len(self.early_rates), self.early_rates + self.rates)
        whole.choice("decode_upsample_rate", (self.hop,), self.hop)
        rate = read_sample_rate(whole) or whole.optional_integer("output_sample_rate", MAX_RATE, None)
        count = settings.integer("num_quantizers", MAX_CODEBOOKS, 16, least=2)
        self.takes = Codebooks(
            rate, self.hop, settings.integer("codebook_size", MAX_CODEBOOK_SIZE, 2048), (count,)
        )

    def forward(self, x: Node, weights: Weights) -> Node:
        x = self.entries(x, weights)
        x = modules.conv(x, weights, "decoder.pre_conv.conv", self.latent, 3, causal=True).stored(fp32=False)
        name = "decoder.pre_transformer"
        x = modules.linear(x, weights, f"{name}.input_proj", self.transformer.width)
        x = self.transformer.norm(self.transformer(x, weights, name), weights, f"{name}.norm")
        x = modules.linear(x, weights, f"{name}.output_proj", self.latent)
        for stage, rate in enumerate(self.early_rates):
            x = modules.causal_upsample(
                x, weights, f"decoder.upsample.{stage}.0.conv", self.latent, rate, rate
            )
            x = self.convnext(x, weights, f"decoder.upsample.{stage}.1")
        names = self.names()
        x = modules.conv(x, weights, next(names), self.channels, 7, causal=True)
        for rate in self.rates:
            x = self.snake(x, weights, next(names))
            x = modules.causal_upsample(x, weights, next(names), x.channels // 2, rate, 2 * rate)
            x = self.units(x, weights, names)
        x = self.snake(x, weights, next(names))
        return modules.conv(x, weights, next(names), 1, 7, causal=True).unary("clamp")

    def entries(self, tokens: Node, weights: Weights) -> Node:
        shape, parts = (self.takes.size, self.quantizer_width // 2), []
        for name, count in (
            ("decoder.quantizer.rvq_first", 1),
            ("decoder.quantizer.rvq_rest", tokens.channels - 1),
        ):
            books = [f"{name}.vq.layers.{index}._codebook" for index in range(count)]
            parts.append(
                ([codebook(weights, book, "embedding_sum", *shape) for book in books], f"{name}.output_proj")
            )
        return split_quantizer(tokens, weights, parts, self.quantizer_width)

    def convnext(self, x: Node, weights: Weights, name: str) -> Node:
        y = modules.conv(x, weights, f"{name}.dwconv.conv", self.latent, 7, depthwise=True, causal=True)
        y = modules.layer_norm(y, weights, f"{name}.norm", 1e-6)
        y = modules.linear(y, weights, f"{name}.pwconv1", 4 * self.latent).unary("gelu")
        y = modules.linear(y, weights, f"{name}.pwconv2", self.latent)
        return y * weights.take(f"{name}.gamma", self.latent) + x

    def names(self) -> Iterator[str]:
        yield "decoder.decoder.0.conv"
        end = 1 + len(self.rates)
        for stage in (f"decoder.decoder.{index}.block" for index in range(1, end)):
            yield from (f"{stage}.0", f"{stage}.1.conv")
            for unit in range(2, 2 + len(DILATIONS)):
                yield from (f"{stage}.{unit}.{part}" for part in ("act1", "conv1.conv", "act2", "conv2.conv"))
        yield from (f"decoder.decoder.{end}", f"decoder.decoder.{end + 1}.conv")

    def snake(self, x: Node, weights: Weights, name: str) -> Node:
        return modules.snake_beta(x, weights, name, x.channels)

    def summary(self) -> dict[str, object]:
        return (
            self.transformer.summary()
            | super().summary()
            | {"upsampling rates": self.early_rates + self.rates}
        )
