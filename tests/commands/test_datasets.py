"""`--format`, the manifest, `--json` and the progress bar of a folder job."""

import json
from pathlib import Path

import numpy as np
import pytest
import soundfile

from vocoder import Vocoder
from vocoder.commands.progress import Estimate
from vocoder.errors import DeviceError
from vocoder.formats import atomic
from vocoder.jobs import manifest
from vocoder.jobs.report import Advanced, Skipped, Started

PLAIN = "mel in -m starter --format npy -o out"


@pytest.fixture
def recordings():
    Path("in/s").mkdir(parents=True)
    for seed, name in enumerate(("in/a.wav", "in/s/b.wav")):
        soundfile.write(name, np.random.default_rng(seed).uniform(-0.3, 0.3, 9000), 22050)


def test_a_folder_becomes_flac_and_resumes(cli, tiny, save, assert_decodes, files):
    mel = save("in/s/a.npy")
    cli("decode in --format flac -m", tiny)
    assert "already done" in cli("decode in --format flac -m", tiny).err
    cli("resynth in --format flac -o out -m", tiny)
    assert files() == ["in/s/a.flac", "in/s/a.npy", "out/s/a.resynth.flac"]
    assert soundfile.info("out/s/a.resynth.flac").format == "FLAC"
    assert_decodes("in/s/a.flac", mel)


def test_plain_mels_resume_from_the_manifest_after_a_move(cli, recordings, model, files):
    cli(PLAIN)
    assert files("out") == [manifest.NAME, "a.npy", "s/b.npy"]
    assert np.array_equal(np.load("out/a.npy"), model.mel(*soundfile.read("in/a.wav", dtype="float32")))
    Path("out").rename("moved")
    Path("moved/a.npy").unlink()
    assert "1 written, 1 already done" in cli(PLAIN.replace("out", "moved")).err
    assert len(Path("moved", manifest.NAME).read_text().splitlines()) == 2


def test_a_plain_mel_of_another_recipe_is_replaced_only_on_request(cli, recordings):
    cli(PLAIN)
    other = PLAIN.replace("starter", "vocos-mel-24khz")
    assert cli(other, status=1).err.count("another input, model or options") == 2
    cli(other, "--overwrite")
    assert len(np.load("out/a.npy")) == 100 and "2 already done" in cli(other).err


@pytest.mark.parametrize("length", [0, 3, 9, 60, -10])
def test_a_plain_mel_that_is_cut_short_is_redone(cli, recordings, length):
    cli(PLAIN)
    whole = Path("out/a.npy").read_bytes()
    Path("out/a.npy").write_bytes(whole[:length])
    assert "1 written, 1 already done" in cli(PLAIN).err
    assert Path("out/a.npy").read_bytes() == whole


@pytest.mark.parametrize("listed", [True, False])
def test_an_array_that_is_not_ours_is_kept(cli, recordings, listed):
    cli(PLAIN)
    np.save("out/a.npy", theirs := np.load("out/a.npy") + 1)
    if not listed:
        Path("out", manifest.NAME).unlink()
    assert f"{Path('out/a.npy')}: this file exists" in cli(PLAIN, status=1).err
    assert np.array_equal(np.load("out/a.npy"), theirs)


def test_a_crash_around_the_manifest_loses_nothing(cli, recordings, monkeypatch):
    def crash(partial, path, real=atomic._publish_if_free):
        real(partial, path)
        raise SystemExit(9)

    with monkeypatch.context() as patch:
        patch.setattr(atomic, "_publish_if_free", crash)
        cli(PLAIN, status=9)
    with Path("out", manifest.NAME).open("a") as file:
        file.write('{"file": "s/b.n')
    assert "1 written, 1 already done" in cli(PLAIN).err
    assert "2 already done" in cli(PLAIN).err


def test_json_lists_each_outcome_in_the_order_of_the_inputs(cli, tiny, save, speech):
    save("in/a.npy"), save("in/d.npy", 4100)
    cli("decode in/a.npy -m", tiny)
    np.save("in/b.npy", np.stack([speech(9)] * 2))
    Path("in/c.npy").touch(), Path("in/e.txt").touch()
    entries = json.loads(cli("decode in --json -m", tiny, status=1).out)["files"]
    assert [
        (Path(x["input"]).name, x["outcome"], x["output"] and Path(x["output"]).name) for x in entries
    ] == [
        ("a.npy", "already done", "a.wav"),
        ("b.npy", "written", "b.0.wav"),
        ("b.npy", "written", "b.1.wav"),
        ("c.npy", "failed", None),
        ("d.npy", "written", "d.wav"),
        ("e.txt", "passed over", None),
    ]
    assert entries[1]["seconds"] == 9 * 256 / 22050 and "the file is empty" in entries[3]["error"]


def test_json_says_what_ended_a_job(cli, tiny, save, monkeypatch):
    def lost(self, requests):
        raise DeviceError("the device was lost.")

    monkeypatch.setattr("vocoder.runtime.engine.Engine.run", lost)
    save("a.npy")
    assert json.loads(cli("decode a.npy --json -m", tiny, status=1).out) == {
        "files": [{"input": "a.npy", "outcome": "not reached", "output": None}],
        "error": "the device was lost.",
    }


def test_a_slow_model_on_the_cpu_finishes_files_as_it_goes(cli, tiny, save, monkeypatch, assert_decodes):
    sizes, real = [], Vocoder.decode_features
    monkeypatch.setattr(Vocoder, "decode_features", lambda self, x: sizes.append(len(x)) or real(self, x))
    monkeypatch.setattr("vocoder.jobs.pipeline._STEP_FLOPS", 1)
    mels = [save(f"{index}.npy", 20, index) for index in range(3)]
    cli("decode . -m", tiny)
    assert sizes == [1, 1, 1]
    assert_decodes("2.wav", mels[2])


def test_the_estimate_goes_by_size_and_ignores_loading_and_finished_files():
    sources = [Path(name) for name in "abcd"]
    for source, size in zip(sources, (5000, 100, 300, 600), strict=True):
        source.write_bytes(bytes(size))
    now = 0
    estimate = Estimate(sources, lambda: now)
    estimate.add(Skipped(sources[0], Path()))
    estimate.add(Advanced(sources[0]))
    now = 30
    estimate.add(Started("model", None, "cpu", "fp32", ()))
    assert (estimate.files, estimate.seconds_left) == (1, None)
    now = 32
    estimate.add(Advanced(sources[1]))
    assert (estimate.files, estimate.seconds_left) == (2, 18)
    now = 35
    assert estimate.seconds_left == 15
    estimate.add(Advanced(sources[2], 0.5))
    assert (estimate.files, estimate.seconds_left) == (2, 15)
