"""A residual unit's two convolutions as one kernel, for layers whose whole width fits a workgroup."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from vocoder.common.arrays import Array, Floats
from vocoder.executors.vulkan.kernels import tiles, tiling
from vocoder.executors.vulkan.kernels.conv import FusedConv, in_fragments, scale_for, tiles_down
from vocoder.executors.vulkan.kernels.kernel import F16, Kernel, Launch, Target, ceil_div, joined
from vocoder.graph.node import Node
from vocoder.graph.ops import Snake, Unary


@dataclass(frozen=True, eq=False, kw_only=True)
class ResidualUnit(FusedConv):
    """The inherited fields describe the second convolution, but the stencil covers both."""

    first_weight: Floats  # [taps, in, out], or [taps, channels] if it is depthwise
    first_bias: Floats
    first_dilation: int
    between: Unary | Snake  # a Unary is a leaky ReLU with a slope from -1 to 1

    @property
    def products(self) -> int:
        return self.weight.size + self.first_weight.size

    @property
    def layer(self) -> tiles.Unit:
        spread = self.first_dilation // self.stencil.dilation
        channels, depthwise = len(self.first_bias), self.first_weight.ndim == 2
        return tiles.Unit(channels, len(self.first_weight), spread, len(self.weight), depthwise)


def residual_unit(node: Node, op: ResidualUnit, target: Target) -> Kernel:
    layer, matrices, dilation = op.layer, target.matrices_for(F16), op.stencil.dilation
    assert matrices
    scale, first_scale = scale_for(op.weight), scale_for(op.first_weight)
    constants = op.constants() | {"FIRST_SNAKE": isinstance(op.between, Snake)}
    shader = partial(target.product_shader, "residual_unit.matrix", node, **constants)

    def launch(rows: int, pieces: int) -> Launch:
        return target.first_without_spills(
            Launch(shader(**tile.unit_constants(layer)), tiles_down(rows, layer.outputs(tile), dilation))
            for tile in tiling.unit_tiles(layer, rows, pieces, target)
        )

    def weights() -> Array:
        rows = np.zeros((3, ceil_div(node.channels, matrices.n) * matrices.n), np.float32)
        rows[0, : node.channels] = op.first_bias
        if isinstance(op.between, Snake):
            rows[1:, : node.channels] = op.between.alpha / np.pi, op.between.inv_beta
        first = _diagonals(op.first_weight, matrices.k) if layer.depthwise else op.first_weight
        return joined(
            op.parameters(node),
            in_fragments(op.weight, 1, scale, F16, target),
            rows,
            in_fragments(first, 1, first_scale, F16, target),
        )

    slope = float(op.between.slope if isinstance(op.between, Unary) else 1)
    return Kernel(launch, (*op.arguments(node, scale), 1 / first_scale, slope), weights)


def _diagonals(weight: Floats, size: int) -> Floats:
    """[taps, size, channels]: a diagonal matrix for each `size` channels."""
    return np.where(np.arange(size)[:, None] == np.arange(weight.shape[1]) % size, weight[:, None], 0)
