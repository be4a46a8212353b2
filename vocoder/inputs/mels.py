"""Mels as a model's input: from a caller, a file or a pipe to checked float32 [bands, frames]."""

import os
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.lib.npyio import NpzFile
from typing_extensions import Self

from vocoder.common.arrays import Array, Floats, as_array, is_float, to_float32
from vocoder.errors import VocoderError, VocoderWarning
from vocoder.formats.mel_file import read_frames, stored_recipe
from vocoder.formats.numpy_file import NumpyArray
from vocoder.formats.reading import BadFile
from vocoder.formats.tensor_file import PICKLED_ADVICE, Stored, could_be_tokens, listed, open_arrays
from vocoder.graph.node import Features, Node, graph_input
from vocoder.inputs.kind import (
    Batch,
    Clip,
    Feed,
    InputKind,
    InputOptions,
    Layout,
    batch_items,
    refuse_checkpoint,
    require_finite,
    stored_lengths,
)
from vocoder.mel import plausibility
from vocoder.mel.extract import speech_like_mel
from vocoder.mel.plausibility import SAMPLE_FRAMES, MelScale, Profile
from vocoder.mel.recipe import MelRecipe

WHOLE_FILE_BYTES = 2 << 20  # a larger .npy or uncompressed .npz is read block by block
_PADDING_SEARCH_FRAMES = 4096
# fp16's error hardly falls as speech gets quieter, so the probe goes down to silence.
_QUIET_PROBE_GAINS = (0.1, 0.01, 0)

Source = Array | NumpyArray  # both can be indexed


