import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr

from vocoder import Vocoder
from vocoder.common.arrays import snr
from vocoder.formats.own_files import stored_fingerprint


@pytest.mark.parametrize("frames", [1, 40, 4000, 4001, 9000])
def test_audio_lies_beside_the_mel(cli, cpu, tiny, save, assert_decodes, frames):
    mel = save("in/take.npy", frames)
    result = cli("decode in/take.npy -m", tiny)
    assert_decodes("in/take.wav", mel)
    assert result.err.startswith(
        f"{tiny.name} on {cpu} in fp32, from {tiny / 'model.safetensors'}\nWrote {Path('in/take.wav')}: "
    )
    assert result.out == b""


@pytest.mark.parametrize(
    ("options", "kind", "least"),
    [
        ("-o a.wav --subtype float --no-fuse", ("WAV", "FLOAT"), 90),
        ("-o a.WAV --subtype pcm24", ("WAV", "PCM_24"), 90),
        ("-o a.flac", ("FLAC", "PCM_16"), 55),
    ],
)
def test_formats(cli, tiny, model, save, options, kind, least):
    mel, name = save("a.npy"), options.split()[1]
    cli("decode a.npy -m", tiny, options)
    assert (soundfile.info(name).format, soundfile.info(name).subtype) == kind
    assert snr(model.decode(mel), soundfile.read(name)[0]) > least
    assert "already done" in cli("decode a.npy -m", tiny, options).err


@pytest.mark.parametrize("frames", [40, 4100])
def test_sample_rate(cli, tiny, model, save, frames):
    expected = soxr.resample(model.decode(save("a.npy", frames)), 22050, 48000)
    cli("decode a.npy --sample-rate 48000 --subtype float -m", tiny)
    samples, rate = soundfile.read("a.wav")
    assert (rate, len(samples)) == (48000, round(frames * 256 * 48000 / 22050))
    assert snr(expected, samples) > 90


def test_batch_items_get_a_file_each(cli, tiny, speech, assert_decodes, files):
    batch = np.stack([speech(30, start) for start in (20, 90, 150)])
    np.save("b.npy", batch)
    cli("decode b.npy -o out/x.wav -m", tiny)
    assert files("out") == ["x.0.wav", "x.1.wav", "x.2.wav"]
    Path("out/x.1.wav").unlink()
    assert "1 written, 2 already done, 0 failed" in cli("decode b.npy -o out/x.wav -m", tiny).err
    for index, mel in enumerate(batch):
        assert_decodes(f"out/x.{index}.wav", mel)


def test_options_settle_an_ambiguous_file(cli, tiny, speech, assert_decodes):
    mel = speech(80)
    np.savez("a.npz", other=speech(9), wanted=(mel / np.log(10)).T)
    assert "--key" in cli("decode a.npz -m", tiny, status=1).err
    cli("decode a.npz --key wanted --layout frames-first --mel-scale log10 -m", tiny)
    assert_decodes("a.wav", mel)


def test_config_elsewhere(cli, tiny, save, assert_decodes):
    mel = save("a.npy")
    Path("weights").write_bytes((tiny / "model.safetensors").read_bytes())
    cli("decode a.npy -m weights --config", tiny / "config.json")
    assert_decodes("a.wav", mel)


def test_a_foreign_file_needs_overwrite(cli, tiny, save, assert_decodes):
    mel = save("take.npy")
    Path("take.wav").write_bytes(b"the only recording")
    assert (
        "take.wav: this file exists. Pass --overwrite"
        in cli("decode take.npy -o take.wav -m", tiny, status=1).err
    )
    assert Path("take.wav").read_bytes() == b"the only recording"
    cli("decode take.npy -o take.wav --overwrite -m", tiny)
    assert_decodes("take.wav", mel)


def test_a_job_begun_by_version_0_1_can_be_resumed(cli):
    np.save("flat.npy", np.full((80, 4), -5, np.float32))
    cli("decode flat.npy -m starter")
    assert stored_fingerprint(Path("flat.wav")) == "d6854d59ddf8e7d36d5e1c4ce91630d1"


def test_a_finished_file_is_skipped_without_the_model(cli, tiny, save, request):
    save("a.npy")
    cli("decode a.npy -m", tiny)
    os.utime("a.npy", (0, 0))
    request.getfixturevalue("never_loads")
    assert cli("decode a.npy -m", tiny).err == "a.wav is already done. --overwrite makes it again.\n"


@pytest.mark.parametrize(
    "change",
    ["", "-m starter", "--subtype pcm24", "--sample-rate 8000", "--no-fuse", "--mel-scale log10"],
)
def test_a_stale_file_is_an_error(cli, tiny, save, change):
    save("a.npy")
    cli("decode a.npy -m", tiny)
    before = Path("a.wav").read_bytes()
    if not change:
        save("a.npy", start=51)
    assert (
        "another input, model or options"
        in cli("decode a.npy", change, *(() if "-m " in change else ("-m", tiny)), status=1).err
    )
    assert Path("a.wav").read_bytes() == before


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda mel: mel[:70], "its shape is (70, 40), but the model takes 80 bands"),
        (lambda mel: np.where(np.arange(40) == 7, np.nan, mel), "frame 7 holds NaN"),
        (lambda mel: mel * 8.686, "this is not the kind of mel"),
    ],
)
def test_a_bad_mel_fails_before_the_model_loads(cli, speech, never_loads, files, spoil, message):
    path = Path("[red]é :smile: [b].npy")
    np.save(path, spoil(speech(40)))
    [line] = cli("decode", path, "-m starter", status=1).err.splitlines()
    assert line.startswith(f"error: {path}: {message}")
    assert files() == [path.name]


