"""Tells a recipe's mels from other kinds that have the same shape. docs/files.md has the error rates.

Refusals rest on what no audio can produce. Doubts rest on what speech and music seldom do.
"""

import math
from functools import lru_cache

import numpy as np

from vocoder.common.arrays import Floats
from vocoder.mel.recipe import MelRecipe, filterbank, hann_window

SAMPLE_FRAMES = 32

_LN_10 = math.log(10)
_LN_FLOOR = math.log(1e-5)  # of HiFi-GAN, BigVGAN and Tacotron 2
_LEAST_LN = -38  # just under the log of float64's epsilon, the deepest floor in common use
# Levels are in dB over a full-scale square wave, the loudest signal that a file can hold.
_IMPOSSIBLE_LEVEL = 4
_DOUBTFUL_LEVEL = 1.5
_QUIET_LEVEL = -40

_DECLARE_DB = "it looks like decibels. If so, pass --mel-scale db"
_DECLARE_LN = "it looks like natural logs, and the model takes log10. If so, pass --mel-scale ln"
_AREA_NORMALISED = "it looks like a BigVGAN or HiFi-GAN mel, and the model takes Vocos mels. Use such a model"


class Profile:
    """Statistics of about SAMPLE_FRAMES frames of a finite [bands, frames] mel, in natural logs."""

    def __init__(self, mel: Floats, recipe: MelRecipe) -> None:
        self._recipe = recipe
        self._unit = _LN_10 if recipe.log == "log10" else 1.0
        step = max(1, mel.shape[1] // SAMPLE_FRAMES)
        self._values = values = np.multiply(mel[:, step // 2 :: step], self._unit, dtype=np.float64)
        self._low, self._high = float(values.min()), float(values.max())
        self._mean = float(values.sum()) / values.size
        # Each band counts for at most full scale, so that a stray value or one loud tone decides nothing.
        powers = np.exp((2 * values + _log_power_weights(recipe)).clip(-80, 0), dtype=np.float32).sum(axis=0)
        powers.sort()
        self._level = 10 * math.log10(powers[len(powers) * 3 // 4] + 1e-30)

    def fault(self) -> str | None:
        """The likely cause and the fix, if this cannot be a mel of the recipe. Sound for any length."""
        too_loud = self._level > _IMPOSSIBLE_LEVEL
        if self._low < _LEAST_LN * self._unit:
            return self._described(_DECLARE_DB)
        if self._low == self._high and not too_loud:  # silence or padding, on any scale
            return None
        if self._low >= 0 and self._mean < (
            max(1, self._high / 4) if too_loud else self._least_positive_mean()
        ):
            return self._described("it looks linear (pass --mel-scale linear) or rescaled (undo that)")
        if too_loud:
            return self._described(f"no audio is that loud: {self._cause_of_loudness()}")
        if self._recipe.log == "ln" and self._recipe.floor < 1e-3 and self._rests_on(-5):
            return self._described("its floor is that of log10. If so, pass --mel-scale log10")
        if self._recipe.log == "log10" and self._rests_on(_LN_FLOOR * _LN_10):
            return self._described(_DECLARE_LN)
        if self._is_quiet_for_vocos() and self._rests_on(_LN_FLOOR):
            return self._described(_AREA_NORMALISED)
        return None

    def doubt(self) -> str | None:
        """The same for a mel that is merely unusual. Needs SAMPLE_FRAMES frames."""
        if self._low == self._high:
            return None
        if self._level > _DOUBTFUL_LEVEL:
            return self._described(f"it is louder than full scale: {self._cause_of_loudness()}")
        if self._recipe.log == "log10" and self._mean < -9 and self._roughness() > 1.15:
            return self._described(_DECLARE_LN)
        if self._low < math.log(self._recipe.floor) - 4:
            return self._described("it goes far below the model's floor. Check its recipe and its scale")
        if self._is_quiet_for_vocos() and self._high > -1.5 and self._mean < -4.3:
            return self._described(f"it is very quiet, or {_AREA_NORMALISED}")
        # Even noise has a roughness of 0.39. It is steady, though, and a squeezed mel of speech is not.
        if self._mean > -3.6 and self._roughness() < 0.42 and self._values.mean(axis=0).std() > 0.15:
            return self._described(
                "it has little contrast, like log10 (pass --mel-scale log10) or a normalised mel (undo that)"
            )
        return None

    def _least_positive_mean(self) -> float:
        """Logs that are all positive lie well above zero, except in the few frames of a click."""
        return 1 if self._values.shape[1] >= 8 else 0.25

    def _cause_of_loudness(self) -> str:
        spread = float(self._values.std()) / self._unit
        if spread > 6:
            return _DECLARE_DB
        if abs(self._mean / self._unit) < 0.6 and 0.5 < spread < 1.25:
            return "it looks normalised by mean and variance. Undo that with the training set's statistics"
        if self._recipe.norm == "area" and self._high < 8 * self._unit:
            return (
                "it looks like a Vocos mel, whose filters are not normalised, or a rescaled one. Check which"
            )
        return "its audio may not have been scaled to ±1, or it holds powers. Check how it was made"

    def _is_quiet_for_vocos(self) -> bool:
        return self._recipe.norm == "none" and self._recipe.floor < 1e-5 and self._level < _QUIET_LEVEL

    def _rests_on(self, floor: float) -> bool:
        """Whether the least value is `floor`, too often for chance."""
        return abs(self._low - floor) < 1e-5 and int(np.count_nonzero(self._values == self._low)) > 1

    def _roughness(self) -> float:
        """The mean step between the lowest bands, which are narrow enough to resolve harmonics."""
        low = self._values[: max(2, len(self._values) // 4)]
        return float(np.abs(low[1:] - low[:-1]).sum()) / max(1, low[1:].size)

    def _described(self, cause: str) -> str:
        return f"values run from {self._low / self._unit:.3g} to {self._high / self._unit:.3g} and {cause}"


@lru_cache(maxsize=8)
def _log_power_weights(recipe: MelRecipe) -> Floats:
    """[bands, 1]: ln of the mean square of the audio in a band whose magnitude is 1 (Parseval's theorem)."""
    filters = filterbank(recipe)
    gain_times_peak = filters.sum(axis=1) * filters.max(axis=1)
    gain_times_peak[gain_times_peak == 0] = np.inf  # a band so narrow that it holds no FFT bin
    weights = 2 / (recipe.n_fft * max(1, np.square(hann_window(recipe)).sum()) * gain_times_peak)
    return np.asarray(np.log(np.maximum(weights, 1e-300))[:, None], np.float32)
