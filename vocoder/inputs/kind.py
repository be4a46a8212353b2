"""What every kind of input provides, so that decoding need not tell a mel from tokens."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO, ClassVar, NamedTuple, Protocol

from vocoder.common.arrays import Floats
from vocoder.errors import Check
from vocoder.mel.intake import MelScale
from vocoder.mel.layout import Layout


class InputOptions(NamedTuple):
    layout: Layout = "auto"
    mel_scale: MelScale = "auto"
    seed: int = 0  # of the noise that a model adds
    key: str | None = None  # the input's name among a file's arrays


class Batch(NamedTuple):
    clips: list[Floats]  # the features of each item, [channels, frames]. They must not be written to
    shape: tuple[int, ...]  # the batch axes
    frames: int  # before `lengths` cut the items
    check: Check = None  # what `unchecked_batch` left undone


class Clip(Protocol):
    """One clip of a file."""

    @property
    def name(self) -> str: ...

    @property
    def frames(self) -> int: ...

    def blocks(self, frames: int) -> Iterator[Floats]:
        """Its features, in consecutive [channels, frames]."""


class Feed:
    """Turns the pushes of one stream into features. This base class passes on ready-made ones."""

    def accept(self, push: Any, first_frame: int) -> Floats:
        """A push that is refused changes nothing."""
        features: Floats = push
        return features

    def check_end(self, frames: int) -> None:
        """Refuses to end the clip where the model cannot."""


class InputKind(ABC):
    sample_rate: int  # of the audio
    hop: int  # samples per frame
    channels: int  # of the features
    noisy: bool = False  # whether the seed changes the audio
    example_layout: ClassVar[Layout] = "bands-first"  # settles the axes of an `example`

    def batch(self, value: object, options: InputOptions, lengths: object = None, name: str = "") -> Batch:
        """Checks and converts what a caller passed. `name` is what messages call it."""
        clips, shape, frames, check = self.unchecked_batch(value, options, lengths, name)
        if check:
            check()
        return Batch(clips, shape, frames)

    @abstractmethod
    def unchecked_batch(
        self, value: object, options: InputOptions, lengths: object = None, name: str = ""
    ) -> Batch:
        """As `batch`, but may leave checking the values to `Batch.check`, so that a GPU need not wait."""

    @abstractmethod
    def feed(self, options: InputOptions) -> Feed: ...

    @abstractmethod
    def open(self, path: Path, options: InputOptions) -> Sequence[Clip]:
        """One clip for each item of the file's batch axes."""

    @abstractmethod
    def listen(self, pipe: BinaryIO, options: InputOptions, most_frames: int) -> Iterator[Floats]:
        """The features of whatever has arrived on stdin."""

    @abstractmethod
    def example(self, frames: int, batch: tuple[int, ...] = ()) -> Any:
        """An input of `usable_frames(frames)`, as a caller would pass it, for when none is at hand."""

    @abstractmethod
    def describe(self) -> str:
        """A few words."""

    @abstractmethod
    def facts(self) -> dict[str, dict[str, object]]:
        """Every setting, under the name of the group that they form."""

    def usable_frames(self, frames: int) -> int:
        """The least length from `frames` on that a clip may have."""
        return frames

    def example_push(self, frames: int) -> tuple[int, Any]:
        """The least length from `frames` on that a stream takes at once, and an input of that length."""
        return frames, self.example(frames)

    def example_features(self, frames: int, seed: int = 0) -> Floats:
        return self.batch(self.example(frames), InputOptions(self.example_layout, "as-is", seed)).clips[0]
