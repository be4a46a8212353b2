"""Short-time spectra and HiFi-GAN's 22 kHz mel."""

from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor
from torchaudio.functional import melscale_fbanks

SAMPLE_RATE = 22050
BANDS = 80
FFT_SIZE = 1024
HOP = 256
TOP_HZ = 8000
MARGIN = (FFT_SIZE - HOP) // 2


@cache
def window(size: int, device: torch.device) -> Tensor:
    return torch.hann_window(size, device=device)


@cache
def filterbank(size: int, bands: int, top_hz: float, device: torch.device) -> Tensor:
    """Slaney filters as [bins, bands]."""
    return melscale_fbanks(size // 2 + 1, 0, top_hz, bands, SAMPLE_RATE, "slaney", "slaney").to(device)


def stft(audio: Tensor, size: int) -> Tensor:
    """[batch, samples] to complex [batch, frames, bins], unpadded, with a hop of a quarter window."""
    return torch.fft.rfft(audio.unfold(-1, size, size // 4) * window(size, audio.device))


def log_mel(audio: Tensor) -> Tensor:
    """[batch, samples] to [batch, frames, bands]. MARGIN samples at each end serve only as context."""
    magnitude = (stft(audio, FFT_SIZE).abs().square() + 1e-9).sqrt()
    return (magnitude @ filterbank(FFT_SIZE, BANDS, TOP_HZ, audio.device)).clamp_min(1e-5).log()


def clip_mel(clip: Tensor) -> Tensor:
    """A whole clip, [samples], to the [bands, frames] mel that a vocoder takes."""
    return log_mel(F.pad(clip[None], (MARGIN, MARGIN), mode="reflect"))[0].T.contiguous()
