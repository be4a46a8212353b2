"""From the mels that users pass to checked float32 [bands, frames] on the model's scale."""

import math
import warnings
from typing import Any, Literal, get_args

import numpy as np

from vocoder.common.arrays import Array, Floats, as_array, is_float, to_float32
from vocoder.errors import VocoderError, VocoderWarning
from vocoder.mel.plausibility import SAMPLE_FRAMES, Profile
from vocoder.mel.recipe import MelRecipe

MelScale = Literal["auto", "ln", "log10", "db", "linear", "as-is"]
_SCALES = get_args(MelScale)
# Natural logs per unit. 20 log10 of a magnitude and 10 log10 of its power are the same decibels.
_LOG_UNITS = {"ln": 1.0, "log10": math.log(10), "db": math.log(10) / 20}


def as_mel(value: object, name: str) -> Array:
    """An array of floats. Tokens are refused as such, before their shape could be."""
    if isinstance(value, (list, tuple)) and value and hasattr(value[0], "dtype"):  # SNAC's levels are ragged
        require_floats(as_array(value[0], name).dtype, name)
    mel = as_array(value, name)
    require_floats(mel.dtype, name)
    return mel


def require_floats(dtype: np.dtype[Any], name: str) -> None:
    if not is_float(dtype):
        message = f"{name}: its type is {dtype}, but the model takes a mel, which holds floats."
        if dtype.kind in "iu":
            message += " If these are a codec's tokens, pick that codec from `vocoder models`."
        raise VocoderError(message)


class MelIntake:
    """Converts and checks one clip, whole or in consecutive blocks. It warns at most once."""

    def __init__(self, recipe: MelRecipe, mel_scale: MelScale = "auto", name: str = "mel") -> None:
        if mel_scale not in _SCALES:
            raise VocoderError(f"{mel_scale!r} is not a mel scale. Use one of {', '.join(_SCALES)}.")
        self._recipe = recipe
        self._scale = mel_scale
        self._name = name
        self._frames = 0
        self._opening: list[Floats] = []  # the first blocks, until there are enough frames for a doubt

    def accept(self, block: Array) -> Floats:
        """The next [bands, frames] of floats as float32, on the recipe's scale. A refusal changes nothing."""
        mel = self._finite_floats(block)
        if not mel.size:
            return mel
        mel = self._rescaled(mel)
        if self._scale != "as-is":
            self._judge(mel)
        self._frames += mel.shape[1]
        return mel

    def _finite_floats(self, block: Array) -> Floats:
        mel = to_float32(block)
        finite = np.isfinite(mel)
        if not finite.all():
            frame = self._frames + int(finite.all(axis=0).argmin())
            raise VocoderError(
                f"{self._name}: frame {frame} holds NaN or infinity. Check what produced it; "
                "a log needs a floor, such as log(max(x, 1e-5))."
            )
        return mel

    def _rescaled(self, mel: Floats) -> Floats:
        recipe = self._recipe
        if self._scale in ("auto", "as-is", recipe.log):
            return mel
        if self._scale == "linear":
            if mel.min() < 0:
                raise VocoderError(
                    f"{self._name}: it has negative values, so it is not linear. Check --mel-scale."
                )
            return recipe.compress(mel)
        unit = _LOG_UNITS[recipe.log]
        scaled: Floats = mel * np.float32(_LOG_UNITS[self._scale] / unit)
        return np.maximum(scaled, np.float32(math.log(recipe.floor) / unit), out=scaled)

    def _judge(self, mel: Floats) -> None:
        profile = Profile(mel, self._recipe)
        if fault := profile.fault():
            read_as = "" if self._scale == "auto" else f"read as {self._scale}, "
            raise VocoderError(
                f"{self._name}: {read_as}this is not the kind of mel that the model takes. Its {fault}. "
                "--mel-scale as-is decodes it unchanged."
            )
        if self._scale != "auto" or self._frames >= SAMPLE_FRAMES:
            return
        if self._frames + mel.shape[1] < SAMPLE_FRAMES:
            self._opening.append(mel.copy())
            return
        if self._opening:
            profile = Profile(np.concatenate([*self._opening, mel], axis=1), self._recipe)
        if doubt := profile.doubt():
            warnings.warn(
                f"{self._name}: this may not be the kind of mel that the model takes. Its {doubt}. "
                "--mel-scale as-is skips this check.",
                VocoderWarning,
                stacklevel=2,
            )
