"""Brings each convolution's code into the GPU's cache before its turn.

Weights and tensors push code out of the cache between windows, so a shader's first use would wait for memory
every few instructions. Instead, one workgroup runs through it earlier, with nothing to read or write.
"""

from collections.abc import Sequence

from vocoder.executors.vulkan.kernels.routine import Dispatch, Tensor
from vocoder.executors.vulkan.program import Jobs
from vocoder.graph.ops import Conv

LONG_FLOPS_PER_CORE = 8e6  # a shorter stage would have to wait for its rehearsals
NO_INPUT = Tensor(at=0, rate=0, extra=0, channels=1)  # so narrow that loops over channels run once


def add_rehearsals(stages: Sequence[Jobs], cores: int) -> None:
    """Each opens the last long stage before its shader's first use."""
    used, last_long = set(), None
    for stage in stages:
        for node, dispatch in stage:
            if last_long and isinstance(node.op, Conv) and dispatch.launch.shader not in used:
                last_long.insert(0, (node, _rehearsal(dispatch)))
            used.add(dispatch.launch.shader)
        if sum(dispatch.flops for _, dispatch in stage) >= cores * LONG_FLOPS_PER_CORE:
            last_long = stage


def _rehearsal(dispatch: Dispatch) -> Dispatch:
    return dispatch._replace(launch=dispatch.launch._replace(groups=1), x=NO_INPUT, flops=0, rows=range(0))
