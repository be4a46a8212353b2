"""The form of a GPU kernel, and what shaders/kernel.glsl and shaders/host.glsl fix for all of them."""

from collections.abc import Callable, Iterator, Set
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from vocoder.common.arrays import Array, Floats
from vocoder.executors.executor import Precision
from vocoder.executors.vulkan.capabilities import Capabilities, Matrices
from vocoder.executors.vulkan.shader import Shader
from vocoder.graph.node import Node

MAX_PIECES = 256
STATE_TABLE = 16 * MAX_PIECES  # where the indices of streams' states follow the pieces
TABLE_BYTES = STATE_TABLE + 4 * MAX_PIECES
HOST_HEADER = 4 * MAX_PIECES
THREADS = 128  # the largest workgroup that every device runs

# The shaders' constants, by position.
F32, F16, BF16, CONSTANT = range(4)
EDGES = ("zero", "repeat", "reflect")
ACTIVATIONS = (None, "leaky", "gelu", "tanh", "clamp", "sin", "cos", "sqr", "exp", "log", "silu", "elu")
OPERATORS = ("add", "sub", "mul", "div", "min")
ALL_ROWS = range((1 << 31) - 1)


class Scratch(NamedTuple):
    """The space that follows a node's tensor in the arena, and lives as long."""

    node: Node


class Rows(NamedTuple):
    """How many rows a node's memory has room for."""

    node: Node


class Whole(NamedTuple):
    """A node as a `Tensor`."""

    node: Node


Argument = int | float | Node | Scratch | Rows | Whole  # a node and its scratch stand for their addresses


class Launch(NamedTuple):
    shader: Shader
    groups: int  # per piece
    arguments: tuple[int, ...] = ()  # that depend on the length, and follow the kernel's own
    packed: bool = False  # its groups serve all pieces


@dataclass(frozen=True)
class Kernel:
    """`launch(rows, pieces)` suits the shader and its grid to the most output rows in any piece."""

    launch: Callable[[int, int], Launch]
    arguments: tuple[Argument, ...] = ()
    weights: Callable[[], Array] | None = None  # called once, on a worker thread
    scratch_bytes: int = 0  # per frame of capacity
    stream_launch: Callable[[int, int], Launch] | None = None  # if streams' short pieces need their own

    def specialised(self, **constants: int) -> "Kernel":
        """With further constants in whichever shader it launches."""

        def launch(rows: int, pieces: int) -> Launch:
            made = self.launch(rows, pieces)
            return made._replace(
                shader=replace(made.shader, constants=(*made.shader.constants, *constants.items()))
            )

        return replace(self, launch=launch)


