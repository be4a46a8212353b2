import re

import pytest

from vocoder import VocoderError
from vocoder.architectures.families import read_architecture
from vocoder.formats.config import read_config
from vocoder.loading import catalog
from vocoder.mel.recipe import MelRecipe

WAVTOKENIZER_CONFIG = "wavtokenizer/wavtokenizer_smalldata_frame{}_3s_nq1_code4096_dim512_kmeans200_attn.yaml"


def read(name, source=None, **changes):
    config = catalog.published()[name].config | changes
    return read_architecture({k: v for k, v in config.items() if v is not ...}, source or name)


@pytest.mark.parametrize(
    ("name", "recipe"),
    [
        ("bigvgan_v2_24khz_100band_256x", MelRecipe(24000, 1024, 256, 1024, 100, 0, 12000, epsilon=1e-9)),
        ("hifigan_v3", MelRecipe(22050, 1024, 256, 1024, 80, 0, 8000, epsilon=1e-9)),
        (
            "vocos-mel-24khz",
            MelRecipe(24000, 1024, 256, 1024, 100, 0, 12000, "htk", "none", "center", floor=1e-7),
        ),
        ("vocos-mel-22khz", MelRecipe(22050, 1024, 256, 1024, 80, 0, 8000, floor=1e-7)),
        (
            "speecht5_hifigan",
            MelRecipe(16000, 1024, 256, 1024, 80, 80, 7600, padding="center", log="log10", floor=1e-10),
        ),
        ("tts-hifigan-ljspeech", MelRecipe(22050, 1024, 256, 1024, 80, 0, 8000, padding="center")),
    ],
)
def test_recipes(name, recipe):
    assert read(name).recipe == recipe


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"snake_logscale": ...}, "no setting `snake_logscale`"),
        ({"activation": "relu"}, "`activation` is 'relu'"),
        ({"upsample_initial_channel": 10**9}, "from 1 to 16384"),
        ({"upsample_rates": [8, 8, 2, "2"]}, "`upsample_rates`"),
        ({"upsample_rates": [8, 8, 4]}, "do not pair up"),
        ({"resblock_kernel_sizes": [3, 7, 10]}, "even"),
        ({"resblock_dilation_sizes": [[1] * 999] * 3}, "1 to 16 items"),
        ({"hop_size": 300}, "its mel's hop is 300, but its decoder makes 256"),
        ({"gen_istft_n_fft": 16}, "iSTFTNet"),
    ],
)
def test_a_wrong_config_is_refused_with_its_cause(changes, message):
    with pytest.raises(VocoderError, match=f"^config.json: .*{re.escape(message)}"):
        read("bigvgan_base_22khz_80band", "config.json", **changes)


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("dac_44khz_16kbps", {"codebook_dim": [8, 8]}, "lists of 18 to 64 items"),
        ("dac_44khz_16kbps", {"decoder_dim": 8}, "no channels left"),
        ("dac_44khz", {"downsampling_ratios": [16] * 4}, "more than 4096"),
        ("snac_44khz", {"decoder_dim": 1000}, "that 64 divides"),
        ("snac_44khz", {"vq_strides": [31, 29, 1]}, "line up"),
        ("snac_24khz", {"noise": "yes"}, "`noise` is 'yes'"),
    ],
)
def test_a_wrong_codec_config_is_refused_with_its_cause(name, changes, message):
    with pytest.raises(VocoderError, match=f"^config.json: .*{re.escape(message)}"):
        read(name, "config.json", **changes)


@pytest.mark.parametrize(
    ("config", "family", "hop", "takes"),
    [
        ({"model_type": "dac"}, "DAC", 512, "1 to 9 codebooks of 1024"),
        ({"n_codebooks": 1}, "DAC", 512, "1 codebook of 1024"),
        ({"vq_strides": [2, 1]}, "SNAC", 441, "2 levels of 4096"),
        ({"model_type": "wavtokenizer"}, "WavTokenizer", 600, "1 codebook of 4096"),
    ],
)
def test_codecs_have_upstreams_defaults_but_no_sample_rate(config, family, hop, takes):
    built = read_architecture(config, "config.json")
    assert (built.family, built.takes.known_rate, built.takes.hop) == (family, None, hop)
    assert built.takes.describe() == takes


def test_other_vocos_heads_are_refused():
    with pytest.raises(VocoderError, match="IMDCTCosHead"):
        read("vocos-mel-24khz", head={"class_path": "vocos.heads.IMDCTCosHead", "init_args": {}})


def test_speechbrain_sample_rates_are_never_guessed():
    assert (
        read("tts-hifigan-ljspeech", "tts-hifigan-libritts-16kHz/hyperparams.yaml").recipe.sample_rate
        == 16000
    )
    assert read("tts-hifigan-ljspeech", "mine.yaml", sample_rate=24000).takes.sample_rate == 24000
    for path in (
        "mine.yaml",
        "tts-hifigan-ljspeech-16k/hyperparams.yaml",
        "tts-hifigan-ljspeech/mine/hyperparams.yaml",
    ):
        with pytest.raises(VocoderError, match='"sample_rate": HZ'):
            _ = read("tts-hifigan-ljspeech", path).takes.sample_rate


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("vocos/train-vocos.yaml", "vocos-mel-24khz"),
        ("vocos/vocos-mel-24khz.config.yaml", "vocos-mel-24khz"),
        ("vocos/train-vocos-matcha.yaml", "vocos-mel-22khz"),
        ("speechbrain/tts-hifigan-ljspeech.hyperparams.yaml", "tts-hifigan-ljspeech"),
        ("hifigan/config_v3.json", "hifigan_v3"),
        ("vocos/train-vocos-encodec.yaml", "vocos-encodec-24khz"),
        (WAVTOKENIZER_CONFIG.format(75), "wavtokenizer-large-speech-75token"),
        (WAVTOKENIZER_CONFIG.format(40), "wavtokenizer-small-40token"),
        *(
            (f"dac/{kind}.yml", f"dac_{kind.replace('-', '_')}")
            for kind in ("16khz", "24khz", "44khz", "44khz-16kbps")
        ),
        ("snac/snac_24khz.config.json", "snac_24khz"),
        *((f"bigvgan/{name}.json", name) for name in catalog.published() if name.startswith("bigvgan")),
    ],
)
def test_published_configs_give_the_catalog_architecture(data, path, name):
    published = read_architecture(read_config(data / "configs" / path), name)
    assert (published.summary(), published.takes) == (read(name).summary(), read(name).takes)
    assert vars(published) | {"_config": None} == vars(read(name)) | {"_config": None}
