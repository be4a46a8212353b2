"""The scores of one resynthesis against its recording."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from vocoder.common.arrays import Floats
from vocoder.mel.resample import Resampler
from vocoder.mel.spectra import log_mel_distance, stft_distance

_PASSBAND = 0.9  # of half the sample rate. Above it, the resampler's filter would be what is scored
_PESQ_RATE = 16_000
_STOI_TOO_SHORT = 1e-5  # what pystoi returns in place of a score
_STOI_LEAST_SECONDS = 0.4  # it takes 30 frames, and raises on less than one


class Band(NamedTuple):
    """What a recording and all the models have in common."""

    sample_rate: int
    hz: float

    @classmethod
    def common_to(cls, rates: Sequence[int]) -> "Band":
        return cls(min(rates), min(rates) / 2 * (1 if len(set(rates)) == 1 else _PASSBAND))


class Score(NamedTuple):
    key: str
    label: str
    digits: int
    higher_is_better: bool
    # From the recording, its copy, their rate and the band. None where the score is not defined.
    measure: Callable[[Floats, Floats, int, float], float | None]
    package: str | None = None

    def show(self, value: float | None) -> str:
        return "-" if value is None else f"{value:.{self.digits}f}"


def _stoi(real: Floats, made: Floats, sample_rate: int, band: float) -> float | None:
    from pystoi import stoi

    if len(real) < _STOI_LEAST_SECONDS * sample_rate:
        return None
    value = float(stoi(real, made, sample_rate))
    return None if value == _STOI_TOO_SHORT else value


def _pesq(real: Floats, made: Floats, sample_rate: int, band: float) -> float | None:
    from pesq import PesqError, pesq

    pair = (resampled(samples, sample_rate, _PESQ_RATE) for samples in (real, made))
    value = float(pesq(_PESQ_RATE, *pair, "wb", on_error=PesqError.RETURN_VALUES))
    return value if value > 0 else None  # an error's code is negative, and a silent copy gives NaN


SCORES = (
    Score("log_mel", "Log-mel", 3, False, log_mel_distance),
    Score("stft", "STFT", 3, False, stft_distance),
    Score("stoi", "STOI", 3, True, _stoi, "pystoi"),
    Score("pesq", "PESQ", 2, True, _pesq, "pesq"),
)
RANKING = SCORES[0]


def installed_scores() -> list[Score]:
    return [score for score in SCORES if not score.package or find_spec(score.package)]


@contextmanager
def quiet_packages() -> Iterator[None]:
    """pystoi would warn of each short clip, and wake BLAS's threads, which spin while decoding is timed."""
    with warnings.catch_warnings(), threadpool_limits(1, "blas"):
        warnings.filterwarnings("ignore", "Not enough STFT frames")
        yield


def resampled(samples: Floats, source_rate: int, target_rate: int) -> Floats:
    resampler = Resampler(source_rate, target_rate)
    return np.concatenate([resampler.push(samples), resampler.flush()])


def measure(
    scores: Sequence[Score], real: Floats, real_rate: int, made: Floats, made_rate: int, band: Band
) -> dict[str, float | None]:
    """Has every score's key, with None for those that are not among `scores`."""
    real, made = resampled(real, real_rate, band.sample_rate), resampled(made, made_rate, band.sample_rate)
    length = min(len(real), len(made))
    return {
        score.key: score.measure(real[:length], made[:length], *band) if score in scores else None
        for score in SCORES
    }
