"""A layer's weights, laid out for BLAS.

BLAS repacks both sides of a product on every call, which on a short clip takes as long as multiplying.
Where it spares small products that, we cut the weights into panels once and ask for many small products.
"""

import math

import numpy as np

from vocoder.common.arrays import Floats
from vocoder.executors.cpu.threads import blas

PANEL = 32  # channels
KERNEL_ROWS = 6  # that OpenBLAS multiplies at once
LINE_BYTES = 64
ALL = slice(None)


class Matrix:
    """[..., inputs, phases, channels], as one plain matrix."""

    def __init__(self, *shape: int) -> None:
        self._values = np.empty(shape, np.float32)

    def fill(self, inputs: slice, weights: Floats) -> None:
        part = self._values[..., inputs, :, :]
        part[:] = weights.reshape(part.shape)

    def multiply(self, x: Floats, out: Floats, channels: slice) -> None:
        """From [..., rows, inputs] to [..., rows, phases * channels], for some channels of every phase."""
        if channels is ALL:
            np.matmul(x, self._values.reshape(*self._values.shape[:-2], -1), out=out)
        else:
            phases = self._values[..., channels].swapaxes(-2, -3)
            by_phase = out.reshape(*out.shape[:-1], -1, phases.shape[-1]).swapaxes(-2, -3)
            np.matmul(x[..., None, :, :], phases, out=by_phase)


class Panels:
    """The same in panels, each multiplied by `rows` rows at a time."""

    def __init__(self, *shape: int, rows: int) -> None:
        *planes, inputs, phases, channels = shape
        self._values = _aligned(*planes, phases, channels // PANEL, 1, inputs, PANEL)
        self._rows = rows

    def fill(self, inputs: slice, weights: Floats) -> None:
        part = np.moveaxis(self._values[..., 0, inputs, :], -2, -4)
        part[:] = weights.reshape(part.shape)

    def multiply(self, x: Floats, out: Floats, channels: slice) -> None:
        panels, (*planes, rows, inputs) = self._values, x.shape
        if channels is not ALL:
            panels = panels[..., channels.start // PANEL : channels.stop // PANEL, :, :, :]
        whole = rows - rows % self._rows
        for part, size in ((slice(0, whole), self._rows), (slice(whole, rows), rows - whole)):
            if part.start < part.stop:
                blocks = x[..., part, :].reshape(*planes, 1, 1, -1, size, inputs)
                results = out[..., part, :].reshape(*planes, -1, size, *panels.shape[-5:-3], PANEL)
                # In this order a panel stays in the cache while all the blocks pass it.
                np.matmul(blocks, panels, out=results.swapaxes(-5, -3).swapaxes(-4, -2), order="C")


def empty_matrix(*shape: int, fast: bool) -> Matrix | Panels:
    *_, inputs, _, channels = shape
    rows = blas().unpacked_products // (inputs * PANEL * KERNEL_ROWS) * KERNEL_ROWS
    return Panels(*shape, rows=rows) if fast and rows and channels % PANEL == 0 else Matrix(*shape)


def _aligned(*shape: int) -> Floats:
    """Otherwise every vector that BLAS loads would lie across two cache lines."""
    memory = np.empty(4 * math.prod(shape) + LINE_BYTES, np.uint8)
    return np.ndarray(shape, np.float32, memory, -memory.ctypes.data % LINE_BYTES)
