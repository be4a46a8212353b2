"""Chooses a convolution's tile, from the layer's shape and the device's properties.

The core count picks the workgroup's size, shared memory bounds its block of channels, and the register file
decides how much of it one invocation takes. Each function gives the best tile first, and then lighter ones
for a driver that reports spills all the same.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import TypeVar

from vocoder.executors.vulkan.capabilities import Capabilities, Matrices
from vocoder.executors.vulkan.kernels.kernel import Target, ceil_div
from vocoder.executors.vulkan.kernels.tiles import Layer, MatrixTile, PlainTile, Unit

SomeTile = TypeVar("SomeTile", MatrixTile, PlainTile)
# Tiles from large to small, each with the fewest workgroups per core that it needs. Each must serve a whole
# octave of lengths, because loading compiles for one length in each.
Sizes = Iterator[tuple[SomeTile, float]]

# Measured time per column, by how many subgroups (or invocations) share one staged input.
_SHARING = {4: 1.0, 3: 1.1, 2: 1.2, 1: 1.5}
# Channels up to which one workgroup holding them all beats two kernels.
MAX_UNIT, MAX_DEPTHWISE_UNIT = 192, 256
UNIT_PARAMETERS = 16  # registers for the bias and the snake between a unit's layers


def matrix_tiles(layer: Layer, steps: int, pieces: int, target: Target) -> Iterator[MatrixTile]:
    device, matrices = target.capabilities, target.capabilities.matrices
    assert matrices
    if device.kind == "software":  # it compiles slowly, and gains nothing from large tiles
        return iter([MatrixTile(matrices, 2, groups_down=2, groups_across=2, depth=4, round=2, unroll=False)])
    tile = _largest_that_fills(_matrix_sizes(layer, matrices), layer, steps, pieces, device)

    def suits(tile: MatrixTile) -> bool:
        return _has_room(tile.constants(layer), device)

    while tile.threads > device.max_threads and tile.groups_across > 1:
        tile = replace(tile, groups_across=ceil_div(tile.groups_across, 2))
    tile = replace(
        tile, depth=min(tile.depth, ceil_div(ceil_div(layer.inputs, matrices.k), tile.groups_deep))
    )
    while not suits(tile) and tile.depth > 1:
        tile = replace(tile, depth=tile.depth // 2)
    tile = tile if suits(tile) else MatrixTile(matrices, 2, groups_across=2, round=2)
    return _within(device.registers, tile, suits, lambda x: x.registers(layer, target.weight_registers))


def _matrix_sizes(layer: Layer, matrices: Matrices) -> Sizes[MatrixTile]:
    """There are three shapes, whose first argument is the rows of fragments that each subgroup sums.

    A narrow layer is bound by memory, so one workgroup takes all of its channels and reads the input once.
    """
    inputs, columns = ceil_div(layer.inputs, matrices.k), ceil_div(layer.columns, matrices.n)
    # For many taps. More rows mean fewer reads of the weights.
    tall = partial(MatrixTile, matrices, groups_across=_cheapest(columns), depth=4)
    # For few taps. An input fragment is hardly reused, so each subgroup takes two columns of them.
    wide = partial(MatrixTile, matrices, across=2, groups_across=4, depth=4)
    # For short clips. Split-K fills the cores, and prefetched weights hide latency.
    deep = partial(MatrixTile, matrices, groups_across=2, groups_deep=2, depth=2, lead=1)

    if columns == 1:
        yield deep(4, groups_across=1, groups_deep=min(inputs, 2), depth=1, lead=0, round=4), 0
    elif layer.halves == 2:
        if layer.taps < 3:
            yield wide(4, depth=2), 1.2
            yield wide(2, depth=2, lead=1), 1
        else:
            yield tall(4, depth=2, lead=1), 1
        yield deep(2), 1
        yield deep(2, groups_across=1, groups_deep=8, depth=1), 0
    elif layer.taps < 3 and max(inputs, columns) <= 12:
        yield wide(2, groups_across=ceil_div(columns, 2), depth=inputs), 0
    elif layer.taps == 1:
        yield wide(4), 2.5
        yield wide(3, depth=8, lead=4), 1.6
        yield deep(3, across=2, depth=4, lead=2), 1.2
        yield deep(2, across=2, groups_across=1, groups_deep=4, depth=4, lead=2, round=2), 1.6
        yield deep(2, groups_deep=4, depth=4, lead=4, round=2), 0.3
        yield deep(1, groups_across=1, groups_deep=8, depth=9, lead=9), 0
    elif layer.taps == 2:
        yield wide(6, lead=2, round=2), 4
        yield wide(3, lead=2), 1.6
        yield deep(3, across=3, depth=4), 1
        yield deep(4, across=2, groups_across=1, groups_deep=4, depth=4, lead=2, round=2), 1
        yield deep(2, groups_deep=4, depth=4, lead=4, round=2), 0
    elif max(inputs, columns) <= 8:
        yield tall(4, groups_across=columns, depth=inputs, round=2), 0
    else:
        yield tall(8, round=4, paired=layer.pairable), 4
        yield tall(5, lead=1), 1.7
        yield deep(6, round=2), 1.4
        yield deep(4, round=2), 0.6
        yield deep(3, groups_deep=4), 0


def unit_pays(unit: Unit, device: Capabilities) -> bool:
    """False if the device is better off with two kernels, or lacks room for the tile of any length."""
    matrices = device.matrices
    if not (matrices and matrices.half_sums and matrices.n == matrices.k):
        return False
    if unit.channels > (MAX_DEPTHWISE_UNIT if unit.depthwise else MAX_UNIT):
        return False
    return all(_unit_suits(unit, device, tile) for tile, _ in _unit_sizes(unit, device))


def unit_tiles(unit: Unit, steps: int, pieces: int, target: Target) -> Iterator[MatrixTile]:
    """For a unit that `unit_pays` has accepted."""
    device = target.capabilities
    tile = _largest_that_fills(_unit_sizes(unit, device), unit.layer, steps, pieces, device)
    whole_width = unit.layer._replace(inputs=0)  # its input is staged once, before there are any sums
    return _within(
        device.registers - UNIT_PARAMETERS,
        tile,
        partial(_unit_suits, unit, device),
        lambda x: x.registers(whole_width, target.weight_registers),
    )


def _unit_suits(unit: Unit, device: Capabilities, tile: MatrixTile) -> bool:
    """At most a quarter of its positions may go to the halo."""
    return _has_room(tile.unit_constants(unit), device) and 4 * unit.outputs(tile) >= 3 * tile.positions


def _unit_sizes(unit: Unit, device: Capabilities) -> Sizes[MatrixTile]:
    """Four subgroups where the width allows.

    Where each dilation needs a shader of its own, a narrow unit has one tile for all lengths.
    """
    assert device.matrices
    fragments = ceil_div(unit.channels, device.matrices.n)
    groups_down = max(1, 4 // fragments)
    tall = partial(MatrixTile, device.matrices, groups_down=groups_down, groups_across=fragments, round=2)
    wide = partial(MatrixTile, device.matrices, across=fragments // 4, groups_across=4)
    if device.kind == "software":
        yield tall(2, groups_down=2, unroll=False), 0
    elif unit.depthwise:  # it has few weights, so all are prefetched
        yield tall(5, lead=fragments, round=1), 4
        yield tall(3, lead=fragments, round=1), 0.6
        yield tall(2, lead=fragments), 0
    elif fragments == 8:
        yield wide(7), 0.7
        yield tall(4), 0
    else:
        if fragments == 12:
            yield wide(5), 4
        busy = 12 / (groups_down * fragments)  # the workgroups that fill a core
        yield tall(6), busy if unit.second_taps == 1 else 0
        if unit.second_taps == 1:
            yield tall(4), busy / 2
            yield tall(2), 0


def plain_tiles(layer: Layer, steps: int, pieces: int, target: Target) -> Iterator[PlainTile]:
    device = target.capabilities
    if device.kind == "software":
        tile = PlainTile(run=4, across=2, runs=16)
    else:
        tile = _largest_that_fills(_plain_sizes(layer), layer, steps, pieces, device)
    while tile.block > 1 and (tile.shared_bytes(layer) > device.max_shared or 8 * tile.block > layer.inputs):
        tile = replace(tile, block=tile.block // 2)
    tile = replace(tile, stages_weights=tile.shared_bytes(layer) <= device.max_shared)
    return _within(
        device.registers, tile, lambda x: x.threads <= device.max_threads, lambda x: x.registers(layer)
    )


def _plain_sizes(layer: Layer) -> Sizes[PlainTile]:
    """All stay within the fewest threads that a device may have.

    With few taps, a block needs more channels to be worth its barriers.

    An fp32 input is summed in one order whatever the tile. A spectral head amplifies rounding so much
    that a batch or a stream would otherwise not match a single clip.
    """
    across, few_taps = _cheapest(layer.columns // 8), layer.taps < 3
    any_order = layer.halves == 1 and layer.inputs >= 64
    paired = any_order and layer.inputs >= 128
    yield PlainTile(8, across, runs=32, block=2 if few_taps else 1, paired=paired), 2 if few_taps else 1
    yield PlainTile(4, across, runs=16, block=4 if few_taps else 1), 1 if any_order else 0
    yield PlainTile(4, across=2, runs=8, deep=8, block=16 if few_taps else 4), 0


def _largest_that_fills(
    sizes: Sizes[SomeTile], layer: Layer, steps: int, pieces: int, device: Capabilities
) -> SomeTile:
    def workgroups(tile: SomeTile) -> int:
        return ceil_div(steps, tile.positions) * ceil_div(layer.columns, tile.columns) * pieces

    return next(tile for tile, least in sizes if workgroups(tile) >= least * device.cores)


def _within(
    registers: int, tile: SomeTile, suits: Callable[[SomeTile], bool], needs: Callable[[SomeTile], int]
) -> Iterator[SomeTile]:
    """Those forms of a tile that fit in this many registers, or else its lightest."""
    found = False
    for form in filter(suits, tile.lighter()):
        if needs(form) <= registers:
            found = True
            yield form
    if not found:
        yield min(filter(suits, tile.lighter()), key=needs)


def _has_room(constants: dict[str, int], device: Capabilities) -> bool:
    """For a matrix tile. Each vec8 of its block is staged by invocations of its own."""
    return (
        16 * constants["SHARED_VECTORS"] <= device.max_shared
        and constants["BLOCK"] <= constants["THREADS"] <= device.max_threads
    )


def _cheapest(units: int) -> int:
    """The tile width that covers `units` soonest, counting what overhangs."""
    return min(_SHARING, key=lambda width: ceil_div(units, width) * width * _SHARING[width])
