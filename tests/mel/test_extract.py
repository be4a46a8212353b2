import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given
from hypothesis import strategies as st

from vocoder.errors import VocoderError
from vocoder.mel.extract import extract, extract_blocks
from vocoder.mel.recipe import MelRecipe
from vocoder.mel.resample import Resampler

UPSTREAM = dict(np.load(Path(__file__).parents[1] / "fixtures/mels/upstream.npz"))
PCM = UPSTREAM.pop("pcm")
AUDIO = PCM / np.float32(32768)


def assert_close(mel, expected, limit=1e-3):
    assert (mel.shape, mel.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(mel, expected, rtol=0, atol=limit)


@pytest.mark.parametrize("name", UPSTREAM)
def test_matches_upstream_on_a_clip_with_digital_silence(recipes, name):
    recipe = recipes[name]
    mel = extract(AUDIO, recipe.sample_rate, recipe)
    assert_close(mel, UPSTREAM[name])
    assert mel.shape[1] == recipe.frames(len(AUDIO))


@pytest.mark.parametrize(
    ("clip", "kind", "name"),
    [
        ("LJ001-0002", "hifigan", "hifigan"),
        ("LJ001-0004", "hifigan", "hifigan"),
        ("libritts_24k", "bigvgan", "bigvgan_24khz"),
        ("libritts_24k", "vocos", "vocos_24khz"),
    ],
)
def test_matches_upstream_on_recordings(data, recipes, clip, kind, name):
    mel = extract(*soundfile.read(data / f"audio/{clip}.wav"), recipes[name])
    assert_close(mel, np.load(data / f"expected/{clip}.{kind}.mel.npy"))


@given(
    cuts=st.lists(st.integers(0, len(AUDIO)), max_size=12),
    name=st.sampled_from(sorted(UPSTREAM)),
    rate=st.sampled_from([22050, 24000]),
)
def test_block_sizes_do_not_matter(recipes, cuts, name, rate):
    blocks = extract_blocks(np.split(AUDIO, sorted(cuts)), rate, recipes[name])
    assert_close(np.concatenate(list(blocks), axis=1), extract(AUDIO, rate, recipes[name]), 1e-5)


def test_a_band_that_holds_no_bin_stays_at_the_floor():
    mel = extract(AUDIO[:999], 16000, MelRecipe(16000, 64, 16, 64, 80, 0, 8000))
    assert mel[0].max() == pytest.approx(np.log(1e-5)) and mel[-1].min() > -10.5


def test_other_rates_are_resampled(recipes):
    recipe = recipes["hifigan"]
    assert_close(extract(AUDIO, 16000, recipe), extract(soxr.resample(AUDIO, 16000, 22050), 22050, recipe))


def test_resampler_keeps_channels_apart():
    stereo = np.stack([AUDIO, -AUDIO[::-1]], axis=1)
    resampler = Resampler(24000, 48000, channels=2)
    joined = np.concatenate([resampler.push(stereo[:100]), resampler.push(stereo[100:]), resampler.flush()])
    assert_close(joined, soxr.resample(stereo, 24000, 48000), 1e-6)


STEREO = np.stack([2 * AUDIO, 0 * AUDIO])


@pytest.mark.parametrize(
    "samples",
    [PCM, PCM.astype(np.int32) << 16, AUDIO.astype(">f8"), AUDIO.tolist(), AUDIO[None], STEREO, STEREO.T],
)
def test_every_form_of_the_same_audio_gives_the_same_mel(recipes, samples):
    assert_close(extract(samples, 22050, recipes["hifigan"]), UPSTREAM["hifigan"])


@pytest.mark.parametrize(("name", "least", "frames"), [("hifigan", 385, 1), ("vocos_24khz", 513, 3)])
def test_the_shortest_audio_is_what_upstream_can_reflect(recipes, name, least, frames):
    recipe = recipes[name]
    assert extract(AUDIO[:least], recipe.sample_rate, recipe).shape[1] == frames
    for length in (0, least - 1):
        with pytest.raises(VocoderError, match=f"take.wav: it is too short.*at least {least} "):
            extract(AUDIO[:length], recipe.sample_rate, recipe, "take.wav")


@pytest.mark.parametrize(
    ("samples", "rate", "message"),
    [
        (np.append(AUDIO, np.nan), 22050, "NaN"),
        (np.zeros((2, 2, 999)), 22050, "shape"),
        (PCM.astype(np.uint8), 22050, "uint8"),
        (np.stack([AUDIO] * 3), 22050, "mel_batch"),
        (PCM.astype(np.float32), 22050, "divide them by 32768"),
        (PCM.astype(np.int32), 22050, "16-bit samples in 32-bit integers"),
        (AUDIO, 1, "sample rate of 1 Hz"),
    ],
)
def test_bad_audio_is_refused(recipes, samples, rate, message):
    with pytest.raises(VocoderError, match=message):
        extract(samples, rate, recipes["hifigan"])


def test_memory_does_not_grow_with_length(recipes):
    def peak(blocks):
        tracemalloc.start()
        for _ in extract_blocks([AUDIO] * blocks, 22050, recipes["hifigan"]):
            pass
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(300) < 1.2 * peak(5)
