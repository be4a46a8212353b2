"""No file is lost, and no damaged one counts as done."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile

from vocoder.formats import atomic

OLD = Path(__file__).parents[1] / "fixtures/outputs"


def record(path, seed=0):
    soundfile.write(path, np.random.default_rng(seed).uniform(-0.3, 0.3, 30_000), 22050)
    return Path(path).read_bytes()


@pytest.mark.parametrize(
    "line", ["x.wav x.resynth.wav", "x.wav x.resynth.wav -o .", ". -o .", "x.wav link.wav -o ."]
)
def test_an_input_is_never_replaced(cli, tiny, line):
    record("x.wav")
    theirs = record("x.resynth.wav", 1)
    Path("link.wav").symlink_to("x.resynth.wav")
    assert (
        "x.resynth.wav: this output is also an input"
        in cli("resynth", line, "--overwrite -m", tiny, status=1).err
    )
    assert Path("x.resynth.wav").read_bytes() == theirs


def test_our_own_output_among_the_inputs_is_made_again(cli, tiny, files):
    record("x.wav")
    cli("resynth x.wav -m", tiny)
    cli("resynth x.wav x.resynth.wav --overwrite -m", tiny)
    assert files() == ["x.resynth.wav", "x.wav"]


@pytest.mark.parametrize("option", ["", "--overwrite"])
@pytest.mark.parametrize("edited", [False, True])
def test_a_recording_beside_its_mel_is_kept(cli, tiny, save, option, edited):
    save("a.npy")
    record("a.wav")
    if edited:  # an editor keeps the comment of a file that we wrote
        cli("decode a.npy -o b.wav -m", tiny)
        with soundfile.SoundFile("b.wav") as ours, soundfile.SoundFile("a.wav", "w", 22050, 1) as copy:
            copy.comment = ours.comment
            copy.write(ours.read(999))
    theirs = Path("a.wav").read_bytes()
    message = cli("decode a.npy -m", tiny, option, status=1).err
    assert "vocoder did not write it" in message and "--overwrite" not in message
    assert Path("a.wav").read_bytes() == theirs


DAMAGE = {
    "cut": lambda content: content[:-100],
    "halved": lambda content: content[: len(content) // 2],
    "empty": lambda content: b"",
    "zeroed": lambda content: content[:-3000] + bytes(500) + content[-2500:],
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("line", ["decode a.npy -o b.wav", "decode a.npy -o b.flac", "mel a.wav -o b.npz"])
def test_a_damaged_output_is_redone(cli, tiny, save, line, damage):
    save("a.npy"), record("a.wav")
    cli(line, "-m", tiny)
    output = Path(line.split()[-1])
    whole = output.read_bytes()
    output.write_bytes(DAMAGE[damage](whole))
    assert "Wrote" in cli(line, "-m", tiny).err
    assert len(output.read_bytes()) == len(whole) and "already done" in cli(line, "-m", tiny).err


def test_whole_outputs_of_version_0_2_count_as_done(cli, never_loads):
    shutil.copytree(OLD, ".", dirs_exist_ok=True)
    for line in ("decode a.npy", "decode a.npy -o a.flac", "mel a.wav", "resynth a.wav", "decode a.mel.npz"):
        assert "already done" in cli(line, "-m starter").err


def test_an_output_of_version_0_2_that_is_cut_short_is_redone(cli):
    shutil.copy(OLD / "a.npy", ".")
    Path("a.wav").write_bytes((OLD / "a.wav").read_bytes()[:-10])
    assert "Wrote" in cli("decode a.npy -m starter").err


OPTIONS = ["", "--layout bands-first", "--key mel", "--mel-scale as-is", "--mel-scale ln"]


@pytest.mark.parametrize("first", OPTIONS)
def test_an_option_that_changes_nothing_leaves_a_file_done(cli, tiny, speech, first):
    np.savez("a.npz", mel=speech(40))
    cli("decode a.npz -m", tiny, first)
    for second in OPTIONS:
        assert "already done" in cli("decode a.npz -m", tiny, second).err


def test_an_option_or_setting_that_changes_a_file_does_not(cli, tiny, speech):
    np.save("a.npy", np.pad(speech(70), ((0, 0), (0, 10))))
    cli("decode a.npy -m", tiny)
    for option in ("--layout frames-first", "--mel-scale as-is", "--set lrelu_slope=0.2"):
        assert "another input, model or options" in cli("decode a.npy -m", tiny, option, status=1).err


def test_two_processes_on_one_folder_both_end_well(spawn, tiny, save, files):
    for index in range(60):
        save(f"in/{index}.npy", 300 + index)
    for process in [spawn("decode", "in", "-o", "out", "-m", tiny) for _ in range(2)]:
        assert b" 0 failed" in process.communicate(timeout=120)[1] and process.returncode == 0
    assert len(files("out")) == 60


@pytest.mark.parametrize("same", [True, False])
def test_a_file_that_appears_meanwhile_is_kept(cli, tiny, save, monkeypatch, same):
    def publish(partial, path, real=atomic._publish_if_free):
        path.write_bytes(partial.read_bytes() if same else b"theirs")
        real(partial, path)

    monkeypatch.setattr(atomic, "_publish_if_free", publish)
    save("a.npy")
    message = cli("decode a.npy --overwrite -m", tiny, status=int(not same)).err
    assert "already done" in message if same else Path("a.wav").read_bytes() == b"theirs"


def test_a_replacement_reaches_the_disk_before_it_takes_the_name(cli, tiny, save, monkeypatch):
    save("a.npy")
    Path("a.wav").write_bytes(b"old")
    synced = []
    monkeypatch.setattr(
        os, "fsync", lambda file: synced.append((os.fstat(file).st_size, Path("a.wav").read_bytes()))
    )
    cli("decode a.npy -o a.wav --overwrite -m", tiny)
    assert synced == [(Path("a.wav").stat().st_size, b"old")]
