"""A sound as a picture: time runs to the right, and frequency up to half the sample rate."""

import math
from fractions import Fraction

import numpy as np

from vocoder.common.arrays import Floats
from vocoder.mel.spectra import magnitudes

RANGE_DB = 80
# From the quietest level to the loudest. Each is lighter than the last.
COLOURS = ("#05050f", "#2b1a5e", "#7d2a7a", "#cf4a55", "#f79a3a", "#fdf3b8")
_ROW_HZ = 31.25  # the same at every sample rate, so that noise is as bright in each picture
_MAX_COLUMNS = 1500
_SILENCE_DB = -300


def levels(samples: Floats, sample_rate: int) -> Floats:
    """[rows, columns] in dB against a full-scale sine, for [samples]."""
    size = 4 * round(sample_rate / _ROW_HZ / 4)
    hop = size // 4
    # A column of a long clip shows the loudest of its frames, so that no click is missed.
    pooled = len(samples) // hop // _MAX_COLUMNS + 1
    columns = [
        np.maximum.reduceat(block, range(0, len(block), pooled)) if pooled > 1 else block
        for block in magnitudes(samples, size, hop, size, 128 * pooled)
    ]
    amplitudes = np.concatenate(columns).T * np.float32(4 / size)
    return np.asarray(20 * np.log10(np.maximum(amplitudes, 10 ** (_SILENCE_DB / 20))), np.float32)


def scale_top(decibels: Floats) -> int:
    """A round level for the brightest colour. Pure silence gets the usual scale, on which it is dark."""
    peak = float(decibels.max())
    return 5 * math.ceil(peak / 5) if peak > _SILENCE_DB + 1 else 0


def jpeg(decibels: Floats, top: float) -> bytes:
    import av

    stops = np.array([list(bytes.fromhex(colour[1:])) for colour in COLOURS])
    places = np.linspace(0, len(COLOURS) - 1, 256)
    palette = np.stack([np.interp(places, range(len(COLOURS)), each) for each in stops.T], 1).astype(np.uint8)
    shades = (255 * (1 + (decibels[::-1] - top) / RANGE_DB)).clip(0, 255).astype(np.uint8)
    frame = av.VideoFrame.from_ndarray(palette.take(shades, axis=0), "rgb24")
    encoder = av.CodecContext.create("mjpeg", "w")
    encoder.width, encoder.height, encoder.pix_fmt = frame.width, frame.height, "yuvj444p"
    encoder.time_base, encoder.thread_count = Fraction(1), 1
    encoder.options = {"qmin": "5", "qmax": "5"}
    return b"".join(map(bytes, [*encoder.encode(frame), *encoder.encode(None)]))
