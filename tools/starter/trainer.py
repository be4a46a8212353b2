"""One training step, and the state that it changes."""

import copy
from functools import partial
from pathlib import Path
from typing import Any

import discriminator
import losses
import torch
from corpus import Corpus
from generator import Generator
from graphs import concurrently
from optimizer import Optimizer
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

BATCH = 32
MUON_RATE = 2e-3
ADAM_RATE = 6e-4
ADVERSARIAL_WEIGHT = 0.25
# Keeps the generator's fp16 gradients in range. The optimiser normalises it away.
GRADIENT_SCALE = 512
AVERAGE_STEPS = 300


class Trainer:
    def __init__(self, config: dict[str, Any], corpus: Corpus) -> None:
        self.corpus = corpus
        self.generator = Generator(config).to(corpus.device)
        self.generator.fit_whitening(torch.cat([corpus.batch(BATCH)[0] for _ in range(16)]))
        self.average = copy.deepcopy(self.generator).requires_grad_(False)
        self.optimizer = Optimizer(self.generator, MUON_RATE, ADAM_RATE)
        self.discriminators = nn.ModuleList(map(discriminator.Discriminator, discriminator.FFT_SIZES))
        self.discriminators.to(corpus.device)
        self.discriminator_optimizer = Optimizer(self.discriminators, MUON_RATE, ADAM_RATE / 2)
        # A replayed step reads and writes only tensors, so these are tensors too.
        self.schedule = torch.zeros((), device=corpus.device)
        self.spectral_loss = torch.zeros((), device=corpus.device)
        self.discriminator_loss = torch.zeros((), device=corpus.device)

    def step(self, adversarial: bool) -> None:
        mel, real = self.corpus.batch(BATCH)
        made = self.generator(mel)
        jobs = [partial(self.compare, made, real, size) for size in losses.FFT_SIZES]
        if adversarial:
            jobs += [partial(self.judge, made, real, judge) for judge in self.discriminators]
        values, grads = zip(*concurrently(jobs), strict=True)
        made.backward(GRADIENT_SCALE * torch.stack(grads).sum(0))
        self.optimizer.step(self.schedule)
        self.spectral_loss.lerp_(sum(values[: len(losses.FFT_SIZES)]), 0.02)
        if adversarial:
            self.discriminator_optimizer.step(self.schedule)
            self.discriminator_loss.lerp_(sum(values[len(losses.FFT_SIZES) :]), 0.02)
        with torch.no_grad():
            torch._foreach_lerp_(list(self.average.parameters()), self.optimizer.trained, 1 / AVERAGE_STEPS)

    def compare(self, made: Tensor, real: Tensor, size: int) -> tuple[Tensor, Tensor]:
        """The spectral loss and its gradient at the waveform."""
        made = made.detach().requires_grad_()
        loss = losses.spectral_loss(made, real, size)
        return loss.detach(), torch.autograd.grad(loss, made)[0]

    def judge(self, made: Tensor, real: Tensor, judge: discriminator.Discriminator) -> tuple[Tensor, Tensor]:
        """The discriminator's loss (it keeps its gradients) and the gradient at the waveform."""
        made = made.detach().requires_grad_()
        own, generator_loss = judge.losses(made[: BATCH // 2], real[: BATCH // 2])
        (grad,) = torch.autograd.grad(ADVERSARIAL_WEIGHT * generator_loss, made, retain_graph=True)
        own.backward(inputs=list(judge.parameters()))
        return own.detach(), grad

    def parts(self) -> dict[str, nn.Module]:
        return {name: part for name, part in vars(self).items() if isinstance(part, nn.Module)}

    def save(self, folder: Path) -> None:
        """Write the state to resume from, and the averaged generator as model.safetensors."""
        files = {name: part.state_dict() for name, part in self.parts().items()}
        for name, tensors in (files | {"model": self.average.export()}).items():
            unfinished = folder / f"{name}.part"
            save_file(tensors, unfinished)
            unfinished.replace(folder / f"{name}.safetensors")

    def load(self, folder: Path) -> None:
        for name, part in self.parts().items():
            part.load_state_dict(load_file(folder / f"{name}.safetensors"))
