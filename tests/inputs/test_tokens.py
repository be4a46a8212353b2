"""Tokens as callers pass them: each form gives the features of a clean one, or says what is wrong."""

import re

import numpy as np
import pytest

from vocoder import Vocoder, VocoderError
from vocoder.common.arrays import snr
from vocoder.inputs.codebooks import Codebooks
from vocoder.inputs.kind import InputOptions
from vocoder.inputs.levels import Levels, noise_keys
from vocoder.inputs.mels import Mels
from vocoder.mel.recipe import MelRecipe

SINGLE = Codebooks(24_000, 320, 100, (1,), codebooks_lead=True)
DOUBLE = Codebooks(24_000, 320, 100, (1, 2), codebooks_lead=True)
DAC = Codebooks(44_100, 512, 100, (1, 2, 3))
ENCODEC = Codebooks(24_000, 320, 100, (2, 4), tells_count=True, codebooks_lead=True)
SNAC = Levels(24_000, 512, 100, (4, 2, 1), segment=1, noisy=False)
ATTENTIVE = Levels(24_000, 512, 100, (4, 2, 1), segment=8, noisy=True)
MELS = Mels.of(MelRecipe(22_050, 1024, 256, 1024, 80, 0, 8000))

TOKENS = np.arange(20).reshape(2, 10)
CUBE = np.arange(40).reshape(4, 2, 5)
LEVELS = [[1], [2, 3], [4, 5, 6, 7]]


def features(kind, value, lengths=None, **options):
    return [
        np.vstack(list(clip.read().values())).tolist()
        for clip in kind.batch(value, InputOptions(**options), lengths).clips
    ]


def test_unused_codebooks_are_absent_and_the_count_is_told():
    assert features(DAC, [[5, 6]]) == [[[5, 6], [-1, -1], [-1, -1]]]
    assert features(ENCODEC, [[5], [6]]) == [[[5], [6], [-1], [-1], [0]]]
    assert features(ENCODEC, [[5], [6], [7], [8]]) == [[[5], [6], [7], [8], [1]]]


@pytest.mark.parametrize("dtype", ["i1", "u1", ">i2", "u2", "i4", "u4", "i8", ">u8"])
def test_every_integer_type(dtype):
    assert features(DAC, TOKENS.astype(dtype)) == features(DAC, TOKENS.tolist())
    assert features(SNAC, [np.array(level, dtype) for level in LEVELS]) == features(SNAC, LEVELS)


@pytest.mark.parametrize(
    ("kind", "value", "options", "clips", "shape"),
    [
        (DAC, TOKENS[None], {}, [TOKENS], (1,)),
        (DAC, TOKENS.T, {"layout": "frames-first"}, [TOKENS], ()),
        (DAC, TOKENS[:, None], {}, TOKENS[:, None], (2,)),
        (SINGLE, TOKENS[0], {}, [TOKENS[:1]], ()),
        (SINGLE, TOKENS[None], {}, TOKENS[:, None], (2,)),  # as WavTokenizer gives a batch
        (SINGLE, TOKENS[:, None], {}, TOKENS[:, None], (2,)),  # as transformers does
        (ENCODEC, TOKENS[:, None], {}, [TOKENS], (1,)),  # as Vocos takes one clip
        (ENCODEC, CUBE[:, [0, 1, 0]], {}, CUBE.swapaxes(0, 1)[[0, 1, 0]], (3,)),
        (ENCODEC, CUBE[:3], {}, CUBE[:3], (3,)),
        (ENCODEC, CUBE, {"layout": "codebooks-first"}, CUBE.swapaxes(0, 1), (2,)),
        (ENCODEC, CUBE, {"layout": "batch-first"}, CUBE, (4,)),
        (DOUBLE, TOKENS[:, None], {"layout": "codebooks-first"}, [TOKENS], (1,)),
        (DOUBLE, TOKENS[:1, None], {}, [TOKENS[:1]], (1,)),
        (SINGLE, TOKENS, {}, TOKENS[:, None], (2,)),
        (DAC, {"codes": TOKENS.tolist(), "text_ids": TOKENS[0], "sr": 8000}, {}, [TOKENS], ()),
        (DAC, {"rows": list(TOKENS), "text": "hello"}, {}, [TOKENS], ()),
        (SNAC, {"codes": LEVELS, "sr": np.array(8000)}, {}, [LEVELS], ()),
        (SNAC, [[level, level] for level in LEVELS], {}, [LEVELS, LEVELS], (2,)),
        (SNAC, dict(zip(("top", "mid", "low"), LEVELS, strict=True)), {}, [LEVELS], ()),
    ],
)
def test_arrangements(kind, value, options, clips, shape):
    assert features(kind, value, **options) == [features(kind, clip)[0] for clip in clips]
    assert kind.batch(value, InputOptions(**options)).shape == shape


def test_coarse_levels_repeat():
    assert features(SNAC, LEVELS) == [[[1, 1, 1, 1], [2, 2, 3, 3], [4, 5, 6, 7]]]


