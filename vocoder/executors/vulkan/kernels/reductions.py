"""Kernels whose invocations share a row or a channel: layer norm, softmax and its reductions."""

import numpy as np

from vocoder.executors.vulkan.kernels.kernel import (
    THREADS,
    Kernel,
    Launch,
    Target,
    ceil_div,
    octets,
    padded,
    spread,
)
from vocoder.graph.node import Node
from vocoder.graph.ops import LayerNorm, Reduce, Softmax

RESULTS = ("max", "sum", "softmax", "log_softmax")
MAX_HELD = 8  # octets that a softmax invocation keeps in registers


def layer_norm(node: Node, op: LayerNorm, target: Target) -> Kernel:
    lanes, held = _share_row(node, THREADS)
    taps = 0 if op.filter_weight is None else len(op.filter_weight)
    shader = target.row_shader("layer_norm", node, TAPS=taps, LANES=lanes, HELD=held)
    rows = [part for part in (op.gain, op.bias, op.filter_bias, op.filter_weight) if part is not None]
    return Kernel(spread(shader, lanes), (op.epsilon,), lambda: padded(np.vstack(rows), node.channels))


def softmax(node: Node, op: Softmax | Reduce, target: Target) -> Kernel:
    result = RESULTS.index(op.kind if isinstance(op, Reduce) else "log_softmax" if op.log else "softmax")
    if op.stencil.whole_clip:
        across = min(_power_of_two(octets(node.channels)), 4)
        launch = Launch(
            target.shader("softmax_time", node, RESULT=result, ACROSS=across),
            ceil_div(octets(node.channels), across),
        )
        return Kernel(lambda rows, pieces: launch)
    lanes, held = _share_row(
        node.inputs[0], 2 * THREADS if target.capabilities.max_threads > THREADS else THREADS
    )
    threads = max(lanes, THREADS)
    constants = {
        "THREADS": threads,
        "RESULT": result,
        "LANES": lanes,
        "HELD": min(held, MAX_HELD),
        "FITS": held <= MAX_HELD,
    }
    return Kernel(spread(target.row_shader("softmax_channels", node, **constants), lanes, threads))


def _share_row(x: Node, max_lanes: int) -> tuple[int, int]:
    """Invocations per row, and octets for each. Long rows take more each, to exchange fewer sums."""
    lanes = min(_power_of_two(ceil_div(octets(x.channels), 2 if x.channels <= 512 else 4)), max_lanes)
    return lanes, ceil_div(octets(x.channels), lanes)


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()
