"""Made-up weights for any architecture, to test and time it without a download.

A framework's default initialisation gives near-silence, on which a wrong decoder passes. These keep
every layer's signal near unit size, and vary each bias, gain and snake parameter.
"""

import math
import re
import zlib

import numpy as np

from vocoder.architectures.weights import Weights
from vocoder.arrays import Floats

# The first pattern that fits a tensor's name gives the centre and half-width of its uniform values.
_VECTORS = (
    (r"(alpha|beta)$", 0.5, 0.4),
    (r"(norm\.weight|^scale)$", 1.0, 0.3),
    (r"^mean$", -2.0, 0.5),
    (r"^conv_post", 0.0, 0.02),
    (r"gamma$", 0.125, 0.1),  # Vocos starts them at one over its eight layers
    (r"", 0.0, 0.1),
)
# The same for how much a layer amplifies its input.
_GAINS = (
    (r"^conv_pre|embed$", 0.2),
    (r"^(ups|upsampler)\.\d+(\.conv)?$", 1.6),  # HiFi-GAN's make up for the leaky ReLU before them
    (r"^resblocks", 0.45),
    (r"^conv_post", 0.1),
    (r"", 1.0),
)
_PHASE_GAIN = 35.0  # a Vocos head's phases then reach 150 rad, as trained ones do


class SeededWeights(Weights):
    """Makes each tensor from its name and shape. `made` is the resulting checkpoint."""

    def __init__(self) -> None:
        super().__init__({}, "seeded weights")
        self.made: dict[str, Floats] = {}

    def take(self, name: str, *shape: int) -> Floats:
        if name not in self.made:
            self.made[name] = _vector(name, shape).astype(np.float32).reshape(shape)
        return self.made[name]

    def kernel(self, layer: str, *shape: int) -> Floats:
        gain = next(gain for pattern, gain in _GAINS if re.search(pattern, layer))
        if layer.startswith("ups"):
            gain *= math.sqrt(shape[2] / 4)  # axis 0 is the input here, and two taps meet in each output
        gains = gain * (1 + 0.3 * _uniform(f"{layer}.gain", shape[:1]))
        if layer == "head.out":
            gains[shape[0] // 2 :] *= _PHASE_GAIN
        weight = _uniform(layer, shape)
        weight *= (gains * math.sqrt(3 / math.prod(shape[1:]))).reshape(-1, *[1] * (len(shape) - 1))
        self.made[f"{layer}.weight"] = weight
        return weight


def _vector(name: str, shape: tuple[int, ...]) -> Floats:
    size = shape[-1]
    if name.endswith("filter"):
        lowpass = np.kaiser(size, 4.6638) * np.sinc((np.arange(size) - (size - 1) / 2) / 2)
        return np.asarray(lowpass / lowpass.sum(), np.float32)
    if name.endswith("window"):
        return np.hanning(size + 1)[:-1].astype(np.float32)
    centre, width = next(row[1:] for row in _VECTORS if re.search(row[0], name))
    return centre + width * _uniform(name, shape)


def _uniform(name: str, shape: tuple[int, ...]) -> Floats:
    """Values in [-1, 1), from raw bits because NumPy promises that only those never change."""
    count = math.prod(shape)
    bits = np.random.PCG64(zlib.crc32(name.encode())).random_raw((count + 1) // 2).view(np.int32)
    return np.multiply(bits[:count].reshape(shape), 2.0**-31, dtype=np.float32)
