"""Trained weights, which are touchier than seeded ones, against upstream's waveforms."""

from pathlib import Path

import numpy as np
import pytest
import soundfile

from vocoder import Vocoder
from vocoder.architectures.families import read_architecture
from vocoder.common.arrays import snr
from vocoder.common.folders import MODELS
from vocoder.loading import catalog
from vocoder.mel.extract import extract

each_setting = pytest.mark.parametrize(
    ("device", "precision", "limit"),
    [
        ("cpu", "auto", 70),
        pytest.param("vulkan", "fp32", 70, marks=pytest.mark.vulkan),
        pytest.param("vulkan", "auto", 40, marks=pytest.mark.vulkan),
    ],
)


@pytest.fixture
def check(request, device, precision, limit):
    if device == "vulkan":
        request.getfixturevalue("vulkan_device")

    def run(checkpoint, mel, expected, fuse):
        with Vocoder.load(checkpoint, device=device, precision=precision, fuse=fuse) as model:
            audio = model.decode(mel)
        assert audio.shape == expected.shape
        assert snr(expected, audio) >= limit

    return run


@each_setting
@pytest.mark.parametrize("fuse", [True, False])
def test_hifigan_v2(data, check, fuse):
    mel = np.load(data / "expected/LJ001-0004.hifigan.mel.npy")
    expected = np.load(data / "expected/LJ001-0004.hifigan-lj-v2.waveform.npy")
    check(data / "hifigan-lj-v2/generator_v2", mel, expected, fuse)


@each_setting
def test_starter(check):
    expected = np.load(Path(__file__).parent / "fixtures/waveforms/starter.npy")
    check("starter", np.load(MODELS / "starter/demo.npy")[:, : len(expected) // 256], expected, True)


@pytest.mark.parametrize(
    ("name", "model"), [("bigvgan", "bigvgan_v2_24khz_100band_256x"), ("vocos", "vocos-mel-24khz")]
)
def test_a_models_own_mel_is_upstreams(data, name, model):
    recipe = read_architecture(catalog.published()[model].config, model).recipe
    samples, rate = soundfile.read(data / "audio/libritts_24k.wav", dtype="float32")
    expected = np.load(data / f"expected/libritts_24k.{name}.mel.npy")
    assert np.abs(extract(samples, rate, recipe) - expected).max() < 1e-3


def test_the_mel_method(data):
    samples, rate = soundfile.read(data / "audio/LJ001-0002.wav", dtype="float32")
    with Vocoder.load("starter", device="cpu") as model:
        mel = model.mel(samples, rate)
    assert np.abs(mel - np.load(data / "expected/LJ001-0002.hifigan.mel.npy")).max() < 1e-3


@pytest.mark.parametrize("name", ["starter", "hifigan-lj-v2"])
def test_default_settings_meet_the_limit_at_any_loudness(data, vulkan_device, name):
    """A software driver gets a second of each recording, and a GPU all of it."""
    source, seconds = (
        name if name == "starter" else data / name,
        1 if vulkan_device.kind == "software" else 99,
    )
    with Vocoder.load(source, device="cpu") as reference, Vocoder.load(source, device="vulkan") as model:
        assert model.precision == "fp16"
        for path in sorted(data.glob("audio/*.wav")):
            samples, rate = soundfile.read(path)
            for level in (0, -20, -40, -60):
                mel = model.mel(samples[: seconds * rate] * 10 ** (level / 20), rate)
                expected, audio = reference.decode(mel), model.decode(mel)
                assert snr(expected, audio) >= 40 or np.square(audio - expected).mean() < 1e-10, (path, level)
