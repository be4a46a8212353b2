"""The reconstruction loss at one time-frequency resolution."""

import torch
import torch.nn.functional as F
from spectra import SAMPLE_RATE, filterbank, stft
from torch import Tensor

FFT_SIZES = (64, 128, 256, 512, 1024, 2048)
LOUDNESS_WEIGHT = 1.5


def loudness_error(made: Tensor, real: Tensor) -> Tensor:
    """Relative error of root magnitudes, which grow about as loudness does. They favour peaks."""
    made, real = (made + 1e-5).sqrt(), (real + 1e-5).sqrt()
    level = real.norm(dim=(1, 2))
    # Relative to its own level alone, one silent clip would outweigh the rest of the batch.
    return ((made - real).norm(dim=(1, 2)) / level.lerp(level.mean(), 0.3)).mean()


def spectral_loss(made: Tensor, real: Tensor, size: int) -> Tensor:
    """Both are [batch, samples]."""
    if size <= 128:
        # Unpadded, every window would fade out the outermost samples, and a click there would go unseen.
        made, real = F.pad(made, (size // 2, size // 2)), F.pad(real, (size // 2, size // 2))
    made_bins, real_bins = stft(made, size).abs(), stft(real, size).abs()
    filters = filterbank(size, size * 5 // 32, SAMPLE_RATE / 2, made.device)
    made_bands, real_bands = made_bins @ filters, real_bins @ filters
    loss = F.l1_loss(torch.log(made_bands + 1e-4), torch.log(real_bands + 1e-4))
    if size >= 512:
        errors = loudness_error(made_bins, real_bins) + loudness_error(made_bands, real_bands)
        loss = loss + LOUDNESS_WEIGHT * errors
    return loss
