"""Mel spectrograms and codec tokens to audio with published checkpoints, on any GPU."""

from typing import TYPE_CHECKING

from vocoder.errors import VocoderError, VocoderWarning

if TYPE_CHECKING:
    from vocoder.model import Vocoder

__all__ = ["Vocoder", "VocoderError", "VocoderWarning"]
__version__ = "0.3.0"


def __getattr__(name: str) -> object:
    # Imported on first use, so that `vocoder --help` does not wait for NumPy.
    if name == "Vocoder":
        from vocoder.model import Vocoder

        return Vocoder
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
