"""The public class."""

import os
import sys
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from numbers import Real
from typing import Any

import numpy as np
from typing_extensions import Self

from vocoder.common.arrays import Floats
from vocoder.errors import VocoderError
from vocoder.executors.executor import PrecisionRequest
from vocoder.graph.context import Piece
from vocoder.graph.node import Features
from vocoder.inputs.harmonics import SourcedGraph
from vocoder.inputs.kind import InputOptions, Layout
from vocoder.loading.definition import Definition, ModelSource
from vocoder.mel.extract import extract
from vocoder.mel.plausibility import MelScale
from vocoder.mel.recipe import MelRecipe
from vocoder.runtime.devices import device_request, open_gpu
from vocoder.runtime.engine import Engine, check_precision, check_threads
from vocoder.runtime.source import SourcedStream, SourceMaker
from vocoder.runtime.stream import FeatureStream, GraphStream, Stream, as_returned, push_together


class Vocoder:
    """A model that is ready on a device. Safe to share between threads."""

    def __init__(self, definition: Definition, engine: Engine) -> None:
        self.name, self.checkpoint = definition.name, definition.checkpoint
        self.takes = definition.architecture.takes
        self.hop, self.channels = self.takes.hop, definition.graph.output.channels
        self.engine = engine
        self._architecture = definition.architecture
        graph = definition.graph
        self._source = SourceMaker(graph, engine.run_aside) if isinstance(graph, SourcedGraph) else None

    @classmethod
    def load(
        cls,
        model: str | os.PathLike[str] | Mapping[str, Any],
        *,
        config: str | os.PathLike[str] | Mapping[str, Any] | None = None,
        settings: Mapping[str, Any] | None = None,
        device: str | None = None,
        precision: PrecisionRequest = "auto",
        fuse: bool = True,
        threads: int | None = None,
    ) -> Self:
        """Loads a catalog name, Hugging Face id or URL, folder, checkpoint file or state dict.

        `config` is a file, a catalog name or a dict.
        `settings` supply what the model's config omits or gets wrong, such as its sample rate.
        `device` is auto, cpu, vulkan or vulkan:N; without it, VOCODER_DEVICE or else auto.
        `threads` decode on the CPU; without it, as many as the process has cores.
        """
        return cls.start(ModelSource(model, config, settings or {}).define, device, precision, fuse, threads)

    @classmethod
    def start(
        cls,
        define: Callable[[], Definition],
        device: str | None = None,
        precision: PrecisionRequest = "auto",
        fuse: bool = True,
        threads: int | None = None,
    ) -> Self:
        """As `load`, for any definition. The GPU opens while it is made, since each can take a second."""
        request = device_request(device)
        check_precision(precision, request)
        check_threads(threads)
        with ThreadPoolExecutor(1) as pool:
            gpu = pool.submit(open_gpu, request) if request != "cpu" else None
            try:
                definition = define()
            except BaseException:
                if gpu and not gpu.exception():
                    gpu.result().close()
                raise
        return cls(
            definition, Engine(definition, request, precision, fuse, threads, gpu.result if gpu else None)
        )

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
    def sample_rate(self) -> int:
        """Raises if neither the model's files nor `settings` give it."""
        return self.takes.sample_rate

    @property
    def recipe(self) -> MelRecipe:
        """How the model's mels are made. Raises for a codec, and where the recipe is unknown."""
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
            limit = min(limit, executor.chunk_frames - executor.context.overhang)
        return None if limit == sys.maxsize else limit

    def samples(self, frames: int) -> int:
        """The length of the audio for an input of this many frames."""
        return self.engine.executor.context.output_rows(frames)

    def mel(self, samples: object, sample_rate: int) -> Floats:
        """The model's own kind of mel, [bands, frames], of audio in [-1, 1] at any rate."""
        return extract(samples, sample_rate, self.recipe)

    def mel_batch(self, clips: Iterable[object], sample_rate: int) -> list[Floats]:
        """The mel of each row of [batch, samples], or of each clip in a list."""
        return [extract(clip, sample_rate, self.recipe, f"clip {index}") for index, clip in enumerate(clips)]

    def decode(
        self,
        mel: object,
        *,
        inputs: Mapping[str, object] | None = None,
        lengths: object = None,
        mel_scale: MelScale = "auto",
        layout: Layout = "auto",
        seed: int = 0,
    ) -> Floats:
        """[..., bands, frames] to [..., samples], or to [..., channels, samples] if the model has several.

        A codec takes tokens in the mel's place: [..., codebooks, frames], or for SNAC a list of levels.
        `inputs` are a model's further inputs by name, such as a speaker.
        `layout` settles a shape that could be read in two ways.
        `lengths` gives each item's frames. Its padding is then ignored, and its audio ends in zeros.
        `seed` picks the noise of a model that adds some.
        """
        options = InputOptions(layout, mel_scale, seed, inputs=self._known(inputs), check_finite=False)
        return self.decode_into(_new_audio, mel, options, lengths)

    def decode_into(
        self,
        allocate: Callable[[tuple[int, ...]], Floats],
        mel: object,
        options: InputOptions,
        lengths: object = None,
    ) -> Floats:
        """As `decode`, in memory that `allocate` makes for [clips, samples, channels]."""
        clips, shape, frames = self.takes.batch(mel, options, lengths)
        try:
            audio = allocate((len(clips), self.samples(frames), self.channels))
            self.engine.run([self._request(c.read(), audio[i], c.name) for i, c in enumerate(clips)])
        except MemoryError as error:
            raise self._explained(error) from None
        return (
            audio.reshape(*shape, -1)
            if self.channels == 1
            else audio.reshape(*shape, -1, self.channels).swapaxes(-1, -2)
        )

    def decode_batch(
        self,
        mels: Iterable[object],
        *,
        inputs: Mapping[str, object] | None = None,
        mel_scale: MelScale = "auto",
        layout: Layout = "auto",
        seed: int = 0,
    ) -> list[Floats]:
        """Clips of any lengths, run together.

        Each result equals the clip's own decode. They share `inputs`.
        """
        options, features, lengths = InputOptions(layout, mel_scale, seed, inputs=self._known(inputs)), [], []
        for index, mel in enumerate(mels):
            clip, *others = self.takes.batch(mel, options, name=f"clip {index}").clips
            if others:
                raise VocoderError(
                    f"clip {index}: it is a batch itself. Give decode_batch one clip per item."
                )
            features.append(clip.read())
            lengths.append(clip.frames + clip.silent_frames)
        return list(map(as_returned, self.decode_features(features, lengths)))

    def decode_features(self, clips: list[Features], padded_frames: list[int] | None = None) -> list[Floats]:
        """[samples, channels] for each clip that `takes` has read. Silence fills it up to `padded_frames`."""
        try:
            lengths = padded_frames or map(self.engine.graph.frames, clips)
            outs = [np.empty((self.samples(frames), self.channels), np.float32) for frames in lengths]
            self.engine.run(list(map(self._request, clips, outs)))
        except MemoryError as error:
            raise self._explained(error) from None
        return outs

    def stream(
        self,
        *,
        inputs: Mapping[str, object] | None = None,
        mel_scale: MelScale = "auto",
        seed: int = 0,
        lookahead_ms: float | None = None,
    ) -> Stream:
        """With `lookahead_ms`, audio trails the frames by about that much at most, and is no longer exact."""
        if not self.streams:
            raise VocoderError(
                f"{self.name}: this model cannot stream. Its attention or normalisation spans the clip, "
                "so no sample is final before the last frame. Collect the frames and call decode."
            )
        options = InputOptions(mel_scale=mel_scale, seed=seed, inputs=self._known(inputs))
        return Stream(self.feature_stream(lookahead_ms), self.takes.feed(options))

    def push_batch(self, streams: Iterable[Stream], mels: Iterable[object]) -> list[Floats | Exception]:
        """Pushes to many streams in one pass of the device, and returns what each `push` would.

        A push that fails leaves its stream as it was, and its error takes the place of its samples.
        """
        return push_together(self.engine, list(streams), list(mels))

    def feature_stream(self, lookahead_ms: float | None = None) -> FeatureStream:
        """As `stream`, for blocks that `takes` has read."""
        if lookahead_ms is not None and not (isinstance(lookahead_ms, Real) and 0 <= lookahead_ms < 1e9):
            raise VocoderError(f"--lookahead-ms takes a number from 0 up, not {lookahead_ms!r}.")
        samples = None if lookahead_ms is None else int(lookahead_ms * self.sample_rate / 1000)
        if self._source:
            return SourcedStream(self.engine, self._source, samples)
        return GraphStream(self.engine, samples)

    def close(self) -> None:
        """Frees the device."""
        self.engine.close()

    def __repr__(self) -> str:
        rate = f"{self.takes.known_rate} Hz" if self.takes.known_rate else "an unknown rate"
        what = f"{self._architecture.family} from {self.takes.describe()} to {rate}"
        return f"<Vocoder {self.name}: {what}, on {self.device} in {self.precision}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _known(self, inputs: Mapping[str, object] | None) -> Mapping[str, object] | None:
        if inputs and (unknown := inputs.keys() - self.takes.further_inputs):
            takes = ", ".join(self.takes.further_inputs) or "none"
            raise VocoderError(f"{self.name} has no input `{min(unknown)}`. Its further inputs: {takes}.")
        return inputs

    def _request(self, features: Features, out: Floats, name: str = "input") -> Piece:
        """Whatever `out` holds beyond the clip's samples becomes silence."""
        frames = self.engine.graph.frames(features)
        if (end := self.samples(frames)) < len(out):
            out[end:] = 0
        if self._source:
            features = self._source.completed(features, name)
        return Piece(features, frames, 0, out[:end], name)

    def _explained(self, error: MemoryError) -> Exception:
        if self.streams:
            return error
        return VocoderError(
            "This model decodes a clip whole, and this machine ran out of memory for it. "
            "Split the clip, and decode each part."
        )


def _new_audio(shape: tuple[int, ...]) -> Floats:
    return np.empty(shape, np.float32)
