import json

import pytest

from vocoder.formats.config import read_config
from vocoder.loading import catalog

PUBLISHED_CONFIGS = {
    **{name: f"bigvgan/{name}.json" for name in catalog.published() if name.startswith("bigvgan")},
    **{f"hifigan_v{n}": f"hifigan/config_v{n}.json" for n in (1, 2, 3)},
    "vocos-mel-24khz": "vocos/vocos-mel-24khz.config.yaml",
    "vocos-mel-22khz": "vocos/train-vocos-matcha.yaml",
    "tts-hifigan-ljspeech": "speechbrain/tts-hifigan-ljspeech.hyperparams.yaml",
}


def test_every_entry_can_be_had():
    entries = catalog.published().values()
    assert len(entries) == 38
    assert [entry.name for entry in entries if not entry.repo] == [
        "hifigan_v1",
        "hifigan_v2",
        "hifigan_v3",
        "dac_44khz_16kbps",
    ]
    for entry in entries:
        assert (
            entry.name.startswith(entry.repo.partition("/")[2].lower()) if entry.repo else entry.download_page
        )


def test_lookup_by_name_or_hub_id():
    entry = catalog.find("nvidia/bigvgan_v2_44khz_128band_512x")
    assert entry is catalog.find("bigvgan_v2_44khz_128band_512x")
    assert (entry.config["hop_size"], entry.config["fmax"], entry.config["resblock"]) == (512, None, "1")
    assert catalog.find("bigvgan") is None
    assert catalog.find("novateur/WavTokenizer") is None  # it holds two models, with different hops


def test_starter_is_described_by_its_folder(tmp_path, monkeypatch):
    (tmp_path / "starter").mkdir()
    (tmp_path / "starter/config.json").write_text(json.dumps({"num_mels": 80}))
    (tmp_path / "starter/model.safetensors").write_bytes(bytes(2_000_000))
    monkeypatch.setattr(catalog, "MODELS", tmp_path)
    entry = catalog.find("starter")
    assert (entry.config, entry.megabytes, entry.cached) == ({"num_mels": 80}, 2, True)


@pytest.mark.parametrize(("name", "file"), PUBLISHED_CONFIGS.items())
def test_configs_agree_with_the_published_ones(data, name, file):
    ours = catalog.find(name).config
    theirs = read_config(data / "configs" / file)
    theirs = theirs["model"]["init_args"] if "model" in theirs else theirs
    keys = {*ours, "activation", "snake_logscale", "use_tanh_at_final", "use_bias_at_final"}
    assert ours == {key: value for key, value in theirs.items() if key in keys}
