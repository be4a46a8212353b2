"""Chooses how a convolution is cut into workgroups, from the layer's shape and the device's properties."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from vocoder.executors.vulkan.capabilities import Capabilities, Matrices
from vocoder.executors.vulkan.kernels.kernel import ceil_div


class Layer(NamedTuple):
    taps: int
    inputs: int
    columns: int
    halves: int  # 2 where the input is split into high and low halves


@dataclass(frozen=True)
class MatrixTile:
    """The fields are conv_matrix.comp's constants."""

    matrices: Matrices
    down: int
    across: int
    groups_down: int
    groups_across: int
    groups_deep: int
    depth: int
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
        m, n, k = self.matrices.m, self.matrices.n, self.matrices.k
        pitch = self.groups_deep * self.depth * k // 8 | 1
        plane = (self.groups_down * m + ceil_div(layer.taps - 1, self.down)) * pitch
        return 16 * max(layer.halves * self.down * plane, self.subgroups * m * (self.across * n // 4 + 1))

    def constants(self, layer: Layer) -> dict[str, int]:
        return {
            "THREADS": self.subgroups * self.matrices.subgroup,
            "DOWN": self.down,
            "ACROSS": self.across,
            "GROUPS_DOWN": self.groups_down,
            "GROUPS_ACROSS": self.groups_across,
            "GROUPS_DEEP": self.groups_deep,
            "DEPTH": self.depth,
            "SHARED_VECTORS": self.shared_bytes(layer) // 16,
            "UNROLL": self.unroll,
        }


@dataclass(frozen=True)
class PlainTile:
    """The fields are conv_plain.comp's constants, and how many runs lie below each other."""

    run: int
    across: int
    runs: int
    deep: int = 1

    @property
    def positions(self) -> int:
        return self.run * self.runs

    @property
    def columns(self) -> int:
        return 8 * self.across

    def constants(self, layer: Layer) -> dict[str, int]:
        return {
            "THREADS": self.across * self.runs * self.deep,
            "RUN": self.run,
            "ACROSS": self.across,
            "DEEP": self.deep,
        }


Tile = MatrixTile | PlainTile

# Measured time per column, by how many subgroups (or invocations) share one staged input.
_SHARING = {4: 1.0, 3: 1.1, 2: 1.2, 1: 1.5}
_SPLIT_SHARING = {2: 1.0, 1: 1.2}  # twice the weights to read, so subgroups share those too
_PLAIN_SHARING = {8: 1.0, 4: 1.03, 6: 1.15, 3: 1.2, 2: 1.4, 1: 2.0}


def matrix_tile(layer: Layer, steps: int, pieces: int, device: Capabilities) -> MatrixTile:
    """The largest tile that still gives every core work."""
    matrices = device.matrices
    assert matrices
    if device.kind == "software":  # which compiles slowly and gains nothing from size
        return MatrixTile(matrices, 2, 1, 2, 2, 1, 4, unroll=False)

    # Many taps reuse each input fragment by themselves. Otherwise a second column of fragments has to.
    across = 1 if layer.taps >= 3 and layer.halves == 1 else 2
    sharing = _SHARING if layer.halves == 1 else _SPLIT_SHARING
    groups = _cheapest(
        ceil_div(layer.columns, across * matrices.n), sharing, device.max_threads // matrices.subgroup
    )
    depth = 3 if groups == 3 else 2 if layer.halves == 2 else 4
    tile = MatrixTile(matrices, 4, across, max(1, 4 // groups), groups, 1, depth)

    def per_core(tile: MatrixTile) -> float:
        return _workgroups(tile, layer, steps, pieces) / device.cores

    # Twice the rows halve the reads of weights, which only wide layers notice.
    tall = replace(tile, down=8)
    if across == 1 and groups == 4 and layer.inputs >= 192 and per_core(tall) >= 2:
        tile = tall
    # Too few rows for all cores: subgroups split the input channels instead of the columns.
    for deep in (2, 4):
        if per_core(tile) < 0.5 and layer.inputs >= 4 * deep * matrices.k:
            tile = MatrixTile(
                matrices, 4 // across, across, 1, 4 // deep, deep, 4 if layer.taps < 3 else 4 // deep
            )

    fragments = ceil_div(layer.inputs, matrices.k)
    tile = replace(tile, depth=min(tile.depth, ceil_div(fragments, tile.groups_deep)))
    while tile.shared_bytes(layer) > device.max_shared and tile.depth > 1:
        tile = replace(tile, depth=tile.depth // 2)
    fits = (
        tile.shared_bytes(layer) <= device.max_shared
        and tile.subgroups * matrices.subgroup <= device.max_threads
    )
    return tile if fits else MatrixTile(matrices, 2, 1, 1, 2, 1, 1)


def plain_tile(layer: Layer, steps: int, pieces: int, device: Capabilities) -> PlainTile:
    """Stays within the least threads and shared memory that a device may have."""
    if device.kind == "software":
        return PlainTile(4, 2, 16)
    across = _cheapest(layer.columns // 8, _PLAIN_SHARING, 8)
    runs = 16 if across > 4 else 32
    for run in (16, 8) if across == 8 and layer.inputs >= 128 else (8,):
        tile = PlainTile(run, across, runs)
        if _workgroups(tile, layer, steps, pieces) >= 2 * device.cores:
            return tile
    tile = PlainTile(4, min(across, 4), 16)
    idle = _workgroups(tile, layer, steps, pieces) < device.cores and layer.inputs >= 64
    return PlainTile(4, 2, 8, deep=8) if idle else tile


def _cheapest(units: int, costs: dict[int, float], most: int) -> int:
    """The tile width that covers `units` soonest, counting what overhangs."""
    return min((width for width in costs if width <= most), key=lambda w: ceil_div(units, w) * w * costs[w])


def _workgroups(tile: Tile, layer: Layer, steps: int, pieces: int) -> int:
    return ceil_div(steps, tile.positions) * ceil_div(layer.columns, tile.columns) * pieces
