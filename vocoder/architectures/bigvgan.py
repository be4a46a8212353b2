"""BigVGAN (Lee et al., 2023): HiFi-GAN's generator with an anti-aliased snake as its activation."""

import numpy as np

from vocoder.architectures.generator import Generator
from vocoder.architectures.settings import Settings
from vocoder.architectures.weights import Weights
from vocoder.graph import layers
from vocoder.graph.node import Node


class BigVgan(Generator):
    family = "BigVGAN"

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.activation = settings.choice("activation", ("snake", "snakebeta"))
        self.log_scale = settings.flag("snake_logscale")

    def activate(self, x: Node, weights: Weights, name: str) -> Node:
        alpha = weights.take(f"{name}.act.alpha", x.channels)
        beta = weights.take(f"{name}.act.beta", x.channels) if self.activation == "snakebeta" else alpha
        if self.log_scale:
            alpha, beta = np.exp(alpha), np.exp(beta)
        x = layers.upsample(x, weights.take(f"{name}.upsample.filter", 1, 1, 12)).named(name)
        x = layers.snake(x, alpha, 1 / (beta + 1e-9))
        return layers.downsample(x, weights.take(f"{name}.downsample.lowpass.filter", 1, 1, 12))

    def upsample(self, x: Node, weights: Weights, stage: int) -> Node:
        return self.conv_transposed(x, weights, f"ups.{stage}.0", stage)

    def summary(self) -> dict[str, object]:
        return super().summary() | {"activation": self.activation + (", log scale" if self.log_scale else "")}
