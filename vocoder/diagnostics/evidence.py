"""The files that `compare --out` leaves, to listen to and look at."""

from collections.abc import Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from vocoder.diagnostics.comparison import PathReport
from vocoder.formats.atomic import atomic_output
from vocoder.formats.audio_file import write_audio
from vocoder.formats.wav import AudioFormat
from vocoder.listening.folder import Clip, Contents, Version, drafting

SOUNDS = ("naive.wav", "fused.wav", "difference.wav")
PICTURE = "spectrograms.png"
_LOUD = 0.5  # the peak that the page raises the difference to
_MAX_GAIN = 200  # dB


def write_evidence(
    folder: Path, summary: Contents, clip: str, paths: Sequence[PathReport], sample_rate: int, overwrite: bool
) -> Path:
    """Adds the naive and the fused one of `paths` to `summary`, and returns the page.

    Output that overflowed is silence on the page, and gets no WAV of its own.
    """
    naive, fused = paths[0], paths[-1]
    for name, audio in zip(SOUNDS, (naive.audio, fused.audio, fused.audio - naive.audio), strict=True):
        if np.isfinite(audio).all():
            with write_audio(
                folder / name, AudioFormat(sample_rate, audio.shape[1], "float"), overwrite=overwrite
            ) as file:
                file.write(audio)

    expected, made = (np.nan_to_num(path.audio, posinf=0, neginf=0) for path in (naive, fused))
    labels = [f"{path.path}, {path.precision}" for path in (naive, fused)]
    if find_spec("matplotlib"):
        from vocoder.diagnostics.picture import draw

        with atomic_output(folder / PICTURE, overwrite) as picture:
            draw(picture, summary.title, labels, expected, made, sample_rate)

    with drafting(folder, overwrite) as draft:
        first = draft.add((1, 0), labels[0], expected, sample_rate, subtype="float")
        second = draft.add((1, 1), labels[1], made, sample_rate, first.top, "float")
        verdict = (
            "It overflowed, and those samples are silent." if fused.overflowed else f"SNR {fused.snr:.1f} dB"
        )
        difference = made - expected
        peak = float(np.abs(difference).max())
        # In whole steps of the colour scale, so that its ends stay round.
        gain = 5 * int(np.clip(20 * np.log10(_LOUD / peak), 0, _MAX_GAIN) / 5) if peak else 0
        third = draft.add((1, 2), "difference", difference * 10 ** (gain / 20), sample_rate, subtype="float")
        versions = [first, replace(second, caption=verdict), _at_true_level(third, gain, peak)]
        return draft.publish(replace(summary, clips=[Clip(clip, len(made) / sample_rate, versions)]))


def _at_true_level(raised: Version, gain: int, peak: float) -> Version:
    caption = (
        f"On a colour scale of its own, and played {gain} dB louder" if peak else "The two are identical."
    )
    return replace(raised, top=raised.top - gain, caption=caption)
