"""Windows, streams and batches against one whole pass, for every family on both executors."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from vocoder import Vocoder, VocoderError
from vocoder.arrays import snr
from vocoder.mel.speech import speech_like_mel

few = settings(max_examples=5, suppress_health_check=[HealthCheck.function_scoped_fixture])
lengths = st.integers(2, 90)


@pytest.fixture(params=["cpu", pytest.param("vulkan", marks=pytest.mark.vulkan)])
def start(request, monkeypatch):
    if request.param == "vulkan":  # one device for all, which keeps its compiled shaders
        gpu = request.getfixturevalue("gpu")
        monkeypatch.setattr("vocoder.model.open_gpu", lambda request: gpu)
        monkeypatch.setattr(gpu, "close", lambda: None)
    return lambda definition: Vocoder.start(lambda: definition, request.param, "fp32")


@pytest.fixture
def model(start, define, small_case):
    with start(define(small_case)) as started:
        yield started


@pytest.fixture(scope="module")
def starter():
    with Vocoder.load("starter", device="cpu") as loaded:
        yield loaded


def clip(model, frames, start=0):
    return speech_like_mel(model.recipe, start + frames)[:, start:]


def decode(model, mel):
    return model.decode(mel, layout="bands-first", mel_scale="as-is")


def assert_same(whole, parts):
    assert parts.shape == whole.shape and parts.dtype == np.float32
    assert snr(whole, parts) >= 90


@few
@given(frames=lengths, spare=st.integers(8, 30))
def test_windows(model, frames, spare):
    executor = model.engine.executor
    mel = clip(model, frames + executor.context.margin)
    executor.window_frames = 4096
    whole = decode(model, mel)
    executor.window_frames = executor.context.margin + spare
    assert_same(whole, decode(model, mel))


@few
@given(
    pushes=st.lists(st.sampled_from([0, 1, 1, 2, 7, 40]), min_size=1, max_size=9).filter(lambda p: sum(p) > 1)
)
def test_streams(model, pushes):
    mel, stream, parts = clip(model, sum(pushes)), model.stream(mel_scale="as-is"), []
    for end, size in zip(np.cumsum(pushes), pushes, strict=True):
        parts.append(stream.push(mel[:, end - size : end]))
        assert sum(map(len, parts)) == max(0, end * model.recipe.hop - stream.lookahead)
    assert_same(decode(model, mel), np.concatenate([*parts, stream.flush()]))


@few
@given(sizes=st.lists(lengths, min_size=1, max_size=5))
def test_ragged_batches(model, sizes):
    mels = [clip(model, frames, start) for start, frames in enumerate(sizes)]
    for mel, audio in zip(
        mels, model.decode_batch(mels, layout="bands-first", mel_scale="as-is"), strict=True
    ):
        whole = decode(model, mel)
        assert_same(whole, audio)
        assert_same(whole[-50:], audio[-50:])


def test_more_clips_than_one_window_holds(start, define):
    with start(define("vocos, same")) as model:
        mels = [clip(model, 1 + index % 3, index % 7) for index in range(21)]
        expected = [decode(model, mel) for mel in mels]
        for index, audio in enumerate(model.decode_batch(mels * 15, mel_scale="as-is")):
            assert_same(expected[index % 21], audio)


def test_threads_share_a_model(start, define):
    with start(define("hifigan, block 2")) as model, ThreadPoolExecutor(4) as pool:
        mels = [clip(model, 5 + index, index) for index in range(12)]
        for mel, audio in zip(mels, pool.map(model.decode, mels), strict=True):
            assert_same(model.decode(mel), audio)


def test_lengths_make_padding_irrelevant(starter):
    mel = clip(starter, 20)
    batch = np.stack([mel, mel])
    batch[1, :, 12:] = np.nan
    audio = starter.decode(batch, lengths=[20, 12])
    assert_same(starter.decode(mel), audio[0])
    assert_same(starter.decode(mel[:, :12]), audio[1, : 12 * 256])
    assert not audio[1, 12 * 256 :].any()


def test_batch_axes_and_either_layout(starter):
    mel = clip(starter, 9)
    assert_same(starter.decode(mel)[None, None], starter.decode(mel.T[None, None]))
    assert starter.decode_batch([]) == []


def test_too_few_frames(define):
    with Vocoder.start(lambda: define("vocos, center"), "cpu") as model:
        stream = model.stream()
        stream.push(clip(model, 1))
        for attempt in (stream.flush, lambda: model.decode(clip(model, 1))):
            with pytest.raises(VocoderError, match="at least 2 frames, not 1"):
                attempt()


def test_a_refused_push_leaves_the_stream_intact(starter):
    mel, stream = clip(starter, 50), starter.stream()
    first = stream.push(mel[:, :40])
    with pytest.raises(VocoderError, match="frame 40"):
        stream.push(np.full((80, 2), np.nan))
    with pytest.raises(VocoderError, match=r"\[80, frames\]"):
        stream.push(mel[:, 40:].T)
    assert_same(starter.decode(mel), np.concatenate([first, stream.push(mel[:, 40:]), stream.flush()]))
    with pytest.raises(VocoderError, match="flushed"):
        stream.push(mel)


def test_a_closed_model_says_so():
    with Vocoder.load("starter", device="cpu") as model:
        mel = clip(model, 3)
    model.close()
    with pytest.raises(VocoderError, match="closed"):
        model.decode(mel)
