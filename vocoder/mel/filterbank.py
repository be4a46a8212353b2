"""The window and the triangular mel filters of a recipe."""

from functools import lru_cache

import numpy as np

from vocoder.arrays import Array, Floats
from vocoder.mel.recipe import MelRecipe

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
