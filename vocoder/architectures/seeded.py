"""Made-up weights for any architecture, to test and time it without a download.

A framework's default initialisation gives near-silence, on which a wrong decoder passes. These keep
every layer's signal near unit size, and vary each bias, gain and snake parameter.
"""

import math
import re
import zlib
from collections.abc import Sequence

import numpy as np

from vocoder.architectures.weights import Weights
from vocoder.common.arrays import Floats
from vocoder.mel.recipe import periodic_hann

_DECODER_ALPHA = r"^decoder.*alpha$"
_DECODER_UPSAMPLER = r"^decoder\.model\.\d+\.block\.1$|conv_t1$|^decoder\.decoder\.\d+\.block\.1\.conv$"
# The first pattern that fits a tensor's name gives the centre and half-width of its uniform values.
_VECTORS = (
    (_DECODER_ALPHA, 1.0, 0.7),
    (r"(alpha|beta|alpha\d\.\d)$", 0.5, 0.4),
    (r"classifier\.bias$", 120.0, 0.0),  # a pitch, in Hz
    (r"(norm\d?\.weight|pos_net\.5\.weight|scale\.weight|^scale)$", 1.0, 0.3),
    (r"^mean$", -2.0, 0.5),
    (r"^conv_post", 0.0, 0.02),
    (r"codebook\.weight$", 0.0, 1.7),
    (r"codebook_weights$", 0.0, 2.0),  # these two give the layer after them about as much as a mel does
    (r"codebook\.embed$", 0.0, 8.0),
    (r"cluster_usage$", 1.0, 0.5),
    (r"(embed|embedding)_sum$", 0.0, 0.5),
    (r"layer_scale\.scale$", 0.4, 0.2),
    (r"gamma$", 0.125, 0.1),  # Vocos starts them at one over its eight layers
    (r"", 0.0, 0.1),
)
# The same for how much a layer amplifies its input.
_GAINS = (
    (r"^conv_pre|embed$", 0.2),
    (r"^(cond|cond_layer|conds\.\d)$|\.fc$", 0.5),
    (r"^F0_conv", 0.01),
    (r"classifier$", 20.0),
    (r"^source_downs", 4.0),
    (r"^(ups|upsampler)\.\d+(\.conv)?$", 1.6),  # HiFi-GAN's make up for the leaky ReLU before them
    (r"^(generator\.|source_)?resblocks|noise_res", 0.45),
    (r"^conv_post", 0.1),
    (r"out_proj$", 0.4),
    (_DECODER_UPSAMPLER, 0.8),
    (r"^decoder.*(block\.[13]|res_unit\d\.conv\d|conv\d\.conv)$", 0.45),
    (r"^decoder.*linear$", 0.3),  # of SNAC's noise
    (r"(\.[qk]|to_qkv|[qk]_proj)$", 1.3),  # attention then is neither uniform nor one-hot
    (r"", 1.0),
)
# These scale a codec's alphas in turn. Smaller ones would overflow upstream's fp16, and unfairly rule it out.
_ALPHA_FACTORS = (1, -1, 1, 1e-3, 1, 1, 3)
_PHASE_GAIN = 35.0  # a Vocos head's phases then reach 150 rad, as trained ones do


class SeededWeights(Weights):
    """Makes each tensor from its name and shape. `made` is the resulting checkpoint."""

    def __init__(self, alpha_factors: Sequence[float] = _ALPHA_FACTORS) -> None:
        super().__init__({}, "seeded weights")
        self.made: dict[str, Floats] = {}
        self._alpha_factors = np.array(alpha_factors, np.float32)

    def take(self, name: str, *shape: int) -> Floats:
        if name not in self.made:
            # An alpha beside a beta is a logarithm, and gets a beta's range.
            like = twin if (twin := name.replace("alpha", "beta")) in self.made else name
            self.made[name] = _vector(name, like, shape).astype(np.float32).reshape(shape)
            if re.search(_DECODER_ALPHA, like):
                self.made[name] *= np.resize(self._alpha_factors, shape)
        return self.made[name]

    def has(self, layer: str) -> bool:
        return True

    def kernel(self, layer: str, *shape: int) -> Floats:
        gain = next(gain for pattern, gain in _GAINS if re.search(pattern, layer))
        if shape[0] <= 2 and layer.startswith("decoder"):
            gain = 0.15  # the last layer, whose tanh should not saturate
        if layer.endswith("conv_post") and shape[0] > 8:
            gain = 0.7  # it makes a spectrum, and a flat one would be nearly silent
        if re.search(f"^(generator.)?ups|{_DECODER_UPSAMPLER}", layer):
            gain *= math.sqrt(shape[2] / 4)  # axis 0 is the input here, and two taps meet in each output
        gains = gain * (1 + 0.3 * _uniform(f"{layer}.gain", shape[:1]))
        if layer.startswith("head"):
            gains[shape[0] // 2 :] *= _PHASE_GAIN
        weight = _uniform(layer, shape)
        weight *= (gains * math.sqrt(3 / math.prod(shape[1:]))).reshape(-1, *[1] * (len(shape) - 1))
        self.made[f"{layer}.weight"] = weight
        return weight


def _vector(name: str, like: str, shape: tuple[int, ...]) -> Floats:
    size = shape[-1]
    if name.endswith("filter"):
        lowpass = np.kaiser(size, 4.6638) * np.sinc((np.arange(size) - (size - 1) / 2) / 2)
        return np.asarray(lowpass / lowpass.sum(), np.float32)
    if name.endswith("window"):
        return periodic_hann(size).astype(np.float32)
    if name.endswith("inv_freq"):
        return np.logspace(0, -4, size, endpoint=False, dtype=np.float32)
    centre, width = next(row[1:] for row in _VECTORS if re.search(row[0], like))
    return centre + width * _uniform(name, shape)


def _uniform(name: str, shape: tuple[int, ...]) -> Floats:
    """Values in [-1, 1), from raw bits because NumPy promises that only those never change."""
    count = math.prod(shape)
    bits = np.random.PCG64(zlib.crc32(name.encode())).random_raw((count + 1) // 2).view(np.int32)
    return np.multiply(bits[:count].reshape(shape), 2.0**-31, dtype=np.float32)
