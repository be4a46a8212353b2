"""Graphs spell the inverse DFT as two matrix products. Executors that have an FFT find it again here."""

import numpy as np

from vocoder.common.arrays import Floats, snr
from vocoder.graph.node import Node
from vocoder.graph.ops import Conv


def inverse_rfft(real: Floats, imaginary: Floats, size: int) -> Floats:
    spectra = np.empty(real.shape, np.complex64)
    spectra.real, spectra.imag = real, imaginary
    return np.asarray(np.fft.irfft(spectra, size), np.float32)


def dft_window(cosines: Node, sines: Node) -> Floats | None:
    """The window, if the sum of these two products is a windowed inverse DFT.

    Both sides are linear, so agreeing on one random spectrum they agree on all.
    """
    size, bins = cosines.channels, cosines.channels // 2 + 1
    first, second = _matrix(cosines), _matrix(sines)
    if first is None or second is None or not len(first) == len(second) == bins:
        return None
    window: Floats = first[0] * size
    a, b = np.random.default_rng(0).standard_normal((2, 1, bins), np.float32)
    return window if snr(a @ first + b @ second, inverse_rfft(a, b, size) * window) >= 110 else None


def _matrix(node: Node) -> Floats | None:
    return node.op.weight[0] if isinstance(node.op, Conv) and node.op.is_matrix else None
