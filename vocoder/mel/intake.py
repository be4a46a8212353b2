"""From the mels that users pass to checked float32 [bands, frames] on the model's scale."""

import math
import warnings
from typing import Any, Literal, get_args

import numpy as np

from vocoder.arrays import Array, Floats
from vocoder.errors import VocoderError, VocoderWarning
from vocoder.foreign import as_array, is_float, to_float32
from vocoder.mel.layout import Layout, is_bands_first, require_frames
from vocoder.mel.plausibility import SAMPLE_FRAMES, Profile
from vocoder.mel.recipe import MelRecipe

MelScale = Literal["auto", "ln", "log10", "db", "linear", "as-is"]
_SCALES = get_args(MelScale)
# Natural logs per unit. 20 log10 of a magnitude and 10 log10 of its power are the same decibels.
_LOG_UNITS = {"ln": 1.0, "log10": math.log(10), "db": math.log(10) / 20}


def prepare_clips(
    mel: object,
    recipe: MelRecipe,
    *,
    layout: Layout = "auto",
    mel_scale: MelScale = "auto",
    lengths: object = None,
    name: str = "mel",
) -> list[Floats]:
    """One [bands, frames] for each item of the leading axes, cut to `lengths` before any check.

    Float32 input that needs no conversion is not copied, so clips may be strided and must not be written to.
    """
    batch = as_array(mel, name)
    require_floats(batch.dtype, name)
    if not is_bands_first(batch.shape, recipe.bands, layout, name):
        batch = batch.swapaxes(-1, -2)
    require_frames(batch.shape, name)
    clips = [batch] if batch.ndim == 2 else [batch[index] for index in np.ndindex(batch.shape[:-2])]
    if lengths is not None:
        ends = read_lengths(lengths, len(clips), batch.shape[-1])
        clips = [clip[:, :end] for clip, end in zip(clips, ends, strict=True)]
    return [
        MelIntake(recipe, mel_scale, clip_name(name, index, len(clips))).accept(clip)
        for index, clip in enumerate(clips)
    ]


def clip_name(name: str, index: int, count: int) -> str:
    """What messages call one item of a batch."""
    return name if count == 1 else f"{name}, item {index}"


def read_lengths(lengths: object, clips: int, frames: int) -> list[int]:
    array = as_array(lengths, "lengths")
    if array.dtype.kind not in "iu" or array.size != clips or array.min() < 1 or array.max() > frames:
        raise VocoderError(f"lengths must hold one integer from 1 to {frames} for each of the {clips} clips.")
    return list(map(int, array.flat))


def require_floats(dtype: np.dtype[Any], name: str) -> None:
    if not is_float(dtype):
        advice = " If these are a codec's tokens, pick that codec from `vocoder models`." * (
            dtype.kind in "iu"
        )
        raise VocoderError(
            f"{name}: its type is {dtype}, but the model takes a mel, which holds floats.{advice}"
        )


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
