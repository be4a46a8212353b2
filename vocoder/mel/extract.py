"""Audio to the mel spectrogram that a recipe describes."""

import math
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from vocoder.common.arrays import Array, Floats, as_array, is_float, to_float32
from vocoder.errors import VocoderError
from vocoder.mel.recipe import MelRecipe, apply_filters, hann_window
from vocoder.mel.resample import Resampler

MAX_CHANNELS = 64
MAX_PEAK = 16.0  # float audio may pass full scale, but not by 24 dB
_SAMPLES_PER_FFT_CALL = 1 << 16  # keeps the spectra in the CPU's cache


def extract(samples: object, sample_rate: int, recipe: MelRecipe, name: str = "audio") -> Floats:
    """[bands, frames] of [samples], or of the mean of [samples, channels] or [channels, samples]."""
    audio = as_array(samples, name)
    if audio.ndim == 2 and 0 < audio.shape[0] < audio.shape[1]:
        if len(audio) > 2:
            raise VocoderError(
                f"{name}: its shape is {audio.shape}, which looks like a batch. Use mel_batch for a mel of "
                "each row, or pass [samples, channels] for the mel of their average."
            )
        audio = audio.T
    if (
        audio.dtype.kind == "i"
        and audio.itemsize == 4
        and 1 < np.abs(audio.astype(float)).max(initial=0) <= 1 << 15
    ):
        raise VocoderError(f"{name}: it holds 16-bit samples in 32-bit integers. Convert it to int16.")
    return np.concatenate(list(extract_blocks([audio], sample_rate, recipe, name)), axis=1)


def extract_blocks(
    blocks: Iterable[Array], sample_rate: int, recipe: MelRecipe, name: str = "audio"
) -> Iterator[Floats]:
    """Consecutive [samples] or [samples, channels] to consecutive [bands, frames], in constant memory.

    A block of the result may have no frames. The joined result does not depend on the sizes of the blocks.
    """
    extractor = MelExtractor(sample_rate, recipe, name)
    yield from map(extractor.push, blocks)
    yield extractor.flush()


class MelExtractor:
    """`extract_blocks` for a caller that holds the loop, as when each channel has its own mel."""

    def __init__(self, sample_rate: int, recipe: MelRecipe, name: str = "audio") -> None:
        self._recipe = recipe
        self._name = name
        self._resampler = Resampler(sample_rate, recipe.sample_rate, name=name)
        self._window = hann_window(recipe)
        self._pending = np.empty(0, np.float32)  # the padded audio from the next frame's start
        self._last = np.empty(0, np.float32)  # the samples that the closing reflection needs
        self._count = 0

    def push(self, samples: Array) -> Floats:
        """Takes [samples] or [samples, channels], and returns the [bands, frames] that they complete."""
        self._append(self._resampler.push(self._mono(samples)))
        return self._take_frames()

    def flush(self) -> Floats:
        """Ends the audio and returns the last [bands, frames]."""
        self._append(self._resampler.flush())
        recipe, rate = self._recipe, self._recipe.sample_rate
        least = max(recipe.pad + 1, recipe.n_fft - 2 * recipe.pad)
        if self._count < least:
            raise VocoderError(
                f"{self._name}: it is too short for a mel, with {self._count} samples at {rate} Hz. "
                f"Use at least {least} ({math.ceil(1000 * least / rate)} ms)."
            )
        self._pending = np.concatenate([self._pending, self._last[-2::-1]])
        return self._take_frames()

    def _mono(self, samples: Array) -> Floats:
        if samples.ndim != 1 and not (samples.ndim == 2 and 0 < samples.shape[1] <= MAX_CHANNELS):
            raise VocoderError(
                f"{self._name}: its shape is {samples.shape}. Pass one [samples] or [samples, channels]."
            )
        if samples.dtype.kind == "i" and samples.itemsize in (2, 4):
            samples = samples.astype(np.float32) / 2 ** (8 * samples.itemsize - 1)
        elif not is_float(samples.dtype):
            raise VocoderError(
                f"{self._name}: its type is {samples.dtype}. Pass floats, or 16- or 32-bit PCM."
            )
        mono = to_float32(samples)
        if not np.isfinite(peak := np.abs(mono).max(initial=0)):
            raise VocoderError(f"{self._name}: it holds NaN or infinite samples. Check what produced it.")
        if peak > MAX_PEAK:
            raise VocoderError(
                f"{self._name}: its samples reach {peak:,.0f}, but audio lies within ±1. If they are in "
                "16-bit units, divide them by 32768."
            )
        return mono if mono.ndim == 1 else np.einsum("sc->s", mono) / mono.shape[1]

    def _append(self, samples: Floats) -> None:
        pad = self._recipe.pad
        self._last = np.concatenate([self._last, samples[-pad - 1 :]])[-pad - 1 :]
        self._pending = np.concatenate([self._pending, samples])
        if self._count <= pad < self._count + len(samples):
            self._pending = np.concatenate([self._pending[pad:0:-1], self._pending])
        self._count += len(samples)

    def _take_frames(self) -> Floats:
        recipe = self._recipe
        if len(self._pending) < recipe.n_fft:
            return np.empty((recipe.bands, 0), np.float32)
        frames = sliding_window_view(self._pending, recipe.n_fft)[:: recipe.hop]
        self._pending = self._pending[len(frames) * recipe.hop :].copy()
        mel = np.empty((len(frames), recipe.bands), np.float32)
        step = _SAMPLES_PER_FFT_CALL // recipe.n_fft
        for start in range(0, len(frames), step):
            # In float64: upstream's own float32 rounding takes half of the 1e-3 that we may differ by.
            spectrum = np.fft.rfft(frames[start : start + step] * self._window).astype(np.complex64)
            magnitude = np.sqrt(np.square(spectrum.real) + np.square(spectrum.imag) + recipe.epsilon)
            mel[start : start + step] = apply_filters(magnitude, recipe)
        return recipe.compress(mel).T


_SYLLABLE_FRAMES = 24
# Centre, swing and width in Hz, and height.
_FORMANTS = ((550, 200, 130, 1.0), (1500, 500, 180, 0.4), (2700, 250, 250, 0.15))


def speech_like_mel(recipe: MelRecipe, frames: int, gain: float = 1.0) -> Floats:
    """[bands, frames] of gliding vowels and hisses. Trained models are touchiest on such voiced sound."""
    made = min(frames, 8 * _SYLLABLE_FRAMES)  # then it repeats
    syllable = np.arange(made * recipe.hop + recipe.n_fft) / (_SYLLABLE_FRAMES * recipe.hop)
    pitch = 185 + 55 * np.sin(1.9 * syllable)
    harmonics = np.arange(1, 31)[:, None]
    frequency = harmonics * pitch
    level = 0.01 + sum(
        height / (1 + ((frequency - centre - swing * np.sin(2.3 * syllable + centre)) / width) ** 2)
        for centre, swing, width, height in _FORMANTS
    )
    phase = 2 * np.pi * np.cumsum(pitch) / recipe.sample_rate
    voice = (level * (frequency < recipe.sample_rate / 2) * np.sin(harmonics * phase)).sum(axis=0)
    loudness = np.clip(0.8 + np.sin(2 * np.pi * syllable), 0, 1)
    hiss = np.diff(np.random.default_rng(0).standard_normal(len(syllable) + 1))
    samples = 0.15 * loudness * voice + (0.002 + 0.02 * (1 - loudness)) * hiss
    mel = extract((gain * samples).astype(np.float32), recipe.sample_rate, recipe)[:, :made]
    return np.tile(mel, -(-frames // made))[:, :frames].copy()
