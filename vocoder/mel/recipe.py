"""How a model's mel spectrogram is made from audio."""

from dataclasses import asdict, dataclass
from typing import Literal

import numpy as np

from vocoder.arrays import Floats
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
