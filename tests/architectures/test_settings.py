"""Nothing is assumed about a model: what its files state is used or refused, and the rest is unknown."""

import json
import re
from dataclasses import asdict, replace

import numpy as np
import pytest

from vocoder import Vocoder, VocoderError
from vocoder.architectures.families import read_architecture
from vocoder.common.arrays import snr
from vocoder.loading import catalog
from vocoder.mel.recipe import filterbank

MEL_KEYS = ("sampling_rate", "n_fft", "hop_size", "win_size", "fmin", "fmax")


def read(name, settings=None, **changes):
    config = catalog.published()[name].config | changes
    return read_architecture(
        {key: value for key, value in config.items() if value is not ...}, "config", settings
    )


def vocos(part, class_path=None, **arguments):
    stock = catalog.published()["vocos-mel-24khz"].config[part]
    return {
        part: {"class_path": class_path or stock["class_path"], "init_args": stock["init_args"] | arguments}
    }


@pytest.mark.parametrize(
    ("name", "changes", "fields"),
    [
        ("hifigan_v1", {"center": True}, {"padding": "center"}),
        ("hifigan_v1", {"htk": True, "clip_val": "1e-4"}, {"scale": "htk", "floor": 1e-4}),
        ("hifigan_v1", {"audio": {"log_base": 10, "mel_norm": None}}, {"log": "log10", "norm": "none"}),
        (
            "hifigan_v1",
            {"window": "hann", "power": 1.0, "preemphasis": 0, "mel_loss": 45, "log_interval": 9},
            {},
        ),
        ("speecht5_hifigan", {"fmax": 8000}, {"fmax": 8000}),
        (
            "vocos-mel-24khz",
            vocos("feature_extractor", clip_val=1e-5, n_win=800),
            {"floor": 1e-5, "window": 800},
        ),
    ],
)
def test_a_stated_mel_setting_is_used(name, changes, fields):
    assert read(name, **changes).recipe == replace(read(name).recipe, **fields)


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("hifigan_v1", {"power": 2}, "`power: 2`"),
        ("hifigan_v1", {"preemphasis": 0.97}, "`preemphasis: 0.97`"),
        ("hifigan_v1", {"window": "hamming"}, "`window: 'hamming'`"),
        ("hifigan_v1", {"mel_fmax": 7600}, "`mel_fmax: 7600`"),
        ("hifigan_v1", {"audio": {"ref_level_db": 20}}, "`ref_level_db: 20`"),
        ("hifigan_v1", {"fmax": ...}, "Give fmax,"),
        (
            "hifigan_v1",
            dict.fromkeys(MEL_KEYS[1:], ...),
            "Give n_fft, window, fmin, fmax, scale, norm, padding, log",
        ),
        ("speecht5_hifigan", {"normalize_before": False}, "Give n_fft"),
        ("tts-hifigan-ljspeech", {"sample_rate": 16000}, "Give n_fft"),
        ("vocos-mel-24khz", vocos("feature_extractor", gain=2), "`gain: 2`"),
        ("vocos-mel-24khz", vocos("feature_extractor", "mine.Features"), "Give window, fmin"),
    ],
)
def test_any_other_leaves_the_recipe_unknown(name, changes, message):
    architecture = read(name, **changes)
    assert architecture.takes.sample_rate
    with pytest.raises(VocoderError, match=re.escape(message)):
        _ = architecture.recipe


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("hifigan_v1", {"causal": True}, "`causal` is True"),
        ("hifigan_v1", {"_target_": "mine.Generator"}, "mine.Generator"),
        ("hifigan_v1", {"base_config": ["base.yaml"]}, "names other files"),
        ("hifigan_v1", {"sample_rate": 16000}, "sample rates [22050, 16000]"),
        ("dac_44khz_16kbps", {"$include": ["conf/base.yml"]}, "names other files"),
        ("speecht5_hifigan", {"architectures": ["CausalHifiGan"]}, "CausalHifiGan"),
        ("tts-hifigan-ljspeech", {"class_path": "mine.Generator"}, "mine.Generator"),
        ("tts-hifigan-ljspeech", {"sample_rate": 16000, "hop_length": 200}, "hop is 200"),
        ("vocos-mel-24khz", vocos("backbone", "online.models.VocosBackbone"), "online.models"),
        ("vocos-mel-24khz", vocos("head", "online.heads.ISTFTHead"), "online.heads"),
        ("vocos-mel-24khz", vocos("backbone", causal=True), "backbone.init_args.causal"),
        ("vocos-mel-24khz", vocos("head", hop_length=512), "hop is 256, but its decoder makes 512"),
        ("vocos-encodec-24khz", {"sample_rate": 48000}, "cannot give 48000 Hz"),
    ],
)
def test_what_would_change_the_waveform_is_refused(name, changes, message):
    with pytest.raises(VocoderError, match=re.escape(message)):
        read(name, **changes)


