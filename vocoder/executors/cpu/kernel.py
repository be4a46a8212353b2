"""The form of a NumPy kernel."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from vocoder.arrays import Floats

# Values in a block: few enough to stay in the cache, and enough to hide the cost of handing over the GIL.
CACHED_VALUES = 1 << 16

Run = Callable[[Sequence[Floats], range, Floats], None]


class Kernel(NamedTuple):
    """`run(inputs, rows, out)` computes some rows from whole clips. Blocks of rows run in parallel."""

    run: Run
    block_rows: int


def cached_rows(channels: int) -> int:
    return max(CACHED_VALUES // channels, 64)
