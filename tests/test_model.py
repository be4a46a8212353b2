"""Chunks, streams and batches against one whole pass, for every family on both executors."""

from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise, product

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from vocoder import Vocoder, VocoderError
from vocoder.common.arrays import snr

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
def model(start, define, plain_model):
    with start(define(plain_model)) as started:
        yield started


@pytest.fixture
def streamer(start, define, plain_streaming_model):
    with start(define(plain_streaming_model)) as started:
        yield started


@pytest.fixture(scope="module")
def starter():
    with Vocoder.load("starter", device="cpu") as loaded:
        yield loaded


def clip(model, frames, start=0):
    """An input of at least this many frames. Each `start` gives another."""
    start, frames = model.takes.usable_frames(start), model.takes.usable_frames(frames)
    return part(model, model.takes.example(start + frames), start, start + frames)


def part(model, whole, start, stop):
    if isinstance(whole, list):
        return [level[start // n : stop // n] for level, n in zip(whole, model.takes.strides, strict=True)]
    return whole[:, start:stop]


def decode(model, mel):
    return model.decode(mel, layout="bands-first", mel_scale="as-is")


def assert_same(whole, parts):
    assert parts.shape == whole.shape and parts.dtype == np.float32
    assert snr(whole, parts) >= 90


@few
@given(frames=lengths, spare=st.integers(8, 30))
def test_chunks(streamer, frames, spare):
    executor = streamer.engine.executor
    mel = clip(streamer, frames + executor.context.margin)
    executor.chunk_frames = 4096
    whole = decode(streamer, mel)
    executor.chunk_frames = executor.context.margin + spare
    assert_same(whole, decode(streamer, mel))


@few
@given(
    pushes=st.lists(st.sampled_from([0, 1, 1, 2, 7, 40]), min_size=1, max_size=9).filter(lambda p: sum(p) > 1)
)
def test_streams(streamer, pushes):
    model, takes = streamer, streamer.takes
    ends = [end * getattr(takes, "step", 1) for end in np.cumsum(pushes)]
    ends.append(takes.usable_frames(ends[-1]))
    mel, stream, parts = clip(model, ends[-1]), model.stream(mel_scale="as-is"), []
    for start, end in pairwise([0, *ends]):
        parts.append(stream.push(part(model, mel, start, end)))
        assert sum(map(len, parts)) == max(0, end * model.hop - stream.lookahead)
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


def test_more_clips_than_one_chunk_holds(start, define):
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


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda mel: np.where(np.arange(40) == 7, np.nan, mel), "frame 7 holds NaN"),
        (lambda mel: 20 * mel, "decibels"),
    ],
)
def test_a_mel_is_refused_and_the_model_goes_on(start, define, spoil, message):
    with start(define("hifigan, block 2")) as model:
        mel = model.takes.example(40)
        expected = model.decode(mel)
        for bad in (spoil(mel), np.stack([mel, spoil(mel)]), spoil(mel).astype(float)):
            with pytest.raises(VocoderError, match=message):
                model.decode(bad)
        assert np.array_equal(model.decode(mel), expected)


@pytest.mark.parametrize("name", ["dac, odd", "wavtokenizer"])
def test_a_token_is_refused_and_the_model_goes_on(start, define, name):
    with start(define(name)) as model:
        tokens = model.takes.example(12)
        expected = model.decode(tokens)
        for token in (-1, model.takes.size, 1 << 31, 1 << 62):
            bad = tokens.copy()
            bad[0, 7] = token
            with pytest.raises(VocoderError, match=f"position 7 holds {token},"):
                model.decode(bad)
            with pytest.raises(VocoderError, match=f"position 7 holds {token},"):
                model.decode_batch([tokens, bad])
        assert np.array_equal(model.decode(tokens), expected)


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


def test_a_push_that_fails_on_the_device_does_not_shift_the_noise(define, monkeypatch):
    with Vocoder.start(lambda: define("snac"), "cpu") as model:
        levels, stream = clip(model, 64), model.stream()
        with monkeypatch.context() as patch, pytest.raises(VocoderError, match="overflows"):
            patch.setattr(model.engine.executor, "run", lambda requests: requests)
            stream.push(part(model, levels, 0, 4))
        assert_same(model.decode(levels), np.concatenate([stream.push(levels), stream.flush()]))


@pytest.mark.parametrize(("name", "error"), [("wavtokenizer", VocoderError), ("dac, odd", MemoryError)])
def test_no_room_for_the_audio_is_explained_where_clips_are_decoded_whole(define, monkeypatch, name, error):
    with Vocoder.start(lambda: define(name), "cpu") as model:
        tokens = model.takes.example(4)
        monkeypatch.setattr(model, "samples", lambda frames: 1 << 58)
        for decode in (
            model.decode,
            lambda x: model.decode(x, lengths=[4]),
            lambda x: model.decode_batch([x]),
        ):
            with pytest.raises(error):
                decode(tokens)


