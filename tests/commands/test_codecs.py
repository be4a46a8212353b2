import io
import json
import re
from pathlib import Path

import numpy as np
import pytest
import soundfile

from vocoder import Vocoder
from vocoder.common.arrays import snr
from vocoder.executors.vulkan.kernels.fusions import rules
from vocoder.executors.vulkan.kernels.kernel import Target
from vocoder.graph.patterns import rewrite
from vocoder.graph.rules import fuse
from vocoder.loading import sources
from vocoder.loading.definition import ModelSource

FILES = Path(__file__).parents[1] / "fixtures/files"
DAC = FILES / "dac.pth"


@pytest.fixture(scope="module")
def snac(saved):
    return saved("snac")


@pytest.fixture(scope="module")
def wavtokenizer(saved):
    extras = ("dac.discriminators.0.bias", "feature_extractor.encodec.encoder.model.0.conv.conv.bias")
    return saved(
        "wavtokenizer", lambda tensors: tensors.update(dict.fromkeys(extras, np.ones(2, np.float32)))
    )


def read(path):
    return soundfile.read(path, dtype="float32")[0]


def test_dacs_own_checkpoint_needs_no_config_and_is_hashed_once(cli, monkeypatch):
    hashed, real = [], sources.file_digest
    monkeypatch.setattr(sources, "file_digest", lambda path: hashed.append(path) or real(path))
    cli("decode", FILES / "tokens_bare.pt", "-o a.wav --subtype float -m", DAC)
    assert soundfile.info("a.wav").samplerate == 8000 and hashed == [DAC]
    assert snr(np.load(FILES / "dac_audio.npy"), read("a.wav")) >= 70


def test_the_seed_is_part_of_an_output(cli, snac, monkeypatch):
    monkeypatch.setattr("vocoder.jobs.convert.BLOCK_FRAMES", 21)  # so it streams, in blocks that fit no level
    monkeypatch.setattr("vocoder.jobs.pipeline.BLOCK_FRAMES", 21)
    with Vocoder.load(snac) as model:
        levels = model.takes.example(96)
        expected = model.decode(levels, seed=5)
    np.savez("a.npz", fine=levels[2], coarse=levels[0], middle=levels[1])
    line = ("decode a.npz --subtype float -m", snac)
    cli(*line, "--seed 5")
    assert snr(expected, read("a.wav")) >= 90
    assert "already done" in cli(*line, "--seed 5").err
    assert "another input, model or options" in cli(*line, status=1).err


def test_the_seed_is_no_part_of_an_output_without_noise(cli, save, tiny):
    save("a.npy")
    for line in (("decode a.npy -m", tiny), ("decode -o b.wav", FILES / "tokens_bare.pt", "-m", DAC)):
        cli(*line)
        assert "already done" in cli(*line, "--seed 5").err


def test_a_batch_that_fits_two_orders_needs_a_layout(cli, saved, files):
    np.save("a.npy", np.ones((4, 2, 9), int))
    line = ("decode a.npy -m", model := saved("vocos, encodec"))
    assert "a.npy: its shape is (4, 2, 9)" in cli(*line, status=1).err
    for layout, clips in (("codebooks-first", 2), ("batch-first", 4)):
        cli(*line, f"--layout {layout} -o {layout}/")
        assert len(files(layout)) == clips
    cli("bench --frames 4 --batch 2 --seconds 0 -m", model)


def test_a_clip_that_is_too_long_is_named(cli, wavtokenizer, monkeypatch):
    def exhausted(self, pieces):
        raise MemoryError

    np.save("a.npy", np.ones(5000, int))
    assert re.search(r"a\.npy: .*Compare a shorter", cli("compare a.npy -m", wavtokenizer, status=1).err)
    monkeypatch.setattr("vocoder.executors.cpu.executor.CpuExecutor.run_pieces", exhausted)
    assert re.search(r"a\.npy: .*Split the clip", cli("decode a.npy -m", wavtokenizer, status=1).err)


def test_a_long_clip_of_a_whole_clip_model_is_not_cut(cli, wavtokenizer, monkeypatch):
    monkeypatch.setattr("vocoder.jobs.convert.BLOCK_FRAMES", 20)
    monkeypatch.setattr("vocoder.jobs.pipeline.BLOCK_FRAMES", 20)
    with Vocoder.load(wavtokenizer) as model:
        tokens = model.takes.example(90)
        expected = model.decode(tokens)
    np.save("a.npy", tokens[0])
    cli("decode a.npy --subtype float -m", wavtokenizer)
    piped = cli("decode a.npy --subtype float -o - -m", wavtokenizer).out
    for audio in (read("a.wav"), read(io.BytesIO(piped))):
        assert snr(expected, audio) >= 90


