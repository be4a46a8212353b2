"""From a node to the record that its kernel reads, with the weights laid out for that kernel."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from vocoder.common.arrays import Floats
from vocoder.executors.cpu import records, toom_cook
from vocoder.executors.cpu.machine_code import machine_code
from vocoder.executors.cpu.records import LINE, Activation, Layer, Memory, address, aligned
from vocoder.executors.cpu.target import LANES, PANEL, pitch_of
from vocoder.graph import ops
from vocoder.graph.node import Node

PRODUCT_ROWS = 48  # that use each weight, which gives the next weights time to arrive from memory
BLOCK_VALUES = 1 << 14  # in a narrow layer's block, which stays in the cache with its planes
VALUE_COST = 40  # of a pass over one value, in multiplications
IDENTITY = ops.Unary("leaky", 1.0)


@dataclass(frozen=True)
class Compiled:
    """A node that a kernel computes."""

    layer: Layer
    cost: float  # of a row, in multiplications
    scratch: int = 0  # floats
    tile: int = 1  # rows that cost no more than the first of them


def is_compiled(node: Node) -> bool:
    return type(node.op) in _LOWERINGS


def lower(node: Node, memory: Memory) -> Compiled:
    stencil, (x, y, *_) = node.op.stencil, (*node.inputs, node)
    x_pitch, y_pitch = (
        0 if source.is_constant or (source.per_clip and not node.per_clip) else pitch_of(source.channels)
        for source in (x, y)
    )
    layer = Layer(
        records.ACTIVATE, pitch_of(node.channels), x_pitch, y_pitch, x.channels, y.channels, stencil.taps,
        stencil.dilation, stencil.left, stencil.up, stencil.trim, records.EDGES.index(stencil.edge),
    )  # fmt: skip
    return _LOWERINGS[type(node.op)](node, node.op, layer, memory)


def _activation(
    memory: Memory, channels: int, op: ops.Unary | ops.Snake | None, bias: Floats | None = None
) -> int:
    op = op or IDENTITY
    biases = memory.rows(np.zeros(channels) if bias is None else bias)
    if isinstance(op, ops.Snake):
        kind, alpha, gain = (
            "snake",
            memory.rows(op.alpha.astype(np.float64) / np.pi),
            memory.rows(op.inv_beta),
        )
    else:
        kind, alpha, gain = op.kind, memory.rows(np.full(channels, op.slope)), 0
    return memory.records(Activation(records.FUNCTIONS.index(kind), biases, alpha, gain))


def _conv(node: Node, op: ops.Conv, layer: Layer, memory: Memory) -> Compiled:
    layer.kernel, layer.panel = records.CONVOLVE, min(PANEL, layer.up * layer.pitch)
    layer.before = _activation(memory, layer.x_channels, ops.Unary("leaky", op.input_slope))
    layer.after = _activation(memory, node.channels, op.activation, op.bias)
    weight, channels, of_weights, size = op.weight, node.channels, None, None
    if layer.up == 1 and 2 * channels <= LANES:
        layer.hop = LANES >> (channels - 1).bit_length()
        weight, channels = _shifted_copies(weight, layer.hop), LANES
    elif size := toom_cook.best_tile(node, op):
        to_planes, of_weights, from_planes = toom_cook.transforms(size, layer.taps)
        layer.to_planes, layer.from_planes = memory.keep(to_planes), memory.keep(from_planes)
        layer.hop, layer.planes = from_planes.shape
    layer.weights = memory.keep(packed(weight, channels, of_weights))
    hop, tile = layer.hop, layer.hop * layer.dilation if layer.hop > 1 else 1
    rows = PRODUCT_ROWS * max(1 if hop > 1 else 4, BLOCK_VALUES // (PRODUCT_ROWS * hop * layer.x_pitch))
    layer.block = max(rows * hop // tile, 1) * tile
    planes = layer.planes * (layer.block // hop * (layer.x_pitch + layer.panel) + 2 * LINE)
    scratch = (layer.block + op.stencil.span) * layer.x_pitch + planes + layer.block * layer.panel + LANES
    cost = toom_cook.products(node, op, size) / layer.up / (1 if size else hop) + VALUE_COST * layer.pitch
    return Compiled(layer, cost, scratch, tile * layer.up)


def _shifted_copies(weight: Floats, hop: int) -> Floats:
    """Weights that give `hop` rows side by side in one vector, whose other lanes would be padding."""
    taps, inputs, outputs = weight.shape
    copies = np.zeros((taps + hop - 1, inputs, hop, LANES // hop), np.float32)
    for row in range(hop):
        copies[row : row + taps, :, row, :outputs] = weight
    return copies.reshape(-1, inputs, LANES)


def packed(weight: Floats, channels: int, of_weights: Floats | None = None) -> Floats:
    """[taps, in, up * channels] as [panel, taps or planes, in, column], the order in which it is read."""
    taps, depth, outputs = weight.shape
    pitch, planes = pitch_of(channels), taps if of_weights is None else len(of_weights)
    columns = outputs // channels * pitch
    result = aligned(columns * planes * depth)
    for first in range(0, columns, PANEL):
        width = min(PANEL, columns - first)
        panel = result[first * planes * depth :][: width * planes * depth].reshape(planes, depth, width)
        plain = panel if of_weights is None else aligned(taps, depth, width)
        for phase in range(first // pitch, (first + width - 1) // pitch + 1):
            start = phase * pitch - first
            own = weight[:, :, phase * channels :][:, :, max(-start, 0) : min(width - start, channels)]
            plain[:, :, max(start, 0) :][:, :, : own.shape[2]] = own
        if of_weights is not None:
            size = depth * width
            machine_code().multiply(
                address(panel),
                size,
                address(of_weights),
                taps,
                address(plain),
                size,
                planes,
                size,
                taps,
                1,
                0,
            )
    return result


def _filtered(layer: Layer, kernel: int, passes: float) -> Compiled:
    """A block has many more rows than it reads around them."""
    reach = (layer.taps - 1) * layer.dilation
    block = max(BLOCK_VALUES // layer.pitch, 8 * reach, 1)
    cost = passes * VALUE_COST * layer.pitch
    return Compiled(replace(layer, kernel=kernel, block=block), cost, (block + reach) * layer.pitch)


def _depthwise(node: Node, op: ops.DepthwiseConv, layer: Layer, memory: Memory) -> Compiled:
    layer.weights, layer.before = memory.rows(op.weight), _activation(memory, node.channels, op.before)
    layer.after = _activation(memory, node.channels, op.after, op.bias)
    return _filtered(layer, records.DEPTHWISE, 2)


def _layer_norm(node: Node, op: ops.LayerNorm, layer: Layer, memory: Memory) -> Compiled:
    layer.mask, layer.scalar = memory.rows(np.ones(node.channels, np.float32)), memory.rows(op.epsilon)
    layer.weights = layer.mask if op.filter_weight is None else memory.rows(op.filter_weight)
    layer.before = _activation(memory, node.channels, None)
    layer.after = _activation(memory, node.channels, None, op.filter_bias)
    layer.gains, layer.biases = memory.rows(op.gain), memory.rows(op.bias)
    layer.variants, layer.centred = math.prod(op.gain.shape[:-1]), int(op.centred)
    return _filtered(layer, records.DEPTHWISE, 2)


def _alias_free_snake(node: Node, op: ops.AliasFreeSnake, layer: Layer, memory: Memory) -> Compiled:
    layer.weights = memory.rows(np.repeat(op.lowpass, LANES))
    layer.before, layer.after = (_activation(memory, node.channels, own) for own in (None, op.snake))
    return _filtered(layer, records.ALIAS_FREE_SNAKE, 2)


def _unary(node: Node, op: ops.Unary | ops.Snake | ops.Modulate, layer: Layer, memory: Memory) -> Compiled:
    after = _activation(memory, node.channels, op.activation if isinstance(op, ops.Modulate) else op)
    return Compiled(replace(layer, after=after), VALUE_COST * layer.pitch)


def _moments(node: Node, op: ops.Moments, layer: Layer, memory: Memory) -> Compiled:
    rate = node.inputs[0].rate
    return Compiled(replace(layer, kernel=records.MOMENTS, block=rate), VALUE_COST * layer.pitch * rate / 4)


def _sliding_attention(node: Node, op: ops.SlidingAttention, layer: Layer, memory: Memory) -> Compiled:
    keys = layer.left + LANES  # of a vector of queries
    distances = np.arange(layer.left, keys) - np.arange(keys)[:, None]
    layer.mask = memory.rows(np.where((distances < 0) | (distances > layer.left), ops.MASKED, 0))
    layer.weights, layer.after = memory.rows(op.turns(LANES)), _activation(memory, LANES, ops.Unary("exp"))
    layer.kernel, layer.head, layer.block = records.ATTEND, op.head_size, LANES
    layer.gains = memory.rows(np.eye(LANES))
    scratch = 2 * layer.head * LANES + keys * (layer.head + LANES)
    return Compiled(layer, 4 * keys * layer.pitch, scratch, LANES)


def _arithmetic(node: Node, op: ops.Binary | ops.ScaledSum, layer: Layer, memory: Memory) -> Compiled:
    kind, scale = (op.kind, 1.0) if isinstance(op, ops.Binary) else ("add", op.scale)
    layer.kernel, layer.operator = records.ARITHMETIC, records.OPERATORS.index(kind)
    return Compiled(replace(layer, scalar=memory.rows(scale)), VALUE_COST * layer.pitch)


_LOWERINGS: dict[type[ops.Op], Callable[[Node, Any, Layer, Memory], Compiled]] = {
    ops.Conv: _conv,
    ops.DepthwiseConv: _depthwise,
    ops.LayerNorm: _layer_norm,
    ops.AliasFreeSnake: _alias_free_snake,
    ops.Unary: _unary,
    ops.Snake: _unary,
    ops.Modulate: _unary,
    ops.Moments: _moments,
    ops.SlidingAttention: _sliding_attention,
    ops.Binary: _arithmetic,
    ops.ScaledSum: _arithmetic,
}