def test_a_stated_waveform_setting_is_used():
    built = read("hifigan_v1", lrelu_slope=0.2, use_tanh_at_final=False)
    assert (built.slope, built.final_tanh) == (0.2, False)
    stock = catalog.published()["tts-hifigan-ljspeech"].config
    assert read("tts-hifigan-ljspeech", generator=stock | {"inference_padding": 0}).padding == 0


def test_settings_supply_or_correct_what_a_config_says():
    stock = read("hifigan_v1").recipe
    assert read("hifigan_v1", asdict(stock), **dict.fromkeys(MEL_KEYS, ...)).recipe == stock
    assert read("hifigan_v1", {"sampling_rate": 24000, "f_max": None}).recipe.fmax == 12000
    assert read("hifigan_v1", {"upsample_initial_channel": 64}).channels == 64
    assert read("dac_44khz", {"sample_rate": 48000}).takes.sample_rate == 48000
    forked = vocos("head", "mine.ISTFTHead")
    assert read("vocos-mel-24khz", {"head.class_path": "vocos.heads.ISTFTHead"}, **forked).padding == "center"
    faster = read(
        "vocos-mel-24khz", {"sample_rate": 48000, "mel_sample_rate": 24000}, **vocos("head", hop_length=512)
    )
    assert (faster.takes.sample_rate, faster.recipe.sample_rate) == (48000, 24000)


@pytest.mark.parametrize(
    ("name", "key"),
    [("hifigan_v1", "sample_rat"), ("dac_44khz", "fmax"), ("vocos-mel-24khz", "upsampler_padding")],
)
def test_a_setting_that_would_change_nothing_is_refused(name, key):
    with pytest.raises(VocoderError, match=f"`{key}` was set"):
        read(name, {key: 1})


@pytest.mark.filterwarnings("error")
def test_a_model_decodes_without_its_rate_or_recipe(saved):
    folder = saved("hifigan, block 2")
    with Vocoder.load(folder, device="cpu") as model:
        mel = 9 * model.takes.example(40)  # on no scale that we know
        expected = model.decode(mel, mel_scale="as-is")
    config = {
        key: value
        for key, value in json.loads((folder / "config.json").read_text()).items()
        if key not in MEL_KEYS
    }
    (folder / "config.json").write_text(json.dumps(config))
    with Vocoder.load(folder, device="cpu") as model:
        assert np.array_equal(model.decode(mel), expected)
        for needy in (
            lambda: model.sample_rate,
            lambda: model.mel(expected, 22050),
            lambda: model.decode(mel, mel_scale="db"),
        ):
            with pytest.raises(VocoderError, match="settings="):
                needy()


def test_a_stored_filterbank_must_be_the_recipes(saved):
    theirs = replace(read("vocos-mel-24khz").recipe, fmax=8000)
    stored = {"feature_extractor.mel_spec.mel_scale.fb": filterbank(theirs).T.astype(np.float32, order="C")}
    folder = saved("vocos, center", lambda tensors: tensors.update(stored))
    with Vocoder.load(folder, device="cpu") as model, pytest.raises(VocoderError, match=r"mel_scale\.fb"):
        _ = model.recipe
    with Vocoder.load(folder, device="cpu", settings={"fmax": 8000}) as model:
        assert model.recipe == theirs


def test_an_odd_upsamplers_padding_comes_from_the_user(seeded):
    shape = {
        "upsample_rates": [5, 2],
        "upsample_kernel_sizes": [11, 4],
        "hop_size": 10,
        "upsample_initial_channel": 16,
    }
    folder = seeded(
        "hifigan_v3",
        lambda tensors: tensors.update({"ups.0.weight": tensors["ups.0.weight"][..., :10].copy()}),
        **shape,
    )
    settings = {"upsample_kernel_sizes": [10, 4]}
    with pytest.raises(VocoderError, match='"upsampler_padding": "exact"'):
        Vocoder.load(folder, settings=settings, device="cpu")
    original, exact = (
        Vocoder.load(folder, settings=settings | {"upsampler_padding": padding}, device="cpu")
        for padding in ("original", "exact")
    )
    with original, exact:
        longer, audio = original.decode(mel := exact.takes.example(60)), exact.decode(mel)
    assert (len(longer), len(audio)) == (602, 600) and snr(longer[252:402], audio[250:400]) > 90
