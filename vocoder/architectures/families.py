"""Tells a model's family from its config."""

from collections.abc import Mapping
from typing import Any

from vocoder.architectures.architecture import Architecture
from vocoder.architectures.bigvgan import BigVgan
from vocoder.architectures.hifigan import HifiGan, SpeechBrainHifiGan, SpeechT5HifiGan
from vocoder.architectures.settings import Settings
from vocoder.architectures.vocos import Vocos


def read_architecture(config: Mapping[str, Any], source: str) -> Architecture:
    """`source` is the config's path, or the name of its catalog entry."""
    settings = Settings(config, source)
    if "gen_istft_n_fft" in settings or "istft_params" in settings:
        settings.refuse("this is an iSTFTNet or HiFT vocoder, which is not supported")
    training = config.get("model")
    if "backbone" in settings or (isinstance(training, Mapping) and "init_args" in training):
        return Vocos(settings)
    if "upsample_factors" in settings:
        return SpeechBrainHifiGan(settings)
    if config.get("model_type") in ("speecht5_hifigan", "hifigan"):
        return SpeechT5HifiGan(settings)
    if "activation" in settings or "snake_logscale" in settings:
        return BigVgan(settings)
    if "upsample_rates" not in settings:
        settings.refuse("this is not a BigVGAN, HiFi-GAN or Vocos config. Name the right one with --config")
    return HifiGan(settings)
