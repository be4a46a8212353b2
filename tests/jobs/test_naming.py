from pathlib import Path

import pytest

from vocoder.errors import VocoderError
from vocoder.formats.audio_file import write_audio
from vocoder.formats.wav import AudioFormat
from vocoder.jobs.plan import DECODE, RESYNTH, Task, plan, refuse_collisions


@pytest.fixture(autouse=True)
def corpus(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("c/a/x.npy", "c/a/._x.npy", "c/b/x.v2.PT", "c/b/x.txt", "c/.git/x.npy", "c/top.mel"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()


def targets(inputs, folder, naming=DECODE):
    tasks = plan([Path(name) for name in inputs.split()], folder and f"{folder}/", naming).tasks
    return [task.target.as_posix() for task in tasks]


@pytest.mark.parametrize(
    ("inputs", "folder", "expected"),
    [
        ("c", None, ["c/top.wav", "c/a/x.wav", "c/b/x.v2.wav"]),
        ("c", "out", ["out/top.wav", "out/a/x.wav", "out/b/x.v2.wav"]),
        ("c/top.mel c/a c/b", "out", ["out/top.wav", "out/a/x.wav", "out/b/x.v2.wav"]),
        ("c/b/x.txt", "out", ["out/x.wav"]),
        ("c/top.mel c/top.mel", None, ["c/top.wav"]),
        ("c", "c/b", ["c/b/top.wav", "c/b/a/x.wav"]),
        ("c/a", "c/a", ["c/a/x.wav"]),
    ],
)
def test_names(inputs, folder, expected):
    assert targets(inputs, folder) == expected


def test_earlier_outputs_are_not_inputs():
    Path("c/x.flac").touch()
    for name in ("c/x.resynth.wav", "c/top.wav"):
        with write_audio(Path(name), AudioFormat(8000), fingerprint="f00d"):
            pass
    assert targets("c/top.mel c/top.wav", None) == ["c/top.wav"]
    assert targets("c", None, RESYNTH) == ["c/top.resynth.wav", "c/x.resynth.wav"]


def test_linked_folders_are_followed_once():
    Path("c/a/loop").symlink_to("..")
    Path("c/a/more").symlink_to("../b")
    assert targets("c/a", "out") == ["out/x.wav", "out/loop/top.wav", "out/more/x.v2.wav"]


@pytest.mark.parametrize(
    ("other", "items", "clash"), [("x.1", 2, True), ("x.2", 2, False), ("x.0", 1, False)]
)
def test_a_batch_item_collides_only_if_it_exists(other, items, clash):
    tasks = [Task(Path(f"{stem}.npy"), Path(f"{stem}.wav")) for stem in ("x", other)]
    if clash:
        with pytest.raises(VocoderError, match=r"x\.npy and x\.1\.npy would both be written to x\.1\.wav"):
            refuse_collisions(tasks, lambda source: items)
    else:
        refuse_collisions(tasks, lambda source: items)


def test_an_input_is_recognised_through_a_link():
    Path("alias").symlink_to("c")
    Path("c/top.wav").touch()
    with pytest.raises(VocoderError, match="also an input"):
        refuse_collisions(plan([Path("c/top.wav")], "alias/top.wav", RESYNTH).tasks, lambda source: 1)
