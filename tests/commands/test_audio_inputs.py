"""`mel` and `resynth`."""

import json
from pathlib import Path

import numpy as np
import pytest
import soundfile

from vocoder import Vocoder
from vocoder.common.arrays import snr
from vocoder.formats.mel_file import write_mel


def record(path, samples, rate=22050, channels=1):
    """Saves and returns noise with a different level in each channel."""
    audio = np.random.default_rng(0).uniform(-0.3, 0.3, (samples, channels)) / np.arange(1, channels + 1) ** 2
    soundfile.write(path, audio, rate)
    return soundfile.read(path, dtype="float32", always_2d=True)[0]


def test_mel_then_decode(cli, tiny, model, assert_decodes):
    expected = model.mel(record("a.flac", 150_000, 44100, 2), 44100)
    cli("mel a.flac -m", tiny)
    with np.load("a.mel.npz") as stored:
        np.testing.assert_allclose(mel := stored["mel"], expected, atol=1e-4)
        assert json.loads(stored["vocoder"].item())["recipe"]["fmax"] == 8000
    assert "already done" in cli("mel a.flac -m", tiny).err
    assert "another input, model or options" in cli("mel a.flac -m vocos-mel-24khz", status=1).err
    cli("decode a.mel.npz -m", tiny)
    assert_decodes("a.mel.wav", mel)


def test_mel_as_a_plain_array_and_on_stdout(cli, model):
    expected = model.mel(record("a.wav", 5000), 22050)
    cli("mel a.wav -m starter -o plain.npy")
    np.testing.assert_array_equal(np.load("plain.npy"), expected)
    assert cli("mel a.wav -m starter -o -").out == expected.T.astype("<f4").tobytes()


def test_mel_needs_no_weights(cli, tiny, never_loads):
    record("a.wav", 5000, 24000)
    cli("mel a.wav -m charactr/vocos-mel-24khz -o vocos.npz")
    assert np.load("vocos.npz")["mel"].shape == (100, 20)
    assert cli("decode vocos.npz", status=2).err.splitlines()[1].split()[0] == "vocos-mel-24khz"
    assert "bands is 100, not 80" in cli("decode vocos.npz -m starter", status=1).err
    Path("run").mkdir()
    Path("run/config.json").write_bytes((tiny / "config.json").read_bytes())
    cli("mel a.wav -m run -o own.npy")
    assert np.load("own.npy").shape == (80, 17)


@pytest.mark.parametrize(("command", "ending"), [("mel", ".mel.npz"), ("resynth", ".resynth.wav")])
def test_a_folder_can_be_run_again(cli, tiny, files, command, ending):
    record("a.wav", 3000), record("b.FLAC", 3000), record("empty.wav", 0)
    assert "error: empty.wav: " in cli(command, ". -m", tiny, status=1).err
    assert "0 written, 2 already done, 1 failed" in cli(command, ". -m", tiny, status=1).err
    assert set(files()) == {"a.wav", "b.FLAC", "empty.wav", f"a{ending}", f"b{ending}"}


@pytest.mark.parametrize(
    ("samples", "rate", "channels"),
    [(1, 22050, 1), (255, 8000, 1), (10_001, 44100, 2), (9999, 16000, 3), (1_100_003, 48000, 3)],
)
def test_resynth_keeps_length_rate_and_channels(cli, tiny, samples, rate, channels):
    record("a.wav", samples, rate, channels)
    cli("resynth a.wav --subtype float -m", tiny)
    audio, found = soundfile.read("a.resynth.wav", always_2d=True)
    assert (found, audio.shape) == (rate, (samples, channels))
    assert audio[-1].all()


@pytest.mark.parametrize("samples", [20_000, 600_000])
def test_resynth_is_mel_and_decode_of_each_channel(cli, tiny, model, samples):
    source = np.pad(record("a.wav", samples, channels=2), ((0, 8 * 256), (0, 0)))
    cli("resynth a.wav --subtype float -m", tiny)
    for original, made in zip(source.T, soundfile.read("a.resynth.wav")[0].T, strict=True):
        assert snr(model.decode(model.mel(original, 22050), mel_scale="as-is")[:samples], made) > 90


def test_resynth_at_another_rate(cli, tiny):
    record("a.wav", 44100, 44100)
    assert len(cli("resynth a.wav --sample-rate 16000 -o - --raw -m", tiny).out) == 2 * 16000


def test_resynth_drops_the_padding_that_speechbrain_adds(cli, seeded):
    folder = seeded("tts-hifigan-ljspeech", upsample_initial_channel=16)
    source = np.pad(record("a.wav", 5000)[:, 0], (0, 8 * 256))
    cli("resynth a.wav --subtype float -m", folder)
    with Vocoder.load(folder) as padded:
        expected = padded.decode(padded.mel(source, 22050), mel_scale="as-is")[5 * 256 :][:5000]
    assert snr(expected, soundfile.read("a.resynth.wav")[0]) > 90


def test_resynth_never_replaces_its_input(cli, never_loads):
    record("a.wav", 3000)
    assert "also an input" in cli("resynth a.wav -o ./a.wav --overwrite -m starter", status=1).err


def test_mel_matches_upstream(cli, data):
    cli("mel", data / "audio/libritts_24k.wav", "-m bigvgan_v2_24khz_100band_256x -o a.npy")
    expected = np.load(data / "expected/libritts_24k.bigvgan.mel.npy")
    np.testing.assert_allclose(np.load("a.npy"), expected, atol=1e-3)


def test_audio_in_16_bit_units_is_refused_on_every_route(cli, tiny, model, files):
    samples = record("a.wav", 9000) * 32768
    soundfile.write("a.wav", samples, 22050, "FLOAT")
    for command in ("mel", "resynth"):
        assert "divide them by 32768" in cli(command, "a.wav -m", tiny, status=1).err
    write_mel(Path("old.npz"), [model.mel(samples / 32768, 22050) + np.log(32768)], model.recipe)
    assert "16-bit units" in cli("decode old.npz -m", tiny, status=1).err
    assert files() == ["a.wav", "old.npz"]
