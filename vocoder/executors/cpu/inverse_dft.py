"""The inverse DFT as an FFT."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from vocoder.common.arrays import Floats
from vocoder.executors.cpu.kernel import Kernel, cached_rows, read
from vocoder.graph.dft import dft_window, inverse_rfft
from vocoder.graph.node import Node
from vocoder.graph.ops import Conv, Op
from vocoder.graph.patterns import Rule, tensor


@dataclass(frozen=True, eq=False)
class InverseDft(Op):
    """From the real and the imaginary parts of [frames, bins] spectra to windowed frames."""

    window: Floats


def inverse_dft(node: Node, op: InverseDft) -> Kernel:
    def run(inputs: Sequence[Floats], rows: range, out: Floats) -> None:
        frames = inverse_rfft(read(inputs[0], rows), read(inputs[1], rows), node.channels)
        np.multiply(frames, op.window, out=out)

    return Kernel(run, cached_rows(node.channels), cost=4)


def _recognise(root: Node, real: Node, imaginary: Node, sines: Node) -> Node | None:
    window = dft_window(root, sines)
    return None if window is None else replace(root, op=InverseDft(window), inputs=(real, imaginary))


RULE = Rule(
    "inverse DFT", tensor("real").into(Conv, None, tensor("imaginary").into(Conv, "sines")), _recognise
)
