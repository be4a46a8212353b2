"""The two convolution kernels, and the order in which each wants its weights."""

import math

import numpy as np

from vocoder.arrays import Array, Floats
from vocoder.executors.vulkan.capabilities import Matrices
from vocoder.executors.vulkan.kernels import tiles
from vocoder.executors.vulkan.kernels.kernel import (
    ACTIVATIONS,
    BF16,
    F32,
    Kernel,
    Launch,
    Target,
    ceil_div,
    matrix_shader,
    octets,
    padded,
)
from vocoder.graph.node import Node
from vocoder.graph.ops import Conv

NO_RESIDUAL = -1
# Weights are scaled to about this size, so that in fp16 they neither overflow nor lose their low halves.
SCALED_EXPONENT = 13


def conv(node: Node, op: Conv, target: Target) -> Kernel:
    stencil, x = op.stencil, node.inputs[0]
    order = None if target.storage(x) == BF16 else target.fragment_order
    matrices = None if order is None else target.capabilities.matrices
    halves = 2 if target.storage(x) == F32 else 1
    layer = tiles.Layer(stencil.taps, 8 * octets(x.channels), 8 * octets(node.channels) * stencil.up, halves)
    activation = ACTIVATIONS.index(op.activation.kind if op.activation else None)
    constants = {"TAPS": stencil.taps, "ACTIVATION": activation}
    scale = (
        2.0 ** (SCALED_EXPONENT - math.frexp(max(op.weight.max(), -op.weight.min()))[1]) if matrices else 1.0
    )

    def launch(rows: int, pieces: int) -> Launch:
        steps = ceil_div(rows - 1, stencil.up) + 1
        tile: tiles.Tile
        if matrices and order is not None:
            tile = tiles.matrix_tile(layer, steps, pieces, target.capabilities)
            all_constants = target.constants(node) | constants | tile.constants(layer)
            shader = matrix_shader("conv_matrix", matrices, LANE_LOADS=order.shape[1] // 8, **all_constants)
        else:
            tile = tiles.plain_tile(layer, steps, pieces, target.capabilities)
            shader = target.shader("conv_plain", node, **constants, **tile.constants(layer))
        down = ceil_div(steps, tile.positions * stencil.dilation) * stencil.dilation
        return Launch(shader, down * ceil_div(layer.columns, tile.columns))

    def weights() -> Array:
        bias = np.tile(
            padded(np.zeros(1, np.float32) if op.bias is None else op.bias, node.channels), stencil.up
        )
        if matrices and order is not None:
            body = _in_fragments(
                _with_padding(op, layer, matrices.k, matrices.n), scale, halves, matrices, order
            )
        else:
            body = _with_padding(op, layer, 8, 8).transpose(1, 0, 2)
        return np.concatenate([bias.view(np.uint8), body.reshape(-1).view(np.uint8)])

    slope = op.activation.slope if op.activation else 1.0
    residual = node.inputs[1] if len(node.inputs) > 1 else NO_RESIDUAL
    geometry = (stencil.dilation, stencil.left, stencil.up, stencil.trim)
    arguments = (*geometry, float(op.input_slope), float(slope), 1 / scale, residual)
    return Kernel(launch, arguments, weights, flops=2 * op.weight.size // stencil.up)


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


def _in_fragments(weight: Floats, scale: float, halves: int, matrices: Matrices, order: Array) -> Array:
    """The layout that conv_matrix.comp describes. Works a column of fragments at a time, within the cache."""
    taps, inputs, columns = weight.shape
    k, n = matrices.k, matrices.n
    slots = order.reshape(matrices.subgroup, -1, 8).transpose(1, 0, 2).reshape(-1)
    # Where each value lies in an [n, inputs, taps] slice, the checkpoint's own order.
    channel = np.arange(0, inputs, k)[:, None, None] + slots // n
    source = (slots % n * inputs + channel) * taps + np.arange(taps)[:, None]
    packed = np.empty((columns // n, inputs // k, taps, halves, len(slots)), np.float16)
    for index, fragments in enumerate(packed):
        values = weight.T[index * n : (index + 1) * n].reshape(-1).take(source) * np.float32(scale)
        fragments[:, :, 0] = values
        if halves == 2:
            fragments[:, :, 1] = values - fragments[:, :, 0]
    return packed
