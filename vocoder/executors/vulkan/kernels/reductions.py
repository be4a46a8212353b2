"""Kernels whose invocations share a row or a channel: softmax and the norms."""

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
    padded,
    spread,
    vec8s,
)
from vocoder.graph.node import Node
from vocoder.graph.ops import GroupNorm, LayerNorm, Moments, Reduce, Scaling, Softmax

RESULTS = ("max", "sum", "softmax", "log_softmax")
MAX_HELD = 8  # vec8s that a softmax invocation keeps in registers
GROUP_SUBGROUPS = 16  # in a group norm's workgroup. There are only as many workgroups as groups


def softmax(node: Node, op: Softmax | Reduce, target: Target) -> Kernel:
    result = RESULTS.index(op.kind if isinstance(op, Reduce) else "log_softmax" if op.log else "softmax")
    if op.stencil.whole_clip:
        across = min(_power_of_two(vec8s(node.channels)), 4)
        launch = Launch(
            target.shader("softmax_time", node, RESULT=result, ACROSS=across),
            ceil_div(vec8s(node.channels), across),
        )
        return Kernel(lambda rows, pieces: launch)
    x, most_lanes = node.inputs[0], 2 * THREADS if target.capabilities.max_threads > THREADS else THREADS
    lanes, held = share_row(x, most_lanes, 2 if x.channels <= 512 else 4)  # fewer lanes, fewer shuffles
    threads = max(lanes, THREADS)
    constants = {
        "THREADS": threads,
        "RESULT": result,
        "LANES": lanes,
        "HELD": min(held, MAX_HELD),
        "FITS": held <= MAX_HELD,
    }
    return Kernel(spread(target.row_shader("softmax_channels", node, **constants), lanes, threads))


def share_row(x: Node, max_lanes: int, vec8s_each: int) -> tuple[int, int]:
    """Invocations per row, and the vec8s that each really takes."""
    lanes = min(_power_of_two(ceil_div(vec8s(x.channels), vec8s_each)), max_lanes)
    return lanes, ceil_div(vec8s(x.channels), lanes)


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


def layer_norm(node: Node, op: LayerNorm, target: Target) -> Kernel:
    lanes, held = share_row(node, THREADS, vec8s_each=1)
    taps = 0 if op.filter_weight is None else len(op.filter_weight)
    shader = target.row_shader("layer_norm", node, TAPS=taps, LANES=lanes, HELD=held, CENTRED=op.centred)

    def weights() -> Floats:
        affine = np.stack([op.gain, op.bias], axis=-2).reshape(-1, node.channels)
        rows = [part for part in (affine, op.filter_bias, op.filter_weight) if part is not None]
        return padded(np.vstack(rows), node.channels)

    variants = op.gain.size // node.channels
    return Kernel(spread(shader, lanes), (float(op.epsilon), variants, *node.inputs[1:]), weights)


def group_norm(node: Node, op: GroupNorm, target: Target) -> Kernel:
    size, threads = node.channels // op.groups, _group_threads(target.capabilities)
    band_vec8s = math.lcm(size, 8) // 8
    activation = ACTIVATIONS.index(op.activation and op.activation.kind)
    shader = target.row_shader("group_norm", node, THREADS=threads, LANES=threads, ACTIVATION=activation)
    launch = Launch(shader, ceil_div(vec8s(node.channels), band_vec8s))
    return Kernel(
        lambda rows, pieces: launch,
        (size, band_vec8s, float(op.epsilon)),
        lambda: padded(np.stack([op.gain, op.bias]), node.channels),
    )


def moments(node: Node, op: Moments, target: Target) -> Kernel:
    return Kernel(spread(target.shader("moments", node), ceil_div(vec8s(node.channels), 2)))


def scaling(node: Node, op: Scaling, target: Target) -> Kernel:
    launch = Launch(target.row_shader("scaling", node, LANES=THREADS), vec8s(node.channels))
    return Kernel(
        lambda rows, pieces: launch,
        (float(op.rate), float(op.extra), float(op.norm.epsilon), *node.inputs[1:]),
        lambda: padded(np.stack([op.norm.gain, op.norm.bias]), node.channels),
    )


def _group_threads(device: Capabilities) -> int:
    """A power of two."""
    return max(THREADS, min(GROUP_SUBGROUPS * device.subgroup, 1 << device.max_threads.bit_length() - 1))
