"""Hands a checkpoint's tensors to an architecture, and accounts for every one of them."""

from collections.abc import Callable
from typing import NoReturn

import numpy as np

from vocoder.common.arrays import Floats
from vocoder.errors import VocoderError

_WEIGHT_NORMS = (
    ("weight_g", "weight_v"),
    ("parametrizations.weight.original0", "parametrizations.weight.original1"),
)

# Relatives that share most tensor names with HiFi-GAN or BigVGAN, and are easily given the wrong config.
_RELATIVES = {
    "a HiFT or NSF vocoder": ("m_source.", "f0_predictor.", "noise_convs."),
    "a speaker-conditioned vocoder": ("cond_layer.", "conds.", "speaker_encoder."),
}
WRONG_CONFIG = "The weights do not fit the config: give the one that they were trained with (--config)."


class Weights:
    def __init__(self, tensors: dict[str, Floats], source: str, misfit: str = WRONG_CONFIG) -> None:
        """Takes the tensors over: each leaves `tensors` when it is used, which frees it.

        `misfit` says what it means when they do not fit the architecture.
        """
        self._tensors = tensors
        self._source, self._advice = source, misfit

    def take(self, name: str, *shape: int) -> Floats:
        if name not in self._tensors:
            self._misfit(f"tensor `{name}` is missing")
        tensor = self._tensors.pop(name)
        if tensor.shape != shape:
            self._misfit(f"tensor `{name}` has shape {list(tensor.shape)}, not {list(shape)}")
        if not np.isfinite(tensor).all():
            raise VocoderError(
                f"{self._source}: tensor `{name}` holds NaN or infinity. Use another checkpoint."
            )
        return tensor

    def translate(self, each: Callable[[str, Floats], dict[str, Floats]]) -> None:
        """Replaces every tensor with those that `each` makes of its name and its values."""
        for name in list(self._tensors):
            made = each(name, self._tensors.pop(name))
            if twice := made.keys() & self._tensors.keys():
                self._misfit(f"tensor `{min(twice)}` is there twice, once as `{name}`")
            self._tensors.update(made)

    def has(self, layer: str) -> bool:
        return any(name.startswith(f"{layer}.") for name in self._tensors)

    def kernel(self, layer: str, *shape: int) -> Floats:
        """A layer's weight, with weight normalisation folded in however it is spelled."""
        for gain, direction in _WEIGHT_NORMS:
            if f"{layer}.{gain}" in self._tensors or f"{layer}.{direction}" in self._tensors:
                weight = self.take(f"{layer}.{direction}", *shape)
                rows = weight.reshape(shape[0], -1)
                norms = np.sqrt(rows[:, None] @ rows[:, :, None])
                scale: Floats = self.take(f"{layer}.{gain}", shape[0], 1, 1) / norms
                return weight * scale
        return self.take(f"{layer}.weight", *shape)

    def check_all_used(self) -> None:
        if self._tensors:
            first, *others = self._tensors
            self._misfit(
                f"tensor `{first}` is unexpected" + (f", as are {len(others)} more" if others else "")
            )

    def _misfit(self, cause: str) -> NoReturn:
        for relative, prefixes in _RELATIVES.items():
            if name := next((name for name in self._tensors if name.startswith(prefixes)), None):
                cause += f". It has `{name}`, as {relative} does"
        raise VocoderError(f"{self._source}: {cause}. {self._advice}")
