"""BigVGAN's generator in a form that trains quickly, and its export under upstream's tensor names."""

from typing import Any

import torch
import torch.nn.functional as F
from conv_kernel import Convolution
from snake_kernel import FILTER, AntiAliasedSnake
from torch import Tensor, nn

# Speech is far smaller than the activations. A fixed factor keeps the last weights at an ordinary size.
OUTPUT_GAIN = 0.05


class Conv(nn.Module):
    def __init__(self, inputs: int, outputs: int, taps: int, dilation: int = 1, gain: float = 1) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(outputs, inputs, taps) * gain / (inputs * taps) ** 0.5)
        self.bias = nn.Parameter(torch.zeros(outputs))
        self.dilation = dilation

    def forward(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        return Convolution.apply(x, self.weight.permute(2, 1, 0), self.bias, residual, self.dilation)


class OutputConv(Conv):
    def forward(self, x: Tensor) -> Tensor:
        # The kernel needs 16 outputs; all but the first are zero.
        weight, bias = F.pad(self.weight.permute(2, 1, 0), (0, 15)), F.pad(self.bias, (0, 15))
        return Convolution.apply(x, weight, bias, None, 1)[..., 0].float() * OUTPUT_GAIN


class Upsample(nn.Module):
    """A transposed convolution of 2 x rate taps, run as three ordinary taps with rate x channels outputs."""

    def __init__(self, inputs: int, rate: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(inputs, inputs // 2, 2 * rate) * 0.7 / (2 * inputs) ** 0.5)
        self.bias = nn.Parameter(torch.zeros(inputs // 2))
        self.rate = rate

    def forward(self, x: Tensor) -> Tensor:
        phases = F.pad(self.weight, (self.rate // 2, self.rate // 2)).unflatten(2, (3, self.rate))
        weight = phases.permute(2, 0, 3, 1).flatten(2)
        y = Convolution.apply(x, weight, self.bias.repeat(self.rate), None, -1)
        return y.view(len(x), -1, len(self.bias))


class Snake(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.act = nn.ParameterDict({"alpha": torch.zeros(channels), "beta": torch.zeros(channels)})

    def forward(self, x: Tensor) -> Tensor:
        return AntiAliasedSnake.apply(x, self.act["alpha"], self.act["beta"])


class Block(nn.Module):
    def __init__(self, channels: int, taps: int, dilations: list[int]) -> None:
        super().__init__()
        self.convs1 = nn.ModuleList(Conv(channels, channels, taps, step, gain=0.7) for step in dilations)
        self.convs2 = nn.ModuleList(Conv(channels, channels, taps, gain=0.2) for _ in dilations)
        self.activations = nn.ModuleList(Snake(channels) for _ in range(2 * len(dilations)))

    def forward(self, x: Tensor) -> Tensor:
        for index, (first, second) in enumerate(zip(self.convs1, self.convs2, strict=True)):
            hidden = first(self.activations[2 * index](x))
            x = second(self.activations[2 * index + 1](hidden), residual=x)
        return x


class Generator(nn.Module):
    """Mels [batch, frames, bands] to unclamped audio [batch, samples], with one block per stage."""

    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__()
        (taps,), (dilations,) = config["resblock_kernel_sizes"], config["resblock_dilation_sizes"]
        bands, channels = config["num_mels"], config["upsample_initial_channel"]
        self.register_buffer("mel_mean", torch.zeros(bands))
        self.register_buffer("whitening", torch.eye(bands))
        self.conv_pre = Conv(bands, channels, 7, gain=0.7)
        self.ups, self.resblocks = nn.ModuleList(), nn.ModuleList()
        for rate in config["upsample_rates"]:
            self.ups.append(nn.Sequential(Upsample(channels, rate)))
            channels //= 2
            self.resblocks.append(Block(channels, taps, dilations))
        self.activation_post = Snake(channels)
        self.conv_post = OutputConv(channels, 1, 7, gain=0.2)

    def fit_whitening(self, mels: Tensor) -> None:
        """Partly decorrelate the bands: loudness would otherwise drown the ripple that carries the pitch."""
        frames = mels.flatten(0, 1).cpu()
        variances, axes = torch.linalg.eigh(frames.T.cov())
        gains = (variances + 0.1) ** -0.35
        gains /= (variances * gains**2).mean().sqrt()
        self.mel_mean.copy_(frames.mean(0))
        self.whitening.copy_(axes * gains @ axes.T)

    def forward(self, mel: Tensor) -> Tensor:
        # Upstream pads the raw mel with zeros. Doing so before whitening lets export fold it in exactly.
        whitened = (F.pad(mel, (0, 0, 3, 3)) - self.mel_mean) @ self.whitening
        x = self.conv_pre(whitened.half())[:, 3:-3].contiguous()
        for upsample, block in zip(self.ups, self.resblocks, strict=True):
            x = block(upsample(x))
        return self.conv_post(self.activation_post(x))

    def export(self) -> dict[str, Tensor]:
        """The tensors of upstream's BigVGAN without weight norm. Convolution weights are fp16."""
        tensors = {name: tensor.cpu().clone() for name, tensor in self.state_dict().items()}
        mean, whitening = tensors.pop("mel_mean"), tensors.pop("whitening")
        # The bias is folded with the rounded weights, so that it cancels their error on the mean.
        first = torch.einsum("bw,owt->obt", whitening, tensors["conv_pre.weight"]).half().float()
        tensors["conv_pre.weight"] = first
        tensors["conv_pre.bias"] -= first.sum(-1) @ mean
        tensors["conv_post.weight"] *= OUTPUT_GAIN
        tensors["conv_post.bias"] *= OUTPUT_GAIN
        for name, module in self.named_modules():
            if isinstance(module, Snake):
                tensors[f"{name}.upsample.filter"] = torch.tensor([[FILTER]])
                tensors[f"{name}.downsample.lowpass.filter"] = torch.tensor([[FILTER]])
        return {
            name: tensor.half().contiguous() if name.endswith(".weight") else tensor
            for name, tensor in tensors.items()
        }
