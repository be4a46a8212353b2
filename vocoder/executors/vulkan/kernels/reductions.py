"""Kernels whose invocations share a row or a channel: softmax and its reductions."""

from vocoder.executors.vulkan.kernels.kernel import (
    THREADS,
    Kernel,
    Launch,
    Target,
    ceil_div,
    octets,
    spread,
)
from vocoder.graph.node import Node
from vocoder.graph.ops import Reduce, Softmax

RESULTS = ("max", "sum", "softmax", "log_softmax")
MAX_HELD = 8  # octets that a softmax invocation keeps in registers


def softmax(node: Node, op: Softmax | Reduce, target: Target) -> Kernel:
    result = RESULTS.index(op.kind if isinstance(op, Reduce) else "log_softmax" if op.log else "softmax")
    if op.stencil.whole_clip:
        across = min(_power_of_two(octets(node.channels)), 4)
        launch = Launch(
            target.shader("softmax_time", node, RESULT=result, ACROSS=across),
            ceil_div(octets(node.channels), across),
        )
        return Kernel(lambda rows, pieces: launch)
    x, most_lanes = node.inputs[0], 2 * THREADS if target.capabilities.max_threads > THREADS else THREADS
    lanes, held = share_row(x, most_lanes, 2 if x.channels <= 512 else 4)  # fewer lanes exchange fewer sums
    threads = max(lanes, THREADS)
    constants = {
        "THREADS": threads,
        "RESULT": result,
        "LANES": lanes,
        "HELD": min(held, MAX_HELD),
        "FITS": held <= MAX_HELD,
    }
    return Kernel(spread(target.row_shader("softmax_channels", node, **constants), lanes, threads))


def share_row(x: Node, max_lanes: int, octets_each: int) -> tuple[int, int]:
    """Invocations per row, and the octets that each really takes."""
    lanes = min(_power_of_two(ceil_div(octets(x.channels), octets_each)), max_lanes)
    return lanes, ceil_div(octets(x.channels), lanes)


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()