@dataclass
class Mels(InputKind):
    bands: int
    known_recipe: MelRecipe | None
    why_unknown: str = ""  # with the fix
    like_vocos: bool = False  # its filters are probably not normalised, which only made-up input goes by

    @classmethod
    def of(cls, recipe: MelRecipe) -> Self:
        return cls(recipe.sample_rate, recipe.hop, recipe.bands, recipe)

    @property
    def recipe(self) -> MelRecipe:
        if self.known_recipe is None:
            raise VocoderError(self.why_unknown)
        return self.known_recipe

    def node(self) -> Node:
        return graph_input(self.bands, "mel")

    def batch(self, value: object, options: InputOptions, lengths: object = None, name: str = "") -> Batch:
        if isinstance(value, NpzFile) and value.zip and value.zip.filename:
            value = value.zip.filename  # the file also holds the mel's recipe
        if isinstance(value, (str, os.PathLike)):
            return self._open(Path(value), options, lengths)
        return self._batch(_as_mel(value, name or "mel"), options, lengths, name or "mel")

    def open(self, path: Path, options: InputOptions) -> list[Clip]:
        return self._open(path, options).clips

    def _open(self, path: Path, options: InputOptions, lengths: object = None) -> Batch:
        with open_arrays(path, "a mel") as arrays:
            if recipe := stored_recipe(arrays):
                self._require_recipe(recipe)
                scale: MelScale = "as-is" if options.mel_scale == "as-is" else "auto"
                options = InputOptions("bands-first", scale, key="mel")  # the file says what it holds
            elif options.key is None:
                refuse_checkpoint(arrays, path)
            key = _pick(
                {k: v for k, v in arrays.items() if k not in self.further_inputs}, options.key, self.bands
            )
            stored, lengths = arrays[key], stored_lengths(arrays, key) if lengths is None else lengths
            found = {name: arrays[name].read() for name in self.further_inputs if name in arrays}
            options = replace(options, inputs={**found, **(options.inputs or {})})
            _require_floats(stored.dtype, str(path))
            in_blocks = (
                isinstance(stored, NumpyArray) and stored.can_be_indexed and stored.size > WHOLE_FILE_BYTES
            )
            source = stored if isinstance(stored, NumpyArray) and in_blocks else stored.read()
        return self._batch(source, options, lengths, str(path), ours=bool(recipe))

    def feed(self, options: InputOptions) -> Feed:
        return MelFeed(self, options, "mel")

    def listen(self, pipe: BinaryIO, options: InputOptions, most_frames: int) -> Iterator[Features]:
        """The features of whatever has arrived on stdin."""
        feed, frames = MelFeed(self, options, "stdin"), 0
        opening = None if options.mel_scale == "as-is" else np.empty((self.bands, 0), np.float32)
        for block in read_frames(pipe, self.bands, most_frames):
            features = feed.accept(block, frames)
            frames += block.shape[1]
            if opening is not None:
                opening = np.hstack([opening, plausibility.varied_frames(features["mel"])])
                if plausibility.is_scrambled(opening):
                    raise VocoderError(
                        "stdin: these frames are scrambled, as when a [bands, frames] array is sent row by "
                        "row. Send its transpose, [frames, bands]. --mel-scale as-is skips this check."
                    )
                opening = opening if opening.shape[1] < SAMPLE_FRAMES else None
            yield features

    def example(self, frames: int, batch: tuple[int, ...] = ()) -> Floats:
        return np.tile(speech_like_mel(self._example_recipe(), frames), (*batch, 1, 1))

    def probe_clips(self, frames: int) -> list[Features]:
        clips = [(frames, 1.0), *((frames // 3, gain) for gain in _QUIET_PROBE_GAINS)]
        return [{"mel": speech_like_mel(self._example_recipe(), *clip)} for clip in clips]

    def describe(self) -> str:
        recipe = self.known_recipe
        return f"{self.bands} bands, " + (
            f"{recipe.fmin:g}-{recipe.fmax:g} Hz" if recipe else "recipe unknown"
        )

    def facts(self) -> dict[str, dict[str, object] | None]:
        return {"recipe": asdict(self.known_recipe) if self.known_recipe else None}

    def _example_recipe(self) -> MelRecipe:
        """Made-up input only has to resemble the model's own."""
        usual = MelRecipe(22_050, 1024, 256, 1024, self.bands, 0, 8000)
        return self.known_recipe or (replace(usual, scale="htk", norm="none") if self.like_vocos else usual)

    def _batch(
        self, mel: Source, options: InputOptions, lengths: object, name: str, ours: bool = False
    ) -> Batch:
        if 0 in mel.shape:
            raise VocoderError(
                f"{name}: it is empty, with shape {mel.shape}. A mel needs at least one frame."
            )
        bands_first = _is_bands_first(mel, self.bands, options.layout, name)
        if bands_first is None:
            bands_first = _mostly_bands_first(options.neighbours, options.key, self.bands)

        def read(index: tuple[int, ...], start: int, stop: int) -> Floats:
            place: tuple[Any, ...] = (*index, slice(None)) if bands_first else index
            block = to_float32(mel[(*place, slice(start, stop))])
            return block if bands_first else block.T

        def blocks(index: tuple[int, ...], item: str, frames: int, size: int) -> Iterator[Features]:
            feed = MelFeed(self, options, item, ours)
            for start in range(0, frames, size):
                yield feed.convert(read(index, start, min(start + size, frames)), start)

        shape, frames, clips = mel.shape[:-2], mel.shape[-1 if bands_first else -2], []
        for index, item, length in batch_items(shape, frames, lengths, name):
            end = length if ours else self._end_of_sound(partial(read, index), length, options.mel_scale)
            clips.append(Clip(item, end, partial(blocks, index, item, end), length - end))
        return Batch(clips, shape, frames)

    def _end_of_sound(self, read: "partial[Floats]", frames: int, scale: MelScale) -> int:
        """Where a clip's trailing padding begins. A clip that is nothing else is decoded as it is."""
        value = read(frames - 1, frames).item(0)
        if not plausibility.is_padding(value, self.known_recipe, scale):
            return frames
        for stop in range(frames, 0, -_PADDING_SEARCH_FRAMES):
            start = max(stop - _PADDING_SEARCH_FRAMES, 0)
            if len(sound := np.flatnonzero((read(start, stop) != value).any(axis=0))):
                return start + int(sound[-1]) + 1
        return frames

    def _require_recipe(self, stored: MelRecipe) -> None:
        known = {"sample_rate": self.known_rate, "hop": self.hop, "bands": self.bands}
        wanted, found = asdict(self.known_recipe) if self.known_recipe else known, asdict(stored)
        wrong = [
            f"{name} is {found[name]}, not {value}"
            for name, value in wanted.items()
            if value not in (None, found[name])
        ]
        if wrong:
            raise BadFile(
                f"it was made with another recipe than the model's ({'; '.join(wrong)}). "
                "Use the model that it was made for, or run `vocoder mel` with this one."
            )


class MelFeed:
    """Converts and checks one clip, whole or in consecutive blocks. It warns at most once."""

    def __init__(self, takes: Mels, options: InputOptions, name: str, ours: bool = False) -> None:
        """`ours` says that `vocoder mel` made the clip, which leaves only its audio's units in doubt."""
        self._takes, self._name, self._ours = takes, name, ours
        self._scale, self._check_finite = options.mel_scale, options.check_finite
        self._opening: list[Floats] = []  # the first blocks, until there are enough frames for a doubt

    def accept(self, push: Any, first_frame: int) -> Features:
        block, bands = _as_mel(push, self._name), self._takes.bands
        if block.shape[:-1] not in ((bands,), (1, bands)):
            raise VocoderError(f"A stream takes [{bands}, frames], but this push is {list(block.shape)}.")
        return self.convert(to_float32(block if block.ndim == 2 else block[0]), first_frame)

    def check_end(self, frames: int) -> None:
        """A mel can end anywhere."""

    def convert(self, mel: Floats, first_frame: int) -> Features:
        declared = self._scale not in ("auto", "as-is")
        recipe = self._takes.known_recipe if mel.size and self._scale != "as-is" else None
        # Rescaling would hide minus infinity. `_judge` itself sees every value of a short block.
        if declared or (self._check_finite and not (recipe and mel.shape[1] < SAMPLE_FRAMES)):
            require_finite(mel, self._name, first_frame)
        if mel.size and declared:
            if self._scale == "linear" and mel.min() < 0:
                raise VocoderError(
                    f"{self._name}: it has negative values, so it is not linear. Check --mel-scale."
                )
            mel = plausibility.rescaled(mel, self._scale, self._takes.recipe)
        if recipe:
            self._judge(mel, first_frame, recipe)
        return {"mel": mel}

    def _judge(self, mel: Floats, first_frame: int, recipe: MelRecipe) -> None:
        profile = Profile(mel, recipe, self._scale)
        if not profile.finite:
            require_finite(mel, self._name, first_frame)
        if fault := profile.fault_of_units() if self._ours else profile.fault():
            read_as = "" if self._scale == "auto" else f"read as {self._scale}, "
            raise VocoderError(
                f"{self._name}: {read_as}this is not the kind of mel that the model takes. Its {fault}. "
                "--mel-scale as-is decodes it unchanged."
            )
        if self._ours or first_frame >= SAMPLE_FRAMES:
            return
        if first_frame + mel.shape[1] < SAMPLE_FRAMES:
            self._opening.append(mel.copy())
            return
        if self._opening:
            profile = Profile(np.hstack([*self._opening, mel]), recipe, self._scale)
        if doubt := profile.doubt():
            message = f"{self._name}: this may not be the kind of mel that the model takes. Its {doubt}."
            warnings.warn(message + " --mel-scale as-is skips this check.", VocoderWarning, stacklevel=2)


def could_be_mel(stored: Stored) -> bool:
    return is_float(stored.dtype) and len(stored.shape) >= 2


def _as_mel(value: object, name: str) -> Array:
    """An array of floats. Tokens are refused as such, before their shape could be."""
    if isinstance(value, (list, tuple)) and value and hasattr(value[0], "dtype"):  # SNAC's levels are ragged
        _require_floats(as_array(value[0], name).dtype, name)
    mel = as_array(value, name)
    _require_floats(mel.dtype, name)
    return mel


def _require_floats(dtype: np.dtype[Any], name: str) -> None:
    if not is_float(dtype):
        message = f"{name}: its type is {dtype}, but the model takes a mel, which holds floats."
        if dtype.kind in "iu":
            message += " If these are a codec's tokens, pick that codec from `vocoder models`."
        raise VocoderError(message)


def _pick(arrays: Mapping[str, Stored], key: str | None, bands: int) -> str:
    """The name of the mel among a file's arrays."""
    matrices = {name: stored for name, stored in arrays.items() if could_be_mel(stored)}
    fitting = {name: stored for name, stored in matrices.items() if bands in stored.shape[-2:]}
    pickled = [name for name, stored in arrays.items() if stored.dtype.hasobject]
    if key in pickled or (pickled and not matrices):
        name = key if key in pickled else pickled[0]
        raise BadFile(f"{repr(name) if name else 'it'} {PICKLED_ADVICE}")
    if "" in arrays:  # a bare array has no name for `key` to match
        return ""
    if not matrices and (tokens := [name for name, stored in arrays.items() if could_be_tokens(stored)]):
        return tokens[0]  # to be refused as such
    if key is not None:
        if key not in matrices:
            raise BadFile(f"it has no mel named {key!r}. Pass --key with one of: {listed(matrices)}.")
        return key
    if len(fitting) > 1:
        raise BadFile(
            f"several arrays could be the mel: {listed(fitting)}. Pick one with --key, or in Python pass it "
            "alone."
        )
    if not fitting and len(matrices) != 1:
        raise BadFile(
            f"none of its arrays is a mel of {bands} bands: {listed(arrays)}. Check the file and model."
        )
    return next(iter(fitting or matrices))


def _is_bands_first(mel: Source, bands: int, layout: Layout, name: str) -> bool | None:
    """False for [..., frames, bands], and None for a square mel whose content does not tell."""
    shape = mel.shape
    if layout in ("batch-first", "codebooks-first"):
        raise VocoderError(
            f"{name}: the layout {layout} is for tokens. A mel is bands-first or frames-first."
        )
    if len(shape) < 2:
        raise VocoderError(
            f"{name}: its shape is {shape}, but a mel is [bands, frames]. Make one from audio with `vocoder "
            "mel`."
        )
    first = shape[-2] == bands and layout != "frames-first"
    last = shape[-1] == bands and layout != "bands-first"
    if first and last:
        items = (index for index, _ in zip(np.ndindex(shape[:-2]), range(16), strict=False))
        return _majority([plausibility.looks_bands_first(to_float32(mel[index])) for index in items])
    if not (first or last):
        declared = "" if layout == "auto" else f" ({layout})"
        raise VocoderError(
            f"{name}: its shape is {shape}{declared}, but the model takes {bands} bands. "
            "Use the model that the mel was made for; `vocoder models` lists them."
        )
    return first


def _mostly_bands_first(paths: tuple[Path, ...], key: str | None, bands: int) -> bool:
    """With nothing to go by, a mel has the documented order."""
    votes = []
    for path in paths:
        with suppress(VocoderError), open_arrays(path, "a mel") as arrays:
            refuse_checkpoint(arrays, path)
            stored = arrays[_pick(arrays, key, bands)]
            if could_be_mel(stored) and not stored_recipe(arrays):
                square = stored.shape[-2] == stored.shape[-1]
                mel = stored.read() if square else np.broadcast_to(0.0, stored.shape)
                votes.append(_is_bands_first(mel, bands, "auto", str(path)))
    return _majority(votes) is not False


def _majority(votes: list[bool | None]) -> bool | None:
    counts = Counter(votes)
    return None if counts[True] == counts[False] else counts[True] > counts[False]
