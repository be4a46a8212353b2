"""The two convolution kernels, and the order in which each wants its weights."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from vocoder.arrays import Array, Floats, to_bfloat16
from vocoder.executors.vulkan.capabilities import Matrices
from vocoder.executors.vulkan.kernels import tiles
from vocoder.executors.vulkan.kernels.kernel import (
    ACTIVATIONS,
    BF16,
    F16,
    F32,
    Kernel,
    Launch,
    Target,
    ceil_div,
    matrix_shader,
    octets,
    padded,
)
from vocoder.executors.vulkan.kernels.snake import snake_parameters
from vocoder.executors.vulkan.shader import Shader
from vocoder.graph.node import Node
from vocoder.graph.ops import Conv, Snake, Unary

NO_RESIDUAL = -1
# Weights are scaled to about this size, so that in fp16 they neither overflow nor lose their low halves.
SCALED_EXPONENT = 13


def conv(
    node: Node, op: Conv, target: Target, scale: float | None = None, before: Snake | None = None
) -> Kernel:
    """A caller that supplies the weights itself says by what `scale` they exceed their true values.

    `before` acts on the input.
    """
    stencil, storage, device = op.stencil, target.storage(node.inputs[0]), target.capabilities
    columns = 8 * octets(node.channels) * stencil.up
    inputs, halves = 8 * octets(op.weight.shape[1]), 2 if storage == F32 else 1
    layer = tiles.Layer(stencil.taps, inputs, columns, halves, pairable=storage == F16)
    unary = op.activation if isinstance(op.activation, Unary) else None
    snake = op.activation if isinstance(op.activation, Snake) else None
    constants = {
        "TAPS": stencil.taps,
        "ACTIVATION": ACTIVATIONS.index(unary and unary.kind),
        "SNAKE": int(bool(snake)),
        "SNAKE_INPUT": int(bool(before)),
        "UPSAMPLES": int(stencil.up > 1),
        "LEAKY_INPUT": int(op.input_slope != 1),
    }
    matrices, order = target.matrices_for(storage), target.fragment_order

    if matrices and order is not None:
        variant = (
            "matrix_bfloat16" if storage == BF16 else "matrix_half_sums" if target.half_sums else "matrix"
        )
        constants |= target.constants(node) | {"LANE_LOADS": order.shape[1] // 8}
        scale = scale or (1.0 if target.half_sums else _scale_for(op.weight))
        choose_tile: Callable[..., tiles.Tile] = tiles.matrix_tile
        shader: Callable[..., Shader] = partial(matrix_shader, f"conv_matrix.{variant}", matrices)
        pack: Callable[[], Array] = partial(_in_fragments, op, layer, scale, storage, matrices, order)
    else:
        scale = scale or 1.0
        choose_tile, shader = tiles.plain_tile, partial(target.shader, "conv_plain", node)
        pack = partial(_in_rows, op, layer)

    def launch(rows: int, pieces: int) -> Launch:
        steps = ceil_div(rows - 1, stencil.up) + 1
        tile = choose_tile(layer, steps, pieces, device)
        down = ceil_div(steps, tile.positions * stencil.dilation) * stencil.dilation
        return Launch(shader(**constants | tile.constants(layer)), down * ceil_div(columns, tile.columns))

    def weights() -> Array:
        bias = padded(np.zeros(1, np.float32) if op.bias is None else op.bias, node.channels)
        parts = [np.tile(bias, stencil.up), *map(snake_parameters, filter(None, (snake, before))), pack()]
        return np.concatenate([part.reshape(-1).view(np.uint8) for part in parts])

    geometry = (stencil.dilation, stencil.left, stencil.up, stencil.trim)
    residual = node.inputs[1] if len(node.inputs) > 1 else NO_RESIDUAL
    arguments = (*geometry, float(op.input_slope), float(unary.slope if unary else 1), 1 / scale, residual)
    return Kernel(launch, arguments, weights)


def _scale_for(weight: Floats) -> float:
    return 2.0 ** (SCALED_EXPONENT - math.frexp(max(weight.max(), -weight.min()))[1])


def _in_rows(op: Conv, layer: tiles.Layer) -> Floats:
    """The layout that conv_plain.comp describes."""
    return _with_padding(op, layer, 8, 8).transpose(1, 0, 2)


def _with_padding(op: Conv, layer: tiles.Layer, input_unit: int, column_unit: int) -> Floats:
    """[taps, inputs, columns], with each phase padded to whole octets and both axes to whole units."""
    taps, inputs, columns = op.weight.shape
    shape = (
        taps,
        ceil_div(inputs, input_unit) * input_unit,
        ceil_div(layer.columns, column_unit) * column_unit,
    )
    if shape == op.weight.shape:
        return op.weight
    up = op.stencil.up
    result = np.zeros(shape, np.float32)
    phases = padded(op.weight.reshape(taps, inputs, up, -1), columns // up)
    result[:, :inputs, : layer.columns] = phases.reshape(taps, inputs, -1)
    return result


def stored_order(fragment_order: Array) -> Array:
    """The place k * N + n of each value of a stored fragment, which invocations read eight at a time."""
    return fragment_order.reshape(len(fragment_order), -1, 8).transpose(1, 0, 2).reshape(-1)


def _in_fragments(
    op: Conv, layer: tiles.Layer, scale: float, storage: int, matrices: Matrices, order: Array
) -> Array:
    """The layout that conv_matrix.comp describes. Works a column of fragments at a time, within the cache."""
    k, n = matrices.k, matrices.n
    weight = _with_padding(op, layer, k, n)
    taps, inputs, columns = weight.shape
    slots = stored_order(order)
    # Where each value lies in an [n, inputs, taps] slice, the checkpoint's own order.
    channel = np.arange(0, inputs, k)[:, None, None] + slots // n
    source = (slots % n * inputs + channel) * taps + np.arange(taps)[:, None]
    packed = np.empty((columns // n, inputs // k, taps, layer.halves, len(slots)), np.float16)
    for index, fragments in enumerate(packed):
        values = weight.T[index * n : (index + 1) * n].reshape(-1).take(source) * np.float32(scale)
        fragments[:, :, 0] = to_bfloat16(values).view(np.float16) if storage == BF16 else values
        if layer.halves == 2:
            fragments[:, :, 1] = values - fragments[:, :, 0]
    return packed
