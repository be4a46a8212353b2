"""Vocos as a decoder of EnCodec's tokens. The number of codebooks picks each norm's gain and bias."""

import numpy as np

from vocoder.architectures.mel_settings import read_sample_rate
from vocoder.architectures.settings import Settings
from vocoder.architectures.vocos import Vocos
from vocoder.architectures.weights import Weights
from vocoder.graph import layers
from vocoder.graph.node import Node, token_input
from vocoder.inputs.codebooks import Codebooks

# Of EnCodec's 24 kHz model.
FRAME_RATE = 75
CODEBOOK_SIZE = 1024
CODEBOOKS_BY_KBPS = {1.5: 2, 3.0: 4, 6.0: 8, 12.0: 16, 24.0: 32}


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
