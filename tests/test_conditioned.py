"""Models with a harmonic source, a style or a speaker, from their files to audio."""

import json
from itertools import pairwise

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from vocoder import Vocoder, VocoderError
from vocoder.common.arrays import snr
from vocoder.graph import layers
from vocoder.graph.node import Graph, graph_input
from vocoder.inputs.harmonics import Harmonics, SourcedGraph, polar_stft
from vocoder.loading.definition import Definition
from vocoder.runtime.source import with_source

RATE, HOLD = 24_000, 120
GAINS = np.array([1.0, -0.7, 0.4], np.float32)
COSYVOICE = """
sample_rate: 24000
__set_seed1: !apply:random.seed [1986]
hift: !new:cosyvoice.hifigan.generator.HiFTGenerator
    base_channels: 20
    sampling_rate: !ref <sample_rate>
    upsample_rates: [2, 3]
    upsample_kernel_sizes: [4, 7]
    istft_params: {n_fft: 16, hop_len: 4}
    resblock_kernel_sizes: [3]
    resblock_dilation_sizes: [[2]]
    source_resblock_kernel_sizes: [3, 3]
    source_resblock_dilation_sizes: [[2], [2]]
    f0_predictor: !new:cosyvoice.hifigan.f0_predictor.ConvRNNF0Predictor
        cond_channels: 12
feat_extractor: !name:matcha.utils.audio.mel_spectrogram
    {n_fft: 1920, num_mels: 80, sampling_rate: !ref <sample_rate> , hop_size: 24, win_size: 1920, fmin: 0,
    fmax: 8000, center: False}
"""


@pytest.fixture
def hift(define):
    with Vocoder.start(lambda: define("hift"), "cpu") as model:
        yield model


@pytest.fixture
def source_of(define):
    """Makes a model whose audio is its source, and whose pitch is its input."""

    def start(interpolated, gains=GAINS, voiced_noise=0.0):
        pitch = graph_input(1, "mel")
        harmonics = Harmonics(gains, 0.1, RATE, HOLD, interpolated, voiced_noise=voiced_noise)
        output = graph_input(1, "source", rate=HOLD) + silent(pitch)
        graph = SourcedGraph(output, harmonics, Graph(pitch * 1.0))
        return Vocoder.start(lambda: Definition("source", define("hift").architecture, graph, ""), "cpu")

    def silent(x):
        return layers.depthwise_transposed(x, np.zeros((1, 1, HOLD), np.float32), HOLD)

    return start


def glide(frames):
    return (200 + 90 * np.sin(np.arange(frames) / 7)).astype(np.float32)[None]


def test_an_interpolated_source_equals_its_formula(source_of):
    pitch = glide(300)
    turns = np.interp((np.arange(300 * HOLD) + 0.5) / HOLD - 0.5, range(300), np.cumsum(pitch, dtype=float))
    mix = sum(gain * np.sin(2 * np.pi * (h + 1) * turns * HOLD / RATE) for h, gain in enumerate(GAINS))
    [audio] = source_of(interpolated=True).decode_features([{"mel": pitch}])
    assert snr(np.tanh(0.1 * mix + 0.1), audio[:, 0]) > 110


def test_a_source_can_come_as_its_magnitudes_and_phases(source_of):
    [samples] = (plain := source_of(interpolated=True, voiced_noise=0.003)).decode_features(
        [{"mel": glide(40)}]
    )
    graph = SourcedGraph(plain._source.graph.output, plain._source.graph.harmonics, stft=(20, 5))
    made = with_source(graph, {"mel": glide(40), "f0": glide(40)}, 1)["source"]
    expected = polar_stft(samples.T, 20, 5)
    ours, theirs = (x[:11] * np.exp(1j * x[11:]) for x in (made, expected))
    assert np.abs(ours - theirs).max() < 1e-5 and np.array_equal(made[11], expected[11])


def test_a_streamed_phase_is_exact_after_an_hour(source_of):
    """Overtones begin at a random phase, so this has only the fundamental."""
    frames, stream = 3600 * RATE // HOLD, source_of(False, GAINS[:1]).feature_stream()
    pitch = glide(frames)
    for start in range(0, frames, 4000):
        audio = stream.push({"mel": pitch[:, start : start + 4000]})
    turns = pitch[0, :-4000].sum(dtype=float) * HOLD + np.cumsum(pitch[0, -4000:].repeat(HOLD), dtype=float)
    assert snr(np.tanh(0.1 * np.sin(2 * np.pi * turns / RATE) + 0.1), audio[:, 0]) > 110


def test_the_noise_has_the_level_of_every_harmonics_own(source_of):
    model = source_of(interpolated=False, voiced_noise=0.003)
    [unvoiced], [voiced] = (model.decode_features([{"mel": x}]) for x in (0 * glide(400), glide(400)))
    [clean] = source_of(interpolated=False).decode_features([{"mel": glide(400)}])
    assert np.arctanh(unvoiced).std() == pytest.approx(0.1 / 3 * np.linalg.norm(GAINS), rel=0.02)
    assert (np.arctanh(voiced) - np.arctanh(clean)).std() == pytest.approx(
        0.003 * np.linalg.norm(GAINS), rel=0.02
    )