@dataclass(frozen=True)
class Target:
    """A device and a precision to build kernels for."""

    capabilities: Capabilities
    precision: Precision
    fragment_order: Array | None = None  # None where matrices are not to be used
    half_sums: bool = False  # fp16 sums in the matrix kernel: for comparing and timing, never for decoding
    spilling: Set[Shader] = frozenset()  # by the driver's report. It grows as shaders are compiled

    @property
    def weight_registers(self) -> int:
        """Of each invocation, for one weight fragment. RDNA3 holds every value twice."""
        assert self.fragment_order is not None
        return int(self.fragment_order.shape[1]) // 2

    def first_without_spills(self, launches: Iterator[Launch]) -> Launch:
        """If all spill, then the tile is not the cause, and the first is still the best."""
        first = next(launches)
        if first.shader not in self.spilling:
            return first
        return next((launch for launch in launches if launch.shader not in self.spilling), first)

    def storage(self, node: Node) -> int:
        if node.is_constant:
            return CONSTANT
        return F32 if node.fp32 else {"fp16": F16, "bf16": BF16}.get(self.precision, F32)

    def matrices_for(self, storage: int) -> Matrices | None:
        """The matrices that multiply an input of this type, if any do."""
        matrices = None if self.fragment_order is None else self.capabilities.matrices
        return matrices if matrices and (storage != BF16 or matrices.bfloat16) else None

    def row_bytes(self, node: Node) -> int:
        return vec8s(node.channels) * (32 if self.storage(node) == F32 else 16)

    def frame_bytes(self, node: Node) -> int:
        return node.reserved_rows * self.row_bytes(node)

    def constants(self, node: Node) -> dict[str, int]:
        x = node.inputs[0] if node.inputs else node
        edge = EDGES.index(node.op.stencil.edge)
        types = {"X_TYPE": self.storage(x), "Y_TYPE": self.storage(node)}
        return types | {"THREADS": THREADS, "EDGE": edge, "EXACT_SINE": self.capabilities.exact_sine}

    def shader(self, kernel: str, node: Node, **constants: int) -> Shader:
        variant = "float16" if self.capabilities.float16 else "portable"
        return Shader(f"{kernel}.{variant}", tuple((self.constants(node) | constants).items()))

    def product_shader(self, module: str, node: Node, **constants: int) -> Shader:
        """For kernels that include conv_matrix.glsl."""
        assert self.capabilities.matrices and self.fragment_order is not None
        constants = self.constants(node) | {"LANE_LOADS": self.fragment_order.shape[1] // 8} | constants
        return matrix_shader(module, self.capabilities.matrices, **constants)

    def row_shader(self, kernel: str, node: Node, **constants: int) -> Shader:
        """For kernels that include row_reduce.glsl, whose float16 variant needs subgroups of a known size."""
        subgroup = self.capabilities.subgroup
        shader = self.shader(kernel, node, SUBGROUP=subgroup, **constants)
        if subgroup and self.capabilities.float16:
            return replace(shader, subgroup=subgroup)
        return replace(shader, module=f"{kernel}.portable")


def matrix_shader(module: str, matrices: Matrices, **constants: int) -> Shader:
    shape = {"M": matrices.m, "N": matrices.n, "K": matrices.k, "SUBGROUP": matrices.subgroup}
    return Shader(module, tuple((shape | constants).items()), matrices.subgroup)


def spread(shader: Shader, threads_per_row: int, threads: int = THREADS) -> Callable[[int, int], Launch]:
    """The launch of a kernel whose shape does not depend on the length."""
    return lambda rows, pieces: Launch(shader, ceil_div(rows * threads_per_row, threads))


def ceil_div(count: int, size: int) -> int:
    return -(-count // size)


def vec8s(channels: int) -> int:
    return ceil_div(channels, 8)


def padded(values: Floats, channels: int) -> Floats:
    """`values`, broadcast to `channels` along the last axis and then padded with zeros to whole vec8s."""
    result = np.zeros((*values.shape[:-1], 8 * vec8s(channels)), np.float32)
    result[..., :channels] = values
    return result


def joined(*parts: Array) -> Array:
    return np.concatenate([part.reshape(-1).view(np.uint8) for part in parts])


class Tensor(NamedTuple):
    """As in shaders/kernel.glsl."""

    at: int  # in 16-byte units
    rate: int
    extra: int
    channels: int
    gap: int = 0


class ArenaWeights(NamedTuple):
    """Weights that an earlier dispatch made for each piece, or a part of its stream's state.

    Both fields are in 16-byte units.
    """

    at: int
    stride: int


class Dispatch(NamedTuple):
    launch: Launch
    x: Tensor
    y: Tensor
    arguments: tuple[Argument, ...]
    flops: int = 0
    rows: range = ALL_ROWS  # of y in each piece
    weights: ArenaWeights | None = None  # in place of the node's own


Pass = list[Dispatch]  # the dispatches between two barriers, which may run at the same time


class Site(NamedTuple):
    """The chunk that a routine runs in."""

    # At most, in any piece. It may exceed the capacity, to try a long clip's shaders on a short one.
    frames: int
    pieces: int
    capacity: int  # frames
    tensor: Callable[[Node], Tensor]
    scratch_at: int


@dataclass(frozen=True)
class Routine:
    """Stands in for a `Kernel`. Its passes run in turn, and pass their results on in the scratch space."""

    passes: Callable[[Site], list[Pass]]
    scratch_bytes: int  # per frame of capacity
    weights: Callable[[], Array] | None = None
