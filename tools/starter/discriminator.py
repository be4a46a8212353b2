"""A small discriminator over the complex spectrogram at one resolution."""

import torch
import torch.nn.functional as F
from spectra import stft
from torch import Tensor, nn

FFT_SIZES = (256, 1024, 2048)
CHANNELS = 32


class Discriminator(nn.Module):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size
        self.hidden = nn.ModuleList(
            [
                nn.Conv2d(8, CHANNELS, (3, 3), padding=1),
                nn.Conv2d(CHANNELS, CHANNELS, (3, 5), stride=(1, 2), padding=(1, 2)),
                nn.Conv2d(CHANNELS, CHANNELS, (3, 5), stride=(1, 2), padding=(1, 2)),
                nn.Conv2d(CHANNELS, CHANNELS, (3, 3), padding=1),
            ]
        )
        self.verdict = nn.Conv2d(CHANNELS, 8, (3, 3), padding=1)
        for conv in self.hidden:
            nn.init.kaiming_normal_(conv.weight, a=0.1)

    def forward(self, audio: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Scores (1 for real, 0 for made) and the hidden features of [batch, samples]."""
        spectrum = torch.view_as_real(stft(audio, self.size)[..., :-1])
        spectrum = spectrum * (spectrum.square().sum(-1, keepdim=True) + 1e-5) ** -0.35
        # Four bins side by side make eight channels, the fewest that matrix units take.
        x = spectrum.reshape(len(audio), -1, self.size // 8, 8).permute(0, 3, 1, 2)
        features = []
        with torch.autocast(audio.device.type, torch.bfloat16, cache_enabled=False):
            for conv in self.hidden:
                x = F.leaky_relu(conv(x), 0.1)
                features.append(x)
            return self.verdict(x).float(), features

    def losses(self, made: Tensor, real: Tensor) -> tuple[Tensor, Tensor]:
        """Its own least-squares loss, and the generator's, which adds feature matching."""
        made_scores, made_features = self(made)
        real_scores, real_features = self(real)
        own = (1 - real_scores).square().mean() + made_scores.square().mean()
        matching = sum(
            F.l1_loss(made_feature, real_feature.detach()) / real_feature.detach().abs().mean()
            for made_feature, real_feature in zip(made_features, real_features, strict=True)
        )
        return own, (1 - made_scores).square().mean() + matching.float() / len(self.hidden)
