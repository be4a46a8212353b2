import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import soundfile

from vocoder import Vocoder
from vocoder.errors import DeviceError, VocoderError
from vocoder.jobs.pipeline import BATCH_FRAMES


@pytest.fixture
def batches(monkeypatch):
    """The frames of each clip in each call of `decode_features`."""
    calls, real = [], Vocoder.decode_features

    def spy(self, clips):
        calls.append([clip["mel"].shape[1] for clip in clips])
        return real(self, clips)

    monkeypatch.setattr(Vocoder, "decode_features", spy)
    return calls


def test_folders_are_mirrored_and_bad_files_do_not_stop_the_rest(cli, tiny, save, assert_decodes, files):
    mels = {name: save(f"in/{name}.npy", frames) for name, frames in [("a", 9), ("s/a", 4200), ("s/t/z", 70)]}
    Path("in/s/broken.npy").write_bytes(Path("in/a.npy").read_bytes()[:300])
    Path("in/notes.txt").write_text("not a mel")
    lines = cli("decode in -o out -m", tiny, status=1).err.splitlines()
    assert sum(" on cpu (" in line for line in lines) == 1
    assert sum(line.startswith(f"error: {Path('in/s/broken.npy')}: the file is cut") for line in lines) == 1
    assert lines[-2] == "Files passed over, as not being inputs: 1 (1 .txt)"
    assert lines[-1].startswith("3 written, 0 already done, 1 failed: 49.7 s of audio")
    assert files("out") == ["a.wav", "s/a.wav", "s/t/z.wav"]
    for name, mel in mels.items():
        assert_decodes(f"out/{name}.wav", mel)


def test_a_rerun_decodes_only_what_is_missing(cli, tiny, save, batches):
    for frames in (10, 20, 30):
        save(f"in/{frames}.npy", frames)
    cli("decode in -m", tiny)
    Path("in/20.wav").unlink()
    assert "1 written, 2 already done, 0 failed" in cli("decode in -m", tiny).err
    assert cli("decode in -m", tiny).err == "0 written, 3 already done, 0 failed\n"
    assert batches == [[10, 20, 30], [20]]


def test_short_clips_share_batches_of_bounded_size(cli, tiny, save, batches, assert_decodes):
    mels = [save(f"in/{index:02}.npy", 900, index) for index in range(20)]
    cli("decode in -m", tiny)
    assert [len(batch) for batch in batches] == [8, 8, 4]
    assert max(map(sum, batches)) <= BATCH_FRAMES
    for index in (0, 7, 8, 19):
        assert_decodes(f"in/{index:02}.wav", mels[index])


def test_a_clip_that_the_model_refuses_does_not_take_its_batch_along(cli, tiny, save, monkeypatch, files):
    real = Vocoder.decode_features

    def picky(self, clips):
        if any(clip["mel"].shape[1] == 20 for clip in clips):
            raise VocoderError("it overflows.")
        return real(self, clips)

    monkeypatch.setattr(Vocoder, "decode_features", picky)
    for frames in (10, 20, 30):
        save(f"{frames}.npy", frames)
    assert "error: 20.npy: it overflows.\n" in cli("decode . -o out -m", tiny, status=1).err
    assert files("out") == ["10.wav", "30.wav"]


@pytest.mark.parametrize("frames", [10, 4100])
def test_a_failed_device_ends_the_job(cli, tiny, save, monkeypatch, files, frames):
    def lost(self, requests):
        raise DeviceError("the device was lost.")

    monkeypatch.setattr("vocoder.runtime.engine.Engine.run", lost)
    monkeypatch.setattr("vocoder.runtime.engine.Engine.push", lost)
    save("a.npy", frames), save("b.npy", frames)
    assert cli("decode . -m", tiny, status=1).err.count("the device was lost") == 1
    assert files() == ["a.npy", "b.npy"]


@pytest.mark.parametrize(
    "line", ["decode in -o file/out", "decode in/a.npy -o file/a.wav", "mel in -o file/"]
)
def test_a_folder_that_cannot_be_written_stops_the_job_at_once(cli, tiny, save, never_loads, line):
    save("in/a.npy"), save("in/b.npy")
    for name in ("in/a.flac", "in/b.flac"):
        soundfile.write(name, np.zeros(4000), 22050)
    Path("file").touch()
    message = cli(line, "-m", tiny, status=1).err
    assert message.count("it cannot be written") == 1 and "failed" not in message


def test_collisions_are_refused_before_any_work(cli, save, speech, never_loads):
    save("a/x.npy"), save("b/x.npy"), save("a/first.npy")
    message = cli("decode a/first.npy a/x.npy b/x.npy -o out -m starter", status=1).err
    assert f"{Path('a/x.npy')} and {Path('b/x.npy')} would both be written to {Path('out/x.wav')}" in message
    np.save("b/x.npy", np.stack([speech(9)] * 2))
    save("b/x.1.npy")
    assert "would both be written" in cli("decode b -m starter", status=1).err


@pytest.mark.parametrize(
    ("command", "suffix"), [("decode", "npy"), ("mel", "wav"), ("resynth", "wav")], ids=lambda value: value
)
def test_memory_does_not_grow_with_length(cli, tiny, save, monkeypatch, command, suffix):
    def quick(self, pieces):
        for piece in pieces:
            piece.out.fill(0.1)
        return []

    monkeypatch.setattr("vocoder.executors.cpu.executor.CpuExecutor.run_pieces", quick)
    save("a.npy", 80_000)  # 82 MB of samples
    if suffix == "wav":
        cli("decode a.npy -m", tiny)
    tracemalloc.start()
    try:
        cli(command, f"a.{suffix} -m", tiny)
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()
