import re

import pytest

from vocoder import VocoderError, catalog
from vocoder.architectures.families import read_architecture
from vocoder.formats.config import read_config
from vocoder.mel.recipe import MelRecipe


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
        ({"hop_size": 300}, "`hop_size` is not 256"),
        ({"gen_istft_n_fft": 16}, "iSTFTNet"),
    ],
)
def test_a_wrong_config_is_refused_with_its_cause(changes, message):
    with pytest.raises(VocoderError, match=f"^config.json: .*{re.escape(message)}"):
        read("bigvgan_base_22khz_80band", "config.json", **changes)


def test_other_vocos_heads_are_refused():
    with pytest.raises(VocoderError, match="IMDCTCosHead"):
        read("vocos-mel-24khz", head={"class_path": "vocos.heads.IMDCTCosHead", "init_args": {}})


def test_speechbrain_sample_rates_are_never_guessed():
    assert (
        read("tts-hifigan-ljspeech", "tts-hifigan-libritts-16kHz/hyperparams.yaml").recipe.sample_rate
        == 16000
    )
    assert read("tts-hifigan-ljspeech", "mine.yaml", sample_rate=24000).recipe.sample_rate == 24000
    with pytest.raises(VocoderError, match="sample_rate"):
        read("tts-hifigan-ljspeech", "mine.yaml")


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("vocos/train-vocos.yaml", "vocos-mel-24khz"),
        ("vocos/vocos-mel-24khz.config.yaml", "vocos-mel-24khz"),
        ("vocos/train-vocos-matcha.yaml", "vocos-mel-22khz"),
        ("speechbrain/tts-hifigan-ljspeech.hyperparams.yaml", "tts-hifigan-ljspeech"),
        ("hifigan/config_v3.json", "hifigan_v3"),
        *((f"bigvgan/{name}.json", name) for name in catalog.published() if name.startswith("bigvgan")),
    ],
)
def test_published_configs_give_the_catalog_architecture(data, path, name):
    assert vars(read_architecture(read_config(data / "configs" / path), path)) == vars(read(name))
