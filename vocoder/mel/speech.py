"""A speech-like mel for any recipe, for when there is no input at hand."""

import numpy as np

from vocoder.arrays import Floats
from vocoder.mel.extract import extract
from vocoder.mel.recipe import MelRecipe

_SYLLABLE_FRAMES = 24
# Centre, swing and width in Hz, and height.
_FORMANTS = ((550, 200, 130, 1.0), (1500, 500, 180, 0.4), (2700, 250, 250, 0.15))


def speech_like_mel(recipe: MelRecipe, frames: int) -> Floats:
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
    mel = extract(samples.astype(np.float32), recipe.sample_rate, recipe)[:, :made]
    return np.tile(mel, -(-frames // made))[:, :frames].copy()
