"""Training speech, kept on the GPU, and augmented batches drawn from it."""

from pathlib import Path

import numpy as np
import soundfile
import torch
import torch.nn.functional as F
from spectra import HOP, MARGIN, SAMPLE_RATE, log_mel
from torch import Tensor

SOURCE_RATE = 16000
# The corpus is resampled in pieces of about 8 s. Each entry is a piece's new length in units of
# 2048 samples: 88 keeps the pitch, 112 multiplies it by 0.79 and 70 by 1.26.
PIECE = 2**17
STRETCHES = (70, 72, 75, 78, 80, 81, 84, 88, 88, 90, 91, 96, 98, 100, 104, 108, 112)
SEGMENT = 64 * HOP


def read_pieces(folder: Path) -> Tensor:
    clips = []
    for path in sorted(folder.glob("*.flac")):
        audio, rate = soundfile.read(path, dtype="float32")
        if rate != SOURCE_RATE or audio.ndim != 1:
            raise SystemExit(f"{path} is not 16 kHz mono")
        clips.append(audio)
    if not clips:
        raise SystemExit(f"no FLAC files in {folder}; run prepare.py first")
    return torch.from_numpy(np.concatenate(clips)).unfold(0, PIECE, PIECE)


def add_treble(spectrum: Tensor) -> Tensor:
    """Mirror a 0-8 kHz spectrum into a fading 8-16 kHz, or the model would learn to leave that band empty."""
    mirrored = spectrum[:, :-1].flip(-1).conj()
    fade_db = torch.linspace(-2, -42, mirrored.shape[-1], device=spectrum.device)
    return torch.cat([spectrum, mirrored * 10 ** (fade_db / 20)], dim=-1)


class Corpus:
    def __init__(self, folder: Path, device: torch.device) -> None:
        spectrum = add_treble(torch.fft.rfft(read_pieces(folder).to(device), norm="forward"))
        copies = [torch.fft.irfft(spectrum, 2048 * stretch, norm="forward") for stretch in STRETCHES]
        self.audio = torch.cat([copy.flatten() for copy in copies])
        self.device = device
        # Longer than a segment, so that what the filters wrap around is cut off.
        self.offsets = torch.arange(SEGMENT + 4096, device=device)
        self.hertz = torch.fft.rfftfreq(len(self.offsets), 1 / SAMPLE_RATE, device=device)

    def batch(self, size: int) -> tuple[Tensor, Tensor]:
        """Mels [size, frames, bands] and their audio [size, SEGMENT]."""
        starts = torch.randint(len(self.audio) - len(self.offsets), (size, 1), device=self.device)
        audio = self.audio[starts + self.offsets]
        noise = torch.randn_like(audio) * 10 ** self.uniform(size, -6, -3)
        audio = torch.fft.irfft(torch.fft.rfft(audio + noise) * self.equaliser(size) * self.low_pass(size))
        audio = audio * self.gate(size) * 10 ** self.uniform(size, -0.9, 0.15)
        audio = audio / audio.abs().amax(-1, keepdim=True).clamp_min(1)
        audio = audio[:, -SEGMENT - 2 * MARGIN - 1024 : -1024]
        return log_mel(audio), audio[:, MARGIN:-MARGIN]

    def uniform(self, size: int, low: float, high: float) -> Tensor:
        return torch.empty(size, 1, device=self.device).uniform_(low, high)

    def equaliser(self, size: int) -> Tensor:
        knots = 0.4 * torch.randn(size, 1, 10, device=self.device)
        return F.interpolate(knots, len(self.hertz), mode="linear")[:, 0].exp()

    def low_pass(self, size: int) -> Tensor:
        """Make a fifth of the clips look resampled from 16 kHz, and a few from lower rates."""
        draw = self.uniform(size, 0, 1)
        cutoff = torch.where(draw < 0.04, self.uniform(size, 3500, 7500), self.uniform(size, 7500, 7900))
        return torch.where(draw < 0.24, torch.sigmoid((cutoff - self.hertz) / 60), 1)

    def gate(self, size: int) -> Tensor:
        """Fade a few clips through digital silence, which recordings lack but padded inputs have."""
        centre = self.uniform(size, 0, 20 * len(self.offsets))
        return (((self.offsets - centre).abs() - 3000) / 500).clamp(0, 1)
