"""A convolution on the matrix kernel or the plain one, with whatever shaders/conv.glsl can do beside it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from vocoder.common.arrays import Array
from vocoder.executors.vulkan.kernels import tiles
from vocoder.executors.vulkan.kernels.conv_weights import in_fragments, in_rows, scale_for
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
    octets,
    padded,
)
from vocoder.executors.vulkan.kernels.snake import snake_parameters
from vocoder.executors.vulkan.shader import Shader
from vocoder.graph.node import Node
from vocoder.graph.ops import Conv, Snake, Unary
from vocoder.graph.stencil import POINTWISE, Stencil

ABSENT = -1  # as an input's address


@dataclass(frozen=True, eq=False, kw_only=True)
class FusedConv(Conv):
    """Its inputs are the terms, then the residual if there is one, and then the gate."""

    terms: int = 1  # whose sum, times `terms_scale`, is the input. Several need the matrix kernel
    terms_scale: float = 1.0
    before: Snake | None = None  # acts on the input
    gated: bool = False  # conv + bias is multiplied by one fp32 channel
    residual_first: bool = False  # so that the activation, a snake, acts on it too
    keeps: bool = False  # what that snake takes is stored too, as the node's scratch
    residual_kept: bool = False  # the residual is what that input keeps
    to_host: bool = False  # its one channel is the graph's output

    @classmethod
    def of(cls, op: Conv, **changes: Any) -> Self:
        return cls(**vars(op) | changes)

    def reads(self, index: int) -> Stencil:
        return self.stencil if index < self.terms else POINTWISE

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
            "GATED": self.gated,
            "RESIDUAL_FIRST": self.residual_first,
            "TO_HOST": self.to_host,
        }

    def arguments(self, node: Node, scale: float) -> tuple[Argument, ...]:
        """For weights that exceed their true values by `scale`."""
        stencil, slope = self.stencil, self.activation.slope if isinstance(self.activation, Unary) else 1
        factors = map(float, (self.input_slope, slope, 1 / scale, self.terms_scale))
        residual, gate = _two(node.inputs[self.terms :])
        addresses = (
            Scratch(node.inputs[self.terms]) if self.residual_kept else residual,
            gate,
            *_two(node.inputs[1 : self.terms]),
            Scratch(node) if self.keeps else ABSENT,
        )
        return (stencil.dilation, stencil.left, stencil.up, stencil.trim, *factors, *addresses)

    def parameters(self, node: Node) -> Array:
        """What precedes the packed weights."""
        bias = padded(np.zeros(1, np.float32) if self.bias is None else self.bias, node.channels)
        snakes = [snake_parameters(op) for op in (self.activation, self.before) if isinstance(op, Snake)]
        return joined(np.tile(bias, self.stencil.up), *snakes)


def conv(node: Node, plain: Conv, target: Target, scale: float | None = None) -> Kernel:
    """A caller that supplies the weights itself says by what `scale` they exceed their true values."""
    op, storage = FusedConv.of(plain), target.storage(node.inputs[0])
    stencil, matrices = op.stencil, target.matrices_for(storage)
    columns = 8 * octets(node.channels) * stencil.up
    inputs, halves = 8 * octets(op.weight.shape[1]), 2 if storage == F32 else 1
    layer = tiles.Layer(stencil.taps, inputs, columns, halves, pairable=storage == F16)
    # A short clip waits for each shader's first use, so layers that could share one decide these at run time.
    may_add = len(node.inputs) > op.terms or not (op.activation or stencil.up > 1)
    constants = op.constants() | {"TAPS": stencil.taps, "MAY_KEEP": op.residual_first, "MAY_ADD": may_add}

    if matrices:
        variant = (
            "matrix_bfloat16" if storage == BF16 else "matrix_half_sums" if target.half_sums else "matrix"
        )
        scale = scale or (1.0 if target.half_sums else scale_for(op.weight))
        choose_tile: Callable[..., tiles.Tile] = tiles.matrix_tile
        shader: Callable[..., Shader] = partial(target.product_shader, f"conv_matrix.{variant}", node)
        pack: Callable[[], Array] = partial(in_fragments, op.weight, stencil.up, scale, storage, target)
    else:
        scale = scale or 1.0
        choose_tile, shader = tiles.plain_tile, partial(target.shader, "conv_plain", node)
        pack = partial(in_rows, op.weight, stencil.up)

    def launch(rows: int, pieces: int) -> Launch:
        steps = ceil_div(rows - 1, stencil.up) + 1
        tile = choose_tile(layer, steps, pieces, target.capabilities)
        down = tiles_down(steps, tile.positions, stencil.dilation)
        return Launch(shader(**constants | tile.constants(layer)), down * ceil_div(columns, tile.columns))

    return Kernel(
        launch,
        op.arguments(node, scale),
        lambda: joined(op.parameters(node), pack()),
        to_host=op.to_host,
        scratch_bytes=op.keeps * target.frame_bytes(node),
    )


def _two(nodes: tuple[Node, ...]) -> tuple[Node | int, ...]:
    return nodes + (ABSENT,) * (2 - len(nodes))


def tiles_down(steps: int, positions: int, dilation: int) -> int:
    """A tile takes every dilation-th step."""
    return ceil_div(steps, positions * dilation) * dilation
