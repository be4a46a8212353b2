"""Latents as a model's input: frames of floats like a mel's, but with no scale, padding or recipe."""

from dataclasses import dataclass, replace

import numpy as np

from vocoder.common.arrays import Array, Floats
from vocoder.errors import VocoderError
from vocoder.graph.node import Features
from vocoder.inputs.conditioned import Conditioned
from vocoder.inputs.kind import InputOptions
from vocoder.mel.recipe import MelRecipe


@dataclass
class Latents(Conditioned):
    known_recipe: MelRecipe | None = None
    why_unknown: str = "This model takes latents, not a mel, so its input cannot be made from audio."
    spread: float = 1.0  # of made-up latents
    vector_spread: float = 1.0

    def example(self, frames: int, batch: tuple[int, ...] = ()) -> Floats:
        shape = (self.bands, self.usable_frames(frames))
        return np.tile(
            self.spread * np.random.default_rng(0).standard_normal(shape, np.float32), (*batch, 1, 1)
        )

    def example_inputs(self, frames: int = 0, optional: bool = False) -> dict[str, Array]:
        made = super().example_inputs(frames, optional)
        return made | {name: self.vector_spread * made[name] for name in self.vectors}

    def probe_clips(self, frames: int) -> list[Features]:
        return [self.example_features(frames)]

    def describe(self) -> str:
        needed = [name for name, signal in self.signals.items() if not signal.optional]
        parts = [f"{self.bands} latent channels", *needed, *(f"a {name}" for name in self.vectors)]
        return ", and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))

    def facts(self) -> dict[str, dict[str, object] | None]:
        return {"latents": {"channels": self.bands, **self.vectors}}

    def reading(self, options: InputOptions) -> InputOptions:
        if options.mel_scale not in ("auto", "as-is"):
            raise VocoderError("This model takes latents, which have no mel scale. Drop --mel-scale.")
        return options if options.mel_scale == "as-is" else replace(options, mel_scale="as-is")
