"""Builds a model with its authors' own PyTorch code, for fixtures and benchmarks.

docs/development.md lists the packages. HiFi-GAN has none of its own; matcha-tts carries a copy.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import torch

from vocoder.architectures.families import read_architecture
from vocoder.arrays import Floats

Step = Callable[[torch.Tensor], torch.Tensor]


@dataclass(frozen=True)
class Upstream:
    """[1, bands, frames] goes through `body` and then `head`, which has to stay in eager fp32."""

    body: torch.nn.Module
    head: torch.nn.Module

    @torch.inference_mode()
    def __call__(self, mel: Floats) -> Floats:
        device = next(self.body.parameters()).device
        return self.head(self.body(torch.tensor(mel, device=device)[None])).reshape(-1).cpu().numpy()


def build(config: Mapping[str, Any], name: str, weights: Mapping[str, Floats], **options: bool) -> Upstream:
    """Loads strictly, so it also checks our tensor names and shapes. Weight norm must be folded."""
    builder = _BUILDERS[type(read_architecture(config, name)).__name__]
    owner, body, head = builder(config, **options)
    owner.load_state_dict({key: torch.from_numpy(value) for key, value in weights.items()}, strict=True)
    return Upstream(body.eval(), head.eval())


Parts = tuple[torch.nn.Module, torch.nn.Module, torch.nn.Module]


class _Calling(torch.nn.Module):
    def __init__(self, model: torch.nn.Module, call: Callable[[Any, torch.Tensor], torch.Tensor]) -> None:
        super().__init__()
        self.model, self.call = model, call

    def forward(self, mel: torch.Tensor) -> torch.Tensor:
        return self.call(self.model, mel)


def _bigvgan(config: Mapping[str, Any], cuda_kernel: bool = False) -> Parts:
    from bigvgan import AttrDict, BigVGAN

    model = BigVGAN(AttrDict(config), use_cuda_kernel=cuda_kernel)
    model.remove_weight_norm()
    return model, model, torch.nn.Identity()


def _hifigan(config: Mapping[str, Any]) -> Parts:
    from matcha.hifigan.models import Generator

    model = Generator(SimpleNamespace(**config))
    model.remove_weight_norm()
    return model, model, torch.nn.Identity()


def _speecht5(config: Mapping[str, Any]) -> Parts:
    from transformers import SpeechT5HifiGan, SpeechT5HifiGanConfig

    model = SpeechT5HifiGan(SpeechT5HifiGanConfig(**config))
    return model, _Calling(model, lambda model, mel: model(mel.transpose(1, 2))), torch.nn.Identity()


def _speechbrain(config: Mapping[str, Any]) -> Parts:
    from speechbrain.lobes.models.HifiGAN import HifiganGenerator

    model = HifiganGenerator(**config)
    model.remove_weight_norm()
    return model, _Calling(model, lambda model, mel: model.inference(mel)), torch.nn.Identity()


def _vocos(config: Mapping[str, Any]) -> Parts:
    from vocos.heads import ISTFTHead
    from vocos.models import VocosBackbone

    backbone, head = (
        VocosBackbone(**config["backbone"]["init_args"]),
        ISTFTHead(**config["head"]["init_args"]),
    )
    return torch.nn.ModuleDict({"backbone": backbone, "head": head}), backbone, head


_BUILDERS: dict[str, Callable[..., Parts]] = {
    "BigVgan": _bigvgan,
    "HifiGan": _hifigan,
    "SpeechT5HifiGan": _speecht5,
    "SpeechBrainHifiGan": _speechbrain,
    "Vocos": _vocos,
}