@pytest.mark.parametrize(
    ("kind", "value", "options", "message"),
    [
        (DAC, [[1, 2, 3], [4, 100, -1]], {}, "codebook 1, position 1 holds 100, but tokens run from 0 to 99"),
        (DAC, [[[1, 2]], [[3, -1]]], {}, "item 1: codebook 0, position 1 holds -1"),
        (DAC, np.array([[1 << 63]], np.uint64), {}, f"holds {1 << 63}"),
        (SNAC, [[1], [2, 300], [4, 5, 6, 7]], {}, "level 1, position 1 holds 300"),
        (DAC, TOKENS.astype(np.float32), {}, "floats, as a mel does"),
        (SNAC, np.zeros((80, 9), np.float32), {}, "floats, as a mel does"),
        (DAC, TOKENS > 3, {}, "type bool"),
        (MELS, TOKENS, {}, "a codec's tokens"),
        (MELS, list(map(np.array, LEVELS)), {}, "a codec's tokens"),
        (DAC, TOKENS.T, {}, 'layout="frames-first"'),
        (DAC, TOKENS[0], {}, "(10,), but the model takes [codebooks, frames] with 1 to 3 codebooks"),
        (DAC, np.zeros((1, 4, 10), int), {}, "1 to 3 codebooks"),
        (SINGLE, TOKENS[:1].T, {}, "with 1 codebook. If the frames come first"),
        (SINGLE, TOKENS[:1].T[None], {}, "or frames-first for"),
        (ENCODEC, CUBE.swapaxes(1, 2), {}, "or frames-first for"),
        (ENCODEC, CUBE, {}, '"codebooks-first" for [codebooks, batch, frames]'),
        (ENCODEC, CUBE[:2], {}, "or batch-first for"),
        (DOUBLE, TOKENS[:, None], {}, "fits two orders"),
        (DOUBLE, TOKENS[None], {}, "fits two orders"),
        (DAC, TOKENS, {"layout": "frames-first"}, 'drop layout="frames-first"'),
        (MELS, np.zeros((80, 9)), {"layout": "batch-first"}, "is for tokens"),
        (SINGLE, {"codes": TOKENS / 1, "text_ids": TOKENS[0]}, {}, "floats"),
        (DAC, {"a": TOKENS, "b": TOKENS}, {}, "tokens: the model takes one array"),
        (ENCODEC, TOKENS[:1], {}, "2 or 4 codebooks"),
        (DAC, TOKENS[:, :0], {}, "empty"),
        (SNAC, LEVELS[::-1], {}, "coarse to fine, with lengths in the ratio 1 : 2 : 4"),
        (SNAC, LEVELS[:2], {}, "a list of 2"),
        (SNAC, [1, 2, 3], {}, "shapes (), (), ()"),
        (SNAC, np.zeros((3, 4), int), {}, "one array of shape (3, 4)"),
        (SNAC, LEVELS, {"lengths": [3]}, "whole tokens of every level"),
        (ATTENTIVE, LEVELS, {}, "whole attention segments, which take a multiple of 8"),
        (DAC, TOKENS, {"mel_scale": "db"}, "no mel scale"),
        (DAC, TOKENS, {"layout": "sideways"}, "not a layout"),
        (SNAC, LEVELS, {"seed": -1}, "seed"),
        (SNAC, LEVELS, {"seed": 0.5}, "seed"),
    ],
)
def test_mistakes_are_refused_with_their_cause(kind, value, options, message):
    with pytest.raises(VocoderError, match=re.escape(message)):
        features(kind, value, **options)


def test_a_refused_push_changes_nothing():
    feed, whole = ATTENTIVE.feed(InputOptions(seed=3)), [level * 2 for level in LEVELS]
    first = feed.accept(LEVELS, 0)
    with pytest.raises(VocoderError, match="level 1, position 3 holds 100"):
        feed.accept([[1], [2, 100], [4, 5, 6, 7]], 4)
    with pytest.raises(VocoderError, match="multiple of 8"):
        feed.check_end(4)
    parts = [first, feed.accept([[], [], []], 4), feed.accept([[level] for level in LEVELS], 4)]
    feed.check_end(8)
    assert [np.hstack([np.vstack(list(part.values())) for part in parts]).tolist()] == features(
        ATTENTIVE, whole, seed=3
    )


@pytest.mark.parametrize(("push", "message"), [(TOKENS[:1], "began with 2"), ([TOKENS] * 2, "one clip")])
def test_a_stream_keeps_its_shape(push, message):
    feed = DAC.feed(InputOptions())
    feed.accept(TOKENS, 0)
    with pytest.raises(VocoderError, match=message):
        feed.accept(push, 10)


def test_noise_keys_never_repeat():
    keys = np.hstack([noise_keys(seed, 0, 5000) for seed in (0, 1, (1 << 64) - 1)])
    assert keys.max() < 1 << 24 and np.unique(keys, axis=1).shape == (2, 15_000)
    assert np.array_equal(noise_keys(1, 2040, 20), keys[:, 7040:7060])
    # SplitMix64's first output from a state of zero is 0xE220A8397B1DCDAF.
    assert noise_keys(0, 1, 1).tolist() == [[0x7B1DCD], [0xE220A8]]


def test_lengths_make_padding_irrelevant(define, small_codec):
    with Vocoder.start(lambda: define(small_codec), "cpu") as model:
        batch = model.takes.example(16, (2,))
        for array in batch if isinstance(batch, list) else [batch]:
            array[1, ..., array.shape[-1] // 2 :] = -100
        for frames, audio in zip(
            (16, 8), model.decode(batch, lengths=[16, 8], layout="batch-first"), strict=True
        ):
            alone = model.decode(model.takes.example(frames))
            assert snr(alone, audio[: len(alone)]) >= 90 and not audio[len(alone) :].any()
        with pytest.raises(VocoderError, match="no encoders"):
            model.mel(np.zeros(4000, np.float32), 24_000)
