"""What Python hands to the kernels: rows of 64-bit integers, and the memory that they point to.

An address counts floats, not bytes, and 0 stands for none. A tensor's address is that of its row 0, even
where only later rows exist.
"""

import math
from dataclasses import dataclass
from typing import get_args

import numpy as np

from vocoder.common.arrays import Array, Floats
from vocoder.executors.cpu.target import pitch_of
from vocoder.graph.ops import BinaryKind, UnaryKind
from vocoder.graph.stencil import Edge

LINE = 16  # floats in a cache line
# A key this far below the best has no weight to speak of. Further down lie subnormals, which are slow.
LOWEST_SCORE = -60.0
# A record holds a kind as its index here.
FUNCTIONS, OPERATORS, EDGES = (*get_args(UnaryKind), "snake"), get_args(BinaryKind), get_args(Edge)
CONVOLVE, DEPTHWISE, ALIAS_FREE_SNAKE, ACTIVATE, ARITHMETIC, MOMENTS, ATTEND = range(7)
FIXED, IN_ARENA, IN_THREAD, IN_STATE = range(4)
# Why `run_tasks` came back, unless it was with the index of a task for NumPy.
FINISHED, WAITING, RUNNING = -1, -2, -3


@dataclass
class Activation:
    """function(x + bias)"""

    function: int
    bias: int
    alpha: int  # of a snake, over pi. For `leaky`, the slope
    gain: int  # of a snake


@dataclass
class Layer:
    """An op and its weights. Each kernel uses the fields that it needs."""

    kernel: int
    pitch: int
    x_pitch: int  # 0 where one row serves all
    y_pitch: int
    x_channels: int
    y_channels: int
    taps: int
    dilation: int
    left: int
    up: int
    trim: int
    edge: int
    before: int = 0  # the Activation of the input
    after: int = 0  # and of the result
    weights: int = 0
    block: int = 0  # the steps to compute at a time
    panel: int = 0  # and the columns
    hop: int = 1  # the steps in a tile, which reads `hop + taps - 1` rows
    # Toom-Cook turns those rows into planes, and the planes back into `hop` rows.
    planes: int = 0
    to_planes: int = 0
    from_planes: int = 0
    # For norms and arithmetic.
    scalar: int = 0  # epsilon, or the scale of a sum
    gains: int = 0
    biases: int = 0
    variants: int = 0
    mask: int = 0  # 1 for a channel, and 0 for the padding behind it
    operator: int = 0
    centred: int = 1  # 0 for a norm that leaves the mean in
    # In attention, `weights` are the turns, `mask` is added to scores, and `gains` is an identity matrix.
    head: int = 0  # the channels in each


@dataclass
class Call:
    """A kernel fills these rows and columns of `out` from its inputs x, y and z."""

    out: int
    x: int
    y: int
    z: int
    x_rows: int  # in the whole clip
    first: int
    stop: int
    first_column: int
    stop_column: int
    scratch: int


@dataclass
class Place:
    """Where a tensor lies."""

    memory: int = FIXED
    offset: int = 0  # in the arena, this is for each frame
    pitch: int = 0


@dataclass
class Member:
    """One node of a group."""

    layer: int
    before: int  # the rows that it computes around the task's own
    after: int
    x_rate: int
    x_extra: int
    places: int  # four: of its output and its inputs


@dataclass
class Task:
    """Some rows and columns of one group of one piece."""

    group: int
    members: int
    count: int  # of members. With none, the task is for NumPy
    scratch: int  # where that begins in the thread's own memory
    arena: int
    capacity: int  # the frames that the arena has room for
    state: int  # of a stream
    frames: int
    rows: int  # in the whole clip
    first: int
    stop: int
    first_column: int
    stop_column: int
    waits_for: int = 0  # how many tasks must be done first


def address(array: Array) -> int:
    return int(array.ctypes.data) // 4


def aligned(*shape: int) -> Floats:
    """Zeros that begin on a cache line. Otherwise each vector would lie across two."""
    memory = np.zeros(math.prod(shape) + LINE, np.float32)
    return memory[-address(memory) % LINE :][: math.prod(shape)].reshape(shape)


def table(*records: object) -> Array:
    return np.array([list(vars(record).values()) for record in records], np.int64)


class Memory:
    """Gives the addresses of weights and records, and keeps them alive."""

    def __init__(self) -> None:
        self._arrays: list[Array] = []

    def keep(self, array: Array) -> int:
        self._arrays.append(array)
        return address(array)

    def rows(self, values: Array | float) -> int:
        """Copies [..., channels] into padded rows."""
        *rows, channels = np.atleast_1d(values).shape
        padded = aligned(*rows, pitch_of(channels))
        padded[..., :channels] = values
        return self.keep(padded)

    def records(self, *records: object) -> int:
        return self.keep(table(*records))
