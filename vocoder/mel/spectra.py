"""Spectra that belong to no model, and the distances between two sounds that are measured on them."""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from vocoder.common.arrays import Floats
from vocoder.mel.extract import MAX_PEAK, extract
from vocoder.mel.recipe import MelRecipe, periodic_hann

# FFT size, hop and window. These and the floor are the defaults of auraloss's MultiResolutionSTFTLoss.
_RESOLUTIONS = ((1024, 120, 600), (2048, 240, 1200), (512, 50, 240))
_FLOOR = 1e-4


def magnitudes(samples: Floats, n_fft: int, hop: int, window: int, block: int = 128) -> Iterator[Floats]:
    """The STFT of [samples] with centred Hann windows, as consecutive [up to `block` frames, bins]."""
    from scipy import fft  # unlike NumPy 1, it keeps float32

    # Where the window lies within the FFT changes only the phases, so the FFT does the padding.
    start = (n_fft - window) // 2
    windows = sliding_window_view(np.pad(samples, n_fft // 2, "reflect")[start:], window)
    frames, taper = windows[: len(samples) + 1 : hop], periodic_hann(window).astype(np.float32)
    for first in range(0, len(frames), block):
        yield np.abs(fft.rfft(frames[first : first + block] * taper, n_fft))


def stft_distance(reference: Floats, value: Floats, sample_rate: int, band: float) -> float:
    """Spectral convergence plus the mean absolute log difference, up to `band` Hz, at three resolutions."""
    total = 0.0
    for n_fft, hop, window in _RESOLUTIONS:
        bins, sums = int(n_fft * band / sample_rate) + 1, np.zeros(4)
        for pair in zip(*(magnitudes(x, n_fft, hop, window) for x in (reference, value)), strict=True):
            real, made = (np.maximum(block[:, :bins], np.float32(_FLOOR)) for block in pair)
            logs = np.abs(np.log(made / real))
            sums += np.square(made - real).sum(), np.square(real).sum(), logs.sum(), logs.size
        total += np.sqrt(sums[0] / sums[1]) + sums[2] / sums[3]
    return float(total / len(_RESOLUTIONS))


def log_mel_distance(reference: Floats, value: Floats, sample_rate: int, band: float) -> float:
    """The mean absolute difference on one kind of mel for all models, up to `band` Hz."""
    recipe = MelRecipe(sample_rate, 1024, 256, 1024, 100, 0, band)

    def mel(samples: Floats) -> Floats:
        bounded = samples.clip(-MAX_PEAK, MAX_PEAK)  # a broken model can be louder than any audio
        return extract(np.pad(bounded, (0, max(0, recipe.n_fft - len(samples)))), sample_rate, recipe)

    return float(np.abs(mel(reference) - mel(value)).mean())