def test_a_long_stream_has_the_phase_and_the_noise_of_a_whole_decode(hift):
    mel, stream = np.tile(hift.takes.example(500), 40), hift.stream(seed=3, mel_scale="as-is")
    ends = np.cumsum(np.random.default_rng(0).integers(400, size=90))
    parts = [stream.push(mel[:, a:b]) for a, b in pairwise([0, *ends, mel.shape[1]])]
    whole = hift.decode(mel, seed=3, mel_scale="as-is")
    assert snr(whole, np.concatenate([*parts, stream.flush()])) >= 90
    assert snr(whole, hift.decode(mel, mel_scale="as-is")) < 40


@pytest.mark.vulkan
def test_a_gpu_makes_the_cpus_source_and_keeps_it_in_a_stream(hift, define):
    mel = hift.takes.example(200)
    with Vocoder.start(lambda: define("hift"), "vulkan", "fp32") as model:
        whole, stream = model.decode(mel), model.stream()
        parts = [stream.push(mel[:, start : start + 50]) for start in range(0, 200, 50)]
        assert snr(whole, np.concatenate([*parts, stream.flush()])) >= 90
    assert snr(hift.decode(mel), whole) >= 70


def test_a_push_that_fails_leaves_the_source_as_it_was(hift, monkeypatch):
    mel, stream = hift.takes.example(60), hift.stream(mel_scale="as-is")
    first = stream.push(mel[:, :30])
    with monkeypatch.context() as patch, pytest.raises(VocoderError, match="overflows"):
        patch.setattr(hift.engine.executor, "run", lambda requests: requests)
        stream.push(mel[:, 30:])
    audio = np.concatenate([first, stream.push(mel[:, 30:]), stream.flush()])
    assert snr(hift.decode(mel, mel_scale="as-is"), audio) >= 90


@pytest.mark.parametrize(("file", "prefix"), [("hift.pt", "generator."), ("s3gen.safetensors", "mel2wav.")])
def test_hift_loads_as_cosyvoice_and_chatterbox_store_it(hift, saved, tmp_path, file, prefix):
    tensors = {prefix + name: x for name, x in load_file(saved("hift") / "model.safetensors").items()}
    save_file(tensors | {"flow.encoder.weight": GAINS}, tmp_path / file)
    (tmp_path / "cosyvoice2.yaml").write_text(COSYVOICE)
    if file == "hift.pt":
        (tmp_path / "config.json").write_text("{}")
    with Vocoder.load(tmp_path / file, device="cpu") as model:
        mel = model.takes.example(30)
        assert model.recipe == hift.recipe and np.array_equal(model.decode(mel), hift.decode(mel))


def test_a_causal_hift_is_refused(tmp_path):
    (tmp_path / "cosyvoice.yaml").write_text(COSYVOICE.replace(".HiFTGenerator", ".CausalHiFTGenerator"))
    (tmp_path / "hift.pt").touch()
    with pytest.raises(VocoderError, match="CausalHiFTGenerator"):
        Vocoder.load(tmp_path / "hift.pt", device="cpu")


def test_styletts_loads_from_a_whole_checkpoint_and_checks_its_inputs(saved, tmp_path):
    folder = saved("styletts")
    tensors = {f"net.decoder.module.{k}": x for k, x in load_file(folder / "model.safetensors").items()}
    save_file(tensors | {"net.bert.module.weight": GAINS}, tmp_path / "epoch.safetensors")
    config = json.loads((folder / "config.json").read_text())
    config = {"model_params": config | {"decoder": config["istftnet"] | {"type": "istftnet"}}}
    with Vocoder.load(tmp_path / "epoch.safetensors", config=config, device="cpu") as model:
        text, inputs = model.takes.example(9), model.takes.example_inputs(9)
        audio = model.decode(text, inputs=inputs)
        assert audio.shape == (9 * model.hop,) and snr(audio, model.decode(text, inputs=inputs, seed=1)) < 40
        shorter = {"f0": inputs["f0"][:, :10], "energy": inputs["energy"][:, :10]}
        batch = model.decode(np.stack([text, text]), inputs=inputs, lengths=[9, 5])
        assert snr(audio, batch[0]) >= 90
        assert snr(model.decode(text[:, :5], inputs=inputs | shorter), batch[1, : 5 * model.hop]) >= 90
        for wrong, message in (
            (inputs | shorter, r"`f0` is float32 \[1, 10\], but must be floats of shape \[18\]"),
            ({"style": inputs["style"]}, "also needs `f0`"),
            (inputs | {"energy": inputs["energy"] * np.nan}, "`energy`.* NaN"),
        ):
            with pytest.raises(VocoderError, match=message):
                model.decode(text, inputs=wrong)


def test_oobleck_streams_in_stereo(define):
    with Vocoder.start(lambda: define("oobleck"), "cpu") as model:
        latents, stream = model.takes.example(90), model.stream()
        parts = [stream.push(latents[:, start : start + 7]) for start in range(0, 90, 7)]
        audio = model.decode(latents)
        assert audio.shape == (2, 90 * model.hop) and snr(audio, np.hstack([*parts, stream.flush()])) >= 90
