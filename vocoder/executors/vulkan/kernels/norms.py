"""Normalisation kernels."""

import math

import numpy as np

from vocoder.common.arrays import Floats
from vocoder.executors.vulkan.capabilities import Capabilities
from vocoder.executors.vulkan.kernels.kernel import (
    ACTIVATIONS,
    THREADS,
    Kernel,
    Launch,
    Target,
    ceil_div,
    octets,
    padded,
    spread,
)
from vocoder.executors.vulkan.kernels.reductions import share_row
from vocoder.graph.node import Node
from vocoder.graph.ops import GroupNorm, LayerNorm

GROUP_SUBGROUPS = 16  # in a group norm's workgroup. There are only as many workgroups as groups


def layer_norm(node: Node, op: LayerNorm, target: Target) -> Kernel:
    lanes, held = share_row(node, THREADS, octets_each=1)
    taps = 0 if op.filter_weight is None else len(op.filter_weight)
    shader = target.row_shader("layer_norm", node, TAPS=taps, LANES=lanes, HELD=held)

    def weights() -> Floats:
        affine = np.stack([op.gain, op.bias], axis=-2).reshape(-1, node.channels)
        rows = [part for part in (affine, op.filter_bias, op.filter_weight) if part is not None]
        return padded(np.vstack(rows), node.channels)

    variants = op.gain.size // node.channels
    return Kernel(spread(shader, lanes), (float(op.epsilon), variants, *node.inputs[1:]), weights)


def group_norm(node: Node, op: GroupNorm, target: Target) -> Kernel:
    size, threads = node.channels // op.groups, _group_threads(target.capabilities)
    band_octets = math.lcm(size, 8) // 8
    activation = ACTIVATIONS.index(op.activation and op.activation.kind)
    shader = target.row_shader("group_norm", node, THREADS=threads, LANES=threads, ACTIVATION=activation)
    launch = Launch(shader, ceil_div(octets(node.channels), band_octets))
    return Kernel(
        lambda rows, pieces: launch,
        (size, band_octets, float(op.epsilon)),
        lambda: padded(np.stack([op.gain, op.bias]), node.channels),
    )


def _group_threads(device: Capabilities) -> int:
    """A power of two."""
    return max(THREADS, min(GROUP_SUBGROUPS * device.subgroup, 1 << device.max_threads.bit_length() - 1))