def test_a_bad_file_is_named_and_the_rest_go_on(cli, save, files):
    np.save("batch.npy", np.ones((2, 1, 9), np.uint8))
    np.save("range.npy", [[1, 2, 128]])
    save("mel.npy")
    errors = cli("decode . -o out -m", DAC, status=1).err
    assert "range.npy: codebook 0, position 2 holds 128" in errors and "mel.npy: it holds floats" in errors
    assert files("out") == ["batch.0.wav", "batch.1.wav"]


@pytest.mark.parametrize("name", ["tokens_bare.pt", "tokens_levels.pt"])
def test_tokens_need_a_codec(cli, tiny, name):
    assert "a codec's tokens" in cli("decode -o a.wav", FILES / name, "-m", tiny, status=1).err
    advice = cli("decode -o a.wav", FILES / name, status=2).err
    assert "snac_24khz" in advice and "hifigan" not in advice


@pytest.mark.parametrize("command", ["mel", "resynth"])
def test_there_are_no_encoders(cli, command, files, never_loads):
    for name in ("a.wav", "b.wav"):
        soundfile.write(name, np.zeros(4000), 24_000)
    assert cli(command, "a.wav b.wav -m dac_44khz", status=1).err.count("no encoders") == 1  # and no download
    assert files() == ["a.wav", "b.wav"]


def test_stdin_takes_no_tokens(spawn):
    process = spawn("decode", "-", "-m", DAC)
    assert b"this model takes tokens" in process.communicate(b"")[1] and process.returncode == 1


def test_compare_shows_the_fusions(cli, snac, wavtokenizer):
    report = json.loads(cli("compare", FILES / "tokens_levels.pt", "--json --seed 1 -m", snac).out)
    assert report["passed"] and {"snake": 15, "softmax": 1}.items() <= report["paths"][-1]["fusions"].items()
    assert b"softmax x1" in cli("compare -m", wavtokenizer).out


def test_compare_reports_what_the_gpu_really_runs(cli, wavtokenizer, vulkan_device):
    report = json.loads(cli("compare --device vulkan --precision fp32 --json -m", wavtokenizer).out)
    _, naive, fused = report["paths"]
    assert fused["fusions"]["polar FFT"] == 1 and not naive["fusions"]
    # Fusion counts one op for the attention, which packs keys and values and then runs three kernels.
    graph, _ = fuse(ModelSource(wavtokenizer).define().graph)
    graph, _ = rewrite(graph, rules(Target(vulkan_device, "fp32")))
    assert fused["dispatches"] == len(graph.nodes) + 4  # the tokens need no kernel, and the download one


def test_bench(cli, snac, wavtokenizer, monkeypatch):
    monkeypatch.setattr("vocoder.graph.layers.MAX_KEYS", 16)
    report = json.loads(cli("bench --frames 9 --batch 2 --push 3 --seconds 0 --json -m", snac).out)
    assert (report["fused"][0]["frames"], report["stream"]["push_frames"]) == (16, 4)
    table = cli("bench --frames 16 --frames 17 --seconds 0 -m", wavtokenizer).out
    assert b"cannot stream" in table and table.count(b"too long") == 1  # for the naive path


def test_models(monkeypatch, cli):
    facts = json.loads(cli("models snac_44khz --json").out)
    assert facts["tokens"] == {"strides": [8, 4, 2, 1], "codebook_size": 4096, "frame_multiple": 32}
    monkeypatch.setenv("COLUMNS", "120")  # a wider terminal needs no wrapping
    assert re.search(r"vocos-encodec-24khz .* 2, 4, 8 or 16 codebooks of 1024", cli("models").out.decode())
    assert b"1 to 2 codebooks of 128" in cli("models", DAC).out


def test_a_files_lengths_cut_its_tokens(cli):
    np.savez(
        "a.npz",
        codes=np.pad(np.ones((2, 2, 9), int), ((0, 0), (0, 0), (0, 3)), constant_values=-1),
        lengths=[9, 4],
    )
    cli("decode a.npz -m", DAC)
    with Vocoder.load(DAC) as model:
        assert [len(read(f"a.{item}.wav")) for item in (0, 1)] == [model.samples(9), model.samples(4)]
