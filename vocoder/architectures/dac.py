"""The Descript Audio Codec's decoder (Kumar et al., 2023), as its authors and transformers publish it."""

from collections.abc import Iterator

from vocoder.architectures.mel_settings import read_sample_rate
from vocoder.architectures.settings import MAX_CHANNELS, MAX_CODEBOOKS, MAX_TAPS, Settings
from vocoder.architectures.snake_decoder import SnakeDecoder, read_latent
from vocoder.architectures.weights import Weights
from vocoder.graph.node import Node
from vocoder.inputs.codebooks import Codebooks
from vocoder.inputs.latents import Latents
from vocoder.inputs.tokens import MAX_CODEBOOK_SIZE


class Dac(SnakeDecoder):
    family = "DAC"
    count_key = "n_codebooks"

    def __init__(self, settings: Settings) -> None:
        latent, channels, rates = self.read_sizes(settings)
        count = settings.integer(self.count_key, MAX_CODEBOOKS, 9)
        if isinstance(settings.get("codebook_dim", 8), list):
            widths = settings.integers("codebook_dim", MAX_CHANNELS, items=range(count, MAX_CODEBOOKS + 1))
        else:
            widths = (settings.integer("codebook_dim", MAX_CHANNELS, 8),) * count
        super().__init__(settings, latent, channels, rates, widths[:count])
        size = settings.integer("codebook_size", MAX_CODEBOOK_SIZE, 1024)
        self.takes = Codebooks(read_sample_rate(settings), self.hop, size, counts=tuple(range(1, count + 1)))
        if settings.flag("latents", False):
            self.takes = Latents(self.takes.known_rate, self.hop, latent)

    def read_sizes(self, settings: Settings) -> tuple[int, int, tuple[int, ...]]:
        """The latent's channels, the decoder's, and its upsampling rates."""
        stages = len(settings.integers("encoder_rates", MAX_TAPS, [2, 4, 8, 8]))
        return (
            read_latent(settings, "latent_dim", "encoder_dim", stages),
            settings.integer("decoder_dim", MAX_CHANNELS, 1536),
            settings.integers("decoder_rates", MAX_TAPS, [8, 8, 4, 2]),
        )

    def names(self) -> Iterator[str]:
        return self.numbered_names(opening=1, stage_opening=2)

    def forward(self, x: Node, weights: Weights) -> Node:
        names = self.names()
        first = next(names)
        kernel = weights.kernel(first, self.channels, self.latent, 7)
        x = self.embed(x, weights, kernel).named(first)
        x = x + weights.take(f"{first}.bias", self.channels)
        for rate in self.rates:
            x = self.units(self.upsample(x, weights, names, rate), weights, names)
        return self.output(x, weights, names)


class ParlerDac(Dac):
    """The authors' own module, which Parler-TTS wraps in a config of transformers' kind."""

    count_key = "num_codebooks"


class TransformersDac(Dac):
    def read_sizes(self, settings: Settings) -> tuple[int, int, tuple[int, ...]]:
        down = settings.integers("downsampling_ratios", MAX_TAPS, [2, 4, 8, 8])
        return (
            read_latent(settings, "hidden_size", "encoder_hidden_size", len(down)),
            settings.integer("decoder_hidden_size", MAX_CHANNELS, 1536),
            settings.integers("upsampling_ratios", MAX_TAPS, list(down[::-1])),
        )

    def names(self) -> Iterator[str]:
        return self.ported_names()
