"""Chooses how a convolution is cut into workgroups, from the layer's shape and the device's properties."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, TypeVar

from vocoder.executors.vulkan.capabilities import Capabilities, Matrices
from vocoder.executors.vulkan.kernels.kernel import ceil_div


class Layer(NamedTuple):
    taps: int
    inputs: int
    columns: int
    halves: int  # 2 for an fp32 input, which matrices take as high and low halves
    pairable: bool = False  # its fragments can be added, which Karatsuba's products need


class Unit(NamedTuple):
    """The two layers of residual_unit.comp."""

    channels: int
    taps: int
    spread: int
    second_taps: int
    depthwise: bool

    def outputs(self, tile: "MatrixTile") -> int:
        return tile.positions - (self.second_taps - 1)


@dataclass(frozen=True)
class MatrixTile:
    """The fields are conv_matrix.glsl's constants."""

    matrices: Matrices
    down: int
    across: int
    groups_down: int
    groups_across: int
    groups_deep: int
    depth: int
    lead: int = 0
    round: int = 2
    paired: bool = False
    unroll: bool = True

    @property
    def positions(self) -> int:
        return self.groups_down * self.down * self.matrices.m

    @property
    def columns(self) -> int:
        return self.groups_across * self.across * self.matrices.n

    @property
    def subgroups(self) -> int:
        return self.groups_down * self.groups_across * self.groups_deep

    def shared_bytes(self, layer: Layer) -> int:
        return 16 * self.constants(layer)["SHARED_VECTORS"]

    def constants(self, layer: Layer) -> dict[str, int]:
        block = self.groups_deep * self.depth * self.matrices.k // 8
        return self._constants(block, layer.taps - 1, layer.halves) | {"ONE_BLOCK": layer.inputs <= 8 * block}

    def unit_constants(self, unit: Unit) -> dict[str, int]:
        return self._constants(self.columns // 8, (unit.taps - 1) * unit.spread) | {
            "TAPS": unit.taps,
            "SPREAD": unit.spread,
            "DEPTHWISE": unit.depthwise,
            "LEAD": self.lead,
            "ONE_ACROSS": True,
            "DILATES": unit.second_taps == 1,
            "SECOND_TAPS": unit.second_taps,
            "SECOND_DEPTH": self.depth if unit.second_taps > 1 else self.groups_across * self.across,
        }

    def _constants(self, block: int, reach: int, halves: int = 1) -> dict[str, int]:
        """For `block` input vec8s, at positions that reach this far beyond the tile's."""
        inputs = halves * ceil_div(self.positions + reach, self.down) * (self.down * block | 1)
        sums = self.groups_deep * self.round * self.groups_down * self.matrices.m * (self.columns // 4 + 2)
        return {
            "THREADS": self.subgroups * self.matrices.subgroup,
            "DOWN": self.down,
            "ACROSS": self.across,
            "GROUPS_DOWN": self.groups_down,
            "GROUPS_ACROSS": self.groups_across,
            "GROUPS_DEEP": self.groups_deep,
            "DEPTH": self.depth,
            "BLOCK": block,
            "SHARED_VECTORS": max(inputs, sums),
            "UNROLL": self.unroll,
            "PAIRED": self.paired,
            "ROUND": self.round,
            "LEAD": self.lead and math.gcd(self.lead, self.depth),
        }


@dataclass(frozen=True)
class PlainTile:
    """The fields are conv_plain.comp's constants, and how many runs lie below each other."""

    run: int
    across: int
    runs: int
    deep: int = 1
    paired: bool = False
    block: int = 1
    stages_weights: bool = True

    @property
    def positions(self) -> int:
        return self.run * self.runs

    @property
    def columns(self) -> int:
        return 8 * self.across

    def shared_bytes(self, layer: Layer) -> int:
        inputs = 32 * self.block * (self.positions + layer.taps + 2)
        weights = 256 * self.block * layer.taps * self.across if self.stages_weights else 16
        return inputs + weights + 32 * (self.across * self.runs * self.deep if self.deep > 1 else 1)

    def constants(self, layer: Layer) -> dict[str, int]:
        return {
            "THREADS": self.across * self.runs * self.deep,
            "RUN": self.run,
            "ACROSS": self.across,
            "DEEP": self.deep,
            "PAIRED": self.paired and layer.taps > 1,
            "BLOCK": self.block,
            "STAGES_WEIGHTS": self.stages_weights,
        }


Tile = MatrixTile | PlainTile
SomeTile = TypeVar("SomeTile", MatrixTile, PlainTile)

# Measured time per column, by how many subgroups (or invocations) share one staged input.
_SHARING = {4: 1.0, 3: 1.1, 2: 1.2, 1: 1.5}
# Channels up to which one workgroup holding them all beats two kernels.
MAX_UNIT, MAX_DEPTHWISE_UNIT = 192, 256


def matrix_tile(layer: Layer, steps: int, pieces: int, device: Capabilities) -> MatrixTile:
    """The largest tile that still gives every core work."""
    matrices = device.matrices
    assert matrices
    if device.kind == "software":  # it compiles slowly, and gains nothing from large tiles
        return MatrixTile(matrices, 2, 1, 2, 2, 1, 4, unroll=False)
    tile = _first_that_pays(_matrix_candidates(layer, matrices), layer, steps, pieces, device)

    fragments = ceil_div(layer.inputs, matrices.k)
    tile = replace(tile, depth=min(tile.depth, ceil_div(fragments, tile.groups_deep)))
    while tile.shared_bytes(layer) > device.max_shared and tile.depth > 1:
        tile = replace(tile, depth=tile.depth // 2)
    while tile.subgroups * matrices.subgroup > device.max_threads and tile.groups_across > 1:
        tile = replace(tile, groups_across=ceil_div(tile.groups_across, 2))
    return tile if _fits(tile.constants(layer), device) else MatrixTile(matrices, 2, 1, 1, 2, 1, 1)


def _matrix_candidates(layer: Layer, matrices: Matrices) -> Iterator[tuple[MatrixTile, float]]:
    """A narrow layer is bound by memory, so one workgroup takes all of its channels and reads the input once.

    The small tiles use split-K and prefetch their weights, which hides latency on short clips.
    """
    tile = partial(MatrixTile, matrices)
    inputs, columns = ceil_div(layer.inputs, matrices.k), ceil_div(layer.columns, matrices.n)
    groups = _cheapest(columns)
    if columns == 1:
        yield tile(4, 1, 1, 1, min(inputs, 2), 1, round=4), 0
    elif layer.halves == 2:
        if layer.taps < 3:
            yield tile(4, 2, 1, 4, 1, 2, round=1), 1.2
            yield tile(2, 2, 1, 4, 1, 2, lead=1, round=1), 1
        else:
            yield tile(4, 1, 1, groups, 1, 2, lead=1, round=1), 1
        yield tile(2, 1, 1, 2, 2, 2, lead=1, round=1), 1
        yield tile(2, 1, 1, 1, 8, 1, lead=1, round=1), 0
    elif layer.taps < 3:
        # With few taps an input fragment is hardly reused, so each subgroup takes two columns of them.
        if max(inputs, columns) <= 12:
            yield tile(2, 2, 1, ceil_div(columns, 2), 1, inputs, round=1), 0
            return
        if layer.taps == 1:
            yield tile(4, 2, 1, 4, 1, 4, round=1), 2.5
            yield tile(3, 2, 1, 4, 1, 8, lead=4, round=1), 1.6
            yield tile(3, 2, 1, 2, 2, 4, lead=2, round=1), 1.2
            yield tile(2, 2, 1, 1, 4, 4, lead=2), 1.6
            yield tile(2, 1, 1, 2, 4, 4, lead=4), 0.3
            yield tile(1, 1, 1, 1, 8, 9, lead=9, round=1), 0
        else:
            yield tile(6, 2, 1, 4, 1, 4, lead=2), 4
            yield tile(3, 2, 1, 4, 1, 4, lead=2, round=1), 1.6
            yield tile(3, 3, 1, 2, 2, 4, lead=1, round=1), 1
            yield tile(4, 2, 1, 1, 4, 4, lead=2), 1
            yield tile(2, 1, 1, 2, 4, 4, lead=4), 0
    elif max(inputs, columns) <= 8:
        yield tile(4, 1, 1, columns, 1, inputs), 0
    else:
        # More rows mean fewer reads of the weights, which only wide layers notice.
        yield tile(8, 1, 1, groups, 1, 4, round=4, paired=layer.pairable), 4
        yield tile(5, 1, 1, groups, 1, 4, lead=1, round=1), 1.7
        yield tile(6, 1, 1, 2, 2, 2, lead=1), 1.4
        yield tile(4, 1, 1, 2, 2, 2, lead=1), 0.6
        yield tile(3, 1, 1, 2, 4, 2, lead=1, round=1), 0


def unit_pays(unit: Unit, device: Capabilities) -> bool:
    """False if the device is better off with two kernels, or lacks room for the tile of any length."""
    matrices = device.matrices
    if not (matrices and matrices.half_sums and matrices.n == matrices.k):
        return False
    if unit.channels > (MAX_DEPTHWISE_UNIT if unit.depthwise else MAX_UNIT):
        return False
    return all(
        _fits(tile.unit_constants(unit), device) and 4 * unit.outputs(tile) >= 3 * tile.positions
        for tile, _ in _unit_candidates(unit, device)
    )


def unit_tile(unit: Unit, steps: int, pieces: int, device: Capabilities) -> MatrixTile:
    """For a unit that `unit_pays` has accepted."""
    layer = Layer(unit.taps, unit.channels, unit.channels, 1)
    return _first_that_pays(_unit_candidates(unit, device), layer, steps, pieces, device)


def _unit_candidates(unit: Unit, device: Capabilities) -> Iterator[tuple[MatrixTile, float]]:
    """Four subgroups where the width allows, with as many sums as their registers take.

    Where each dilation needs a shader of its own, a narrow unit has one tile for all lengths.
    """
    assert device.matrices
    tile = partial(MatrixTile, device.matrices, groups_deep=1, depth=1)
    fragments = ceil_div(unit.channels, device.matrices.n)
    groups_down = max(1, 4 // fragments)
    if device.kind == "software":
        yield tile(2, 1, 2, fragments, unroll=False), 0
    elif unit.depthwise:  # it has few weights, so all are prefetched
        yield tile(5, 1, groups_down, fragments, lead=fragments, round=1), 4
        yield tile(3, 1, groups_down, fragments, lead=fragments, round=1), 0.6
        yield tile(2, 1, groups_down, fragments, lead=fragments), 0
    elif fragments == 8:
        yield tile(7, 2, 1, 4, round=1), 0.7
        yield tile(4, 1, 1, fragments), 0
    else:
        if fragments == 12:
            yield tile(5, 3, 1, 4, round=1), 4
        busy = 12 / (groups_down * fragments)  # the workgroups that fill a core
        yield tile(6, 1, groups_down, fragments), busy if unit.second_taps == 1 else 0
        if unit.second_taps == 1:
            yield tile(4, 1, groups_down, fragments), busy / 2
            yield tile(2, 1, groups_down, fragments), 0


def plain_tile(layer: Layer, steps: int, pieces: int, device: Capabilities) -> PlainTile:
    """The same for the plain kernel, whose tiles stay within the fewest threads that a device may have."""
    if device.kind == "software":
        tile = PlainTile(4, 2, 16)
    else:
        tile = _first_that_pays(_plain_candidates(layer), layer, steps, pieces, device)
    while tile.block > 1 and (tile.shared_bytes(layer) > device.max_shared or 8 * tile.block > layer.inputs):
        tile = replace(tile, block=tile.block // 2)
    return replace(tile, stages_weights=tile.shared_bytes(layer) <= device.max_shared)


def _plain_candidates(layer: Layer) -> Iterator[tuple[PlainTile, float]]:
    """With few taps, a block needs more channels to be worth its barriers.

    An fp32 input is summed in one order whatever the tile. A spectral head amplifies rounding so much
    that a batch or a stream would otherwise not match a single clip.
    """
    across, few_taps = _cheapest(layer.columns // 8), layer.taps < 3
    any_order = layer.halves == 1 and layer.inputs >= 64
    paired = any_order and layer.inputs >= 128
    yield PlainTile(8, across, 32, block=2 if few_taps else 1, paired=paired), 2 if few_taps else 1
    yield PlainTile(4, across, 16, block=4 if few_taps else 1), 1 if any_order else 0
    yield PlainTile(4, 2, 8, deep=8, block=16 if few_taps else 4), 0


def _first_that_pays(
    candidates: Iterator[tuple[SomeTile, float]], layer: Layer, steps: int, pieces: int, device: Capabilities
) -> SomeTile:
    """Candidates run from large to small, each with the fewest workgroups per core that it needs.

    Each must serve a whole octave of lengths, because loading compiles for one length in each.
    """

    def workgroups(tile: Tile) -> int:
        return ceil_div(steps, tile.positions) * ceil_div(layer.columns, tile.columns) * pieces

    return next(tile for tile, least in candidates if workgroups(tile) >= least * device.cores)


def _fits(constants: dict[str, int], device: Capabilities) -> bool:
    """For a matrix tile."""
    return (
        16 * constants["SHARED_VECTORS"] <= device.max_shared and constants["THREADS"] <= device.max_threads
    )


def _cheapest(units: int) -> int:
    """The tile width that covers `units` soonest, counting what overhangs."""
    return min(_SHARING, key=lambda width: ceil_div(units, width) * width * _SHARING[width])
