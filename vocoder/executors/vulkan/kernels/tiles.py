"""How a convolution is cut into workgroups, and what each way needs of a device."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from vocoder.executors.vulkan.capabilities import Matrices
from vocoder.executors.vulkan.kernels.kernel import ceil_div

# Registers beyond the values that a tile is known to hold. They were fitted to what Mesa's compilers for AMD,
# Intel and Apple report, which `tools/check_gpus.py` checks.
MATRIX_OVERHEAD = 40  # addresses and temporaries
EARLY_LOADS = 36  # in an unrolled loop, compilers start the loads of later taps
PLAIN_OVERHEAD = 68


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

    @property
    def layer(self) -> Layer:
        return Layer(self.taps, self.channels, self.channels, 1)

    def outputs(self, tile: "MatrixTile") -> int:
        return tile.positions - (self.second_taps - 1)


@dataclass(frozen=True)
class MatrixTile:
    """The fields are conv_matrix.glsl's constants."""

    matrices: Matrices
    down: int
    across: int = 1
    groups_down: int = 1
    groups_across: int = 1
    groups_deep: int = 1
    depth: int = 1
    lead: int = 0
    round: int = 1
    paired: bool = False
    unroll: bool = True

    @property
    def positions(self) -> int:
        return self.groups_down * self.down * self.matrices.m

    @property
    def columns(self) -> int:
        return self.groups_across * self.across * self.matrices.n

    @property
    def threads(self) -> int:
        return self.groups_down * self.groups_across * self.groups_deep * self.matrices.subgroup

    @property
    def block(self) -> int:
        return self.groups_deep * self.depth * self.matrices.k // 8

    def shared_bytes(self, layer: Layer) -> int:
        return 16 * self.constants(layer)["SHARED_VECTORS"]

    def registers(self, layer: Layer, weight_registers: int) -> int:
        """An estimate for an invocation whose share of a weight fragment takes `weight_registers`."""
        m, n = self.matrices.m, self.matrices.n
        sums = (self.down * self.across + self.paired * self.down // 2) * m * n // self.matrices.subgroup
        inputs = (self.down * layer.halves + self.paired) * weight_registers * m // n
        tap = self.across * layer.halves * weight_registers
        early = max(self._lead * layer.taps * tap, self.unroll * EARLY_LOADS)
        fetches = ceil_div((self.positions + layer.taps - 1) * self.block, self.threads)
        staged = 4 * layer.halves * fetches if layer.inputs > 8 * self.block else 0
        return sums + inputs + tap * (2 if self.paired else layer.halves) + early + staged + MATRIX_OVERHEAD

    def lighter(self) -> Iterator["MatrixTile"]:
        """This tile, and then ones that need ever fewer registers.

        The workgroup keeps its size in positions and columns, and spreads them over more subgroups.
        """
        yield self
        yield (tile := replace(self, paired=False))
        yield (tile := replace(tile, lead=0, round=1))
        yield (tile := replace(tile, across=1, groups_across=tile.across * tile.groups_across))
        yield (tile := replace(tile, unroll=False))
        while tile.down > 1:
            down = 1 << (tile.down - 1).bit_length() - 1  # the next lower power of two
            yield replace(tile, down=down, groups_down=2 * tile.groups_down)
            yield replace(tile, down=down)  # for a device that has no room for twice the subgroups
            tile = replace(tile, down=down, groups_down=2 * tile.groups_down)

    def constants(self, layer: Layer) -> dict[str, int]:
        one_block = layer.inputs <= 8 * self.block
        return self._constants(self.block, layer.taps - 1, layer.halves) | {"ONE_BLOCK": one_block}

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

    @property
    def _lead(self) -> int:
        return self.lead and math.gcd(self.lead, self.depth)

    def _constants(self, block: int, reach: int, halves: int = 1) -> dict[str, int]:
        """For `block` input vec8s, at positions that reach this far beyond the tile's."""
        inputs = halves * ceil_div(self.positions + reach, self.down) * (self.down * block | 1)
        sums = self.groups_deep * self.round * self.groups_down * self.matrices.m * (self.columns // 4 + 2)
        return {
            "THREADS": self.threads,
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
            "LEAD": self._lead,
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
    prefetches: bool = True

    @property
    def positions(self) -> int:
        return self.run * self.runs

    @property
    def columns(self) -> int:
        return 8 * self.across

    @property
    def threads(self) -> int:
        return self.across * self.runs * self.deep

    def shared_bytes(self, layer: Layer) -> int:
        inputs = 32 * self.block * (self.positions + layer.taps + 2)
        weights = 256 * self.block * layer.taps * self.across if self.stages_weights else 16
        return inputs + weights + 32 * (self.threads if self.deep > 1 else 1)

    def registers(self, layer: Layer) -> int:
        """An estimate for each invocation."""
        sums, loaded = (12 if self.paired else 8) * self.run, self.run + layer.taps - 1
        inputs = 4 * ceil_div((self.positions + layer.taps + 2) // 4 * self.block, self.threads)
        weights = self.stages_weights * ceil_div(8 * self.block * layer.taps * self.across, self.threads)
        return sums + loaded + self.prefetches * 4 * layer.halves * (inputs + weights) + PLAIN_OVERHEAD

    def lighter(self) -> Iterator["PlainTile"]:
        """As for a matrix tile."""
        yield self
        yield (tile := replace(self, paired=False))
        shorter = replace(tile, run=4, runs=tile.positions // 4), replace(tile, run=4)
        yield from shorter
        yield from (replace(tile, prefetches=False) for tile in shorter)

    def constants(self, layer: Layer) -> dict[str, int]:
        return {
            "THREADS": self.threads,
            "RUN": self.run,
            "ACROSS": self.across,
            "DEEP": self.deep,
            "PAIRED": self.paired and layer.taps > 1,
            "BLOCK": self.block,
            "STAGES_WEIGHTS": self.stages_weights,
            "PREFETCHES": self.prefetches,
        }


Tile = MatrixTile | PlainTile
