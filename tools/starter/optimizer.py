"""Muon for the hidden convolutions and Adam for the rest, in a form that a CUDA graph can replay."""

from collections import defaultdict
from functools import partial

import torch
from graphs import concurrently
from torch import Tensor, nn

MOMENTUM = 0.95
WEIGHT_DECAY = 0.03
ADAM_BETAS = 0.9, 0.99


def orthogonalise(matrices: Tensor) -> Tensor:
    """Push the singular values of [count, rows, columns] towards 1 (Keller Jordan's Newton-Schulz steps)."""
    x = (matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)).bfloat16()
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.float()


class Optimizer(nn.Module):
    """A module, so that its state saves and loads as a model's does. Gradients are scaled to unit norm."""

    def __init__(self, model: nn.Module, muon_rate: float, adam_rate: float) -> None:
        super().__init__()
        self.muon_rate, self.adam_rate = muon_rate, adam_rate
        self.trained = list(model.parameters())
        by_shape = defaultdict(list)
        self.others = []
        for parameter in self.trained:
            if parameter.ndim > 2 and min(parameter.shape[:2]) >= 16:
                by_shape[parameter.shape].append(parameter)
            else:
                self.others.append(parameter)
        self.groups = list(by_shape.values())
        for index, group in enumerate(self.groups):
            self.register_buffer(f"momentum_{index}", torch.zeros_like(torch.stack(group).flatten(2)))
        for name in ("mean", "square"):
            self.register_buffer(name, self.others[0].new_zeros(sum(other.numel() for other in self.others)))

    @torch.no_grad()
    def step(self, schedule: Tensor) -> None:
        """Apply and clear the gradients. `schedule` multiplies both learning rates."""
        norm = nn.utils.get_total_norm([parameter.grad for parameter in self.trained]) + 1e-12
        jobs = [partial(self.muon_step, index, norm, schedule) for index in range(len(self.groups))]
        concurrently([*jobs, partial(self.adam_step, norm, schedule)])
        for parameter in self.trained:
            parameter.grad = None

    def muon_step(self, index: int, norm: Tensor, schedule: Tensor) -> None:
        group, momentum = self.groups[index], self.get_buffer(f"momentum_{index}")
        # After an fp16 overflow the norm is not finite, and the batch counts as a zero gradient.
        grads = (torch.stack([weight.grad for weight in group]).flatten(2) / norm).nan_to_num(0, 0, 0)
        momentum.lerp_(grads, 1 - MOMENTUM)
        updates = orthogonalise(grads.lerp(momentum, MOMENTUM)).view(-1, *group[0].shape)
        updates = (updates + WEIGHT_DECAY * torch.stack(group)) * (self.muon_rate * schedule)
        torch._foreach_sub_(group, updates.unbind())

    def adam_step(self, norm: Tensor, schedule: Tensor) -> None:
        grads = (torch.cat([other.grad.flatten() for other in self.others]) / norm).nan_to_num(0, 0, 0)
        self.mean.lerp_(grads, 1 - ADAM_BETAS[0])
        self.square.lerp_(grads.square(), 1 - ADAM_BETAS[1])
        # The warm-up stands in for bias correction.
        update = self.mean / (self.square.sqrt() + 1e-12) * (self.adam_rate * schedule)
        parts = update.split([other.numel() for other in self.others])
        torch._foreach_sub_(self.others, [p.view_as(o) for p, o in zip(parts, self.others, strict=True)])
