"""How a model's mel spectrogram is made from audio: its settings, window and filters."""

from dataclasses import asdict, dataclass
from functools import lru_cache
from typing import Literal

import numpy as np

from vocoder.common.arrays import Array, Floats
from vocoder.errors import VocoderError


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

    def _require(self, field: str, kind: type, least: float, most: float) -> None:
        value = getattr(self, field)
        if not (isinstance(value, (int, kind)) and least <= value <= most):  # type: ignore[operator]
            number = "a whole number" if kind is int else "a number"
            raise VocoderError(
                f"The mel setting {field} is {value!r}, but must be {number} from {least} to {most}. "
                "Correct the model's config."
            )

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

    def differences(self, other: "MelRecipe") -> dict[str, tuple[object, object]]:
        """The fields that differ, each with this recipe's value and the other's."""
        theirs = asdict(other)
        return {name: (ours, theirs[name]) for name, ours in asdict(self).items() if ours != theirs[name]}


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
    """[frames, n_fft // 2 + 1] to [frames, bands].

    A bin feeds two bands at most. A dense product would be no faster, and BLAS's threads stall on a busy CPU.
    """
    bins, weights, starts = _sparse_filters(recipe)
    return np.add.reduceat(magnitudes.take(bins, axis=1) * weights, starts, axis=1)


@lru_cache(maxsize=8)
def _sparse_filters(recipe: MelRecipe) -> tuple[Array, Floats, Array]:
    """The bins and weights of all bands in a row, and where each band starts."""
    filters = filterbank(recipe)
    used = filters > 0
    used[:, 0] |= ~used.any(axis=1)  # reduceat cannot sum nothing
    bands, bins = used.nonzero()
    return bins, filters[used].astype(np.float32), np.searchsorted(bands, np.arange(recipe.bands))


def _band_edges(recipe: MelRecipe) -> Array:
    """[bands + 2] in Hz, evenly spaced on the mel scale."""
    if recipe.scale == "htk":
        return np.geomspace(700 + recipe.fmin, 700 + recipe.fmax, recipe.bands + 2) - 700
    mels = np.linspace(_slaney_mel(recipe.fmin), _slaney_mel(recipe.fmax), recipe.bands + 2)
    return np.where(mels < 15, mels * _HZ_PER_MEL, 1000 * np.exp((mels - 15) * _LOG_STEP))


def _slaney_mel(hz: float) -> float:
    return hz / _HZ_PER_MEL if hz < 1000 else float(15 + np.log(hz / 1000) / _LOG_STEP)
