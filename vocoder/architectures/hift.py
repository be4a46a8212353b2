"""HiFTNet (Li et al., 2023), as CosyVoice, Chatterbox and Seed-VC have it."""

from vocoder.architectures import modules
from vocoder.architectures.generator import AUTHORS_MEL
from vocoder.architectures.istftnet import IstftNet, in_two_lists
from vocoder.architectures.mel_settings import read_mels, read_sample_rate
from vocoder.architectures.settings import MAX_CHANNELS, MAX_DILATION, MAX_TAPS, Settings
from vocoder.architectures.weights import Weights
from vocoder.graph import layers
from vocoder.graph.node import Graph, Node, graph_input
from vocoder.inputs.conditioned import Conditioned
from vocoder.inputs.harmonics import Harmonics, SourcedGraph, example_source
from vocoder.inputs.kind import Signal

MAX_MAGNITUDE = 100.0
PITCH_LAYERS = 5
_COSYVOICE = "cosyvoice.hifigan"


class Hift(IstftNet):
    family = "HiFT"
    channels_key = "base_channels"
    source_convs, source_blocks = "source_downs", "source_resblocks"
    source_padding_rounds_up = False

    def __init__(self, config: Settings) -> None:
        self._config, settings = config, config.section("hift")
        settings.require_class("class_path", f"{_COSYVOICE}.generator.HiFTGenerator")
        super().__init__(settings, settings.section("istft_params"), "n_fft", "hop_len")
        self.slope, self.limit = settings.number("lrelu_slope", 0.1), settings.number("audio_limit", 0.99)
        self.source_taps = settings.integers("source_resblock_kernel_sizes", MAX_TAPS)
        self.source_dilations = settings.integer_lists("source_resblock_dilation_sizes", MAX_DILATION)
        if {len(self.source_taps), len(self.source_dilations)} != {len(self.rates)} or self.limit <= 0:
            settings.refuse(
                "it needs a source block for each stage, and a positive limit. Correct the config"
            )
        self.harmonics = settings.integer("nb_harmonics", 64, 8, least=0) + 1
        usual = {"nsf_alpha": 0.1, "nsf_sigma": 0.003, "nsf_voiced_threshold": 10}
        self.levels = [settings.number(key, value) for key, value in usual.items()]
        # CosyVoice's own code changes its kind of source with the rate. The copies of it do not.
        self.source_rate = self.takes.sample_rate
        second_kind = "class_path" in settings and self.source_rate != 22_050
        self.interpolated = settings.flag("interpolated_phase", second_kind)
        predictor = (settings if "f0_predictor" in settings else config).section("f0_predictor", {})
        predictor.require_class("class_path", f"{_COSYVOICE}.f0_predictor.ConvRNNF0Predictor")
        self.pitch_channels = predictor.integer("cond_channels", MAX_CHANNELS, 512)

    def read_input(self, settings: Settings) -> Conditioned:
        stated, bands = (
            self._config.section("feat_extractor", {}).values,
            settings.integer("in_channels", 1024, 80),
        )
        mels = read_mels(
            self._config, stated, AUTHORS_MEL if stated else {}, read_sample_rate(settings), self.hop, bands
        )
        source = Signal(1, self.hop, lambda frames: example_source(frames * self.hop), optional=True)
        return Conditioned(**vars(mels), signals={"source": source}, noisy=True)

    def activate(self, x: Node, weights: Weights, name: str) -> Node:
        name = in_two_lists(name, "activations")
        alpha = weights.take(f"{name}.alpha", x.channels)
        return layers.snake(x, alpha, 1 / (alpha + 1e-9)).named(name)

    def forward(self, x: Node, weights: Weights) -> Node:
        source = layers.stft(graph_input(1, "source", rate=self.hop), self.window, self.head_hop)
        magnitude, phase = self.spectrum(self.conv(x, weights, "conv_pre", self.channels, 7), source, weights)
        audio = self.waveform(magnitude.binary("min", MAX_MAGNITUDE), phase)
        return (audio * (1 / self.limit)).unary("clamp") * self.limit

    def graph(self, output: Node, weights: Weights) -> Graph:
        x = self.takes.node()
        for name in (f"f0_predictor.condnet.{2 * layer}" for layer in range(PITCH_LAYERS)):
            # Unlike `conv`, this is never tiled, so a frame's pitch is the same to the bit in any piece.
            x = layers.strided_conv(x, weights.kernel(name, self.pitch_channels, x.channels, 3), 1, padding=1)
            x = (x + weights.take(f"{name}.bias", x.channels)).unary("elu")
        pitch = modules.linear(x, weights, "f0_predictor.classifier", 1).leaky(-1)  # the absolute value
        mix = self.source_mix(weights, self.harmonics)
        harmonics = Harmonics(*mix, self.source_rate, self.hop, self.interpolated, *self.levels)
        return SourcedGraph(output, harmonics, Graph(pitch))