def test_a_closed_model_says_so():
    with Vocoder.load("starter", device="cpu") as model:
        mel = clip(model, 3)
    model.close()
    with pytest.raises(VocoderError, match="closed"):
        model.decode(mel)


def test_a_whole_clip_model_refuses_to_stream_or_to_be_chunked(start, define):
    with start(define("wavtokenizer")) as model:
        with pytest.raises(VocoderError, match=r"cannot stream.*attention"):
            model.stream()
        executor = model.engine.executor
        executor.chunk_frames = 64 + executor.context.overhang
        assert model.max_frames == (64 if model.engine.gpu else None)
        assert len(model.decode(clip(model, 64))) == 64 * model.hop
        with pytest.raises(VocoderError, match=r"whole.* 64 frames at most"):
            model.decode(clip(model, 65))


def test_noise_follows_the_seed_on_every_path(start, define):
    with start(define("snac")) as model, Vocoder.start(lambda: define("snac"), "cpu") as reference:
        levels = clip(model, 64)
        audio, stream = model.decode(levels, seed=7), model.stream(seed=7)
        assert_same(reference.decode(levels, seed=7), audio)
        assert_same(audio, model.decode_batch([clip(model, 8), levels], seed=7)[1])
        parts = [stream.push(part(model, levels, first, first + 4)) for first in range(0, 64, 4)]
        assert_same(audio, np.concatenate([*parts, stream.flush()]))
        assert_same(model.decode(levels, seed=0), model.decode(levels))
        assert snr(audio, model.decode(levels)) < 20


@pytest.mark.parametrize("name", ["dac, odd", "vocos, encodec"])
def test_a_batch_may_mix_numbers_of_codebooks(start, define, name):
    with start(define(name)) as model:
        clips = [clip(model, 9)[:count] for count in (4, 2, 16)]
        together = model.decode_batch(clips)
        for tokens, audio in zip(clips, together, strict=True):
            assert_same(model.decode(tokens), audio)
        assert snr(together[0], together[1]) < 20


def test_a_batch_of_recordings_gets_a_mel_each(starter):
    audio = np.random.default_rng(0).uniform(-0.3, 0.3, (3, 4000)).astype(np.float32)
    for clips in (audio, [audio[0], audio[1, :999]]):
        for samples, mel in zip(clips, starter.mel_batch(clips, 16_000), strict=True):
            assert np.array_equal(mel, starter.mel(samples, 16_000))


@pytest.mark.parametrize("padding", [0, -100, -np.inf])
def test_trailing_padding_becomes_silence(starter, padding):
    mel = clip(starter, 20)
    padded = np.pad(mel, ((0, 0), (0, 9)), constant_values=padding)
    for audio in (
        starter.decode(np.stack([clip(starter, 29), padded]))[1],
        *starter.decode_batch([padded.T]),
    ):
        assert_same(starter.decode(mel), audio[: 20 * 256])
        assert audio[20 * 256 :].tolist() == [0] * 9 * 256


def test_zeros_are_decoded_as_given_in_a_stream_as_is_or_on_their_own(starter):
    padded, stream = np.pad(clip(starter, 40), ((0, 0), (0, 4))), starter.stream()
    as_is = starter.decode(padded, mel_scale="as-is")
    assert as_is[-256:].std() > 0.01 and starter.decode(np.zeros((80, 88))).std() > 0.01
    assert_same(as_is, np.concatenate([stream.push(padded), stream.flush()]))


def test_a_model_with_two_channels(seeded):
    def second_alone(tensors):
        tensors.update({name: value[1:] for name, value in tensors.items() if name.startswith("conv_post")})

    shape = {"upsample_initial_channel": 16}
    folder, second = (
        seeded("tts-hifigan-ljspeech", *edit, out_channels=2, **shape) for edit in ((), [second_alone])
    )
    with (
        Vocoder.load(folder, device="cpu") as stereo,
        Vocoder.load(second, settings={"out_channels": 1}) as mono,
    ):
        mel, stream = clip(stereo, 30), stereo.stream()
        audio = stereo.decode(mel)
        assert stereo.channels == len(audio) == 2 and snr(audio[0], audio[1]) < 10
        assert_same(mono.decode(mel), audio[1])
        assert_same(np.stack([audio] * 3), stereo.decode(np.stack([mel] * 3)))
        assert_same(audio, stereo.decode_batch([mel])[0])
        assert_same(audio, np.hstack([stream.push(mel[:, :20]), stream.push(mel[:, 20:]), stream.flush()]))


def test_a_value_that_is_not_finite_is_refused_wherever_it_lies(start, define, small_mel_model):
    with start(define(small_mel_model)) as model:
        for value, frame, scale in product([np.nan, np.inf, -np.inf], [0, 1, 9], ["auto", "as-is"]):
            mels = model.takes.example(10, (2,))
            mels[1, 5, frame] = value
            with pytest.raises(VocoderError, match=f"item 1: frame {frame} holds NaN or infinity"):
                model.decode(mels, layout="bands-first", mel_scale=scale)
