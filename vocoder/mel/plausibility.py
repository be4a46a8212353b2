"""What a mel's values say about it: its scale, its padding and the order of its axes.

Refusals rest on what no audio can produce. Doubts rest on what speech and music seldom do.
"""

import math
from functools import cached_property, lru_cache
from typing import Literal

import numpy as np

from vocoder.common.arrays import Array, Floats
from vocoder.mel.recipe import MelRecipe, filterbank, hann_window

MelScale = Literal["auto", "ln", "log10", "db", "linear", "as-is"]
SAMPLE_FRAMES = 32

_LN_10 = math.log(10)
# Natural logs per unit. Decibels are 20 log10 of the magnitude.
_LOG_UNITS = {"ln": 1.0, "log10": _LN_10, "db": _LN_10 / 20}
_LN_FLOOR = math.log(1e-5)  # of HiFi-GAN, BigVGAN and Tacotron 2
_FAR_BELOW = 4  # the floor, in natural logs
_LEAST_LN = -38  # just under the log of float64's epsilon, the deepest floor in common use
# Levels are in dB over a full-scale square wave, the loudest signal that a file can hold.
_INTEGER_UNITS_LEVEL = 12
_IMPOSSIBLE_LEVEL = 4
_DOUBTFUL_LEVEL = 1.5
_POWER_LEVEL = -10  # speech lies between -25 and -12, and a power mel of it 15 dB higher or more
_QUIET_LEVEL = -40

_INTEGER_UNITS = "its audio may have been in 16-bit units, not scaled to ±1. Check how it was made"
_POWER = (
    "it looks like a power mel, which is librosa's default. No scale converts one to the model's magnitudes: "
    "make it again with power=1, or with `vocoder mel`"
)
_AREA_NORMALISED = "it looks like a BigVGAN or HiFi-GAN mel, and the model takes Vocos mels. Use such a model"
_SCALE_NAMES = {"ln": "natural logs", "log10": "log10", "db": "decibels", "linear": "linear values"}


def rescaled(mel: Floats, scale: MelScale, recipe: MelRecipe) -> Floats:
    """From a declared scale to the recipe's, with its floor."""
    if scale == recipe.log:
        return mel
    if scale == "linear":
        return recipe.compress(mel)
    unit = _LOG_UNITS[recipe.log]
    scaled: Floats = mel * np.float32(_LOG_UNITS[scale] / unit)
    return np.maximum(scaled, np.float32(math.log(recipe.floor) / unit), out=scaled)


def is_padding(value: float, recipe: MelRecipe | None, scale: MelScale) -> bool:
    """Whether a frame that holds only this value is padding. On a log scale, zero is very loud."""
    if scale in ("as-is", "linear"):
        return False
    unit = _LOG_UNITS[scale if scale != "auto" else recipe.log if recipe else "ln"]
    return value == 0 or value * unit < (math.log(recipe.floor) if recipe else _LN_FLOOR) - _FAR_BELOW


def varied_frames(mel: Array) -> Array:
    """Without digital silence and padding, which say nothing about the axes."""
    return mel[:, np.ptp(mel, axis=0) > 0.01]


