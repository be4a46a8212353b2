"""Many streams at once, their state, and a short look-ahead."""

import runpy
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import soundfile

from vocoder import Vocoder, VocoderError
from vocoder.common.arrays import snr


@pytest.fixture(params=["cpu", pytest.param("vulkan", marks=pytest.mark.vulkan)])
def device(request):
    return request.param


@pytest.fixture
def model(device, define):
    with Vocoder.start(lambda: define("hifigan, block 2"), device, "fp32") as started:
        yield started


@pytest.fixture(scope="module")
def starter():
    with Vocoder.load("starter", device="cpu") as loaded:
        yield loaded


def streamed(stream, mel, size):
    parts = [stream.push(mel[:, start : start + size]) for start in range(0, mel.shape[1], size)]
    return np.concatenate([*parts, stream.flush()], axis=-1)


def spy_on_runs(model, monkeypatch, seconds=0.0):
    runs, real = [], model.engine.executor.run

    def run(pieces):
        runs.append(pieces)
        time.sleep(seconds)
        return real(pieces)

    monkeypatch.setattr(model.engine.executor, "run", run)
    return runs


@pytest.mark.parametrize(
    "device", ["cpu", pytest.param("vulkan", marks=[pytest.mark.vulkan, pytest.mark.slow])]
)
def test_a_stream_that_outlives_its_context_equals_a_whole_decode(define, streaming_model, device):
    with Vocoder.start(lambda: define(streaming_model), device, "fp32") as model:
        graph, step = model.engine.graph, getattr(model.takes, "step", 1)
        frames = model.takes.usable_frames(step * (3 * model.engine.executor.context.margin // step + 20))
        features, stream = model.takes.example_features(frames), model.feature_stream()
        ends = np.cumsum(step * np.random.default_rng(0).choice([0, 1, 1, 2, 3, 11], frames)).clip(max=frames)
        parts = [stream.push(graph.part(features, a, b)) for a, b in pairwise([0, *ends]) if a < frames]
        assert snr(model.decode_features([features])[0], np.vstack([*parts, stream.flush()])) >= 90
        assert model.engine.executor.max_streams  # which a failed probe takes away


@pytest.mark.vulkan
@pytest.mark.matrices
@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "precision", "least"),
    [
        ("bigvgan, odd", "split", 80),
        ("dac, odd", "fp16", 45),
        ("snac", "fp16", 45),
        ("mimi, small", "fp16", 45),
    ],
)
def test_streams_that_share_a_gpus_tiles_keep_their_own_audio(define, name, precision, least):
    with Vocoder.start(lambda: define(name), "vulkan", precision) as model:
        graph, step = model.engine.graph, getattr(model.takes, "step", 1)
        frames = model.takes.usable_frames(step * 30)
        features = model.takes.example_features(frames + 4 * step)
        clips = [graph.part(features, step * late, step * late + frames) for late in range(5)]
        streams, parts = [model.feature_stream() for _ in clips], [[] for _ in clips]
        for start in range(0, frames, 2 * step):
            pushes = (graph.part(clip, start, start + 2 * step) for clip in clips)
            steps = [stream.prepare(push) for stream, push in zip(streams, pushes, strict=True)]
            assert not any(model.engine.push([each.piece for each in steps]))
            for own, each in zip(parts, steps, strict=True):
                own.append(each.finish())
        assert all(each.piece.state for each in steps)
        for whole, stream, own in zip(model.decode_features(clips), streams, parts, strict=True):
            assert snr(whole, np.vstack([*own, stream.flush()])) >= least


def test_past_the_streams_that_fit_one_must_end_before_the_next(define, device, monkeypatch):
    for module in ("cpu.executor", "vulkan.states")[: 1 + (device != "cpu")]:
        monkeypatch.setattr(f"vocoder.executors.{module}.MAX_STATE_BYTES", 200_000)
    with Vocoder.start(lambda: define("hifigan, block 2"), device, "fp32") as model:
        mel, streams = model.takes.example(60), []
        with pytest.raises(VocoderError, match=r"streams are open.*Flush or drop one"):
            for _ in range(100):
                streams.append(model.stream())
                streams[-1].push(mel[:, :30])
        streams.pop()
        streams[0].flush()
        fresh, runs = [model.stream(), model.stream()], spy_on_runs(model, monkeypatch)
        for start in (0, 30):
            model.push_batch(fresh, [mel[:, start : start + 30]] * 2)
        assert all(piece.state for piece in runs[-1])


@pytest.mark.vulkan
def test_a_gpu_whose_states_are_wrong_streams_without_them(define, monkeypatch, empty_cache):
    monkeypatch.setattr("vocoder.executors.vulkan.states.States.copies", lambda *_: [])
    with Vocoder.start(lambda: define("hifigan, block 2"), "vulkan", "fp32") as model:
        mel = model.takes.example(60)
        assert snr(model.decode(mel), streamed(model.stream(), mel, 10)) >= 90


def test_a_batch_takes_streams_of_any_age_and_pushes_of_any_length(model, monkeypatch):
    mels = [model.takes.example(90)[:, start:] for start in (0, 7, 30)]
    streams, done, parts = [model.stream(mel_scale="as-is") for _ in mels], [0] * 3, [[], [], []]
    runs = spy_on_runs(model, monkeypatch)
    for sizes in ([40, 0, 1], [3, 25, 1], [1, 16, 50], [90, 90, 90]):
        pushes = [mel[:, start : start + size] for mel, start, size in zip(mels, done, sizes, strict=True)]
        done = np.add(done, sizes)
        for own, audio in zip(parts, model.push_batch(streams, pushes), strict=True):
            own.append(audio)
    assert len(runs) == 4
    for mel, stream, own in zip(mels, streams, parts, strict=True):
        assert snr(model.decode(mel, mel_scale="as-is"), np.concatenate([*own, stream.flush()])) >= 90


