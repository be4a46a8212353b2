import json
from pathlib import Path

import numpy as np
import pytest
import soxr
from scipy import stats

from tools.fixtures.distances import PATH, pair
from vocoder.evaluation.ranking import Difference
from vocoder.evaluation.scores import SCORES, Band, measure, quiet_packages
from vocoder.listening.spectrogram import levels

RATE = 22050


def scores(real, made, keys=("log_mel", "stft"), rates=(RATE, RATE)):
    wanted = [score for score in SCORES if score.key in keys]
    with quiet_packages():
        found = measure(wanted, real, rates[0], made, rates[1], Band.common_to(rates))
    return [found[key] for key in keys]


@pytest.fixture
def noisy(spoken):
    return spoken + 0.01 * np.random.default_rng(0).standard_normal(len(spoken), np.float32)


@pytest.mark.parametrize("case", json.loads(Path(PATH).read_text()), ids=lambda case: str(case["rate"]))
def test_the_distances_equal_librosas_and_auralosss(case):
    found = scores(*pair(case["samples"]), rates=(case["rate"],) * 2)
    assert found == pytest.approx([case["log_mel"], case["stft"]], rel=1e-5)


def test_stoi_equals_its_package(spoken, noisy):
    stoi = pytest.importorskip("pystoi").stoi
    assert scores(spoken, noisy, ["stoi"]) == [stoi(spoken, noisy, RATE)]


def test_pesq_equals_its_package(spoken, noisy):
    pesq = pytest.importorskip("pesq").pesq
    expected = pesq(16000, *(soxr.resample(samples, RATE, 16000) for samples in (spoken, noisy)), "wb")
    assert scores(spoken, noisy, ["pesq"]) == pytest.approx([expected], abs=1e-4)
    assert scores(spoken, 0 * spoken, ["pesq"]) == [None]


@pytest.mark.parametrize(("key", "package"), [("stoi", "pystoi"), ("pesq", "pesq")])
def test_too_little_speech_has_no_score(spoken, key, package):
    pytest.importorskip(package)
    for clip in (spoken[20_000:20_001], spoken[20_000:24_000], np.pad(spoken[20_000:21_000], RATE)):
        assert scores(clip, clip, [key]) == [None]


def test_a_perfect_copy_at_another_rate_loses_nothing_to_the_resampler(noisy):
    assert max(scores(noisy, soxr.resample(noisy, RATE, 24000), rates=(RATE, 24000))) < 1e-3


def test_the_margin_is_that_of_a_paired_t_test():
    first, second = np.random.default_rng(0).normal([[1], [1.5]], 1, (2, 9))
    difference, interval = (
        Difference.of(list(second - first)),
        stats.ttest_rel(second, first).confidence_interval(),
    )
    assert (difference.mean - difference.margin, difference.mean + difference.margin) == pytest.approx(
        interval
    )


@pytest.mark.parametrize(("rate", "seconds"), [(8000, 60), (44100, 1)])
def test_a_tone_is_drawn_at_its_frequency_time_and_level(rate, seconds):
    time = np.arange(rate * seconds) / rate
    picture = levels((0.1 * np.sin(2 * np.pi * 3000 * time) * (time > seconds / 4)).astype(np.float32), rate)
    rows, columns = picture.shape
    assert picture[:, columns // 2].argmax() / (rows - 1) * rate / 2 == pytest.approx(3000, abs=16)
    assert picture.max() == pytest.approx(-20, abs=1.5) and columns <= 1500
    assert (picture.max(axis=0) > -26).argmax() / columns == pytest.approx(1 / 4, abs=0.01)
