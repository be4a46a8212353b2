"""The public class."""

import os
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Self

import numpy as np

from vocoder.common.arrays import Floats
from vocoder.errors import Check, VocoderError
from vocoder.executors.executor import PrecisionRequest
from vocoder.graph.context import Piece
from vocoder.inputs.kind import InputOptions
from vocoder.loading.definition import Definition
from vocoder.loading.sources import locate
from vocoder.mel.extract import extract
from vocoder.mel.intake import MelScale
from vocoder.mel.layout import Layout
from vocoder.mel.recipe import MelRecipe
from vocoder.runtime.devices import device_request, open_gpu
from vocoder.runtime.engine import Engine, check_precision
from vocoder.stream import Stream, clip_samples


class Vocoder:
    """A model that is ready on a device. Safe to share between threads."""

    def __init__(self, definition: Definition, engine: Engine) -> None:
        self.name = definition.name
        self.takes = definition.architecture.takes
        self.sample_rate, self.hop = self.takes.sample_rate, self.takes.hop
        self.engine = engine
        self._architecture = definition.architecture

    @classmethod
    def load(
        cls,
        model: str | os.PathLike[str],
        *,
        config: str | os.PathLike[str] | None = None,
        device: str | None = None,
        precision: PrecisionRequest = "auto",
        fuse: bool = True,
    ) -> Self:
        """Loads a catalog name, Hugging Face id, folder or checkpoint file.

        `device` is auto, cpu, vulkan or vulkan:N; without it, VOCODER_DEVICE or else auto.
        """
        return cls.start(lambda: Definition.read(locate(model, config)), device, precision, fuse)

    @classmethod
    def start(
        cls,
        define: Callable[[], Definition],
        device: str | None = None,
        precision: PrecisionRequest = "auto",
        fuse: bool = True,
    ) -> Self:
        """As `load`, for any definition. The GPU opens while it is made, since each can take a second."""
        request = device_request(device)
        check_precision(precision, request)
        with ThreadPoolExecutor(1) as pool:
            gpu = pool.submit(open_gpu, request) if request != "cpu" else None
            try:
                definition = define()
            except BaseException:
                if gpu and not gpu.exception():
                    gpu.result().close()
                raise
        return cls(definition, Engine(definition, request, precision, fuse, gpu.result if gpu else None))

    @property
    def device(self) -> str:
        """The device in use, which can change if `auto` has to fall back."""
        return self.engine.device

    @property
    def precision(self) -> str:
        return self.engine.executor.precision

    @property
    def notes(self) -> list[str]:
        """Why `auto` did not pick a GPU, or did not pick fp16."""
        return list(self.engine.notes)

    @property
    def recipe(self) -> MelRecipe:
        """How the model's mels are made. A codec has none, and raises."""
        return self._architecture.recipe

    @property
    def streams(self) -> bool:
        """False for a model in which every sample depends on the whole clip."""
        return self.engine.executor.context.divisible

    @property
    def max_frames(self) -> int | None:
        """The longest clip that can be decoded. None if only the host's memory limits it."""
        executor = self.engine.executor
        limit = executor.context.max_frames
        if self.engine.gpu and not self.streams:
            limit = min(limit, executor.window_frames - executor.context.overhang)
        return None if limit == sys.maxsize else limit

    def samples(self, frames: int) -> int:
        """The length of the audio for an input of this many frames."""
        return clip_samples(self.engine.executor.context, frames)

    def mel(self, samples: object, sample_rate: int) -> Floats:
        """The model's own kind of mel, [bands, frames], of audio in [-1, 1] at any rate."""
        return extract(samples, sample_rate, self.recipe)

    def decode(
        self,
        mel: object,
        *,
        lengths: object = None,
        mel_scale: MelScale = "auto",
        layout: Layout = "auto",
        seed: int = 0,
    ) -> Floats:
        """[..., bands, frames] to [..., samples].

        A codec takes tokens in the mel's place: [..., codebooks, frames], or for SNAC a list of levels.
        `layout` settles a shape that could be read in two ways.
        `lengths` gives each item's frames. Its padding is then ignored, and its audio ends in zeros.
        `seed` picks the noise of a model that adds some.
        """
        options = InputOptions(layout, mel_scale, seed)
        clips, shape, frames, check = self.takes.unchecked_batch(mel, options, lengths)
        try:
            if not shape and lengths is None:
                audio = np.empty(self.samples(frames), np.float32)
                self._fill(clips, [audio], check)
                return audio
            allocate = np.empty if lengths is None else np.zeros
            audio = allocate((len(clips), self.samples(frames)), np.float32)
            outs = [audio[index, : self.samples(clip.shape[1])] for index, clip in enumerate(clips)]
            self._fill(clips, outs, check)
        except MemoryError as error:
            raise self._explained(error, clips) from None
        return audio.reshape(*shape, -1)

    def decode_batch(
        self, mels: Iterable[object], *, mel_scale: MelScale = "auto", layout: Layout = "auto", seed: int = 0
    ) -> list[Floats]:
        """Clips of any lengths, run together. Each result equals the clip's own decode."""
        options, clips = InputOptions(layout, mel_scale, seed), []
        for index, mel in enumerate(mels):
            clip, *others = self.takes.batch(mel, options, name=f"clip {index}").clips
            if others:
                raise VocoderError(
                    f"clip {index}: it is a batch itself. Give decode_batch one clip per item."
                )
            clips.append(clip)
        return self.decode_features(clips)

    def decode_features(self, clips: list[Floats]) -> list[Floats]:
        """As `decode_batch`, for clips that `takes` has already checked and converted."""
        try:
            outs = [np.empty(self.samples(clip.shape[1]), np.float32) for clip in clips]
            self._fill(clips, outs)
        except MemoryError as error:
            raise self._explained(error, clips) from None
        return outs

    def stream(self, *, mel_scale: MelScale = "auto", seed: int = 0) -> Stream:
        if not self.streams:
            raise VocoderError(
                f"{self.name}: this model cannot stream. Its attention and normalisation span the clip, "
                "so no sample is final before the last frame. Collect the frames and call decode."
            )
        return Stream(self.engine, self.takes.feed(InputOptions(mel_scale=mel_scale, seed=seed)))

    def close(self) -> None:
        """Frees the device."""
        self.engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _fill(self, clips: list[Floats], outs: list[Floats], check: Check = None) -> None:
        self.engine.run([Piece(clip, 0, out[:, None]) for clip, out in zip(clips, outs, strict=True)], check)

    def _explained(self, error: MemoryError, clips: list[Floats]) -> Exception:
        if self.streams:
            return error
        return VocoderError(
            "This model decodes a clip whole, and this machine ran out of memory for "
            f"{sum(clip.shape[1] for clip in clips):,} frames. Split the clip, and decode each part."
        )
