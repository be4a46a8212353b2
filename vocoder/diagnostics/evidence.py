"""The files that `compare --out` leaves, to listen to and look at."""

from importlib.util import find_spec
from pathlib import Path

import numpy as np

from vocoder.diagnostics.comparison import PathReport
from vocoder.errors import VocoderError
from vocoder.formats.atomic import atomic_output, check_free
from vocoder.formats.audio_file import write_audio
from vocoder.formats.wav import AudioFormat
from vocoder.loading.definition import Definition

SOUNDS = ("naive.wav", "fused.wav", "difference.wav")
PICTURE = "spectrograms.png"


def check_folder(folder: Path, overwrite: bool) -> None:
    """Refuses before the slow part."""
    if not find_spec("matplotlib"):
        raise VocoderError("--out draws a picture, which needs matplotlib. Run `pip install matplotlib`.")
    for name in (*SOUNDS, PICTURE):
        check_free(folder / name, overwrite)


def write_evidence(
    folder: Path, definition: Definition, naive: PathReport, fused: PathReport, overwrite: bool
) -> None:
    """Output that overflowed is drawn, as silence, but not written as sound."""
    from vocoder.diagnostics.picture import draw

    sample_rate = definition.architecture.takes.sample_rate
    for name, audio in zip(SOUNDS, (naive.audio, fused.audio, fused.audio - naive.audio), strict=True):
        if np.isfinite(audio).all():
            with write_audio(
                folder / name, AudioFormat(sample_rate, audio.shape[1], "float"), overwrite=overwrite
            ) as file:
                file.write(audio)
    with atomic_output(folder / PICTURE, overwrite) as picture:
        draw(picture, definition.name, naive, fused, sample_rate)
