"""WavTokenizer's decoder (Ji et al., 2024): Vocos, behind residual blocks and attention over the clip."""

import math

import numpy as np

from vocoder.architectures import modules
from vocoder.architectures.mel_settings import read_sample_rate
from vocoder.architectures.settings import MAX_CHANNELS, MAX_CODEBOOKS, MAX_LAYERS, MAX_TAPS, Settings
from vocoder.architectures.vocos import MAX_FFT, MAX_VARIANTS, Vocos
from vocoder.architectures.weights import Weights
from vocoder.common.arrays import Floats
from vocoder.graph import layers
from vocoder.graph.node import Node
from vocoder.inputs.codebooks import Codebooks
from vocoder.inputs.tokens import MAX_CODEBOOK_SIZE
from vocoder.mel.recipe import periodic_hann


class WavTokenizer(Vocos):
    family = "WavTokenizer"
    unused = r"(?!backbone\.|head\.|.*codebook\.embed$)"
    bandwidth = 0  # upstream always passes this
    codebook = "feature_extractor.encodec.quantizer.vq.layers.{}._codebook.embed"
    groups = 32
    packages = ("decoder", "vocos")

    def read_input(self, settings: Settings) -> Codebooks:
        self.check_groups(settings)
        extractor = self.part(settings, "feature_extractor")
        size = extractor.integer("vq_bins", MAX_CODEBOOK_SIZE, 16_384)
        counts = tuple(range(1, extractor.integer("num_quantizers", MAX_CODEBOOKS, 1) + 1))
        sample_rate = read_sample_rate(settings) or 24_000  # its feature extractor is built for no other
        return Codebooks(sample_rate, self.hop, size, counts, codebooks_lead=True)

    def check_groups(self, settings: Settings) -> None:
        if self.width % self.groups:
            settings.refuse(f"its {self.width} channels do not divide into {self.groups} groups. Correct it")

    def forward(self, x: Node, weights: Weights) -> Node:
        if isinstance(self.takes, Codebooks):
            names = map(self.codebook.format, range(self.takes.codebooks))
            table = np.stack([weights.take(name, self.takes.size, self.inputs) for name in names])
            x = layers.lookup(x, table).named("codebook")
        x = self.embed(x, weights)
        # These stay in fp32, since no small gain damps their errors: in fp16 each costs 2 to 5 dB of SNR.
        for index, block in enumerate((self.block, self.block, self.attention, self.block, self.block)):
            x = block(x, weights, f"backbone.pos_net.{index}") + x
        x = self.group_norm(x, weights, "backbone.pos_net.5")
        return self.decode(x, weights, self.bandwidth)

    def block(self, x: Node, weights: Weights, name: str) -> Node:
        x = self.group_norm(x, weights, f"{name}.norm1").unary("silu")
        x = modules.conv(x, weights, f"{name}.conv1", self.width, 3)
        x = self.group_norm(x, weights, f"{name}.norm2").unary("silu")
        return modules.conv(x, weights, f"{name}.conv2", self.width, 3)

    def attention(self, x: Node, weights: Weights, name: str) -> Node:
        x = self.group_norm(x, weights, f"{name}.norm")
        q, k, v = (modules.conv(x, weights, f"{name}.{key}", self.width, 1) for key in "qkv")
        return modules.conv(layers.attention(q, k, v).named(name), weights, f"{name}.proj_out", self.width, 1)

    def group_norm(self, x: Node, weights: Weights, name: str) -> Node:
        return modules.group_norm(x, weights, name, self.groups, self.epsilon)


class TransformersWavTokenizer(WavTokenizer):
    codebook = "encoder_model.quantizer.codebook.embed"
    head_layer = "head.linear"

    def __init__(self, settings: Settings) -> None:
        self.inputs = settings.integer("hidden_size", MAX_CHANNELS, 512)
        self.width = settings.integer("decoder_hidden_size", MAX_CHANNELS, 768)
        self.hidden = settings.integer("decoder_intermediate_size", MAX_CHANNELS, 2304)
        self.depth = settings.integer("decoder_num_layers", MAX_LAYERS, 12)
        self.variants = settings.integer("adanorm_num_embeddings", MAX_VARIANTS, 4)
        self.groups = settings.integer("decoder_attention_num_groups", self.width, 32)
        self.epsilon = settings.number("norm_eps", 1e-6)
        self.hop = math.prod(settings.integers("upsampling_ratios", MAX_TAPS, [6, 5, 5, 4]))
        self.n_fft, self.padding = 4 * self.hop, "same"
        if self.n_fft > MAX_FFT:
            settings.refuse(f"its upsampling ratios multiply to more than {MAX_FFT // 4}. Correct the config")
        self.check_groups(settings)
        size = settings.integer("codebook_size", MAX_CODEBOOK_SIZE, 4096)
        self.takes = Codebooks(read_sample_rate(settings), self.hop, size, (1,), codebooks_lead=True)

    def window(self, weights: Weights) -> Floats:
        return periodic_hann(self.n_fft).astype(np.float32)
