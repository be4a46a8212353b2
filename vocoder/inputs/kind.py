"""What mels and tokens have in common, so that decoding need not tell them apart."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple, Protocol, get_args

import numpy as np

from vocoder.common.arrays import Array, as_array
from vocoder.errors import VocoderError
from vocoder.formats.reading import BadFile
from vocoder.formats.tensor_file import Stored
from vocoder.graph.node import Features, Node
from vocoder.mel.plausibility import MelScale

Layout = Literal["auto", "bands-first", "frames-first", "batch-first", "codebooks-first"]
LAYOUTS, MEL_SCALES = get_args(Layout), get_args(MelScale)
MAX_CLIPS = 100_000

_WEIGHT_NAME = re.compile(r".*\.(weight|weight_v|original1)")


@dataclass(slots=True)
class InputOptions:
    layout: Layout = "auto"
    mel_scale: MelScale = "auto"
    seed: int = 0  # of the noise that a model adds
    key: str | None = None  # the input's name among a file's arrays
    neighbours: tuple[Path, ...] = ()  # other files of the same job, whose layout settles a square mel's
    inputs: Mapping[str, object] | None = None  # further inputs by name, such as a speaker
    # False saves a pass over a long mel. NaN and infinity then reach the output, where the engine finds them.
    check_finite: bool = True

    def __post_init__(self) -> None:
        if self.layout not in LAYOUTS:
            raise VocoderError(f"{self.layout!r} is not a layout. Use one of {', '.join(LAYOUTS)}.")
        if self.mel_scale not in MEL_SCALES:
            raise VocoderError(f"{self.mel_scale!r} is not a mel scale. Use one of {', '.join(MEL_SCALES)}.")


class Clip(NamedTuple):
    """One item of a batch. Its values are converted and checked as they are read."""

    name: str  # for messages
    frames: int  # to be decoded
    blocks: Callable[[int], Iterator[Features]]  # of so many frames each. They must not be written to
    silent_frames: int = 0  # padding after those, which becomes silence

    def read(self) -> Features:
        return next(self.blocks(self.frames))


class Batch(NamedTuple):
    clips: list[Clip]
    shape: tuple[int, ...]  # the batch axes
    frames: int  # before `lengths` cut the items


class Feed(Protocol):
    """Turns the pushes of one stream into features."""

    def accept(self, push: Any, first_frame: int) -> Features:
        """A push that is refused changes nothing."""

    def check_end(self, frames: int) -> None:
        """Refuses to end the clip where the model cannot."""


class Signal(NamedTuple):
    """A further input that follows the frames."""

    channels: int
    rate: int  # rows for each frame
    example: Callable[[int], Array]  # [channels, rows] for so many frames
    extra: int = 0  # rows
    optional: bool = False  # the model makes its own where none is given


class NotAnInput(VocoderError):
    """A file of another kind, such as a checkpoint. A folder job passes over it."""


@dataclass
class InputKind(ABC):
    known_rate: int | None  # of the audio. None if neither the model's files nor the user have said
    hop: int  # samples per frame

    example_layout: ClassVar[Layout] = "bands-first"  # settles the axes of an `example`

    @property
    def sample_rate(self) -> int:
        if self.known_rate is None:
            raise VocoderError(
                "The model's files do not say its sample rate. Give the one that it was trained at with "
                "--set sample_rate=HZ."
            )
        return self.known_rate

    @property
    def takes_seed(self) -> bool:
        return False

    @property
    def vector_sizes(self) -> Mapping[str, int]:
        """The vectors that each clip needs besides its frames."""
        return {}

    @property
    def further_inputs(self) -> list[str]:
        """The names of those, and of any signals."""
        return list(self.vector_sizes)

    @abstractmethod
    def node(self) -> Node:
        """The graph's main input."""

    @abstractmethod
    def batch(self, value: object, options: InputOptions, lengths: object = None, name: str = "") -> Batch:
        """From what a caller passed. `name` is what messages call it."""

    @abstractmethod
    def open(self, path: Path, options: InputOptions) -> list[Clip]:
        """One clip for each item of the file's batch axes. No file stays open."""

    @abstractmethod
    def feed(self, options: InputOptions) -> Feed: ...

    @abstractmethod
    def example(self, frames: int, batch: tuple[int, ...] = ()) -> Any:
        """An input of `usable_frames(frames)`, as a caller would pass it, for when none is at hand."""

    @abstractmethod
    def describe(self) -> str:
        """A few words."""

    @abstractmethod
    def facts(self) -> dict[str, dict[str, object] | None]:
        """Every setting, under the name of the group that they form."""

    def usable_frames(self, frames: int) -> int:
        """The least length from `frames` on that a clip may have."""
        return frames

    def example_push(self, frames: int) -> tuple[int, Any]:
        """The least length from `frames` on that a stream takes at once, and an input of that length."""
        return frames, self.example(frames)

    def example_inputs(self, frames: int = 0, optional: bool = False) -> dict[str, Array]:
        random = np.random.default_rng(1)
        return {name: random.standard_normal(size, np.float32) for name, size in self.vector_sizes.items()}

    def example_features(self, frames: int, seed: int = 0) -> Features:
        """Every input of the graph."""
        inputs = self.example_inputs(self.usable_frames(frames), optional=True)
        options = InputOptions(self.example_layout, "as-is", seed, inputs=inputs)
        return self.batch(self.example(frames), options).clips[0].read()

    def probe_clips(self, frames: int) -> list[Features]:
        """The clips that a precision is tested on."""
        return [self.example_features(frames)]


