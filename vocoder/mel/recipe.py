"""How a model's mel spectrogram is made from audio: its settings, window and filters."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

import numpy as np

from vocoder.common.arrays import Array, Floats
from vocoder.errors import VocoderError

_CHOICES = {
    "scale": ("slaney", "htk"),
    "norm": ("area", "none"),
    "padding": ("same", "center"),
    "log": ("ln", "log10"),
}


@dataclass(frozen=True)
class MelRecipe:
    """A periodic Hann window, reflect padding and FFT magnitudes are common to all recipes."""

    sample_rate: int
    n_fft: int
    hop: int
    window: int
    bands: int
    fmin: float
    fmax: float
    scale: Literal["slaney", "htk"] = "slaney"
    norm: Literal["area", "none"] = "area"
    padding: Literal["same", "center"] = "same"
    epsilon: float = 0.0  # added to the power before its square root
    log: Literal["ln", "log10"] = "ln"
    floor: float = 1e-5  # the least value that reaches the log

    def __post_init__(self) -> None:
        # Recipes come from configs, and these values size arrays.
        self._require("sample_rate", int, 1, 768_000)
        self._require("n_fft", int, 2, 32_768)
        self._require("hop", int, 1, self.n_fft)
        self._require("window", int, 1, self.n_fft)
        self._require("bands", int, 1, 1024)
        self._require("fmax", float, 1, self.sample_rate)
        self._require("fmin", float, 0, self.fmax - 1)
        self._require("epsilon", float, 0, 1)
        self._require("floor", float, 1e-30, 1)
        for field, choices in _CHOICES.items():
            if getattr(self, field) not in choices:
                self._refuse(field, " or ".join(choices))

    def _require(self, field: str, kind: type, least: float, most: float) -> None:
        value = getattr(self, field)
        if not (isinstance(value, (int, kind)) and least <= value <= most):  # type: ignore[operator]
            self._refuse(field, f"{'a whole number' if kind is int else 'a number'} from {least} to {most}")

    def _refuse(self, field: str, expected: str) -> None:
        raise VocoderError(f"The mel setting {field} is {getattr(self, field)!r}, but must be {expected}.")

    @property
    def pad(self) -> int:
        """Samples mirrored onto each end of the audio."""
        return self.n_fft // 2 if self.padding == "center" else (self.n_fft - self.hop) // 2

    def frames(self, samples: int) -> int:
        """The length of the mel of this many samples at the recipe's rate."""
        return max(0, (samples + 2 * self.pad - self.n_fft) // self.hop + 1)

    def compress(self, magnitudes: Floats) -> Floats:
        """The recipe's floor and log, applied to linear mel magnitudes."""
        floored = np.maximum(magnitudes, np.float32(self.floor))
        return np.log(floored, out=floored) if self.log == "ln" else np.log10(floored, out=floored)


# Slaney's scale is linear up to 1 kHz, which is mel 15, and logarithmic above.
_HZ_PER_MEL = 200 / 3
_LOG_STEP = np.log(6.4) / 27


def periodic_hann(size: int) -> Array:
    return np.hanning(size + 1)[:-1]


def hann_window(recipe: MelRecipe) -> Array:
    """[n_fft]: a periodic Hann window, centred between zeros when it is shorter than the FFT."""
    left = (recipe.n_fft - recipe.window) // 2
    return np.pad(periodic_hann(recipe.window), (left, recipe.n_fft - recipe.window - left))


@lru_cache(maxsize=8)
def filterbank(recipe: MelRecipe) -> Array:
    """[bands, n_fft // 2 + 1], read-only."""
    edges = _band_edges(recipe)[:, None]
    low, centre, high = edges[:-2], edges[1:-1], edges[2:]
    hz = np.fft.rfftfreq(recipe.n_fft, 1 / recipe.sample_rate)
    filters: Array = np.maximum(0, np.minimum((hz - low) / (centre - low), (high - hz) / (high - centre)))
    if recipe.norm == "area":
        filters *= 2 / (high - low)
    filters.flags.writeable = False
    return filters


def apply_filters(magnitudes: Floats, recipe: MelRecipe) -> Floats:
    """[frames, n_fft // 2 + 1] to [frames, bands]."""
    return np.asarray(_sparse_filterbank(recipe) @ magnitudes.T).T


@lru_cache(maxsize=8)
def _sparse_filterbank(recipe: MelRecipe) -> Any:
    """A bin feeds two bands at most, so a sparse product takes half the time of a dense one."""
    from scipy import sparse

    return sparse.csr_array(filterbank(recipe).astype(np.float32))


def _band_edges(recipe: MelRecipe) -> Array:
    """[bands + 2] in Hz, evenly spaced on the mel scale."""
    if recipe.scale == "htk":
        return np.geomspace(700 + recipe.fmin, 700 + recipe.fmax, recipe.bands + 2) - 700
    mels = np.linspace(_slaney_mel(recipe.fmin), _slaney_mel(recipe.fmax), recipe.bands + 2)
    return np.where(mels < 15, mels * _HZ_PER_MEL, 1000 * np.exp((mels - 15) * _LOG_STEP))


def _slaney_mel(hz: float) -> float:
    return hz / _HZ_PER_MEL if hz < 1000 else float(15 + np.log(hz / 1000) / _LOG_STEP)