def test_a_late_fault_leaves_no_file(cli, tiny, speech, files):
    mel = speech(9000)
    mel[3, 8500] = np.inf
    np.save("a.npy", mel)
    assert "error: a.npy: frame 8500 holds NaN or infinity" in cli("decode a.npy -m", tiny, status=1).err
    assert files() == ["a.npy"]


def test_a_doubt_is_one_line(cli, tiny, speech):
    mel = speech(40)
    mel[70:] = -20
    np.save("a.npy", mel)
    lines = cli("decode a.npy -m", tiny).err.splitlines()
    assert len(lines) == 3
    assert lines[0].startswith("warning: a.npy: this may not be the kind of mel")


def test_clipped_samples_are_counted(cli, tiny, save, monkeypatch):
    save("a.npy")
    monkeypatch.setattr(
        "vocoder.Vocoder.decode_features", lambda *_, **__: [np.float32([[0.5, 1, 1.5, -2]]).T]
    )
    assert "warning: a.wav: 2 of its samples passed full scale" in cli("decode a.npy -m", tiny).err
    assert soundfile.read("a.wav", dtype="int16")[0].tolist() == [16384, 32767, 32767, -32768]


def test_no_model_lists_those_that_fit(cli, never_loads):
    np.save("a.npy", np.zeros((1, 50, 128), np.float32))
    listed = [line.split()[0] for line in cli("decode a.npy", status=2).err.splitlines()[1:]]
    assert listed == ["bigvgan_v2_44khz_128band_256x", "bigvgan_v2_44khz_128band_512x"]
    np.save("a.npy", np.zeros((50, 60), np.float32))
    assert "No catalog model has the band count of a.npy" in cli("decode a.npy", status=2).err


@pytest.mark.parametrize("path", ["", "--no-fuse"])
def test_trained_weights_match_upstream(cli, data, path):
    mel = data / "expected/LJ001-0004.hifigan.mel.npy"
    cli("decode", mel, "-o out.wav", path, "-m", data / "hifigan-lj-v2/generator_v2")
    expected = np.load(data / "expected/LJ001-0004.hifigan-lj-v2.waveform.npy")
    assert snr(expected, soundfile.read("out.wav")[0]) > 70


def test_mels_from_other_tools(cli, data, files):
    assert "warning" not in cli("decode", data / "mels", "-o out -m", data / "hifigan-lj-v2").err
    frames = {name: soundfile.info(f"out/{name}").frames / 256 for name in files("out")}
    assert frames == {"LJ001-0002.wav": 164, "LJ014-0285.wav": 238, "tacotron2_mel.wav": 780}


@pytest.mark.parametrize("frames", [30, 8000])
def test_padding_is_never_decoded_as_sound(cli, tiny, model, speech, assert_decodes, frames):
    batch = np.stack([speech(frames + 5000), np.pad(speech(frames), ((0, 0), (0, 5000)))])
    np.savez("told.npz", mel=batch, lengths=[9, frames])
    np.save("bare.npy", batch[1])
    cli("decode . -m", tiny)
    assert_decodes("told.0.wav", speech(9)), assert_decodes("told.1.wav", speech(frames))
    audio = soundfile.read("bare.wav")[0]
    assert snr(model.decode(speech(frames)), audio[: frames * 256]) > 55
    assert len(audio) == (frames + 5000) * 256 and not audio[frames * 256 :].any()


def test_lengths_that_do_not_fit_are_refused(cli, speech):
    np.savez("a.npz", mel=np.stack([speech(9)] * 2), lengths=[1.0, 0.5])
    assert "a.npz: lengths must hold one integer" in cli("decode a.npz -m starter", status=1).err


@pytest.mark.parametrize("transposed", [False, True])
def test_a_square_mel_goes_by_its_content_or_else_by_its_folder(
    cli, tiny, speech, assert_decodes, transposed
):
    mels = {"long": speech(99), "square": speech(80), "flat": speech(80)[40] + np.zeros((80, 1), np.float32)}
    for name, mel in mels.items():
        np.save(name, mel.T if transposed else mel)
    (
        cli("decode . -o all -m", tiny),
        cli("decode square.npy flat.npy -o some -m", tiny),
        cli("decode flat.npy -m", tiny),
    )
    for name in ("all/square", "all/flat", "some/square", "some/flat"):
        assert_decodes(f"{name}.wav", mels[name.split("/")[1]])
    assert_decodes("flat.wav", np.load("flat.npy"))


def test_a_checkpoint_is_not_a_batch_of_mels(cli, tiny, save, files):
    save("in/a.npy")
    shutil.copy(tiny / "model.safetensors", "in")
    assert "passed over, as not being inputs: 1 (1 .safetensors)" in cli("decode in -o out -m", tiny).err
    assert "this is a checkpoint" in cli("decode in/model.safetensors -o out -m", tiny, status=1).err
    assert files("out") == ["a.wav"]


@pytest.mark.parametrize("frames", [30, 4100])
def test_every_channel_of_a_model_reaches_the_file(cli, seeded, save, frames):
    folder = seeded("tts-hifigan-ljspeech", upsample_initial_channel=16, out_channels=2)
    with Vocoder.load(folder) as stereo:
        expected = stereo.decode(save("a.npy", frames))
    cli("decode a.npy --subtype float -m", folder)
    assert snr(expected, soundfile.read("a.wav")[0].T) > 90
