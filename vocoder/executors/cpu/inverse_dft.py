"""The inverse DFT as an FFT. Graphs spell it as two matrix products, which suit a GPU better."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from vocoder.arrays import Floats, snr
from vocoder.executors.cpu.kernel import Kernel, cached_rows
from vocoder.executors.cpu.rows import read
from vocoder.graph.node import Node
from vocoder.graph.ops import Conv, Op
from vocoder.graph.patterns import Rule, tensor


@dataclass(frozen=True, eq=False)
class InverseDft(Op):
    """From the real and the imaginary parts of [frames, bins] spectra to windowed frames."""

    window: Floats


def inverse_dft(node: Node, op: InverseDft) -> Kernel:
    def run(inputs: Sequence[Floats], rows: range, out: Floats) -> None:
        np.multiply(_frames(read(inputs[0], rows), read(inputs[1], rows), node.channels), op.window, out=out)

    return Kernel(run, cached_rows(node.channels), cost=4)


def _frames(real: Floats, imaginary: Floats, size: int) -> Floats:
    spectra = np.empty(real.shape, np.complex64)
    spectra.real, spectra.imag = real, imaginary
    return np.asarray(np.fft.irfft(spectra, size), np.float32)


def _recognise(root: Node, real: Node, imaginary: Node, sines: Node) -> Node | None:
    """Both sides are linear, so agreeing on one random spectrum they agree on all."""
    size, bins = root.channels, root.channels // 2 + 1
    first, second = _matrix(root), _matrix(sines)
    if first is None or second is None or not len(first) == len(second) == bins:
        return None
    window = first[0] * size
    a, b = np.random.default_rng(0).standard_normal((2, 1, bins), np.float32)
    if snr(a @ first + b @ second, _frames(a, b, size) * window) < 110:
        return None
    return replace(root, op=InverseDft(window), inputs=(real, imaginary))


def _matrix(node: Node) -> Floats | None:
    return node.op.weight[0] if isinstance(node.op, Conv) and node.op.is_matrix else None


RULE = Rule(
    "inverse DFT", tensor("real").into(Conv, None, tensor("imaginary").into(Conv, "sines")), _recognise
)
