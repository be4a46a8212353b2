"""Reads and writes audio block by block. PyAV and soundfile are imported only when they are needed."""

import io
import itertools
import math
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np
import xxhash

from vocoder.common.arrays import Array, Floats
from vocoder.errors import VocoderError
from vocoder.formats import wav
from vocoder.formats.atomic import atomic_output, cannot_write
from vocoder.formats.reading import BadFile, read_signature, reading
from vocoder.formats.wav import AudioFormat

if TYPE_CHECKING:
    from av.container import InputContainer

_FINGERPRINT_PREFIX = "vocoder:"
_FFMPEG_OPTIONS = {
    "protocol_whitelist": "none",  # so that a playlist cannot make it open other files or the network
    "max_probe_packets": "1",  # it would spend 10 ms on each WAV, looking for another codec inside
}
_Sink = Callable[[Array], object]


@dataclass(frozen=True)
class AudioFile:
    path: Path
    sample_rate: int
    channels: int
    estimated_samples: int  # per channel. Many headers state no length, or a wrong one

    def blocks(self, samples: int = 1 << 16) -> Iterator[Floats]:
        """The audio as consecutive [samples, channels]."""
        import av

        with _open(self.path) as container:
            converter = av.AudioResampler("flt", rate=self.sample_rate, frame_size=samples)
            for frame in itertools.chain(container.decode(audio=0), [None]):
                for block in converter.resample(frame):
                    yield np.asarray(block.to_ndarray(), np.float32).reshape(block.samples, self.channels)


def open_audio(path: Path) -> AudioFile:
    """Reads the header of any format that FFmpeg knows. No file stays open."""
    with _open(path) as container:
        codec = container.streams.audio[0].codec_context
        # A chained Ogg states only its last part's length. The size keeps it from passing for a short file.
        bit_rate = codec.bit_rate or (math.inf if container.duration else 16_000)
        seconds = max((container.duration or 0) / 1e6, 8 * path.stat().st_size / bit_rate)
        return AudioFile(
            path, codec.sample_rate, len(codec.layout.channels), round(seconds * codec.sample_rate)
        )


@contextmanager
def _open(path: Path) -> Iterator["InputContainer"]:
    import av

    # Before version 19, PyAV fails on a tag that is not UTF-8 unless it is told not to.
    tags: dict[str, Any] = {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
    with reading(path), path.open("rb") as file:
        read_signature(path)
        try:
            with av.open(file, "r", container_options=_FFMPEG_OPTIONS, **tags) as container:
                if not container.streams.audio:
                    raise BadFile("it cannot be read as audio, since it has no audio track.")
                yield container
        except av.FFmpegError as error:
            raise BadFile(
                f"it cannot be read as audio ({error.strerror}). Convert it to WAV or FLAC."
            ) from None


class AudioWriter:
    """Counts the `samples` written per channel, and those of all channels that were `clipped` to ±1."""

    def __init__(self, name: str, form: AudioFormat, sink: _Sink) -> None:
        self._name = name
        self._form = form
        self._sink = sink
        self.samples = 0
        self.clipped = 0

    def write(self, block: Floats) -> None:
        """Appends [samples, channels], or [samples] of one channel."""
        block = np.asarray(block, np.float32).reshape(len(block), self._form.channels)
        if not len(block):
            return
        peak = np.abs(block).max()
        if not np.isfinite(peak):
            sample = self.samples + int(np.isfinite(block).all(axis=1).argmin())
            raise VocoderError(
                f"{self._name}: sample {sample} is NaN or infinite, so it was not written. "
                "Check the checkpoint, or try --precision fp32."
            )
        if peak > 1 and self._form.subtype != "float":
            self.clipped += int(np.count_nonzero(np.abs(block) > 1))
        self._sink(block if self._form.subtype == "float" else _quantise(block, wav.BITS[self._form.subtype]))
        self.samples += len(block)


def _quantise(block: Floats, bits: int) -> Array:
    """int16, or 24 bits at the top of int32. The scale is the one readers divide by, so PCM round-trips."""
    scale = 2.0 ** (bits - 1)
    levels: Array = np.rint(block.clip(-1, 1 - 1 / scale) * scale)
    return levels.astype(np.int16) if bits == 16 else levels.astype(np.int32) << 8


def check_output(path: Path, form: AudioFormat) -> None:
    """Refuses what `write_audio` cannot write, so that a caller can fail before any work."""
    suffix = path.suffix.lower()
    if suffix not in (".wav", ".flac"):
        raise VocoderError(f"{path}: the suffix picks the format. End the name with .wav or .flac.")
    if suffix == ".flac" and form.subtype == "float":
        raise VocoderError(f"{path}: FLAC cannot hold float samples. Use --subtype pcm24, or write a .wav.")
    if suffix == ".flac" and (form.channels > 8 or form.sample_rate > 655_350):
        raise VocoderError(f"{path}: FLAC holds at most 8 channels at 655350 Hz. Write a .wav.")


@contextmanager
def write_audio(
    path: Path, form: AudioFormat, *, fingerprint: str = "", overwrite: bool = False
) -> Iterator[AudioWriter]:
    """A writer of WAV or FLAC, by the suffix. The file appears when the block ends without an error."""
    check_output(path, form)
    comment = fingerprint and _FINGERPRINT_PREFIX + fingerprint
    encoder = _wav_sink if path.suffix.lower() == ".wav" else _flac_sink
    with atomic_output(path, overwrite) as file, encoder(path, file, form, comment) as sink:
        yield AudioWriter(str(path), form, sink)


def stream_audio(stream: BinaryIO, form: AudioFormat, *, raw: bool = False) -> AudioWriter:
    """A writer of open-ended WAV, or of bare samples, to a pipe. Each block is flushed at once."""

    def sink(samples: Array) -> None:
        stream.write(wav.sample_bytes(samples, form.subtype))
        stream.flush()

    if not raw:
        stream.write(wav.stream_header(form))
    return AudioWriter("output", form, sink)


@contextmanager
def _wav_sink(path: Path, file: io.BufferedRandom, form: AudioFormat, comment: str) -> Iterator[_Sink]:
    start = file.write(wav.file_header(form, 0, comment))
    checksum = xxhash.xxh3_64()

    def sink(samples: Array) -> None:
        file.write(content := wav.sample_bytes(samples, form.subtype))
        checksum.update(content)

    yield sink
    size = file.tell() - start
    file.write(bytes(size % 2))
    file.seek(0)
    file.write(wav.file_header(form, size, comment, checksum.digest()))


@contextmanager
def _flac_sink(path: Path, file: io.BufferedRandom, form: AudioFormat, comment: str) -> Iterator[_Sink]:
    import soundfile

    subtype = f"PCM_{wav.BITS[form.subtype]}"
    try:
        with soundfile.SoundFile(
            file.fileno(), "w", form.sample_rate, form.channels, subtype, format="FLAC", closefd=False
        ) as sound:
            if comment:
                sound.comment = comment
            yield sound.write
            written = sound.frames
        if not written:
            raise VocoderError(f"{path}: there are no samples, and FLAC cannot be empty. Write a .wav.")
        # libsndfile ignores a failure in the last write, but then leaves the length unset.
        os.lseek(file.fileno(), 0, os.SEEK_SET)
        with soundfile.SoundFile(file.fileno(), closefd=False) as sound:
            if sound.frames != written:
                raise cannot_write(path, "its end was lost")
    except soundfile.LibsndfileError as error:
        raise cannot_write(path, error.error_string.rstrip(".")) from error