@pytest.mark.parametrize(("value", "message"), [(np.nan, "holds NaN"), (1e38, "overflows")])
def test_a_bad_push_fails_its_own_stream_alone(model, value, message):
    mel, streams = model.takes.example(90), [model.stream(mel_scale="as-is") for _ in range(2)]
    first = model.push_batch(streams, [mel[:, :50]] * 2)
    error, second = model.push_batch(streams, [np.full((80, 20), value), mel[:, 50:70]])
    assert isinstance(error, VocoderError) and message in str(error)
    last = model.push_batch(streams, [mel[:, 50:], mel[:, 70:]])
    for stream, parts in zip(streams, ([first[0], last[0]], [first[1], second, last[1]]), strict=True):
        assert snr(model.decode(mel), np.concatenate([*parts, stream.flush()])) >= 90


def test_a_batch_must_pair_up_this_models_own_streams(starter, define):
    stream, mel = starter.stream(), starter.takes.example(1)
    other = Vocoder.start(lambda: define("hifigan"), "cpu").stream()
    for streams in ([stream], [stream, stream], [stream, other]):
        with pytest.raises(VocoderError, match="push_batch"):
            starter.push_batch(streams, [mel, mel])
    assert starter.push_batch([], []) == []


def test_pushes_from_several_threads_are_joined(model, monkeypatch):
    mels = [model.takes.example(70)[:, start : start + 60] for start in range(6)]
    runs = spy_on_runs(model, monkeypatch, seconds=0.02)
    with ThreadPoolExecutor(6) as pool:
        clips = list(pool.map(lambda mel: streamed(model.stream(mel_scale="as-is"), mel, 10), mels))
    assert max(map(len, runs)) > 1
    for mel, audio in zip(mels, clips, strict=True):
        assert snr(model.decode(mel, mel_scale="as-is"), audio) >= 90


@pytest.mark.parametrize("opened_first", [True, False])
def test_a_long_decode_gives_way_to_a_push(starter, monkeypatch, opened_first):
    mel, stream = starter.takes.example(1500), opened_first and starter.stream()
    monkeypatch.setattr(starter.engine.executor, "chunk_frames", 500)
    expected, runs = starter.decode(mel[:, :300])[:50_000], spy_on_runs(starter, monkeypatch, seconds=0.01)
    with ThreadPoolExecutor(1) as pool:
        decoding = pool.submit(starter.decode, mel)
        while not runs:
            time.sleep(0.001)
        (stream or starter.stream()).push(mel[:, :5])
        assert snr(expected, decoding.result()[:50_000]) >= 90
    assert runs[-1][0].frames > 5 and any(pieces[0].frames == 5 for pieces in runs)


def test_a_stream_goes_on_when_the_device_changes(model):
    mel, stream = model.takes.example(120), model.stream()
    parts = [stream.push(mel[:, start : start + 20]) for start in (0, 20, 40)]
    model.engine._release()
    model.engine._use_cpu()
    assert snr(model.decode(mel), np.concatenate([*parts, streamed(stream, mel[:, 60:], 20)])) >= 90


def test_after_an_hour_a_stream_is_still_exact_in_flat_memory(define):
    with Vocoder.start(lambda: define("oobleck"), "cpu") as model:
        stream, block, sizes = model.stream(), model.takes.example(30), []
        tracemalloc.start()
        for count in (2100, 500):  # an hour at Stable Audio's frame rate. Python's own free lists fill first
            for _ in range(count):
                audio = stream.push(block)
            sizes.append(tracemalloc.get_traced_memory()[0])
        tracemalloc.stop()
        end = np.concatenate([audio, stream.flush()], axis=1)
        assert snr(model.decode(np.tile(block, 8))[:, -end.shape[1] :], end) >= 90
    assert sizes[1] - sizes[0] < block.nbytes * 20


def test_a_longer_look_ahead_costs_less_and_no_error_builds_up(starter):
    mel = np.tile(starter.takes.example(64), 4)
    whole, reached = starter.decode(mel), []
    for milliseconds in (20, 100, 200, 800):
        stream = starter.stream(lookahead_ms=milliseconds)
        assert stream.lookahead == min(int(22.05 * milliseconds), starter.stream().lookahead)
        audio = streamed(stream, mel, 16)
        reached.append([snr(*(x.reshape(4, -1)[part] for x in (whole, audio))) for part in (1, 2)])
    assert reached == sorted(reached) and reached[2][0] > 60 and reached[3][0] >= 90
    assert reached[0][1] == pytest.approx(reached[0][0], abs=1)


def test_a_short_look_ahead_leaves_no_clicks_at_the_joins(starter):
    mel, stream = starter.takes.example(200), starter.stream(lookahead_ms=0)
    error = streamed(stream, mel, 4) - starter.decode(mel)
    joins = np.arange(4, 200, 4) * starter.hop - stream.lookahead
    jumps = np.abs(np.diff(error))
    assert stream.lookahead < 100 and jumps[joins - 1].mean() < 1.5 * jumps[joins - 2].mean()


def test_the_example_serves_its_callers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(Path(__file__).parents[2] / "docs/examples/many_streams.py")
    audio, _ = soundfile.read("streams.wav")
    assert len(audio) == 256 * sum(range(153, 161)) and audio.std() > 0.01


@pytest.mark.parametrize("wrong", [-1, np.nan, "100"])
def test_a_wrong_look_ahead_is_refused(starter, wrong):
    with pytest.raises(VocoderError, match="lookahead_ms"):
        starter.stream(lookahead_ms=wrong)