def require_finite(values: Array, name: str, first_frame: int = 0) -> None:
    if not (finite := np.isfinite(values)).all():
        raise VocoderError(
            f"{name}: frame {first_frame + finite.all(axis=0).argmin()} holds NaN or infinity. "
            "Check what produced it; a log needs a floor, such as log(max(x, 1e-5))."
        )


def batch_items(
    shape: tuple[int, ...], frames: int, lengths: object, name: str
) -> Iterable[tuple[tuple[int, ...], str, int]]:
    """The index, the name and the length of each item along the batch axes `shape`."""
    if not shape and lengths is None:
        return [((), name, frames)]
    count = math.prod(shape)
    if count > MAX_CLIPS:
        raise VocoderError(f"{name}: it holds over {MAX_CLIPS:,} clips. Split it.")
    ends = np.full(count, frames) if lengths is None else as_array(lengths, "lengths")
    if ends.dtype.kind not in "iu" or ends.size != count or ends.min() < 1 or ends.max() > frames:
        raise VocoderError(
            f"{name}: lengths must hold one integer from 1 to {frames} for each of the {count} clips."
        )
    names = [name] if count == 1 else [f"{name}, item {number}" for number in range(count)]
    return zip(np.ndindex(shape), names, ends.reshape(-1).tolist(), strict=True)


def stored_lengths(arrays: Mapping[str, Stored], key: str) -> Array | None:
    """The lengths that go with the array `key`: `mel_lengths` or `mel_lens` for `mel`, or else `lengths`."""
    group, _, own = key.rpartition(".")
    stems = (own, own.removesuffix("s"))
    names = [f"{stem}_{word}" for stem in stems for word in ("lengths", "lens", "length", "len")]
    for name in (*names, "lengths", "lens"):
        if (stored := arrays.get(f"{group}.{name}" if group else name)) is not None:
            if stored.dtype.hasobject:
                raise BadFile(f"its `{name}` are pickled. Save them as an array or tensor of integers.")
            return stored.read()
    return None


def refuse_checkpoint(arrays: Mapping[str, Stored], path: Path) -> None:
    """A convolution's weights can have the shape of a batch of mels."""
    if weight := next(filter(_WEIGHT_NAME.fullmatch, arrays), None):
        raise NotAnInput(
            f"{path}: this is a checkpoint (it has `{weight}`), not an input. A model goes after -m."
        )
