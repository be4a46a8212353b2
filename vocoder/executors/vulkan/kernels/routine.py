"""Dispatches, and the form of an op that takes several of them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from vocoder.common.arrays import Array
from vocoder.executors.vulkan.kernels.kernel import Argument, Launch
from vocoder.graph.node import Node

ALL_ROWS = range((1 << 31) - 1)


class Tensor(NamedTuple):
    """As in shaders/kernel.glsl."""

    at: int  # in 16-byte units
    rate: int
    extra: int
    channels: int


class ArenaWeights(NamedTuple):
    """Weights that an earlier dispatch made for each piece. Both fields are in 16-byte units."""

    at: int
    stride: int


class Dispatch(NamedTuple):
    launch: Launch
    x: Tensor
    y: Tensor
    arguments: tuple[Argument, ...]
    flops: int = 0
    rows: range = ALL_ROWS  # of y in each piece
    weights: ArenaWeights | None = None  # in place of the node's own


Stage = list[Dispatch]  # which may run together


class Site(NamedTuple):
    """The window that a routine runs in."""

    # At most, in any piece. It may exceed the capacity, to try a long clip's shaders on a short one.
    frames: int
    pieces: int
    capacity: int  # frames
    tensor: Callable[[Node], Tensor]
    scratch_at: int


@dataclass(frozen=True)
class Routine:
    """Stands in for a `Kernel`. Its stages run in turn, and pass their results on in the scratch space."""

    stages: Callable[[Site], list[Stage]]
    scratch_bytes: int  # per frame of capacity
    weights: Callable[[], Array] | None = None
    to_host: bool = False
