"""Changes the sample rate of audio that arrives in blocks."""

import numpy as np

from vocoder.common.arrays import Floats
from vocoder.errors import VocoderError

MIN_RATE, MAX_RATE = 1000, 768_000


class Resampler:
    """Blocks are [samples] for one channel and [samples, channels] for more. Equal rates pass through."""

    def __init__(self, source_rate: int, target_rate: int, channels: int = 1, name: str = "audio") -> None:
        self._nothing = np.empty((0, channels) if channels > 1 else 0, np.float32)
        self._stream = None
        if source_rate == target_rate:
            return
        for rate in (source_rate, target_rate):
            if not MIN_RATE <= rate <= MAX_RATE:
                raise VocoderError(
                    f"{name}: a sample rate of {rate} Hz cannot be used. "
                    f"Give one from {MIN_RATE} to {MAX_RATE}."
                )
        import soxr

        self._stream = soxr.ResampleStream(source_rate, target_rate, channels)

    def push(self, samples: Floats) -> Floats:
        """The output that is final so far."""
        return self._stream.resample_chunk(np.ascontiguousarray(samples)) if self._stream else samples

    def flush(self) -> Floats:
        """The rest of the output."""
        return self._stream.resample_chunk(self._nothing, last=True) if self._stream else self._nothing
