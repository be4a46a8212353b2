"""A convolution on the matrix kernel or the plain one, and the order in which each wants its weights."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from typing_extensions import Self

from vocoder.common.arrays import Array, Floats, to_bfloat16
from vocoder.executors.vulkan.kernels import tiles, tiling
from vocoder.executors.vulkan.kernels.filters import snake_parameters
from vocoder.executors.vulkan.kernels.kernel import (
    ACTIVATIONS,
    BF16,
    F16,
    F32,
    Argument,
    Kernel,
    Launch,
    Scratch,
    Target,
    ceil_div,
    joined,
    padded,
    vec8s,
)
from vocoder.executors.vulkan.shader import Shader
from vocoder.graph.node import Node
from vocoder.graph.ops import Conv, Snake, Unary
from vocoder.graph.stencil import POINTWISE, Stencil

ABSENT = -1  # as an input's address
# Weights are scaled to about this size, so that in fp16 they neither overflow nor lose their low halves.
SCALED_EXPONENT = 13
PACKED_SHARE = 0.8  # pieces share tiles if they then take at most this share of the positions


@dataclass(frozen=True, eq=False, kw_only=True)
class FusedConv(Conv):
    """Its inputs are the terms of x, then the residual if there is one, and then the gate or the scaling."""

    terms: int = 1  # x is their sum times `terms_scale`. Only the matrix kernel takes several
    terms_scale: float = 1.0
    before: Snake | None = None  # acts on x
    modulated: bool = False  # x is scaled and shifted before that, as by `Modulate`
    gated: bool = False  # conv + bias is multiplied by one fp32 channel
    # The activation, a snake, comes after the residual, and the sum before it is stored as scratch.
    keeps_sum: bool = False
    residual_kept: bool = False  # the residual is the sum that its node keeps
    to_host: bool = False  # it writes the graph's output, of one channel, straight to the host

    @classmethod
    def of(cls, op: Conv, **changes: Any) -> Self:
        return cls(**vars(op) | changes)

    def reads(self, index: int) -> Stencil:
        return self.stencil if index < self.terms else POINTWISE

    def operands(self, node: Node) -> tuple[Node, ...]:
        """The residual and the gate, as far as there are any."""
        return node.inputs[self.terms : len(node.inputs) - self.modulated]

    def constants(self) -> dict[str, int]:
        return {
            "ACTIVATION": ACTIVATIONS.index(
                self.activation.kind if isinstance(self.activation, Unary) else None
            ),
            "SNAKE": isinstance(self.activation, Snake),
            "SNAKE_INPUT": bool(self.before),
            "LEAKY_INPUT": self.input_slope != 1,
            "UPSAMPLES": self.stencil.up > 1,
            "TERMS_IN": self.terms,
            "TO_HOST": self.to_host,
            "GATED": self.gated,
            "KEEPS_SUM": self.keeps_sum,
        }

    def arguments(self, node: Node, scale: float) -> tuple[Argument, ...]:
        """The push constants. The packed weights are `scale` times the true ones."""
        stencil, slope = self.stencil, self.activation.slope if isinstance(self.activation, Unary) else 1
        factors = map(float, (self.input_slope, slope, 1 / scale, self.terms_scale))
        second, third, *_ = (*node.inputs[1 : self.terms], ABSENT, ABSENT)
        residual, gate, *_ = (*self.operands(node), ABSENT, ABSENT)
        kept = Scratch(node) if self.keeps_sum else ABSENT
        read = Scratch(node.inputs[self.terms]) if self.residual_kept else residual
        addresses = (read, gate, second, third, kept, *node.inputs[-1:] * self.modulated)
        return (stencil.dilation, stencil.left, stencil.up, stencil.trim, *factors, *addresses)

    def parameters(self, node: Node) -> Array:
        """What precedes the packed weights."""
        bias = padded(np.zeros(1, np.float32) if self.bias is None else self.bias, node.channels)
        snakes = [snake_parameters(op) for op in (self.activation, self.before) if isinstance(op, Snake)]
        return joined(np.tile(bias, self.stencil.up), *snakes)


def conv(node: Node, plain: Conv, target: Target, scale: float | None = None) -> Kernel:
    """Attention supplies its own weights, which are `scale` times the true ones."""
    op, storage = FusedConv.of(plain), target.storage(node.inputs[0])
    stencil, matrices = op.stencil, target.matrices_for(storage)
    columns = 8 * vec8s(node.channels) * stencil.up
    inputs, halves = 8 * vec8s(op.weight.shape[1]), 2 if storage == F32 else 1
    layer = tiles.Layer(stencil.taps, inputs, columns, halves, pairable=storage == F16)
    # Whether there is a residual is decided at run time where that lets two layers share a shader.
    may_add = bool(op.operands(node)) or not (op.activation or stencil.up > 1)
    constants = op.constants() | {"TAPS": stencil.taps, "MAY_ADD": may_add}
    scale = scale or (scale_for(op.weight) if (matrices or storage == F16) and not target.half_sums else 1.0)

    if matrices:
        variant = (
            "matrix_bfloat16" if storage == BF16 else "matrix_half_sums" if target.half_sums else "matrix"
        )
        variant = "matrix_modulated" if op.modulated else variant
        choose_tiles: Callable[..., Iterator[tiles.Tile]] = tiling.matrix_tiles
        shader: Callable[..., Shader] = partial(target.product_shader, f"conv_matrix.{variant}", node)
        pack: Callable[[], Array] = partial(in_fragments, op.weight, stencil.up, scale, storage, target)
    else:
        choose_tiles, shader = tiling.plain_tiles, partial(target.shader, "conv_plain", node)
        pack = partial(in_rows, op.weight, stencil.up, scale, storage)

    def launch(rows: int, pieces: int) -> Launch:
        steps = ceil_div(rows - 1, stencil.up) + 1
        return target.first_without_spills(
            Launch(
                shader(**constants | tile.constants(layer)),
                tiles_down(steps, tile.positions, stencil.dilation) * ceil_div(columns, tile.columns),
            )
            for tile in choose_tiles(layer, steps, pieces, target)
        )

    def stream_launch(rows: int, pieces: int) -> Launch:
        """As conv_packed.glsl has it, where that saves enough positions."""
        steps = ceil_div(rows - 1, stencil.up) + 1
        run = ceil_div(steps, stencil.dilation) + stencil.taps - 1
        total = pieces * stencil.dilation * run
        apart = next(choose_tiles(layer, steps, pieces, target)).positions
        if pieces == 1 or total > PACKED_SHARE * pieces * apart * tiles_down(steps, apart, stencil.dilation):
            return launch(rows, pieces)
        return target.first_without_spills(
            Launch(
                target.product_shader("conv_matrix.matrix_packed", node, **constants | tile.constants(layer)),
                ceil_div(total, tile.positions) * ceil_div(columns, tile.columns),
                (run, total - 1),
                packed=True,
            )
            for tile in choose_tiles(layer, total, 1, target)
        )

    return Kernel(
        launch,
        op.arguments(node, scale),
        lambda: joined(op.parameters(node), pack()),
        scratch_bytes=op.keeps_sum * target.frame_bytes(node),
        stream_launch=stream_launch if matrices and variant == "matrix" else None,
    )


def tiles_down(steps: int, positions: int, dilation: int) -> int:
    """A tile takes every dilation-th step."""
    return ceil_div(steps, positions * dilation) * dilation


def scale_for(weight: Floats) -> float:
    return 2.0 ** (SCALED_EXPONENT - math.frexp(max(weight.max(), -weight.min()))[1])


def in_rows(weight: Floats, up: int, scale: float, storage: int) -> Array:
    """The layout that conv_plain.comp describes."""
    rows = _with_padding(weight, up, 8, 8).transpose(1, 0, 2)
    if storage == F32:
        return rows
    return to_bfloat16(rows) if storage == BF16 else (rows * np.float32(scale)).astype(np.float16)


def in_fragments(weight: Floats, up: int, scale: float, storage: int, target: Target) -> Array:
    """The layout that conv_matrix_product.glsl describes, made a column of fragments at a time."""
    matrices, order = target.matrices_for(storage), target.fragment_order
    assert matrices and order is not None
    k, n, halves = matrices.k, matrices.n, 2 if storage == F32 else 1
    weight = _with_padding(weight, up, k, n)
    taps, inputs, columns = weight.shape
    slots = stored_order(order)
    # Where each value lies in an [n, inputs, taps] slice, the checkpoint's own order.
    channel = np.arange(0, inputs, k)[:, None, None] + slots // n
    source = (slots % n * inputs + channel) * taps + np.arange(taps)[:, None]
    packed = np.empty((columns // n, inputs // k, taps, halves, len(slots)), np.float16)
    for index, fragments in enumerate(packed):
        values = weight.T[index * n : (index + 1) * n].reshape(-1).take(source) * np.float32(scale)
        fragments[:, :, 0] = to_bfloat16(values).view(np.float16) if storage == BF16 else values
        if halves == 2:
            fragments[:, :, 1] = values - fragments[:, :, 0]
    return packed


def stored_order(fragment_order: Array) -> Array:
    """The place k * N + n of each value of a stored fragment, which invocations read eight at a time."""
    return fragment_order.reshape(len(fragment_order), -1, 8).transpose(1, 0, 2).reshape(-1)


def _with_padding(weight: Floats, up: int, input_unit: int, column_unit: int) -> Floats:
    """[taps, inputs, columns], with each phase padded to whole vec8s and both axes to whole units."""
    taps, inputs, columns = weight.shape
    stored = 8 * vec8s(columns // up) * up
    shape = taps, ceil_div(inputs, input_unit) * input_unit, ceil_div(stored, column_unit) * column_unit
    if shape == weight.shape:
        return weight
    result = np.zeros(shape, np.float32)
    phases = padded(weight.reshape(taps, inputs, up, -1), columns // up)
    result[:, :inputs, :stored] = phases.reshape(taps, inputs, -1)
    return result
