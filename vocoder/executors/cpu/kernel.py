"""The form of a NumPy kernel."""

from collections.abc import Callable
from typing import NamedTuple

# Values in a block: few enough to stay in the cache, and enough to hide the cost of handing over the GIL.
CACHED_VALUES = 1 << 16
# BLAS repacks the weights on every call, which takes as long as multiplying this many rows.
PACKING_ROWS = 16

Run = Callable[..., None]


class Kernel(NamedTuple):
    """`run(inputs, rows, out)` computes some rows from whole clips. Blocks of rows run in parallel."""

    run: Run
    block_rows: int  # the most at a time
    cost: float = 1.0  # roughly, in nanoseconds per value of `out`
    tile_rows: int = 1  # a multiple of this many wastes no work
    by_channels: bool = False  # `run` also takes `channels`, the whole panels of them that `out` holds


def cached_rows(channels: int) -> int:
    return max(CACHED_VALUES // channels, 64)
