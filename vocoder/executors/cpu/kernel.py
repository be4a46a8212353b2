"""The form of a NumPy kernel."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from vocoder.arrays import Floats

# A block of this many values stays, with a few temporaries, in a core's own cache.
CACHED_VALUES = 1 << 15

Run = Callable[[Sequence[Floats], range, Floats], None]


class Kernel(NamedTuple):
    """`run(inputs, rows, out)` computes some rows from whole clips. Blocks of rows run in parallel."""

    run: Run
    block_rows: int


def cached_rows(channels: int) -> int:
    return max(CACHED_VALUES // channels, 64)
