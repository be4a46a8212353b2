"""Tells a model's family from its config."""

from collections.abc import Mapping
from typing import Any

from vocoder.architectures.architecture import Architecture
from vocoder.architectures.bigvgan import BigVgan
from vocoder.architectures.dac import Dac, TransformersDac
from vocoder.architectures.hifigan import HifiGan, SpeechBrainHifiGan, SpeechT5HifiGan
from vocoder.architectures.settings import Settings
from vocoder.architectures.snac import Snac
from vocoder.architectures.vocos import Vocos, class_name, model_settings
from vocoder.architectures.vocos_encodec import VocosEncodec
from vocoder.architectures.wavtokenizer import TransformersWavTokenizer, WavTokenizer

# Every setting of these codecs has a default, so any of their own marks a config.
_SNAC_KEYS = ("vq_strides", "attn_window_size", "depthwise")
_DAC_KEYS = ("decoder_rates", "decoder_dim", "n_codebooks")
_WAVTOKENIZER_KEYS = ("vq_bins", "num_quantizers", "dowmsamples")  # upstream's spelling


def read_architecture(config: Mapping[str, Any], source: str) -> Architecture:
    """`source` is the config's path, or the name of its catalog entry."""
    settings = Settings(config, source)
    if "gen_istft_n_fft" in settings or "istft_params" in settings:
        settings.refuse("this is an iSTFTNet or HiFT vocoder, which is not supported")
    training = config.get("model")
    if "backbone" in settings or (isinstance(training, Mapping) and "init_args" in training):
        return _vocos_relative(model_settings(settings))(settings)
    if config.get("model_type") == "wavtokenizer":
        return TransformersWavTokenizer(settings)
    if config.get("model_type") == "dac":
        return TransformersDac(settings)
    like_snac = "decoder_rates" in settings and "sampling_rate" in settings  # DAC says `sample_rate`
    if like_snac or any(key in settings for key in _SNAC_KEYS):
        return Snac(settings)
    if prefixed := [key for key in config if str(key).startswith("DAC.")]:  # a training config
        return Dac(Settings({key.removeprefix("DAC."): config[key] for key in prefixed}, source))
    if any(key in settings for key in _DAC_KEYS):
        return Dac(settings)
    if "upsample_factors" in settings:
        return SpeechBrainHifiGan(settings)
    if config.get("model_type") in ("speecht5_hifigan", "hifigan"):
        return SpeechT5HifiGan(settings)
    if "activation" in settings or "snake_logscale" in settings:
        return BigVgan(settings)
    if "upsample_rates" not in settings:
        settings.refuse(
            "this is not a config of BigVGAN, HiFi-GAN, Vocos, WavTokenizer, DAC or SNAC. "
            "Name the right one with --config"
        )
    return HifiGan(settings)


def _vocos_relative(settings: Settings) -> type[Vocos]:
    """WavTokenizer is a fork that kept Vocos's class names, in a package called `decoder`."""
    if class_name(settings, "feature_extractor") != "EncodecFeatures":
        return Vocos
    extractor = settings.section("feature_extractor")
    arguments = extractor.section("init_args", {})
    in_fork = "decoder." in str(extractor.get("class_path"))
    return WavTokenizer if in_fork or any(key in arguments for key in _WAVTOKENIZER_KEYS) else VocosEncodec
