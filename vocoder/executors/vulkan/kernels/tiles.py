"""Chooses how a convolution is cut into workgroups, from the layer's shape and the device's properties."""

from dataclasses import dataclass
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
    trial: int = 0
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
            "TRY": self.trial & 5,
            "WIDTH": layer.inputs // 8 if self.trial & 2 and layer.inputs == layer.columns else 0,
        }


@dataclass(frozen=True)
class PlainTile:
    run: int
    across: int
    runs: int

    @property
    def positions(self) -> int:
        return self.run * self.runs

    @property
    def columns(self) -> int:
        return 8 * self.across

    def constants(self, layer: Layer) -> dict[str, int]:
        return {"THREADS": self.across * self.runs, "RUN": self.run, "ACROSS": self.across}


Tile = MatrixTile | PlainTile


def matrix_tile(layer: Layer, steps: int, pieces: int, capabilities: Capabilities) -> MatrixTile:
    assert capabilities.matrices
    if capabilities.kind == "software":
        return MatrixTile(capabilities.matrices, 2, 1, 2, 2, 1, 4, 0, False)
    return (
        MatrixTile(capabilities.matrices, 2, 2, 1, 2, 2, 1)
        if steps < 100
        else MatrixTile(capabilities.matrices, 4, 2, 2, 2, 1, 2)
    )


def plain_tile(layer: Layer, steps: int, pieces: int, capabilities: Capabilities) -> PlainTile:
    return PlainTile(8, 4, 32)
