"""Tells a model's family from its config."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from vocoder.architectures.architecture import Architecture
from vocoder.architectures.bigvgan import BigVgan
from vocoder.architectures.dac import Dac, ParlerDac, TransformersDac
from vocoder.architectures.hifigan import (
    CoquiHifiGan,
    EspnetHifiGan,
    HifiGan,
    SpeechBrainHifiGan,
    SpeechT5HifiGan,
    TransformersVits,
    Vits,
)
from vocoder.architectures.hift import Hift
from vocoder.architectures.mel_settings import OUR_NAMES
from vocoder.architectures.mimi import Mimi
from vocoder.architectures.oobleck import Oobleck
from vocoder.architectures.qwen import MODEL_TYPE as QWEN_TYPE
from vocoder.architectures.qwen import QwenTts
from vocoder.architectures.settings import Settings
from vocoder.architectures.snac import Snac
from vocoder.architectures.speakers import IndexTts, Xtts
from vocoder.architectures.styletts import StyleTts
from vocoder.architectures.vocos import Vocos, VocosEncodec, model_settings
from vocoder.architectures.wavtokenizer import TransformersWavTokenizer, WavTokenizer

FAMILIES = (
    "BigVGAN, HiFi-GAN, VITS, Vocos, HiFT, StyleTTS 2, WavTokenizer, DAC, SNAC, Oobleck, Mimi or Qwen3-TTS"
)
# Every setting of these codecs has a default, so any of their own marks a config.
_SNAC_KEYS = ("vq_strides", "attn_window_size", "depthwise")
_DAC_KEYS = ("decoder_rates", "decoder_dim", "n_codebooks")
_WAVTOKENIZER_KEYS = ("vq_bins", "num_quantizers", "dowmsamples")  # upstream's spelling
_UNSUPPORTED = {
    "gen_istft_n_fft": "an iSTFTNet vocoder without StyleTTS 2's decoder",
    "istft_params": "a HiFT vocoder with its settings outside a section `hift`",
    "tts_conf": "a whole TTS model of ESPnet",
    "model_args": "a whole TTS model of Coqui TTS",
}
_INCLUDES = ("$include", "base_config", "_base_", "defaults", "include", "extends")
_TRANSFORMERS_CLASSES = (
    "SpeechT5HifiGan",
    "FastSpeech2ConformerHifiGan",
    "FastSpeech2ConformerWithHifiGan",
    "VitsModel",
    "DacModel",
    "DACModel",
    "WavTokenizerModel",
    "MimiModel",
    "Qwen3TTSTokenizerV2Model",
)


def read_architecture(
    config: Mapping[str, Any], source: str, changes: Mapping[str, Any] | None = None
) -> Architecture:
    """`source` is the config's path, or the name of its catalog entry. `changes` are the user's settings."""
    names = {key: OUR_NAMES.get(key, key) for key in changes or {}}
    values, given = copy.deepcopy(dict(config)), {}
    for key, value in (changes or {}).items():
        if key in OUR_NAMES or key == "upsampler_padding":
            given[names[key]] = value
        else:
            _set(values, key, value)
    settings = Settings(values, source, given)
    _refuse_other_code(settings)
    architecture = _family(settings)
    if idle := [key for key, name in names.items() if name not in settings.read]:
        settings.refuse(
            f"`{idle[0]}` was set, but this {architecture.family} model has no such setting. Check its name"
        )
    return architecture


def _set(values: dict[str, Any], path: str, value: Any) -> None:
    """Dots lead into sections."""
    section, _, rest = path.partition(".")
    if rest and isinstance(values.get(section), dict):
        _set(values[section], rest, value)
    else:
        values[path] = value


def _refuse_other_code(settings: Settings) -> None:
    """Refuses a config that tells of a model which would load, but compute something else."""
    for key, model in _UNSUPPORTED.items():
        if key in settings and settings.values.get("model") != "xtts":
            settings.refuse(f"this is {model}, which is not supported")
    for key in _INCLUDES:
        if settings.get(key, None):
            settings.refuse(
                f"its `{key}` names other files, which are not read. Copy their settings into it, and remove "
                f"`{key}`"
            )
    for key in ("architectures", "auto_map", "_target_", "class_path"):
        named = settings.get(key, None)
        if named and not (isinstance(named, list) and all(name in _TRANSFORMERS_CLASSES for name in named)):
            settings.refuse(
                f"its `{key}` is {named!r:.100}, whose code is not known here. If that really is the stock "
                f"code, pass --set {key}=null"
            )
    if settings.values.get("model_type") == "mimi":  # which is causal, and reads its own padding
        return
    for key in map(str, settings.values):
        if ("causal" in key and settings.get(key)) or (
            key == "padding_mode" and settings.get(key) != "zeros"
        ):
            settings.refuse(
                f"`{key}` is {settings.get(key)!r:.40}, which is a fork's setting and not supported"
            )


def _family(settings: Settings) -> Architecture:
    kind, training = settings.get("model_type", None), settings.values.get("model")
    if "backbone" in settings or (isinstance(training, Mapping) and "init_args" in training):
        return _vocos_relative(model_settings(settings))(model_settings(settings))
    if kind == "mimi":
        return Mimi(settings)
    if kind == QWEN_TYPE:
        return QwenTts(settings)
    if "hift" in settings:
        return Hift(settings)
    if "istftnet" in settings:
        return StyleTts(settings, settings.section("istftnet"))
    if isinstance(styled := settings.values.get("model_params"), Mapping) and "style_dim" in styled:
        return StyleTts(settings.section("model_params"), settings.section("model_params").section("decoder"))
    if training == "xtts":
        return Xtts(settings.section("model_args"))
    if isinstance(settings.values.get("bigvgan"), Mapping):
        return IndexTts(settings.section("bigvgan"))
    if "channel_multiples" in settings:
        return Oobleck(settings)
    if kind == "wavtokenizer":
        return TransformersWavTokenizer(settings)
    if kind == "dac":
        return (ParlerDac if "num_codebooks" in settings else TransformersDac)(settings)
    like_snac = "decoder_rates" in settings and "sampling_rate" in settings  # DAC says `sample_rate`
    if like_snac or any(key in settings for key in _SNAC_KEYS):
        return Snac(settings)
    trained = {key[4:]: value for key, value in settings.values.items() if str(key).startswith("DAC.")}
    if trained or any(key in settings for key in _DAC_KEYS):
        return Dac(replace(settings, values=trained, path="DAC.") if trained else settings)
    if isinstance(generator := settings.values.get("generator"), Mapping) and "upsample_factors" in generator:
        return SpeechBrainHifiGan(settings.section("generator"), settings)
    if "upsample_factors" in settings:
        return SpeechBrainHifiGan(settings, settings)
    if "generator_model" in settings:
        return CoquiHifiGan(_naming(settings, "generator_model", "hifigan_generator", "Coqui TTS"))
    if "generator_params" in settings:
        return EspnetHifiGan(
            _naming(settings, "generator_type", "HiFiGANGenerator", "ParallelWaveGAN or ESPnet")
        )
    if kind == "vits":
        return TransformersVits(settings, settings)
    if "inter_channels" in settings:
        return Vits(settings, settings)
    if isinstance(training, Mapping) and "inter_channels" in training:
        return Vits(settings.section("model"), settings)
    if kind == "fastspeech2_conformer_with_hifigan":
        return SpeechT5HifiGan(settings.section("vocoder_config"))
    if kind in ("speecht5_hifigan", "fastspeech2_conformer_hifigan", "hifigan"):
        return SpeechT5HifiGan(settings)
    if "activation" in settings or "snake_logscale" in settings:
        return BigVgan(settings)
    if "upsample_rates" not in settings:
        settings.refuse(f"this is not a config of {FAMILIES}. Name the right one with --config")
    return HifiGan(settings)


def _naming(settings: Settings, key: str, hifigan: str, toolkit: str) -> Settings:
    """The config, if its `key` names the toolkit's HiFi-GAN."""
    if (named := settings.get(key, "ParallelWaveGANGenerator")) != hifigan:
        settings.refuse(f"this is a {named!s:.40} of {toolkit}, of whose vocoders only HiFi-GAN is supported")
    return settings


def _vocos_relative(settings: Settings) -> type[Vocos]:
    """WavTokenizer is a fork that kept Vocos's class names, in a package called `decoder`."""
    if "latents" in settings:
        return WavTokenizer if settings.section("latents").flag("attention", False) else Vocos
    extractor = settings.section("feature_extractor", {})
    if not str(extractor.get("class_path", "")).endswith("EncodecFeatures"):
        return Vocos
    arguments = extractor.section("init_args", {})
    in_fork = "decoder." in str(extractor.get("class_path"))
    return WavTokenizer if in_fork or any(key in arguments for key in _WAVTOKENIZER_KEYS) else VocosEncodec