def looks_bands_first(square: Floats) -> bool | None:
    """None unless two cues agree. Harmonics make the low bands jagged, and sound weakens with frequency."""
    finite = np.nan_to_num(square, posinf=0, neginf=0).astype(np.float64)
    mel = finite[np.ptp(finite, axis=1) > 0.01][:, np.ptp(finite, axis=0) > 0.01]
    if min(mel.shape) < 24:
        return None
    jagged = [np.abs(np.diff(x[: len(x) // 3], 3, axis=0)).mean() for x in (mel, mel.T)]
    tilts = [np.mean(x.mean(axis=1) * np.linspace(1, -1, len(x))) / mel.std() for x in (mel, mel.T)]
    for own, other, answer in ((0, 1, True), (1, 0, False)):
        if jagged[own] > 1.1 * jagged[other] and tilts[own] > tilts[other] + 0.05:
            return answer
    return None


def is_scrambled(mel: Floats) -> bool:
    """Whether these "frames" are really stretches of single bands, one after another.

    Each then runs on smoothly into the next, and differs from it far more than real neighbours do.
    """
    if mel.shape[1] == len(mel):
        return looks_bands_first(mel) is False
    mel = mel[:, :256]
    mel = mel[:, np.ptp(mel, axis=0) > mel.std() / 2] if mel.size else mel
    if min(mel.shape) < 20:
        return False
    step = np.abs(np.diff(mel, axis=0)).mean()
    seam = np.percentile(np.abs(mel[0, 1:] - mel[-1, :-1]), 35)
    jump = np.median(np.abs(np.diff(mel, axis=1)).mean(axis=0))
    return bool(seam < 1.5 * step and jump > 1.7 * step)


class Profile:
    """Statistics of about SAMPLE_FRAMES frames of a [bands, frames] mel, in natural logs."""

    def __init__(self, mel: Floats, recipe: MelRecipe, declared: MelScale = "auto") -> None:
        """`declared` is the scale that the mel has been converted from."""
        self._mel, self._recipe, self._declared = mel, recipe, declared
        self._unit = _LOG_UNITS[recipe.log]
        step = max(1, mel.shape[1] // SAMPLE_FRAMES)
        self._sample = frames = np.ascontiguousarray(mel[:, step // 2 :: step])
        self._low, self._high = (frames.item(at) * self._unit for at in (frames.argmin(), frames.argmax()))
        self.finite = math.isfinite(self._low - self._high)
        if not self.finite:
            return  # the rest would mean nothing
        # Each band counts for at most full scale, so that a stray value or one loud tone decides nothing.
        full_scale, weights = _band_powers(recipe)
        logs = np.minimum(frames, full_scale)
        if self._low < _LEAST_LN:
            np.maximum(logs, _LEAST_LN / self._unit, out=logs)
        logs *= 2 * self._unit
        powers = sorted(weights.dot(np.exp(logs, out=logs)).tolist())
        self._level = 10 * math.log10(powers[len(powers) * 3 // 4] + 1e-30)

    @cached_property
    def _values(self) -> Array:
        return np.multiply(self._sample, self._unit, dtype=np.float64)

    def fault(self) -> str | None:
        """The likely cause and the fix, if this cannot be a mel of the recipe. Sound for any length."""
        too_loud = self._level > _IMPOSSIBLE_LEVEL
        if self._low < _LEAST_LN * self._unit:
            return self._described(self._advice("db"))
        if self._low == self._high and (self._high == 0 or not too_loud):  # silence or padding, on any scale
            return None
        if self._low >= 0 and self._values.mean() < self._least_positive_mean(too_loud):
            return self._described(self._advice("linear") + ". If it was rescaled, undo that")
        if too_loud:
            return self._described(f"no audio is that loud: {self._cause_of_loudness()}")
        if self._recipe.log == "ln" and self._recipe.floor < 1e-3 and self._rests_on(-5):
            return self._described(self._advice("log10"))
        if self._recipe.log == "log10" and self._rests_on(_LN_FLOOR * _LN_10):
            return self._described(self._advice("ln"))
        if self._is_quiet_for_vocos() and self._rests_on(_LN_FLOOR):
            return self._described(_AREA_NORMALISED)
        return None

    def fault_of_units(self) -> str | None:
        """The one fault that a mel of the right recipe can have."""
        return self._described(_INTEGER_UNITS) if self._level > _INTEGER_UNITS_LEVEL else None

    def doubt(self) -> str | None:
        """As `fault`, for a mel that is merely unusual. Needs SAMPLE_FRAMES frames."""
        if self._low == self._high:
            return None
        if self._is_like_powers():
            return self._described(_POWER)
        if self._declared != "auto":
            return None
        if self._level > _DOUBTFUL_LEVEL:
            return self._described(f"it is louder than full scale: {self._cause_of_loudness()}")
        if self._recipe.log == "log10" and self._values.mean() < -9 and self._roughness() > 1.15:
            return self._described(self._advice("ln"))
        if self._low < math.log(self._recipe.floor) - _FAR_BELOW:
            return self._described("it goes far below the model's floor. Check its recipe and its scale")
        if self._low > _LN_FLOOR - 0.1 and self._high > -1.5 and self._is_quiet_for_vocos():
            return self._described(f"it is very quiet, or {_AREA_NORMALISED}")
        return self._described(cause) if self._low > -7.5 and (cause := self._cause_of_flatness()) else None

    def _advice(self, scale: MelScale) -> str:
        """Names a scale only if the mel would pass on it."""
        converted = Profile(rescaled(self._sample, scale, self._recipe), self._recipe, scale)
        if self._declared != "auto":
            return f"it still looks like {_SCALE_NAMES[scale]}. Check how it was made"
        if converted._level > _INTEGER_UNITS_LEVEL:
            return _INTEGER_UNITS
        if converted._is_like_powers():
            return _POWER
        return f"it looks like {_SCALE_NAMES[scale]}. For magnitudes, not powers, pass --mel-scale {scale}"

    def _is_like_powers(self) -> bool:
        """Squaring doubles the spread of logs. Decibels undo that, but area-normalised filters add 15 dB."""
        if self._level < _POWER_LEVEL:
            return False
        if self._declared == "db":
            # A mel that is relative to its own peak has no level to go by.
            return self._recipe.norm == "area" and self._mel.max() != 0
        if self._level < _POWER_LEVEL / 2 or self._roughness() < 0.85:
            return False
        sound = varied_frames(self._values)
        return bool(sound.size and sound.std() > 3.1)

    def _least_positive_mean(self, too_loud: bool) -> float:
        """Logs that are all positive lie well above zero, except in the few frames of a click."""
        return max(1, self._high / 4) if too_loud else 1 if self._values.shape[1] >= 8 else 0.25

    def _cause_of_loudness(self) -> str:
        if self._values.std() > 6 * self._unit and self._declared == "auto":
            return self._advice("db")
        if self._is_normalised():
            return "it looks normalised by mean and variance. Undo that with the training set's statistics"
        if self._level > _INTEGER_UNITS_LEVEL and self._high > 8:
            return _INTEGER_UNITS
        if self._is_like_powers():
            return _POWER
        if self._recipe.norm == "area":
            return (
                "it looks like a Vocos mel, whose filters are not normalised, or a rescaled one. Check which"
            )
        return _INTEGER_UNITS

    def _cause_of_flatness(self) -> str | None:
        """Even noise has a roughness of 0.39, but it is steady.

        A predicted mel is smooth, but spreads wide.
        """
        mean = float(self._sample.sum()) / self._sample.size * self._unit
        if mean < -3.6 or (abs(mean) >= 0.15 and self._high >= 1.2):  # which settles nearly every real mel
            return None
        values = self._values
        if self._roughness() > 0.42 or values.mean(axis=0).std() < 0.15:
            return None
        if self._is_normalised() and abs(mean) < 0.15:
            return "it has little contrast, like a normalised mel. If it is one, undo that"
        if self._recipe.log == "ln" and values.std() < 1.35 and self._mel.max() < 1.2:
            return "it has little contrast: " + self._advice("log10")
        return None

    def _is_normalised(self) -> bool:
        return bool(abs(self._sample.mean()) < 0.6 and 0.5 < self._sample.std() < 1.25)

    def _is_quiet_for_vocos(self) -> bool:
        """Throughout, since a clip may be mostly silent. Vocos's mels of ordinary speech peak above 3."""
        unnormalised = self._recipe.norm == "none" and self._recipe.floor < 1e-5
        return bool(unnormalised and self._level < _QUIET_LEVEL and self._mel.max() < 2.3)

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
def _band_powers(recipe: MelRecipe) -> tuple[Floats, Floats]:
    """For each band: its value at full scale, and its audio's power at a magnitude of 1, after Parseval."""
    filters = filterbank(recipe)
    gain_times_peak = filters.sum(axis=1) * filters.max(axis=1)
    gain_times_peak[gain_times_peak == 0] = np.inf  # a band so narrow that it holds no FFT bin
    powers = 2 / (recipe.n_fft * max(1, np.square(hann_window(recipe)).sum()) * gain_times_peak)
    full_scale = -np.log(np.maximum(powers, 1e-30)) / 2 / _LOG_UNITS[recipe.log]
    return full_scale.astype(np.float32)[:, None], powers.astype(np.float32)
