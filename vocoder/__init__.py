"""Mel spectrograms, latents and codec tokens to audio with published checkpoints, on any GPU."""

from importlib import import_module
from typing import TYPE_CHECKING

from vocoder.errors import VocoderError, VocoderWarning

if TYPE_CHECKING:
    from vocoder.adapters.onnx_runtime import onnx_session as onnx_session
    from vocoder.adapters.pytorch import accelerate as accelerate
    from vocoder.model import Vocoder

# The adapters are left out, so that `import *` needs neither PyTorch nor ONNX.
__all__ = ["Vocoder", "VocoderError", "VocoderWarning"]
__version__ = "0.3.0"

_HOMES = {"Vocoder": "model", "accelerate": "adapters.pytorch", "onnx_session": "adapters.onnx_runtime"}


def __getattr__(name: str) -> object:
    # Imported on first use, so that `vocoder --help` does not wait for NumPy.
    if name in _HOMES:
        return getattr(import_module(f"vocoder.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
