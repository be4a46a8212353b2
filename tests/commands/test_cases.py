"""Forks' checkpoints and files as people have them, against the results of their own projects' code."""

import shutil

import numpy as np
import pytest
import soundfile

from vocoder import Vocoder
from vocoder.common.arrays import snr


@pytest.mark.parametrize(
    ("name", "given", "options", "rate"),
    [
        ("audioldm-vocoder", "expected_mel.npy", "", 16000),
        ("bigvgan-config-without-mel/best_netG.pt", "mel.npy", "--set sample_rate=16000", 16000),
        ("coqui-hifigan", "mel.npy", "", 22050),
        ("espnet-pwg-hifigan", "mel.npy", "--mel-scale as-is", 22050),
        ("folder-pth-tar", "mel.npy", "", 22050),
        ("folder-stale-snapshot/g_00050000", "mel.npy", "", 22050),
        (
            "hifigan-odd-stride-fork",
            "expected_mel.npy",
            "--mel-scale as-is --set upsampler_padding=exact",
            24000,
        ),
        ("hifigan-resblock2-three-dilations", "mel.npy", "", 22050),
        ("parler-dac", "codes.npy", "", 44100),
        ("vocos-custom-extractor", "mel.npy", "", 24000),
        ("vocos-stored-filterbank", "expected_mel.npy", "", 22050),
    ],
)
def test_a_fork_decodes_as_its_own_code_does(cli, cases, name, given, options, rate):
    folder = cases / "models" / name.partition("/")[0]
    message = cli(
        "decode", folder / given, "-o a.wav --subtype float -m", cases / "models" / name, options
    ).err
    audio, found = soundfile.read("a.wav")
    expected = np.load(folder / "expected_waveform.npy").reshape(-1)
    assert (found, len(audio)) == (rate, len(expected)) and snr(expected, audio) >= 70
    assert "warning" not in message and f"from {cases / 'models' / name}" in message


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("bigvgan-config-without-mel", "--set sample_rate"),
        ("folder-stale-snapshot", "(bigvgan_generator.pt, g_00050000)"),
        ("hifigan-odd-stride-fork", "--set upsampler_padding"),
        ("vocos-causal-fork", "model.vocos.online.models.VocosBackbone"),
        ("vocos-unknown-mel-keys", "model.vocos.offline.models.VocosBackbone"),
    ],
)
def test_what_a_fork_does_not_say_is_refused(cli, cases, save, name, message):
    save("a.npy")
    assert message in cli("decode a.npy -m", cases / "models" / name, status=1).err


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        (
            "audioldm-vocoder",
            "n_fft=1024 window=1024 fmin=0 fmax=8000 scale=slaney norm=area padding=center log=ln floor=1e-5",
        ),
        ("vocos-stored-filterbank", "scale=slaney norm=area fmax=8000"),
    ],
)
def test_an_unknown_recipe_is_refused_until_it_is_given(cli, cases, name, settings):
    folder = cases / "models" / name
    for command in ("mel", "resynth"):
        assert "--set" in cli(command, folder / "input.wav", "-o out/ -m", folder, status=1).err
    cli(
        "mel",
        folder / "input.wav",
        "-o a.npy -m",
        folder,
        *(f"--set {setting}" for setting in settings.split()),
    )
    assert np.abs(np.load("a.npy") - np.load(folder / "expected_mel.npy")).max() < 1e-3


@pytest.mark.parametrize(("name", "seconds"), [("piped.mp3", 5.2), ("chained.ogg", 7.1), ("m.m4a", 5.1)])
def test_audio_is_read_whole(cli, cases, tiny, name, seconds):
    shutil.copy(cases / "audio" / name, name)
    cli("resynth . -o out -m", tiny)
    assert soundfile.info(f"out/{name[:-4]}.resynth.wav").duration == pytest.approx(seconds, abs=0.07)


def test_audio_that_cannot_be_read_whole_is_refused(cli, cases, files):
    assert (
        "cannot be read as audio"
        in cli("mel", cases / "audio/joined.mp3", "-o a.npy -m starter", status=1).err
    )
    assert files() == []


def test_mels(cli, cases, tiny, assert_decodes):
    cli("decode", cases / "mels/padded_len.npz", cases / "mels/square.npy", "-o out -m", tiny)
    assert [soundfile.info(f"out/padded_len.{item}.wav").frames / 256 for item in (0, 1)] == [200, 163]
    assert_decodes("out/square.wav", np.load(cases / "mels/square.npy"))
    for name in ("mel.pt", "dict.pt"):
        assert (
            "only tensors are read"
            in cli("decode", cases / "mels/numpy-mel-in-pt" / name, "-o a.wav -m starter", status=1).err
        )


@pytest.mark.parametrize(("name", "scale"), [("power", "linear"), ("power_db", "db"), ("power_ln", "ln")])
def test_a_power_mel_is_named(cli, cases, tiny, name, scale):
    line = ("decode", cases / f"mels/librosa-power-mel/{name}.npy", "-o a.wav -m", tiny)
    assert "power mel" in cli(*line, status=1).err
    assert "power mel" in cli(*line, "--mel-scale", scale, status=int(scale != "db")).err


def test_quiet_speech_on_a_gpu(cases, data, vulkan_device):
    mel, audio = np.load(cases / "mels/quiet40.npy"), []
    for device in ("cpu", "vulkan"):
        with Vocoder.load(data / "hifigan-lj-v2", device=device) as model:
            audio.append(model.decode(mel))
    assert snr(*audio) >= 40
