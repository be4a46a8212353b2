"""The public class."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Self

import numpy as np

from vocoder.arrays import Floats
from vocoder.definition import Definition
from vocoder.errors import VocoderError
from vocoder.executors.executor import PrecisionRequest
from vocoder.graph.context import Piece
from vocoder.mel.extract import extract
from vocoder.mel.foreign import as_array
from vocoder.mel.intake import MelIntake, MelScale, prepare_clips
from vocoder.mel.layout import Layout
from vocoder.runtime.devices import device_request, open_gpu
from vocoder.runtime.engine import Engine, check_precision
from vocoder.sources import locate
from vocoder.stream import Stream, clip_samples


class Vocoder:
    """A model that is ready on a device. Safe to share between threads."""

    def __init__(self, definition: Definition, engine: Engine) -> None:
        self.name = definition.name
        self.recipe = definition.architecture.recipe
        self.sample_rate = self.recipe.sample_rate
        self.engine = engine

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

    def samples(self, frames: int) -> int:
        """The length of the audio for a mel of this many frames."""
        return clip_samples(self.engine.executor.context, frames)

    def mel(self, samples: object, sample_rate: int) -> Floats:
        """The model's own kind of mel, [bands, frames], of audio in [-1, 1] at any rate."""
        return extract(samples, sample_rate, self.recipe)

    def decode(
        self, mel: object, *, lengths: object = None, mel_scale: MelScale = "auto", layout: Layout = "auto"
    ) -> Floats:
        """[..., bands, frames] to [..., samples].

        `lengths` gives each item's frames. Its padding is then ignored, and its audio ends in zeros.
        """
        batch = as_array(mel, "mel")
        clips = prepare_clips(batch, self.recipe, layout=layout, mel_scale=mel_scale, lengths=lengths)
        frames = batch.shape[-1] * batch.shape[-2] // self.recipe.bands
        audio = (np.empty if lengths is None else np.zeros)((len(clips), self.samples(frames)), np.float32)
        outs = [row[: self.samples(clip.shape[1])] for clip, row in zip(clips, audio, strict=True)]
        self._fill(clips, outs)
        return audio.reshape(*batch.shape[:-2], -1)

    def decode_batch(
        self, mels: Iterable[object], *, mel_scale: MelScale = "auto", layout: Layout = "auto"
    ) -> list[Floats]:
        """Clips of any lengths, run together. Each result equals the clip's own decode."""
        clips = []
        for index, mel in enumerate(mels):
            clip, *others = prepare_clips(
                mel, self.recipe, layout=layout, mel_scale=mel_scale, name=f"mel {index}"
            )
            if others:
                raise VocoderError(f"mel {index}: it is a batch itself. Give decode_batch one clip per item.")
            clips.append(clip)
        outs = [np.empty(self.samples(clip.shape[1]), np.float32) for clip in clips]
        self._fill(clips, outs)
        return outs

    def stream(self, *, mel_scale: MelScale = "auto") -> Stream:
        return Stream(self.engine, MelIntake(self.recipe, mel_scale))

    def close(self) -> None:
        """Frees the device."""
        self.engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _fill(self, clips: list[Floats], outs: list[Floats]) -> None:
        self.engine.run([Piece(clip, 0, out[:, None]) for clip, out in zip(clips, outs, strict=True)])
