"""A spectral head's frames, straight from magnitudes and phases."""

from dataclasses import dataclass

import numpy as np

from vocoder.common.arrays import Array, Floats
from vocoder.executors.vulkan.capabilities import Capabilities
from vocoder.executors.vulkan.kernels.kernel import Kernel, Target, joined, padded, spread
from vocoder.graph.node import Node
from vocoder.graph.ops import Op

RADICES = (8, 7, 6, 5, 4, 3, 2, 11, 13)  # best first. A pass costs as much as its radix, plus its barriers
MAX_PASSES = 8
MAX_THREADS = 256


@dataclass(frozen=True, eq=False)
class PolarFft(Op):
    """The windowed inverse DFT of magnitudes up to `limit`, and of phases, which are the second input."""

    limit: float
    window: Floats
    radices: list[int]


def radices(size: int, device: Capabilities) -> list[int] | None:
    """The passes for frames of this size, if the kernel can make them."""
    rest, found = size // 2, []
    for radix in RADICES:
        while rest % radix == 0:
            found.append(radix)
            rest //= radix
    fits = size % 2 == 0 and rest == 1 and len(found) <= MAX_PASSES and 4 * size <= device.max_shared
    return found if fits else None


def polar_fft(node: Node, op: PolarFft, target: Target) -> Kernel:
    size, threads = node.channels, min(MAX_THREADS, target.capabilities.max_threads) // 4 * 4
    digits = sum(radix << 4 * index for index, radix in enumerate(op.radices))
    shader = target.shader("polar_fft", node, THREADS=threads, HALF=size // 2, RADICES=digits)

    def weights() -> Array:
        roots = np.exp(2j * np.pi * np.arange(size) / size).astype(np.complex64)
        return joined(roots, padded(op.window / np.float32(size), size))

    return Kernel(spread(shader, threads, threads), (op.limit, node.inputs[1]), weights)
